"""Keys, requests and certificates, and the federation's own certificate authority."""

from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes

from fedid.errors import FedidError, Reason
from fedid_core.pki.subject_names import (
    LOOPBACK_HOSTS,
    CertificateOrRequest,
    CertificateSubject,
    build_common_name,
    is_server_identity,
)
from fedid_core.storage import files
from fedid_core.transport.identity import PartyIdentity

CA_CERTIFICATE_FILE, CERTIFICATE_FILE, PRIVATE_KEY_FILE = "ca.crt", "tls.crt", "tls.key"
_CA_KEY_FILE = "ca.key"
_CA_VALIDITY_PERIOD = timedelta(days=3650)
_DEFAULT_VALIDITY_PERIOD = timedelta(days=365)
_CLOCK_SKEW = timedelta(minutes=5)
_PEM = serialization.Encoding.PEM
_CA_KEY_USAGE = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


def encode_pem(*items: CertificateOrRequest) -> bytes:
    return b"".join(item.public_bytes(_PEM) for item in items)


def load_or_create_key(path: Path) -> ec.EllipticCurvePrivateKey:
    """Read the key at `path`, generating it if absent. It is PKCS#8, since Java's gRPC can't read SEC1."""
    if not path.exists():
        new_key = ec.generate_private_key(ec.SECP256R1())
        files.write_file(
            path, new_key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise FedidError(Reason.CONFIG_INVALID, f"{path} is damaged, or is not a key that fedid made.")
    return key


def build_signing_request(
    subject: CertificateSubject, key: ec.EllipticCurvePrivateKey
) -> x509.CertificateSigningRequest:
    builder = x509.CertificateSigningRequestBuilder(subject.distinguished_name)
    for extension in subject.extensions:
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(key, hashes.SHA256())


class CertificateIssuer:
    """The name and the private key of a certificate authority."""

    def __init__(self, common_name: str, private_key: ec.EllipticCurvePrivateKey) -> None:
        self._name, self._private_key = build_common_name(common_name), private_key

    def sign_own_certificate(self) -> x509.Certificate:
        builder = self._create_builder(self._name, self._private_key.public_key(), _CA_VALIDITY_PERIOD)
        builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        return builder.add_extension(_CA_KEY_USAGE, critical=True).sign(self._private_key, hashes.SHA256())

    def sign_certificate(
        self, subject: CertificateSubject, public_key: CertificatePublicKeyTypes, validity_period: timedelta
    ) -> x509.Certificate:
        builder = self._create_builder(subject.distinguished_name, public_key, validity_period)
        for extension in subject.extensions:
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(self._private_key, hashes.SHA256())

    def _create_builder(
        self, subject: x509.Name, public_key: CertificatePublicKeyTypes, validity_period: timedelta
    ) -> x509.CertificateBuilder:
        now = datetime.now(timezone.utc)
        builder = x509.CertificateBuilder(
            self._name,
            subject,
            public_key,
            x509.random_serial_number(),
            now - _CLOCK_SKEW,
            now + validity_period,
        )
        # Strict clients, such as Python 3.13, reject a chain without key identifiers or the CA's key usage.
        subject_key_id = x509.SubjectKeyIdentifier.from_public_key(public_key)
        authority_key_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._private_key.public_key())
        return builder.add_extension(subject_key_id, critical=False).add_extension(
            authority_key_id, critical=False
        )


class CertificateAuthority:
    def __init__(self, directory: Path) -> None:
        """Load the certificate authority in `directory`, creating it if there is none."""
        self.directory = directory
        self._issuer = CertificateIssuer("fedid federation", load_or_create_key(directory / _CA_KEY_FILE))
        if not (directory / CA_CERTIFICATE_FILE).exists():
            files.write_file(directory / CA_CERTIFICATE_FILE, encode_pem(self._issuer.sign_own_certificate()))
        self.certificate = x509.load_pem_x509_certificate((directory / CA_CERTIFICATE_FILE).read_bytes())

    @classmethod
    def from_existing_directory(cls, directory: Path) -> "CertificateAuthority":
        if not (directory / _CA_KEY_FILE).exists():
            message = f"{directory / _CA_KEY_FILE} is missing. Give the certificate authority's directory."
            raise FedidError(Reason.CONFIG_INVALID, message)
        return cls(directory)

    @classmethod
    def create_in_directory(cls, directory: Path) -> "CertificateAuthority":
        """Reuse an existing CA. Reject any other non-empty directory, to keep the key out of party files."""
        if directory.exists() and any(directory.iterdir()) and not (directory / _CA_KEY_FILE).exists():
            raise FedidError(Reason.CONFIG_INVALID, f"{directory} is not empty. Choose a new directory.")
        return cls(directory)

    def sign_certificate(
        self, subject: CertificateSubject, public_key: CertificatePublicKeyTypes, validity_period: timedelta
    ) -> x509.Certificate:
        """Cap the validity at the CA certificate's, so that the expiry date is when it stops working."""
        remaining_validity = self.certificate.not_valid_after_utc - datetime.now(timezone.utc)
        if remaining_validity <= timedelta():
            message = (
                f"{self.directory / CA_CERTIFICATE_FILE} has expired. Found a new certificate authority."
            )
            raise FedidError(Reason.CONFIG_INVALID, message)
        return self._issuer.sign_certificate(subject, public_key, min(validity_period, remaining_validity))

    def issue_certificate(
        self,
        identity: PartyIdentity,
        tls_directory: Path,
        validity_period: timedelta = _DEFAULT_VALIDITY_PERIOD,
        hosts: Iterable[str] = LOOPBACK_HOSTS,
    ) -> None:
        """Issue for a local party. An existing key is reused, so a renewal atomically replaces one file."""
        subject = CertificateSubject.from_identity(identity, hosts if is_server_identity(identity) else ())
        certificate = self.sign_certificate(
            subject, load_or_create_key(tls_directory / PRIVATE_KEY_FILE).public_key(), validity_period
        )
        files.write_file(tls_directory / CA_CERTIFICATE_FILE, encode_pem(self.certificate))
        files.write_file(tls_directory / CERTIFICATE_FILE, encode_pem(certificate))
