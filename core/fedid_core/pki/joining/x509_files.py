"""Reads the requests and certificates that institutions exchange, and computes their fingerprints."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7

from fedid.errors import FedidError, Reason
from fedid_core.limits import MAX_PKI_FILE_BYTES
from fedid_core.pki.subject_names import CertificateOrRequest, get_alternative_names

_FINGERPRINT_DIGIT_COUNT, _DIGITS_PER_GROUP = 64, 8
_PARSE_ERRORS = (
    ValueError,
    TypeError,
    UnsupportedAlgorithm,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)

_X509Object = TypeVar("_X509Object", bound=CertificateOrRequest)


def compute_fingerprint(item: CertificateOrRequest) -> str:
    """Return the SHA-256 of the DER encoding, as OpenSSL does, in groups of digits for reading aloud."""
    return _format_fingerprint(hashlib.sha256(item.public_bytes(Encoding.DER)).hexdigest())


def parse_fingerprint(text: str) -> str:
    """Accept any separators, and an optional label as OpenSSL or `fedid revoke` prints it."""
    digits = re.sub(r"^\s*sha-?256( fingerprint)?|[\s:=-]", "", text.lower())
    if not re.fullmatch(f"[0-9a-f]{{{_FINGERPRINT_DIGIT_COUNT}}}", digits):
        message = f"A fingerprint has {_FINGERPRINT_DIGIT_COUNT} hexadecimal digits. Give all of them."
        raise FedidError(Reason.FIELD_INVALID, message, "fingerprint")
    return _format_fingerprint(digits)


def _format_fingerprint(digits: str) -> str:
    return "-".join(
        digits[start : start + _DIGITS_PER_GROUP]
        for start in range(0, _FINGERPRINT_DIGIT_COUNT, _DIGITS_PER_GROUP)
    )


def read_certificate_request(path: Path) -> x509.CertificateSigningRequest:
    (request,) = _read_x509_file(
        path,
        "a certificate request",
        lambda data: [x509.load_pem_x509_csr(data)],
        lambda data: [x509.load_der_x509_csr(data)],
    )
    return request


def read_certificates(path: Path) -> list[x509.Certificate]:
    """Accept PEM, DER or PKCS#7, since external CAs use any of them under any file extension."""
    return _read_x509_file(
        path,
        "a certificate",
        x509.load_pem_x509_certificates,
        lambda data: [x509.load_der_x509_certificate(data)],
        pkcs7.load_pem_pkcs7_certificates,
        pkcs7.load_der_pkcs7_certificates,
    )


def _force_parsing(item: _X509Object) -> _X509Object:
    """Access the lazily parsed fields, so that a corrupt one raises here and not at its first use."""
    get_alternative_names(item)
    item.public_key()
    if isinstance(item, x509.Certificate):
        item.issuer.rfc4514_string()
    return item


def _read_x509_file(
    path: Path, description: str, *loaders: Callable[[bytes], list[_X509Object]]
) -> list[_X509Object]:
    with path.open("rb") as file:
        data = file.read(MAX_PKI_FILE_BYTES + 1)
    if len(data) > MAX_PKI_FILE_BYTES:
        raise FedidError(
            Reason.LIMIT_EXCEEDED, f"{path} is over 1 MiB, which is too large for {description}."
        )
    if not data.strip():
        raise FedidError(Reason.FILE_UNREADABLE, f"{path} is empty. Get it again.")
    if b"PRIVATE KEY-----" in data:
        message = f"{path} holds a private key, which must never leave its owner. Give only {description}."
        raise FedidError(Reason.FILE_UNREADABLE, message)
    for load in loaders:
        with suppress(*_PARSE_ERRORS):
            return [_force_parsing(item) for item in load(data)]
    message = (
        f"{path} is not {description}, or is damaged. Get it again, as a file. As text it must be UTF-8."
    )
    raise FedidError(Reason.FILE_UNREADABLE, message)
