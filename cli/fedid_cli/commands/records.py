"""Commands that list and change an agency's records."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from fedid.serialization import serialize_signed_statement
from fedid_cli.agency_client import open_agency_client
from fedid_cli.options.agency import AgencyDirectoryOption, RejectsOption, TableArgument, parse_table_options
from fedid_cli.options.groups import add_option_groups
from fedid_cli.rendering.file_reports import (
    print_enrollment_summary,
    print_table_description,
    report_row_progress,
)
from fedid_cli.rendering.output import (
    EXIT_ERROR,
    JsonOption,
    print_diagnostic,
    print_json,
    print_output,
)

if TYPE_CHECKING:
    from fedid_ingest.tables import TableOptions

app = typer.Typer()


@app.command()
@add_option_groups(table_options=parse_table_options)
def enroll(
    agency_directory: AgencyDirectoryOption,
    table_path: TableArgument,
    table_options: "TableOptions",
    sync: Annotated[
        bool, typer.Option("--sync", help="Also delete the records that the file lacks.")
    ] = False,
    confirm_removals: Annotated[
        int | None,
        typer.Option(metavar="COUNT", help="Let --sync delete this many, though they are over a tenth."),
    ] = None,
    confirm_photo_removals: Annotated[
        int,
        typer.Option(
            metavar="COUNT", min=0, help="Let rows without a photo erase this many enrolled photos."
        ),
    ] = 0,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would happen, and change no record.")
    ] = False,
    allow_face_change: Annotated[
        bool,
        typer.Option("--allow-face-change", help="Accept photos that show another face than their id has."),
    ] = False,
    status_mappings: Annotated[
        list[str] | None,
        typer.Option(
            "--status-map",
            metavar="VALUE=STATUS",
            help="What a value in the status column means: valid, expired, revoked, lost_or_stolen, deceased "
            "or fraud. Repeat it for each value.",
        ),
    ] = None,
    status_only: Annotated[
        bool,
        typer.Option(
            "--status-only", help="Change only statuses, dates and numbers, even if there are names."
        ),
    ] = False,
    rejects: RejectsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add or update the people in a file. Run it again to carry on after an interruption.

    Its columns are id, name (or given_name and family_name), address, dob, photo, status, expires,
    date_of_death and document_number, or usual spellings of those. A file of ids and statuses changes only
    the statuses. Faulty rows go to a rejects file, the others are enrolled, and the exit code is then 2.
    """
    from fedid_ingest.enrollment import EnrollJobOptions, enroll_table, open_enrollment_table

    table_options = replace(table_options, status_mappings=status_mappings or (), status_only=status_only)
    options = EnrollJobOptions(
        sync=sync,
        confirmed_removal_count=confirm_removals or 0,
        confirmed_photo_removal_count=confirm_photo_removals,
        dry_run=dry_run,
        allow_face_change=allow_face_change,
    )
    with open_agency_client(agency_directory) as client:
        table = open_enrollment_table(table_path, table_options)
        print_table_description(table)
        with report_row_progress("Enrolling", len(table)) as on_row:
            summary = enroll_table(client, table, options, rejects_path=rejects, on_row=on_row)
        print_enrollment_summary(summary, as_json)
    if not summary.is_complete:
        raise typer.Exit(EXIT_ERROR)


@app.command()
def records(agency_directory: AgencyDirectoryOption, as_json: JsonOption = False) -> None:
    """List the ids that are enrolled."""
    with open_agency_client(agency_directory) as client:
        if as_json:
            print_json(
                {
                    "records": [
                        {"id": record.id, "has_photo": record.has_photo} for record in client.list_records()
                    ]
                }
            )
        else:
            for record in client.list_records():
                print_output(record.id if record.has_photo else f"{record.id}\t(no photo)")


@app.command()
def delete(
    agency_directory: AgencyDirectoryOption,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The agency's own ids.")],
    idempotency_key: Annotated[
        str, typer.Option(help="A repeat with this key reports what the first did.")
    ] = "",
    as_json: JsonOption = False,
) -> None:
    """Delete records. One that isn't there is reported. With --json, each id gets a proof of erasure."""
    with open_agency_client(agency_directory) as client:
        response = client.erase(ids, idempotency_key=idempotency_key)
        outcomes = list(zip(ids, response.deleted, strict=True))
        if as_json:
            deleted_ids = [record_id for record_id, was_deleted in outcomes if was_deleted]
            proofs = (
                {"erasures": list(map(serialize_signed_statement, response.erasures))}
                if response.erasures
                else {}
            )
            print_json(
                {
                    "deleted": deleted_ids,
                    "not_found": [record_id for record_id, was_deleted in outcomes if not was_deleted],
                    **proofs,
                }
            )
        else:
            print_output(
                *(
                    f"{record_id}: {'deleted' if was_deleted else 'no such record'}"
                    for record_id, was_deleted in outcomes
                )
            )


@app.command()
def recover(
    agency_directory: AgencyDirectoryOption,
    settled: Annotated[
        bool,
        typer.Option("--settled", help="Accept the gallery as it is, so that it can be checked again."),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Bring a node that was restored from an older backup back into service, or say what is left to do."""
    with open_agency_client(agency_directory) as client:
        response = client.recover(settled=settled)
        if as_json:
            counts = {name: getattr(response, name) for name in ("dropped", "missing", "unconfirmed")}
            print_json(counts | {"unconfirmed_ids": list(response.unconfirmed_ids)})
        else:
            print_output(
                f"{response.dropped} records dropped, because they were deleted or changed since the backup.",
                *(f"{record_id}: unconfirmed" for record_id in response.unconfirmed_ids),
            )
        if response.unconfirmed:
            print_diagnostic(
                f"{response.unconfirmed} records were kept unconfirmed: they may have been changed or "
                "deleted since the backup, and others added. Enrol the agency's latest export, and delete "
                "those of them that it lacks."
            )
        if response.missing:
            print_diagnostic(
                f"{response.missing} records must be enrolled again. Enrol the agency's latest export."
            )
        if response.missing or response.unconfirmed:
            print_diagnostic(
                "Until then, every check that covers this gallery is refused. If records are still reported "
                "after the whole export was enrolled, run `fedid recover --settled`."
            )
