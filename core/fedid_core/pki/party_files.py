"""The files in a party's directory: its secret, and the settings that `fedid serve` or `--as` reads."""

import json
import secrets
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import NamedTuple

import tomli_w

from fedid_core import signing
from fedid_core.pki.subject_names import is_server_identity
from fedid_core.storage import files
from fedid_core.storage.secret import RootSecret
from fedid_core.transport.identity import PartyIdentity, PartyRole

CONFIG_FILE = "config.toml"
POLICY_FILE = "policy.toml"
PUBLIC_KEY_FILE = "authority.pub"
SECRET_FILE = "secret"
SERVER_TLS_DIRECTORY, CLIENT_TLS_DIRECTORY = "tls", "client"

INITIAL_POLICY_TEMPLATE = Path(__file__).with_name("initial_policy.toml")
"""The policy that `fedid join` writes for separate institutions. It denies everything."""
STARTER_POLICY_TEMPLATE = Path(__file__).with_name("starter_policy.toml")
"""The policy of a trial federation, which one person operates. Every agency may query every other."""


class ListenAddresses(NamedTuple):
    grpc: str
    health: str
    http: str | None = None


def get_tls_directory(directory: Path, identity: PartyIdentity) -> Path:
    """Servers and clients use different subdirectories, so a node and its client can share `directory`."""
    return directory / (SERVER_TLS_DIRECTORY if is_server_identity(identity) else CLIENT_TLS_DIRECTORY)


def get_settings_path(directory: Path, identity: PartyIdentity) -> Path:
    return directory / (CONFIG_FILE if is_server_identity(identity) else "client.json")


def has_secret(identity: PartyIdentity) -> bool:
    return identity.role in (PartyRole.AUTHORITY, PartyRole.NODE)


def create_secret(directory: Path, identity: PartyIdentity) -> None:
    """Create the secret if the role needs one. An existing secret is kept, since it may have sealed data."""
    if has_secret(identity) and not (directory / SECRET_FILE).exists():
        files.write_file(directory / SECRET_FILE, secrets.token_hex(32).encode())


def write_public_key(secret_path: Path, output_directory: Path) -> None:
    key = RootSecret(secret_path).derive_signing_key()
    _write_text_atomically(output_directory / PUBLIC_KEY_FILE, signing.get_public_key_bytes(key).hex() + "\n")


def render_policy(template_path: Path, agencies: Sequence[str]) -> bytes:
    names = agencies or ["agency"]
    template = Template(template_path.read_text())
    return template.substitute(agencies=json.dumps(list(agencies)), first=names[0], last=names[-1]).encode()


def write_authority_settings(
    directory: Path, listen_addresses: ListenAddresses, rules_path: str, policy_document: bytes
) -> None:
    """Write the authority's settings, and `policy_document` unless a policy file exists."""
    if not (directory / POLICY_FILE).exists():
        (directory / POLICY_FILE).write_bytes(policy_document)
    _write_config(directory, listen_addresses, secret=SECRET_FILE, policy=POLICY_FILE, rules=rules_path)


def write_matcher_settings(
    directory: Path, listen_addresses: ListenAddresses, authority_address: str
) -> None:
    _write_config(directory, listen_addresses, authority=authority_address)


def write_node_settings(
    directory: Path,
    listen_addresses: ListenAddresses,
    authority_address: str,
    matcher_address: str,
    bundle_path: str,
) -> None:
    _write_config(
        directory,
        listen_addresses,
        authority=authority_address,
        matcher=matcher_address,
        secret=SECRET_FILE,
        bundle=bundle_path,
    )


def write_client_settings(
    directory: Path, identity: PartyIdentity, target: str, http_address: str | None = None
) -> None:
    """An agency's client calls its own node, and the operator calls the authority."""
    server = PartyIdentity(PartyRole.NODE if identity.agency else PartyRole.AUTHORITY, identity.agency)
    # The URL includes the scheme, since curl and other clients treat a bare address as plain HTTP.
    https = {"http": f"https://{http_address}"} if http_address else {}
    settings = {"target": target, **https, "server_name": server.server_name}
    _write_text_atomically(get_settings_path(directory, identity), json.dumps(settings, indent=2) + "\n")


def _write_config(directory: Path, listen_addresses: ListenAddresses, **settings: str) -> None:
    common = {
        "listen": listen_addresses.grpc,
        "health_listen": listen_addresses.health,
        "tls": SERVER_TLS_DIRECTORY,
        "data": "data",
    }
    http = {"http_listen": listen_addresses.http} if listen_addresses.http else {}
    _write_text_atomically(directory / CONFIG_FILE, tomli_w.dumps(common | http | settings))


def _write_text_atomically(path: Path, text: str) -> None:
    """A directory with a settings file counts as set up, so that file must never be partly written."""
    with files.replace_file(path) as temporary_path:
        temporary_path.write_text(text)
