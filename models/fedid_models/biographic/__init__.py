"""Encoders of biographic data: names, birth dates and addresses."""
