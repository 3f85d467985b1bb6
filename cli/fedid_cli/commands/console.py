"""The command that serves the web console, which docs/console.md describes."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedid import FedidError, Reason
from fedid_cli.options.agency import AgencyDirectoryOption, parse_table_options
from fedid_cli.options.groups import add_option_groups

if TYPE_CHECKING:
    from fedid_ingest.tables import TableOptions

app = typer.Typer()


@app.command("console")
@add_option_groups(table_options=parse_table_options)
def start_console(
    agency_directory: AgencyDirectoryOption,
    table_options: "TableOptions",
    export_paths: Annotated[
        list[Path] | None,
        typer.Option(
            "--records",
            metavar="EXPORT",
            exists=True,
            dir_okay=False,
            help="The agency's export, for the photos and details in cases. Repeat it to add an older one.",
        ),
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, show_default=False, help="By default, any free port.")
    ] = 0,
    office_path: Annotated[
        Path | None,
        typer.Option(
            "--office",
            metavar="FILE",
            help="Serve a whole office over HTTPS, with the OpenID Connect provider that this file names.",
        ),
    ] = None,
) -> None:
    """Serve the web console on loopback, and print a URL that signs you in once."""
    from fedid_console.server import run_console
    from fedid_console.settings import ConsoleSettings, read_office_settings

    if office_path and port:
        raise FedidError(Reason.FIELD_INVALID, "With --office, set `listen` in that file and omit --port.")
    office = read_office_settings(office_path) if office_path else None
    settings = ConsoleSettings(agency_directory, tuple(export_paths or ()), table_options, port, office)
    run_console(settings, announce_url=partial(print, flush=True))
