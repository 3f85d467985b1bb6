"""The commands that found and join a federation. Each institution keeps its own private keys."""

import shlex
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fedid.errors import FedidError, Reason
from fedid_cli.options.groups import add_option_groups
from fedid_cli.rendering.output import print_diagnostic, print_output
from fedid_ingest.output_files import require_writable_path

if TYPE_CHECKING:
    from fedid_core.pki.joining.party_setup import InstalledBundle, PartySetupOptions
    from fedid_core.transport.identity import PartyIdentity

app = typer.Typer()
join_app = typer.Typer(
    help="Found or join a federation. Private keys are never transferred.", no_args_is_help=True
)
app.add_typer(join_app, name="join")

_INITIAL_SETUP_HELP_PANEL = "The first time only"

PartyDirectoryArgument = Annotated[Path, typer.Argument(metavar="DIR", help="This party's own directory.")]
HostOption = Annotated[
    list[str] | None, typer.Option(help="A DNS name or an IP address of the server. Repeatable.")
]


def parse_identity_options(
    role: Annotated[Literal["authority", "matcher", "node", "client", "operator"], typer.Option()],
    agency: Annotated[str | None, typer.Option(help="Whose node or client it is.")] = None,
) -> "PartyIdentity":
    from fedid_core.pki.subject_names import build_identity
    from fedid_core.transport.identity import PartyRole

    return build_identity(PartyRole(role), agency)


def _build_address_option(help_text: str) -> object:
    return typer.Option(
        metavar="HOST[:PORT]", help=help_text, rich_help_panel=_INITIAL_SETUP_HELP_PANEL, show_default=False
    )


def parse_setup_options(
    authority: Annotated[str, _build_address_option("For the matcher, a node or the operator.")] = "",
    matcher: Annotated[str, _build_address_option("For a node.")] = "",
    node: Annotated[str, _build_address_option("For a client: its agency's node.")] = "",
    listen: Annotated[str, _build_address_option("Where it serves. By default 0.0.0.0:7300.")] = "",
    health_listen: Annotated[str, _build_address_option("By default the next port, on 127.0.0.1.")] = "",
    http: Annotated[
        str, _build_address_option("Where a node also serves HTTPS, or a client finds that.")
    ] = "",
    model: Annotated[
        str,
        typer.Option(
            help="For the authority or a node: sface (the default), resnet, clip or a bundle's directory.",
            rich_help_panel=_INITIAL_SETUP_HELP_PANEL,
            show_default=False,
        ),
    ] = "",
    member: Annotated[
        list[str] | None,
        typer.Option(
            help="For the authority: an agency to list in its initial policy. Repeatable.",
            rich_help_panel=_INITIAL_SETUP_HELP_PANEL,
        ),
    ] = None,
) -> "PartySetupOptions":
    from fedid_core.pki.joining.party_setup import PartySetupOptions

    return PartySetupOptions(authority, matcher, node, listen, health_listen, http, model, member or ())


@join_app.command()
def found(ca_directory: Annotated[Path, typer.Argument(metavar="CA", help="A new directory.")]) -> None:
    """Create the federation's certificate authority in CA, unless it exists, and print its fingerprint."""
    from fedid_core.pki.certificates import CertificateAuthority
    from fedid_core.pki.joining.x509_files import compute_fingerprint

    authority = CertificateAuthority.create_in_directory(ca_directory)
    print_diagnostic(
        f"The certificate authority is in {ca_directory}. Anyone who has it can impersonate any party."
    )
    print_diagnostic("Give every party this fingerprint, by a different channel from its answer file:")
    print(compute_fingerprint(authority.certificate))


@join_app.command()
@add_option_groups(identity=parse_identity_options)
def request(
    directory: PartyDirectoryArgument,
    identity: "PartyIdentity",
    host: HostOption = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default ROLE-AGENCY.csr.")] = None,
) -> None:
    """Create this party's key and secret, write a certificate request, and print the request's fingerprint.

    If DIR already has a certificate, the request is for its renewal.
    """
    from fedid_core.pki.certificates import encode_pem
    from fedid_core.pki.joining.request import create_certificate_request
    from fedid_core.pki.joining.x509_files import compute_fingerprint, read_certificate_request
    from fedid_core.pki.subject_names import format_names, get_alternative_names

    out = _resolve_output_path(out, identity, ".csr", read_certificate_request)
    signing_request = create_certificate_request(directory, identity, host or ())
    out.write_bytes(encode_pem(signing_request))
    print_diagnostic(
        f"Wrote {out}, for {format_names(get_alternative_names(signing_request))}. It holds nothing private."
    )
    print_diagnostic(
        "Send it to the certificate authority's holder, and give them this fingerprint by another channel:"
    )
    print(compute_fingerprint(signing_request))


@join_app.command()
@add_option_groups(identity=parse_identity_options)
def approve(
    request_path: Annotated[Path, typer.Argument(metavar="REQUEST")],
    ca: Annotated[Path, typer.Option(metavar="DIR", help="The certificate authority's directory.")],
    identity: "PartyIdentity",
    host: HostOption = None,
    fingerprint: Annotated[
        str | None, typer.Option(help="The request's fingerprint, from the party. Without it you are asked.")
    ] = None,
    days: Annotated[int, typer.Option(min=1, max=3650, help="How long the certificate lasts.")] = 365,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default ROLE-AGENCY.pem.")] = None,
) -> None:
    """Sign a request, if it is for exactly this role, agency and hosts, and write the answer."""
    from fedid_core.pki.certificates import CertificateAuthority, encode_pem
    from fedid_core.pki.joining import approval, x509_files
    from fedid_core.pki.subject_names import CertificateSubject

    authority = CertificateAuthority.from_existing_directory(ca)
    expected_subject = CertificateSubject.from_identity(identity, host or ())
    signing_request = x509_files.read_certificate_request(request_path)
    out = _resolve_output_path(out, identity, ".pem", x509_files.read_certificates)
    if fingerprint is None:
        approval.validate_request(signing_request, expected_subject)
        fingerprint = _confirm_fingerprint(
            x509_files.compute_fingerprint(signing_request), "the request", "the party", "--fingerprint"
        )
    expected_fingerprint = x509_files.parse_fingerprint(fingerprint)
    certificate = approval.approve_request(
        authority, signing_request, expected_subject, expected_fingerprint, timedelta(days=days)
    )
    out.write_bytes(encode_pem(certificate, authority.certificate))
    print_output(
        f"Wrote {out}, for {identity} until {certificate.not_valid_after_utc:%Y-%m-%d}. Send it back.",
        f"The certificate authority's fingerprint is {x509_files.compute_fingerprint(authority.certificate)}",
    )


@join_app.command()
@add_option_groups(setup_options=parse_setup_options)
def finish(
    directory: PartyDirectoryArgument,
    response_paths: Annotated[
        list[Path],
        typer.Argument(metavar="ANSWER", help="Add the CA's certificates if they are in separate files."),
    ],
    setup_options: "PartySetupOptions",
    ca_fingerprint: Annotated[
        list[str] | None,
        typer.Option(
            help="The CA's fingerprint, from its holder. Without it you are asked, and a renewal keeps "
            "its CA. Repeat it to trust several."
        ),
    ] = None,
) -> None:
    """Verify the answer to this party's request, and set up DIR for `fedid serve` or for --as."""
    from fedid_core.pki import party_files
    from fedid_core.pki.joining.response import CertificateResponse

    response = CertificateResponse.from_files(directory, response_paths)
    identity = response.identity
    setup_options.validate_options(directory, identity)
    roots = response.resolve_trusted_roots(
        ca_fingerprint or (),
        lambda fingerprint: _confirm_fingerprint(
            fingerprint, "the certificate authority", "its holder", "--ca-fingerprint"
        ),
    )
    response.verify_certificate(roots)

    is_new = not party_files.get_settings_path(directory, identity).exists()
    if is_new:
        setup_options.write_settings(directory, identity, _load_bundle)
    response.install_credentials(roots)
    expires_at = response.certificate.not_valid_after_utc
    print_output(f"{directory} has the certificate of {identity} until {expires_at:%Y-%m-%d}.")
    print_output(
        *(_list_next_steps(directory, identity) if is_new else ["A party that is running needs no restart."])
    )


def _load_bundle(name_or_path: str) -> "InstalledBundle":
    from fedid_models.bundles.bundle import Bundle

    return Bundle.from_name_or_path(name_or_path)


def _list_next_steps(directory: Path, identity: "PartyIdentity") -> list[str]:
    from fedid_core.pki import party_files, subject_names
    from fedid_core.transport.identity import PartyRole

    if not subject_names.is_server_identity(identity):
        return [f"Try: fedid status --as {shlex.quote(str(directory))}"]
    steps = []
    if party_files.has_secret(identity):
        steps.append(
            f"Keep a copy of {directory / party_files.SECRET_FILE} apart from the backups, which need it."
        )
    if identity.role is PartyRole.AUTHORITY:
        policy_path = directory / party_files.POLICY_FILE
        steps.append(f"{policy_path} denies everything. Add the grants that the members agree on.")
    party = "agency" if identity.role is PartyRole.NODE else identity.role.value
    config_path = shlex.quote(str(directory / party_files.CONFIG_FILE))
    return [*steps, f"Start it with: fedid serve {party} --config {config_path}"]


def _resolve_output_path(
    requested_path: Path | None, identity: "PartyIdentity", suffix: str, parse_file: Callable[[Path], object]
) -> Path:
    """Reject an existing file that `parse_file` can't read, since a file such as matcher.pem may be a key."""
    path = requested_path or Path(str(identity).replace("/", "-") + suffix)
    require_writable_path(path, "--out")
    if path.is_file() and path.stat().st_size:
        try:
            parse_file(path)
        except FedidError:
            message = f"{path} holds something else. Choose another file with --out."
            raise FedidError(Reason.FIELD_INVALID, message, "out") from None
    return path


def _confirm_fingerprint(
    fingerprint: str, subject_description: str, source_description: str, option_name: str
) -> str:
    print_diagnostic(f"The fingerprint of {subject_description} is {fingerprint}")
    if not sys.stdin.isatty():
        message = (
            f"Get the fingerprint of {subject_description} from {source_description}, "
            f"and give it with {option_name}."
        )
        raise FedidError(Reason.FIELD_MISSING, message, "fingerprint")
    if not typer.confirm(
        f"Did {source_description} give you the same one, by a different channel from this file?", err=True
    ):
        raise FedidError(Reason.SIGNATURE_INVALID, "The fingerprint wasn't confirmed, so nothing was done.")
    return fingerprint
