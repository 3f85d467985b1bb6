"""The commands that create a federation, and that run, back up and restore its parties."""

import os
import signal
import sys
import threading
import time
from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

import typer

from fedid_cli.options.party import (
    ConfigOption,
    FederationDirectoryArgument,
    PartyArgument,
    load_party_settings,
)
from fedid_cli.rendering.output import EXIT_ERROR, print_diagnostic, print_output

app = typer.Typer()

_MODEL_HELP = "sface, resnet, clip or a bundle's directory."


@app.command()
def demo(
    model: Annotated[
        str | None, typer.Option(help=f"{_MODEL_HELP} By default the first whose weights are available.")
    ] = None,
    keep: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the federation in this new directory.")
    ] = None,
    with_console: Annotated[
        bool,
        typer.Option("--console", help="Then keep running, and serve the dmv's web console until Ctrl-C."),
    ] = False,
) -> None:
    """Start a federation, enrol synthetic people, and run encrypted checks. Exits 2 if an answer is wrong."""
    from fedid_cli.demo.runner import run_demo

    if not run_demo(model, keep, with_console=with_console):
        raise typer.Exit(EXIT_ERROR)


@app.command()
def init(
    directory: FederationDirectoryArgument,
    model: Annotated[str, typer.Option(help=_MODEL_HELP)] = "sface",
    agency: Annotated[
        list[str] | None, typer.Option(help="Repeatable. By default dmv, bank and passport.")
    ] = None,
    port: Annotated[
        int, typer.Option(metavar="FIRST", help="The first port. Each party uses two, and each node a third.")
    ] = 7300,
) -> None:
    """Write a whole federation on this machine, for trials. Separate institutions use `fedid join`."""
    from fedid_cli.local import scaffold

    scaffold.create_federation(directory, model, agency or scaffold.DEFAULT_AGENCIES, port)
    print(f"Wrote {directory}. Start it with: fedid up {directory}")
    print_diagnostic(
        "It holds every party's keys, so it is for trials. Separate institutions use `fedid join`."
    )


@app.command()
def onboard(directory: FederationDirectoryArgument, agency: str) -> None:
    """Add an agency's node and certificates to a trial federation from `fedid init`."""
    from fedid_cli.local import scaffold

    scaffold.add_agency(directory, agency)
    print(
        f"Wrote {directory / agency}. "
        f"List {agency} in {directory}/authority/policy.toml, then start its node."
    )


@app.command()
def up(directory: FederationDirectoryArgument) -> None:
    """Run every party of a federation, each as a process, until SIGTERM or Ctrl-C."""
    from fedid_cli.local.supervisor import LOG_FILE, Supervisor

    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: sys.exit(0))
    with Supervisor(directory) as supervisor:
        print_diagnostic(
            f"Starting {', '.join(supervisor.parties)}. Each logs to {directory / 'PARTY' / LOG_FILE}."
        )
        supervisor.start_parties()
        supervisor.wait_until_ready()
        print(f"The federation is ready. Try: fedid status {directory}", flush=True)
        while supervisor.pids:
            time.sleep(0.2)
            for party in supervisor.reap_exited_parties():
                print_diagnostic(f"{party} has stopped. Start it again with `fedid serve`.")
    raise typer.Exit(EXIT_ERROR)


@app.command()
def serve(
    party: PartyArgument,
    config: ConfigOption = None,
    stop_with_input: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run one party. On SIGTERM it finishes the calls in progress, and then exits."""
    from fedid_core.storage.backup import remove_pre_restore_copies

    settings = load_party_settings(party, config)
    remove_pre_restore_copies(settings.data)
    if stop_with_input:
        threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    import_module(f"fedid_{party}.server").serve(settings)
    sys.stderr.flush()
    os._exit(0)  # Background threads may be inside OpenFHE, and it is safe to terminate them.


def _stop_when_input_closes() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


@app.command()
def backup(party: PartyArgument, archive: Path, config: ConfigOption = None) -> None:
    """Copy a party's data, and the authority's policy and rules, to a tar file while it runs.

    The archive excludes the party's secret file, which you must store separately.
    """
    from fedid_authority.settings import AuthoritySettings
    from fedid_authority.storage.backup_configuration import list_configuration_files
    from fedid_core.storage.backup import create_backup

    settings = load_party_settings(party, config)
    configuration = list_configuration_files(settings) if isinstance(settings, AuthoritySettings) else None
    create_backup(settings.data, archive, configuration)
    print(f"Wrote {archive}.")


@app.command()
def restore(
    party: PartyArgument,
    archive: Path,
    config: ConfigOption = None,
    configuration: Annotated[
        Literal["auto", "backup", "current"],
        typer.Option(
            help="Which policy and rules to use if the backup's differ from the authority's current ones."
        ),
    ] = "auto",
) -> None:
    """Replace a stopped party's data with a backup. Its current data is erased."""
    from fedid_agency.settings import AgencySettings
    from fedid_authority.settings import AuthoritySettings
    from fedid_authority.storage.backup_configuration import restore_configuration, restore_public_key
    from fedid_core.storage import backup
    from fedid_core.storage.backup_secret import verify_backup_secret
    from fedid_core.transport.tls import TlsDirectory

    settings = load_party_settings(party, config)
    messages: list[str] = []

    def prepare_unpacked_backup(unpacked_directory: Path) -> None:
        if isinstance(settings, AuthoritySettings | AgencySettings):
            verify_backup_secret(unpacked_directory, settings.secret)
        if isinstance(settings, AuthoritySettings):
            messages.extend(restore_configuration(settings, unpacked_directory, configuration))
            if config:
                restore_public_key(settings, config)

    backup.restore_backup(
        archive,
        settings.data,
        str(TlsDirectory(settings.tls).read_certificate().identity),
        prepare_unpacked_backup,
    )
    print_output(*messages, "Restored. Start the party, then run `fedid status`.")
