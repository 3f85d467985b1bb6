"""Writes people as an agency's CSV export."""

import csv


def write_export(directory, people_by_id):
    """Write export.csv and its photos into `directory`, and return the export's path."""
    path = directory / "export.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "name", "address", "dob", "photo"])
        for index, (record_id, person) in enumerate(people_by_id.items()):
            photo_name = f"{index}.jpg" if person.photo else ""
            writer.writerow([record_id, person.name, person.address, person.date_of_birth, photo_name])
            if photo_name:
                (directory / photo_name).write_bytes(person.photo)
    return path
