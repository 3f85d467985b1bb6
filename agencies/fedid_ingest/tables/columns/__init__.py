"""Finds the header of a table, and assigns its columns to fields."""
