"""`fedid demo --console`: opens some cases at the dmv, writes its export, and serves its console."""

import csv
from pathlib import Path

from rich.console import Console

from fedid import Client, Record, Result
from fedid_cli.demo import sample_people
from fedid_console.server import run_console
from fedid_console.settings import ConsoleSettings


def serve_demo_console(
    terminal: Console, directory: Path, disputed_result: Result, *, has_fraud_modes: bool
) -> None:
    """Serve the console until SIGTERM or Ctrl-C."""
    records = [*sample_people.build_galleries()["dmv"], sample_people.build_shared_number_record()]
    with terminal.status("Opening some cases."):
        with Client.from_folder(directory / "bank") as bank:
            bank.dispute_check(disputed_result.receipt_id, case_reference="complaint-88")
        with Client.from_folder(directory / "dmv") as dmv:
            dmv.enroll(records[-1])
            if has_fraud_modes:
                records.append(sample_people.build_second_license_record())
                dmv.acting_for("Sam Carter", ["clerk"]).verify(
                    sample_people.build_probe(2, name="Leila Novak"),
                    agency="dmv",
                    id=sample_people.build_record(2).id,
                    purpose="kyc",
                    review=True,
                    findings=True,
                    case_reference="application-4711",
                )
    export_path = _write_export(directory / "export", records)
    applicant = sample_people.build_probe(1)
    (photo_path := export_path.with_name("applicant.jpg")).write_bytes(applicant.photo)
    terminal.print(
        f"\nThe dmv's export is {export_path}. To try a check, verify {applicant.name}, born "
        f"{applicant.date_of_birth}, at the dmv, with the number {sample_people.LICENSE_NUMBERS[1]} and the "
        f"photo {photo_path}. Ctrl-C stops the console and the federation."
    )
    run_console(
        ConsoleSettings(directory / "dmv", export_paths=(export_path,), port=0),
        announce_url=lambda url: print(f"The dmv's console: {url}", flush=True),
    )


def _write_export(output_directory: Path, records: list[Record]) -> Path:
    """Write the records as a CSV file with photos, in the form that `fedid enroll` reads."""
    output_directory.mkdir()
    export_path = output_directory / "people.csv"
    with export_path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "name", "address", "date_of_birth", "document_number", "status", "photo"])
        for record in records:
            person, photo_name = record.person, f"{record.id}.jpg"
            (output_directory / photo_name).write_bytes(person.photo)
            is_stolen = record.id == sample_people.build_record(sample_people.STOLEN_LICENSE_PERSON).id
            number = next(iter(record.document_numbers.numbers), "")
            status = "stolen" if is_stolen else "valid"
            writer.writerow(
                [record.id, person.name, person.address, person.date_of_birth, number, status, photo_name]
            )
    return export_path
