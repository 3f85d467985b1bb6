"""The subject of a certificate: a role, an agency, and a server's host names. This module does no I/O."""

import ipaddress
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fedid.errors import FedidError, Reason
from fedid_core.transport.identity import AGENCY_NAME_PATTERN, PartyIdentity, PartyRole

LOOPBACK_HOSTS = ("localhost", "127.0.0.1")
_RESERVED_AGENCY_NAMES = ("authority", "matcher", "operator", "ca", "bundle", "self")
_DNS_LABEL_PATTERN = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
# The last label can't be numeric, so that a mistyped IP address isn't accepted as a DNS name.
_HOST_NAME_PATTERN = re.compile(rf"(?:{_DNS_LABEL_PATTERN}\.)*(?!\d+$){_DNS_LABEL_PATTERN}")

CertificateOrRequest = x509.Certificate | x509.CertificateSigningRequest


def is_server_identity(identity: PartyIdentity) -> bool:
    return identity.role not in (PartyRole.CLIENT, PartyRole.OPERATOR, PartyRole.STAFF)


def validate_agency_names(agencies: Sequence[str]) -> None:
    if len(set(agencies)) < len(agencies) or not all(
        re.fullmatch(AGENCY_NAME_PATTERN, name) and name not in _RESERVED_AGENCY_NAMES for name in agencies
    ):
        message = (
            "Each agency needs a name of its own: up to 40 small letters, digits and hyphens, starting with "
            f"a letter, and none of {', '.join(_RESERVED_AGENCY_NAMES)}."
        )
        raise FedidError(Reason.FIELD_INVALID, message, "agency")


def build_identity(role: PartyRole, agency: str | None) -> PartyIdentity:
    if role in (PartyRole.NODE, PartyRole.CLIENT):
        if agency is None:
            raise FedidError(Reason.FIELD_MISSING, f"Say whose {role.value} it is, with --agency.", "agency")
        validate_agency_names([agency])
    elif agency is not None:
        message = f"The {role.value} belongs to no agency. Leave out --agency."
        raise FedidError(Reason.FIELD_INVALID, message, "agency")
    return PartyIdentity(role, agency or "")


def parse_host_name(text: str) -> x509.DNSName | x509.IPAddress:
    with suppress(ValueError):
        return x509.IPAddress(ipaddress.ip_address(text))
    with suppress(UnicodeError):
        if _HOST_NAME_PATTERN.fullmatch(name := text.encode("idna").decode().lower().removesuffix(".")):
            return x509.DNSName(name)
    message = f"{text} is not a host. Give a DNS name or an IP address, with no scheme, port or wildcard."
    raise FedidError(Reason.FIELD_INVALID, message, "host")


def is_federation_name(name: x509.GeneralName) -> bool:
    """Return whether `name` is a URI or a .fedid DNS name. Parties authenticate each other by those."""
    if isinstance(name, x509.DNSName):
        return f".{name.value}".lower().rstrip(".").endswith(".fedid")
    return isinstance(name, x509.UniformResourceIdentifier)


def get_alternative_names(certificate_or_request: CertificateOrRequest) -> set[x509.GeneralName]:
    extensions = (extension.value for extension in certificate_or_request.extensions)
    return {
        name
        for extension in extensions
        if isinstance(extension, x509.SubjectAlternativeName)
        for name in extension
    }


def list_hosts(certificate_or_request: CertificateOrRequest) -> list[str]:
    hosts = (
        name
        for name in get_alternative_names(certificate_or_request)
        if isinstance(name, x509.DNSName | x509.IPAddress)
    )
    return sorted(str(name.value) for name in hosts if not is_federation_name(name))


def format_names(names: Iterable[x509.GeneralName]) -> str:
    return ", ".join(sorted(str(name.value) for name in names)) or "no names"


def build_common_name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


@dataclass(frozen=True)
class CertificateSubject:
    """The names and extensions that a request asks for and a certificate grants."""

    identity: PartyIdentity
    alternative_names: tuple[x509.GeneralName, ...]

    @classmethod
    def from_identity(cls, identity: PartyIdentity, hosts: Iterable[str]) -> "CertificateSubject":
        host_names = list(dict.fromkeys(map(parse_host_name, hosts)))
        if host_names and not is_server_identity(identity):
            message = f"Nobody connects to the {identity.role.value}, so it has no hosts. Leave out --host."
            raise FedidError(Reason.FIELD_INVALID, message, "host")
        if any(map(is_federation_name, host_names)):
            message = "A name in .fedid follows from the role, and can't be asked for with --host."
            raise FedidError(Reason.FIELD_INVALID, message, "host")
        server_names = [x509.DNSName(identity.server_name)] if is_server_identity(identity) else []
        return cls(identity, (x509.UniformResourceIdentifier(identity.uri), *server_names, *host_names))

    @property
    def distinguished_name(self) -> x509.Name:
        return build_common_name(str(self.identity))

    @property
    def extensions(self) -> list[x509.ExtensionType]:
        server_usages = [ExtendedKeyUsageOID.SERVER_AUTH] if is_server_identity(self.identity) else []
        key_usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH, *server_usages])
        return [x509.SubjectAlternativeName(self.alternative_names), key_usage]
