"""Creates a trial federation in one directory. Each party's subdirectory has only what that party may see."""

import random
import shutil
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import tomli
from cryptography import x509

from fedid.errors import FedidError, Reason
from fedid_core.pki import party_files
from fedid_core.pki.certificates import CERTIFICATE_FILE, CertificateAuthority
from fedid_core.pki.subject_names import list_hosts, validate_agency_names
from fedid_core.storage import files
from fedid_core.transport.identity import PartyIdentity, PartyRole
from fedid_core.transport.tls import TlsDirectory
from fedid_models.bundles.bundle import RULES_FILE_NAME, Bundle

CONFIG_FILE = party_files.CONFIG_FILE
DEFAULT_AGENCIES = ("dmv", "bank", "passport")
# One for gRPC and one for health. The nodes' HTTP ports follow those of all the parties created together.
_PORTS_PER_PARTY = 2


def list_parties(directory: Path) -> list[str]:
    """Return the parties in dependency order: the authority, the matcher, and then the agencies."""
    names = {path.parent.name for path in directory.glob(f"*/{CONFIG_FILE}")}
    if not {"authority", "matcher"} <= names:
        raise FedidError(
            Reason.CONFIG_INVALID, f"{directory} is not a federation. Make one with `fedid init`."
        )
    return ["authority", "matcher", *sorted(names - {"authority", "matcher"})]


def get_listen_address(directory: Path, party: str) -> str:
    return str(_read_party_settings(directory, party)["listen"])


def create_federation(directory: Path, model: str, agencies: Sequence[str], first_port: int | None) -> None:
    """If `first_port` is None, choose a free range of ports."""
    validate_agency_names(agencies)
    port_count = _PORTS_PER_PARTY * (len(agencies) + 2) + len(agencies)
    first_port = find_free_port_range(port_count) if first_port is None else first_port
    _check_port_range(first_port, port_count)
    if directory.exists() and any(directory.iterdir()):
        raise FedidError(Reason.CONFIG_INVALID, f"{directory} is not empty. Choose a new directory.")
    bundle = Bundle.from_name_or_path(model)
    bundle.check_weights()

    files.create_directory(directory)
    shutil.copytree(bundle.directory, directory / "bundle")
    party_directory = _add_party(directory, "authority", PartyIdentity(PartyRole.AUTHORITY))
    policy = party_files.render_policy(party_files.STARTER_POLICY_TEMPLATE, agencies)
    party_files.write_authority_settings(
        party_directory, _build_listen_addresses(first_port), f"../bundle/{RULES_FILE_NAME}", policy
    )
    party_files.write_public_key(party_directory / party_files.SECRET_FILE, directory)
    authority = get_listen_address(directory, "authority")
    operator = PartyIdentity(PartyRole.OPERATOR)
    party_files.write_client_settings(_add_party(directory, "operator", operator), operator, authority)
    party_directory = _add_party(directory, "matcher", PartyIdentity(PartyRole.MATCHER))
    party_files.write_matcher_settings(
        party_directory, _build_listen_addresses(first_port + _PORTS_PER_PARTY), authority
    )
    first_http_port = first_port + port_count - len(agencies)
    for index, agency in enumerate(agencies):
        _add_node(directory, agency, first_port + _PORTS_PER_PARTY * (index + 2), first_http_port + index)


def add_agency(directory: Path, agency: str) -> None:
    parties = list_parties(directory)
    validate_agency_names([*parties[2:], agency])
    port = 1 + max(
        int(address.rpartition(":")[2])
        for party in parties
        for name, address in _read_party_settings(directory, party).items()
        if name.endswith("listen")
    )
    _check_port_range(port, _PORTS_PER_PARTY + 1)
    _add_node(directory, agency, port, port + _PORTS_PER_PARTY)


def renew_certificates(directory: Path) -> int:
    """Reissue every party's certificate, and return how many there are."""
    list_parties(directory)  # Raises if `directory` is not a federation's.
    authority = CertificateAuthority.from_existing_directory(directory / "ca")
    certificate_paths = list(directory.glob(f"*/*/{CERTIFICATE_FILE}"))
    for path in certificate_paths:
        hosts = list_hosts(x509.load_pem_x509_certificate(path.read_bytes()))
        authority.issue_certificate(
            TlsDirectory(path.parent).read_certificate().identity, path.parent, hosts=hosts
        )
    return len(certificate_paths)


def find_free_port_range(port_count: int) -> int:
    """Return the first of `port_count` consecutive free ports, below the ephemeral port range."""
    while True:
        first_port = random.randrange(20_000, 32_000 - port_count)
        with ExitStack() as sockets, suppress(OSError):
            for port in range(first_port, first_port + port_count):
                sockets.enter_context(socket.create_server(("127.0.0.1", port)))
            return first_port


def _read_party_settings(directory: Path, party: str) -> dict[str, Any]:
    return tomli.loads((directory / party / CONFIG_FILE).read_text())


def _check_port_range(first_port: int, port_count: int) -> None:
    if not 0 < first_port <= 65536 - port_count:
        message = (
            f"The ports must lie between 1 and 65535, and {port_count} are needed, starting at {first_port}."
        )
        raise FedidError(Reason.FIELD_INVALID, message, "port")


def _build_listen_addresses(port: int, http_port: int | None = None) -> party_files.ListenAddresses:
    http = f"127.0.0.1:{http_port}" if http_port else None
    return party_files.ListenAddresses(f"127.0.0.1:{port}", f"127.0.0.1:{port + 1}", http)


def _add_party(directory: Path, party_name: str, identity: PartyIdentity) -> Path:
    """Create the party's certificate and secret, and return its directory."""
    party_directory = directory / party_name
    CertificateAuthority(directory / "ca").issue_certificate(
        identity, party_files.get_tls_directory(party_directory, identity)
    )
    party_files.create_secret(party_directory, identity)
    return party_directory


def _add_node(directory: Path, agency: str, port: int, http_port: int) -> None:
    listen_addresses, client = (
        _build_listen_addresses(port, http_port),
        PartyIdentity(PartyRole.CLIENT, agency),
    )
    authority, matcher = (get_listen_address(directory, party) for party in ("authority", "matcher"))
    party_directory = _add_party(directory, agency, PartyIdentity(PartyRole.NODE, agency))
    party_files.write_node_settings(party_directory, listen_addresses, authority, matcher, "../bundle")
    party_files.write_client_settings(
        _add_party(directory, agency, client), client, listen_addresses.grpc, listen_addresses.http
    )
