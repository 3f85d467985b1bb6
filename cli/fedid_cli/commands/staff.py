"""The commands for an agency's staff, and for the log of what they did."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from fedid.serialization import serialize_activity_entry, serialize_staff_member
from fedid_cli.agency_client import open_agency_client
from fedid_cli.options.agency import AgencyDirectoryOption
from fedid_cli.rendering import staff_reports
from fedid_cli.rendering.output import JsonOption, print_diagnostic, print_json, print_output

app = typer.Typer()
staff_app = typer.Typer(help="The agency's staff and their roles.", no_args_is_help=True)
app.add_typer(staff_app, name="staff")

StaffNameArgument = Annotated[str, typer.Argument(metavar="NAME", help="As the activity log shows it.")]


@staff_app.command("add")
def add_staff(
    agency_directory: AgencyDirectoryOption,
    name: StaffNameArgument,
    roles: Annotated[
        list[str],
        typer.Option("--role", metavar="ROLE", help="clerk, registrar, investigator or auditor. Repeatable."),
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIRECTORY", help="A new directory, which they give to --as.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Add a staff member, and write their key and certificate."""
    from fedid.staff import create_staff_directory

    role_names = [role for option in roles for role in option.split(",")]
    with open_agency_client(agency_directory) as client:
        member = create_staff_directory(client, agency_directory, name, role_names, output_directory)
        if as_json:
            print_json(serialize_staff_member(member))
        else:
            print_output(
                f"Added {staff_reports.format_staff_member(member)}",
                f"Give {output_directory} to them alone. They use it with: --as {output_directory}",
            )


@staff_app.command("list")
def list_staff(agency_directory: AgencyDirectoryOption, as_json: JsonOption = False) -> None:
    """List the staff, with their roles."""
    with open_agency_client(agency_directory) as client:
        members = client.list_staff()
        if as_json:
            print_json({"staff": list(map(serialize_staff_member, members))})
        elif members:
            print_output(*map(staff_reports.format_staff_member, members))
        else:
            print_diagnostic("There are no staff. Add someone with `fedid staff add`.")


@staff_app.command("remove")
def remove_staff(
    agency_directory: AgencyDirectoryOption, name: StaffNameArgument, as_json: JsonOption = False
) -> None:
    """Remove a staff member. Their certificate stops working at once."""
    with open_agency_client(agency_directory) as client:
        client.remove_staff(name)
        if as_json:
            print_json({"removed": name})
        else:
            print_output(f"Removed {name}. Their certificate no longer works.")


@app.command("activity")
def list_activity(
    agency_directory: AgencyDirectoryOption,
    actor: Annotated[str, typer.Option(metavar="NAME", help="Only this person's actions.")] = "",
    method: Annotated[
        str, typer.Option(metavar="RPC", help="Only this call, such as Verify or Delete.")
    ] = "",
    receipt_id: Annotated[str, typer.Option("--receipt", metavar="ID", help="Only this check.")] = "",
    limit: Annotated[int | None, typer.Option(min=1, help="Only this many. By default, all.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List who did what at the agency's node, newest first. It never shows an answer or who was checked."""
    with open_agency_client(agency_directory) as client:
        entries = islice(client.list_activity(actor=actor, method=method, receipt_id=receipt_id), limit)
        if as_json:
            print_json({"activity": list(map(serialize_activity_entry, entries))})
        else:
            for entry in entries:
                print_output(staff_reports.format_activity_entry(entry))
