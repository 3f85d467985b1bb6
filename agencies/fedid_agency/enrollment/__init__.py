"""Enrolling, updating and deleting the agency's records."""
