"""Converts the cells of a row to the fields of a person: name, address and birth date."""
