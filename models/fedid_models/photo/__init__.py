"""Decoding of photo files within memory and time limits."""
