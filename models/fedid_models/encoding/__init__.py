"""Encoding of people as record and probe templates."""
