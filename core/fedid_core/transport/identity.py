"""Caller identities. The role and the agency come from a certificate's URI name, never from a request."""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from hashlib import sha256

from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256

from fedid.errors import FedidError, Reason

AGENCY_NAME_PATTERN = r"[a-z](?:[a-z0-9-]{0,38}[a-z0-9])?"
_URI_PATTERN = re.compile(
    rf"spiffe://fedid/(?:(authority|matcher|operator)|(node|client|staff)/({AGENCY_NAME_PATTERN}))"
)


class PartyRole(str, Enum):
    AUTHORITY = "authority"
    MATCHER = "matcher"
    OPERATOR = "operator"
    NODE = "node"
    CLIENT = "client"
    """An agency's own system."""
    STAFF = "staff"
    """A person at an agency. Its node issues the certificate, and no other party trusts that."""


@dataclass(frozen=True)
class PartyIdentity:
    role: PartyRole
    agency: str = ""

    def __str__(self) -> str:
        return f"{self.role.value}/{self.agency}".rstrip("/")

    @property
    def description(self) -> str:
        """For messages: "the matcher", or "the node of dmv"."""
        return f"the {self.role.value}" + (f" of {self.agency}" if self.agency else "")

    @property
    def uri(self) -> str:
        return f"spiffe://fedid/{self}"

    @property
    def server_name(self) -> str:
        """The DNS name that callers require in this party's certificate, whichever address they use."""
        return f"{self.agency}.{self.role.value}.fedid".lstrip(".")


@dataclass(frozen=True)
class PeerCertificate:
    identity: PartyIdentity
    fingerprint: str
    expires_at: float
    tbs_fingerprint: str
    """The fingerprint without the signature, because anyone can derive a second valid ECDSA signature."""

    @staticmethod
    @lru_cache(maxsize=1024)
    def from_pem(pem: bytes) -> "PeerCertificate":
        certificate = x509.load_pem_x509_certificate(pem)
        uris = [
            uri
            for extension in certificate.extensions
            if isinstance(extension.value, x509.SubjectAlternativeName)
            for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier)
        ]
        if len(uris) != 1 or not (uri_match := _URI_PATTERN.fullmatch(uris[0])):
            raise FedidError(Reason.UNAUTHENTICATED, "The certificate needs one spiffe://fedid/ URI name.")
        return PeerCertificate(
            PartyIdentity(PartyRole(uri_match[1] or uri_match[2]), uri_match[3] or ""),
            f"sha256:{certificate.fingerprint(SHA256()).hex()}",
            certificate.not_valid_after_utc.timestamp(),
            f"sha256:{sha256(certificate.tbs_certificate_bytes).hexdigest()}",
        )

    def check_not_revoked_or_expired(self, revoked_subjects: Iterable[str]) -> None:
        """This must run for every call, because an open connection can outlast its certificate."""
        if self.expires_at < time.time():
            raise FedidError(Reason.UNAUTHENTICATED, "The certificate has expired. Renew it.")
        if {self.identity.agency, self.fingerprint, self.tbs_fingerprint}.intersection(revoked_subjects):
            raise FedidError(Reason.AGENCY_REVOKED, "This agency or its certificate has been revoked.")
