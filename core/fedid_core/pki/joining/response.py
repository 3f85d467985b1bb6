"""Step 3 of joining, at the party: verifies the returned certificates and installs them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm

from fedid.errors import FedidError, Reason
from fedid_core.pki import party_files
from fedid_core.pki.certificates import CA_CERTIFICATE_FILE, CERTIFICATE_FILE, PRIVATE_KEY_FILE, encode_pem
from fedid_core.pki.joining.handshake import verify_tls_handshakes
from fedid_core.pki.joining.request import PENDING_KEY_FILE, PENDING_REQUEST_FILE
from fedid_core.pki.joining.x509_files import (
    compute_fingerprint,
    parse_fingerprint,
    read_certificate_request,
    read_certificates,
)
from fedid_core.pki.subject_names import format_names, get_alternative_names, is_federation_name
from fedid_core.storage import files
from fedid_core.transport.identity import PartyIdentity, PeerCertificate
from fedid_core.transport.tls import TlsCredentials


@dataclass(frozen=True)
class CertificateResponse:
    tls_directory: Path
    """The directory that holds the pending request for this certificate."""
    certificate: x509.Certificate
    ca_certificates: list[x509.Certificate]
    trusted_roots: list[x509.Certificate]
    """The root certificates that this party already trusts."""

    @classmethod
    def from_files(cls, directory: Path, paths: Sequence[Path]) -> "CertificateResponse":
        tls_directories = [
            directory / name for name in (party_files.SERVER_TLS_DIRECTORY, party_files.CLIENT_TLS_DIRECTORY)
        ]
        requests = {
            tls_directory: read_certificate_request(tls_directory / PENDING_REQUEST_FILE)
            for tls_directory in tls_directories
            if (tls_directory / PENDING_REQUEST_FILE).exists()
        }
        if not requests:
            message = f"No request is waiting in {directory}. It is finished, or needs `fedid join request`."
            raise FedidError(Reason.CONFIG_INVALID, message)
        certificates = list(
            dict.fromkeys(candidate for path in paths for candidate in read_certificates(path))
        )
        for tls_directory, request in requests.items():
            for certificate in certificates:
                if certificate.public_key() == request.public_key():
                    _check_issued_certificate(certificate, request)
                    trusted = (
                        read_certificates(tls_directory / CA_CERTIFICATE_FILE)
                        if (tls_directory / CA_CERTIFICATE_FILE).exists()
                        else []
                    )
                    return cls(
                        tls_directory,
                        certificate,
                        [candidate for candidate in certificates if candidate != certificate],
                        trusted,
                    )
        message = f"This answer is for another key than the one waiting in {directory}. Get the right answer."
        raise FedidError(Reason.CONFIG_INVALID, message)

    @property
    def identity(self) -> PartyIdentity:
        return PeerCertificate.from_pem(encode_pem(self.certificate)).identity

    def build_chain(self, roots: Sequence[x509.Certificate] = ()) -> list[x509.Certificate]:
        """Return the chain from the party's certificate to a root, preferring one of `roots`."""
        chain = [self.certificate]
        while not _is_signed_by(chain[-1], chain[-1]):
            candidates = (*roots, *self.ca_certificates, *self.trusted_roots)
            issuers = (ca for ca in candidates if ca not in chain and _is_signed_by(chain[-1], ca))
            if (issuer := next(issuers, None)) is None:
                message = (
                    f"Nothing here shows that {chain[-1].issuer.rfc4514_string()} signed the answer. Give "
                    "its certificate too, and any others up to the root. If you did, the answer was altered."
                )
                raise FedidError(Reason.SIGNATURE_INVALID, message)
            chain.append(issuer)
        return chain

    def resolve_trusted_roots(
        self, fingerprints: Sequence[str], confirm_fingerprint: Callable[[str], object]
    ) -> list[x509.Certificate]:
        """Return the roots that have `fingerprints`, or else the roots that are already trusted.

        If there are neither, return the response's own root, unless `confirm_fingerprint` raises for it.
        """
        if fingerprints:
            return self._select_roots([parse_fingerprint(text) for text in fingerprints])
        if self.trusted_roots:
            return self.trusted_roots
        root_fingerprint = compute_fingerprint(self.build_chain()[-1])
        confirm_fingerprint(root_fingerprint)
        return self._select_roots([root_fingerprint])

    def _select_roots(self, fingerprints: Sequence[str]) -> list[x509.Certificate]:
        roots_by_fingerprint = {
            compute_fingerprint(certificate): certificate
            for certificate in (*self.ca_certificates, *self.trusted_roots)
            if _is_signed_by(certificate, certificate)
        }
        # A missing root is more likely than a forged one, and `build_chain` raises a specific error for it.
        self.build_chain()
        if not roots_by_fingerprint.keys() >= set(fingerprints):
            message = (
                "The answer has no root certificate with that fingerprint. If you typed it correctly, the "
                "answer is not from your federation's certificate authority. Don't use it."
            )
            raise FedidError(Reason.SIGNATURE_INVALID, message, "ca_fingerprint")
        return [roots_by_fingerprint[fingerprint] for fingerprint in dict.fromkeys(fingerprints)]

    def verify_certificate(self, roots: Sequence[x509.Certificate]) -> None:
        chain = self.build_chain(roots)
        if chain[-1] not in roots:
            message = (
                "The answer was signed by another certificate authority than the one that you trust. "
                "If the federation has changed its own, give that one's --ca-fingerprint."
            )
            raise FedidError(Reason.SIGNATURE_INVALID, message, "ca_fingerprint")
        verify_tls_handshakes(
            self._build_credentials(roots), self.tls_directory / PENDING_KEY_FILE, self.identity
        )

    def _build_credentials(self, roots: Sequence[x509.Certificate]) -> TlsCredentials:
        return TlsCredentials(
            encode_pem(*roots),
            (self.tls_directory / PENDING_KEY_FILE).read_bytes(),
            encode_pem(*self.build_chain(roots)[:-1]),
        )

    def install_credentials(self, roots: Sequence[x509.Certificate]) -> None:
        """Write all three files to disk before any of them replaces an active one.

        The pending request is deleted last, so that an interrupted `fedid join finish` can be run again.
        """
        with ExitStack() as staged:
            for name, content in zip(
                (CA_CERTIFICATE_FILE, PRIVATE_KEY_FILE, CERTIFICATE_FILE),
                self._build_credentials(roots),
                strict=True,
            ):
                temporary_path = staged.enter_context(files.replace_file(self.tls_directory / name))
                temporary_path.touch(mode=0o600)
                temporary_path.write_bytes(content)
                files.fsync_path(temporary_path)
        (self.tls_directory / PENDING_REQUEST_FILE).unlink()
        (self.tls_directory / PENDING_KEY_FILE).unlink()


def _check_issued_certificate(certificate: x509.Certificate, request: x509.CertificateSigningRequest) -> None:
    """An external CA may add alternative names, but none that identifies a party."""
    requested_names, granted_names = get_alternative_names(request), get_alternative_names(certificate)
    if requested_names - granted_names or any(map(is_federation_name, granted_names - requested_names)):
        message = (
            f"The answer is for {format_names(granted_names)}, "
            f"and you asked for {format_names(requested_names)}. "
            "Have the request signed again, with its subject alternative names as they are."
        )
        raise FedidError(Reason.CONFIG_INVALID, message)
    extensions = (extension.value for extension in certificate.extensions)
    if any(isinstance(extension, x509.BasicConstraints) and extension.ca for extension in extensions):
        message = "The answer would let this party sign certificates. Have it signed again, without CA:TRUE."
        raise FedidError(Reason.CONFIG_INVALID, message)


def _is_signed_by(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True
