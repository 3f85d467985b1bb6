"""Writes a party's settings from the options of `fedid join finish`."""

import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Protocol

from cryptography import x509

from fedid.errors import FedidError, Reason
from fedid_core.pki import party_files
from fedid_core.pki.subject_names import parse_host_name, validate_agency_names
from fedid_core.transport.identity import PartyIdentity, PartyRole

_DEFAULT_GRPC_PORT, _DEFAULT_HTTP_PORT, _MAX_PORT = 7300, 7443, 65535
_ADDRESS_PATTERN = re.compile(r"(?:\[(?P<bracketed>.+)\]|(?P<host>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
_BUNDLE_DIRECTORY = "bundle"
_DEFAULT_BUNDLE_NAME = "sface"
_RULES_FILE = "rules.json"

_LISTEN_OPTIONS = ("listen", "health_listen")
_REQUIRED_OPTIONS: Mapping[PartyRole, Sequence[str]] = {
    PartyRole.AUTHORITY: ["member"],
    PartyRole.MATCHER: ["authority"],
    PartyRole.NODE: ["authority", "matcher"],
    PartyRole.CLIENT: ["node"],
    PartyRole.OPERATOR: ["authority"],
}
_OPTIONAL_OPTIONS: Mapping[PartyRole, Sequence[str]] = {
    PartyRole.AUTHORITY: [*_LISTEN_OPTIONS, "model"],
    PartyRole.MATCHER: _LISTEN_OPTIONS,
    PartyRole.NODE: [*_LISTEN_OPTIONS, "http", "model"],
    PartyRole.CLIENT: ["http"],
    PartyRole.OPERATOR: [],
}


class InstalledBundle(Protocol):
    """The part of a model bundle that setup uses. The core package can't import the models."""

    @property
    def directory(self) -> Path: ...

    def check_weights(self) -> object: ...


BundleLoader = Callable[[str], InstalledBundle]


@dataclass(frozen=True)
class PartySetupOptions:
    """Each field holds the option of the same name, and is empty if that option was omitted."""

    authority: str
    matcher: str
    node: str
    listen: str
    health_listen: str
    http: str
    model: str
    member: Sequence[str]

    def validate_options(self, directory: Path, identity: PartyIdentity) -> None:
        """Reject missing options, and options that would have no effect, so that none is silently ignored."""
        given_options = {field.name for field in fields(self) if getattr(self, field.name)}
        role, settings_path = identity.role, party_files.get_settings_path(directory, identity)
        if settings_path.exists():
            if given_options:
                message = (
                    f"{settings_path} is kept as it is. Leave out {_format_option_names(given_options)}, "
                    "and edit the file if necessary."
                )
                raise FedidError(Reason.FIELD_INVALID, message)
        elif missing := set(_REQUIRED_OPTIONS[role]) - given_options:
            raise FedidError(Reason.FIELD_MISSING, f"The {role.value} needs {_format_option_names(missing)}.")
        elif unused := given_options - {*_REQUIRED_OPTIONS[role], *_OPTIONAL_OPTIONS[role]}:
            raise FedidError(
                Reason.FIELD_INVALID, f"The {role.value} has no use for {_format_option_names(unused)}."
            )

    def write_settings(self, directory: Path, identity: PartyIdentity, load_bundle: BundleLoader) -> None:
        """`load_bundle` takes a bundle's name or path, and is called only for the authority or a node."""
        if identity.role is PartyRole.AUTHORITY:
            self._write_authority_settings(directory, load_bundle)
        elif identity.role is PartyRole.MATCHER:
            party_files.write_matcher_settings(
                directory, self._build_listen_addresses(), _parse_address(self.authority)
            )
        elif identity.role is PartyRole.NODE:
            self._write_node_settings(directory, load_bundle)
        else:
            party_files.write_client_settings(
                directory, identity, _parse_address(self.node or self.authority), self._parse_http_address()
            )

    def _write_authority_settings(self, directory: Path, load_bundle: BundleLoader) -> None:
        validate_agency_names(self.member)
        listen_addresses = self._build_listen_addresses()
        bundle = load_bundle(self.model or _DEFAULT_BUNDLE_NAME)
        shutil.copyfile(bundle.directory / _RULES_FILE, directory / _RULES_FILE)
        party_files.write_public_key(directory / party_files.SECRET_FILE, directory)
        policy = party_files.render_policy(party_files.INITIAL_POLICY_TEMPLATE, self.member)
        party_files.write_authority_settings(directory, listen_addresses, _RULES_FILE, policy)

    def _write_node_settings(self, directory: Path, load_bundle: BundleLoader) -> None:
        listen_addresses = self._build_listen_addresses()
        authority, matcher = _parse_address(self.authority), _parse_address(self.matcher)
        bundle = load_bundle(self.model or _DEFAULT_BUNDLE_NAME)
        bundle.check_weights()
        if bundle.directory != (directory / _BUNDLE_DIRECTORY).resolve():
            shutil.copytree(bundle.directory, directory / _BUNDLE_DIRECTORY, dirs_exist_ok=True)
        party_files.write_node_settings(directory, listen_addresses, authority, matcher, _BUNDLE_DIRECTORY)

    def _build_listen_addresses(self) -> party_files.ListenAddresses:
        """The health and metrics port has no authentication, so it listens on loopback by default."""
        grpc = _parse_address(self.listen or "0.0.0.0")
        next_port = int(grpc.rpartition(":")[2]) + 1
        return party_files.ListenAddresses(
            grpc, _parse_address(self.health_listen or "127.0.0.1", next_port), self._parse_http_address()
        )

    def _parse_http_address(self) -> str | None:
        return _parse_address(self.http.removeprefix("https://"), _DEFAULT_HTTP_PORT) if self.http else None


def _format_option_names(names: set[str]) -> str:
    return " and ".join(f"--{name.replace('_', '-')}" for name in sorted(names))


def _parse_address(text: str, default_port: int = _DEFAULT_GRPC_PORT) -> str:
    parts = _ADDRESS_PATTERN.fullmatch(text)
    if not parts or not 0 < (port := int(parts["port"] or default_port)) <= _MAX_PORT:
        message = f"{text} is not an address. Give HOST or HOST:PORT, and an IPv6 address in brackets."
        raise FedidError(Reason.FIELD_INVALID, message)
    host = parse_host_name(parts["bracketed"] or parts["host"])
    is_ipv6 = isinstance(host, x509.IPAddress) and host.value.version == 6
    return f"[{host.value}]:{port}" if is_ipv6 else f"{host.value}:{port}"
