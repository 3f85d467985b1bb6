"""The commands that show a federation's status, rotate its keys and revoke its members."""

from pathlib import Path
from typing import Annotated

import typer

from fedid_cli.commands import migrate
from fedid_cli.options.party import FederationDirectoryArgument, OperatorDirectoryOption
from fedid_cli.rendering.output import EXIT_ERROR, JsonOption, print_json, print_output

app = typer.Typer()
keys_app = typer.Typer(help="CKKS keys, certificates and the authority's signing key.", no_args_is_help=True)
app.add_typer(keys_app, name="keys")
app.add_typer(migrate.app, name="migrate")

ClientDirectoryOption = Annotated[
    Path, typer.Option("--as", metavar="DIR/NAME", help="An agency's directory, or the operator's.")
]
RevocationSubjectArgument = Annotated[
    str, typer.Argument(help="An agency's name, or a certificate's .crt file.")
]


@app.command()
def status(
    federation_directory: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="The federation's directory.")
    ] = None,
    client_directory: Annotated[
        Path | None, typer.Option("--as", metavar="DIR/NAME", help="Or an agency's.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show every party, gallery, quota and certificate. Exits 2 if anything is wrong, and says what."""
    from fedid_cli.operator_client import get_federation_status, read_client_certificate
    from fedid_cli.rendering import status_report

    directory = client_directory or federation_directory or Path()
    report = get_federation_status(directory)
    status_report.add_client_certificate(report, read_client_certificate(directory))
    if as_json:
        print_json(status_report.serialize_status(report))
    else:
        print_output(*status_report.format_status_lines(report))
    if report.problems:
        raise typer.Exit(EXIT_ERROR)


@keys_app.command()
def rotate(
    operator_directory: OperatorDirectoryOption,
    wait: Annotated[bool, typer.Option(help="Wait until the rotation ends. It continues either way.")] = True,
) -> None:
    """Prepare a new epoch, activate it once every node has re-encrypted, and retire the old one."""
    from fedid.v1.authority_pb2 import RotateKeysRequest
    from fedid_cli.operator_client import (
        KEY_GENERATION_TIMEOUT_SECONDS,
        open_operator_client,
        wait_for_status,
    )

    with open_operator_client(operator_directory) as authority:
        epoch = authority.RotateKeys(RotateKeysRequest(), timeout=KEY_GENERATION_TIMEOUT_SECONDS).epoch
    print(f"Epoch {epoch} is prepared.", flush=True)
    if wait:
        report = wait_for_status(
            operator_directory, lambda current: current.active_epoch >= epoch and not current.retiring_epoch
        )
        print(f"Epoch {report.active_epoch} is active, and the old secret key is destroyed.")


@keys_app.command()
def renew(directory: FederationDirectoryArgument) -> None:
    """Reissue every certificate in a federation's directory. Running parties reload them."""
    from fedid_cli.local.scaffold import renew_certificates

    print(f"Renewed {renew_certificates(directory)} certificates.")


@keys_app.command()
def public(client_directory: ClientDirectoryOption) -> None:
    """Print the authority's key, which verifies receipts and the audit log."""
    from fedid_cli.operator_client import get_federation_status

    print(get_federation_status(client_directory).authority_key.hex())


@app.command()
def revoke(subject: RevocationSubjectArgument, operator_directory: OperatorDirectoryOption) -> None:
    """Revoke an agency or one certificate, with immediate effect."""
    from fedid_cli.operator_client import set_revocation_state

    print(f"Revoked {set_revocation_state(operator_directory, subject, is_revoked=True)}.")


@app.command()
def reinstate(subject: RevocationSubjectArgument, operator_directory: OperatorDirectoryOption) -> None:
    """Undo a revocation."""
    from fedid_cli.operator_client import set_revocation_state

    print(f"Reinstated {set_revocation_state(operator_directory, subject, is_revoked=False)}.")
