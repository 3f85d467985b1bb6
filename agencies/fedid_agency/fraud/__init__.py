"""Detecting identity fraud in the agency's own gallery, and storing the resulting cases."""
