"""The operator's connection to the key authority."""

import base64
import json
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from fedid.errors import FedidError, Reason
from fedid.v1.authority_pb2 import ExportAuditRequest, GetFederationStatusRequest, SetRevokedRequest
from fedid.v1.authority_pb2_grpc import AuthorityServiceStub
from fedid.v1.common_pb2 import FederationStatus
from fedid_cli.agency_client import open_agency_client
from fedid_cli.rendering.output import print_diagnostic
from fedid_core.storage import files
from fedid_core.transport.channel import GrpcChannel
from fedid_core.transport.identity import PartyRole, PeerCertificate
from fedid_core.transport.tls import TlsDirectory

KEY_GENERATION_TIMEOUT_SECONDS = 600
"""The timeout of the calls that may wait for the authority to generate a CKKS key."""
_STATUS_TIMEOUT_SECONDS = 12
_STATUS_POLL_INTERVAL_SECONDS = 0.5
_EXPORT_TIMEOUT_SECONDS = 3600


def _resolve_client_directory(directory: Path) -> Path:
    """Return the operator's subdirectory if `directory` is a federation's, and otherwise `directory`."""
    return directory / "operator" if (directory / "operator").is_dir() else directory


def read_client_certificate(directory: Path) -> PeerCertificate:
    directory = _resolve_client_directory(directory)
    if not (directory / "client.json").exists():
        message = f"{directory} is not a federation's, an operator's or an agency's directory."
        raise FedidError(Reason.CONFIG_INVALID, message)
    return TlsDirectory(directory / "client").read_certificate()


def open_operator_client(directory: Path) -> AbstractContextManager[AuthorityServiceStub]:
    directory = _resolve_client_directory(directory)
    if read_client_certificate(directory).identity.role is not PartyRole.OPERATOR:
        raise FedidError(Reason.ROLE_DENIED, "Only the operator may do this. Use --as DIR/operator.")
    target = json.loads((directory / "client.json").read_bytes())["target"]
    return GrpcChannel(
        target, PartyRole.AUTHORITY, TlsDirectory(directory / "client"), AuthorityServiceStub
    )()


def get_federation_status(directory: Path) -> FederationStatus:
    """Return the status that the owner of `directory` may see. That is the operator or an agency."""
    if read_client_certificate(directory).identity.role is PartyRole.OPERATOR:
        with open_operator_client(directory) as authority:
            return authority.GetFederationStatus(
                GetFederationStatusRequest(), timeout=_STATUS_TIMEOUT_SECONDS
            ).status
    with open_agency_client(directory) as client:
        return client.status().federation


def wait_for_status(directory: Path, is_done: Callable[[FederationStatus], bool]) -> FederationStatus:
    """Poll the federation's status until `is_done` accepts it. Each problem is printed once."""
    printed_problems: set[str] = set()
    while not is_done(status := get_federation_status(directory)):
        for problem in sorted(set(status.problems) - printed_problems):
            print_diagnostic(problem)
            printed_problems.add(problem)
        time.sleep(_STATUS_POLL_INTERVAL_SECONDS)
    return status


def set_revocation_state(directory: Path, subject: str, *, is_revoked: bool) -> str:
    """`subject` is an agency's name or a certificate's path. Return the name or the fingerprint."""
    subjects = [subject]
    if "." in subject:
        try:
            certificate = PeerCertificate.from_pem(Path(subject).read_bytes())
            subjects = [certificate.fingerprint, certificate.tbs_fingerprint]
        except ValueError:
            raise FedidError(Reason.FILE_UNREADABLE, f"{subject} is not a PEM certificate.") from None
    with open_operator_client(directory) as authority:
        for name in subjects:
            authority.SetRevoked(SetRevokedRequest(subject=name, revoked=is_revoked))
    return subjects[0]


def export_audit_log(directory: Path, log_path: Path) -> None:
    """Write the audit log to `log_path`, and its signed checkpoint to that name with `.checkpoint` added."""
    with (
        open_operator_client(directory) as authority,
        files.replace_file(log_path) as temporary_path,
        temporary_path.open("wb") as file,
    ):
        responses = authority.ExportAudit(ExportAuditRequest(), timeout=_EXPORT_TIMEOUT_SECONDS)
        checkpoint = next(responses).checkpoint
        file.writelines(response.chunk for response in responses)
    checkpoint_path = log_path.with_name(f"{log_path.name}.checkpoint")
    files.write_file(checkpoint_path, base64.b64encode(checkpoint.SerializeToString()) + b"\n")


def stream_audit_log_lines(directory: Path) -> Iterator[bytes]:
    with open_operator_client(directory) as authority:
        partial_line = b""
        for response in authority.ExportAudit(ExportAuditRequest(), timeout=_EXPORT_TIMEOUT_SECONDS):
            *lines, partial_line = (partial_line + response.chunk).split(b"\n")
            yield from lines
