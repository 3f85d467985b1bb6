"""The commands that migrate a running federation to another bundle."""

from pathlib import Path
from typing import Annotated

import typer

from fedid.errors import FedidError, Reason
from fedid_cli.agency_client import open_agency_client
from fedid_cli.options.agency import AgencyDirectoryOption
from fedid_cli.options.party import OperatorDirectoryOption
from fedid_cli.rendering.output import JsonOption, print_diagnostic, print_json, print_output

app = typer.Typer(help="Change the federation's model in place, while it runs.", no_args_is_help=True)

WaitOption = Annotated[bool, typer.Option(help="Wait until it ends. It continues either way.")]


@app.command()
def start(
    bundle: Annotated[str, typer.Argument(help="sface, resnet, clip or a bundle's directory.")],
    operator_directory: OperatorDirectoryOption,
) -> None:
    """Prepare a new bundle. Until it is activated, checks use the old bundle and writes go to both."""
    from fedid.v1.authority_pb2 import StartMigrationRequest
    from fedid_cli.operator_client import KEY_GENERATION_TIMEOUT_SECONDS, open_operator_client
    from fedid_core.rules.rules_files import find_bundle_directory
    from fedid_core.settings import read_rules

    directory = find_bundle_directory(bundle)
    rules = read_rules(directory / "rules.json").model_dump_json()
    with open_operator_client(operator_directory) as authority:
        request = StartMigrationRequest(bundle=directory.name, rules=rules)
        authority.StartMigration(request, timeout=KEY_GENERATION_TIMEOUT_SECONDS)
    print_output(
        f"The migration to {directory.name} has started. Each agency now enrols its full export again, and "
        "`fedid status` shows how far each is."
    )


@app.command()
def missing(agency_directory: AgencyDirectoryOption, as_json: JsonOption = False) -> None:
    """List the agency's records that have yet to be enrolled again."""
    with open_agency_client(agency_directory) as client:
        if not client.status().federation.migrating_to:
            raise FedidError(Reason.MIGRATION_REFUSED, "No migration is under way, so no record awaits one.")
        ids = [record.id for record in client.list_records() if record.awaits_migration]
        if as_json:
            print_json({"missing": ids})
        elif ids:
            print_output(*ids)
        else:
            print_diagnostic("No record is missing.")


@app.command()
def activate(
    operator_directory: OperatorDirectoryOption,
    drop_missing: Annotated[
        int,
        typer.Option(
            metavar="COUNT",
            min=0,
            max=2**63,
            help="Delete up to this many records that weren't enrolled again.",
        ),
    ] = 0,
    wait: WaitOption = True,
) -> None:
    """Switch to the new bundle, and erase the old templates. This can't be undone."""
    from fedid.v1.authority_pb2 import ActivateMigrationRequest
    from fedid_cli.operator_client import (
        KEY_GENERATION_TIMEOUT_SECONDS,
        get_federation_status,
        open_operator_client,
        wait_for_status,
    )

    with open_operator_client(operator_directory) as authority:
        initial_status = get_federation_status(operator_directory)
        # An earlier, interrupted run of this command may already have activated the migration.
        if initial_status.migrating_to or not initial_status.migrated_to:
            request = ActivateMigrationRequest(drop_missing=drop_missing)
            authority.ActivateMigration(request, timeout=KEY_GENERATION_TIMEOUT_SECONDS)
            print_output(
                f"{initial_status.migrating_to} will be activated as soon as the matcher holds every gallery."
            )
    if not wait:
        return
    final_status = wait_for_status(operator_directory, lambda report: not report.migrating_to)
    if initial_status.migrating_to not in ("", final_status.migrated_to):
        raise FedidError(Reason.MIGRATION_REFUSED, "The migration was abandoned meanwhile. Start it again.")
    print_output(f"{final_status.migrated_to} is active.")
    _wait_for_template_erasure(operator_directory, "old")


@app.command()
def abandon(operator_directory: OperatorDirectoryOption, wait: WaitOption = True) -> None:
    """Keep the old bundle, and erase the new templates."""
    from fedid.v1.authority_pb2 import AbandonMigrationRequest
    from fedid_cli.operator_client import KEY_GENERATION_TIMEOUT_SECONDS, open_operator_client

    with open_operator_client(operator_directory) as authority:
        authority.AbandonMigration(AbandonMigrationRequest(), timeout=KEY_GENERATION_TIMEOUT_SECONDS)
    print_output("The migration is abandoned.")
    if wait:
        _wait_for_template_erasure(operator_directory, "new")


def _wait_for_template_erasure(operator_directory: Path, template_label: str) -> None:
    """Wait for the online nodes only. An offline node erases its templates when it reconnects."""
    from fedid_cli.operator_client import wait_for_status

    status = wait_for_status(
        operator_directory,
        lambda current: (
            not any(agency.online and agency.name in current.erasing for agency in current.agencies)
        ),
    )
    suffix = f", but for {', '.join(status.erasing)}, which will when it is back" if status.erasing else ""
    print_output(f"The nodes have erased the {template_label} templates{suffix}.")
