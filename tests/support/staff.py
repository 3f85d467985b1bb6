"""Helpers for tests of staff members and their roles."""

from fedid import Client
from fedid.staff import create_staff_directory


def add_staff_member(federation, output_directory, name, *roles, agency="dmv", timeout=2):
    """Add a member at the agency's node, and return a client that has their certificate."""
    with federation.create_client(agency) as client:
        create_staff_directory(client, federation.directory / agency, name, roles, output_directory)
    return Client.from_folder(output_directory, timeout=timeout)
