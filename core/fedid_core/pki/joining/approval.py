"""Step 2 of joining, at the certificate authority: validates a request, and signs the expected subject."""

from datetime import timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from fedid.errors import FedidError, Reason
from fedid_core.pki.certificates import CertificateAuthority, encode_pem
from fedid_core.pki.joining.x509_files import compute_fingerprint
from fedid_core.pki.subject_names import CertificateSubject, format_names, get_alternative_names
from fedid_core.storage import files

_MIN_RSA_BITS = 2048


def validate_request(request: x509.CertificateSigningRequest, expected_subject: CertificateSubject) -> None:
    try:
        is_signature_valid = request.is_signature_valid
    except UnsupportedAlgorithm:
        is_signature_valid = False
    if not is_signature_valid:
        message = "The request was altered after it was made. Ask the party to send it again."
        raise FedidError(Reason.SIGNATURE_INVALID, message)

    if (requested_names := get_alternative_names(request)) != set(expected_subject.alternative_names):
        message = (
            f"The request is for {format_names(requested_names)}, "
            f"and you agreed to {format_names(expected_subject.alternative_names)}. "
            "Check --role, --agency and --host, or ask the party for another request."
        )
        raise FedidError(Reason.ROLE_DENIED, message)

    key = request.public_key()
    if not (
        (isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1 | ec.SECP384R1))
        or (isinstance(key, rsa.RSAPublicKey) and key.key_size >= _MIN_RSA_BITS)
    ):
        message = f"The request needs a key of P-256, P-384, or RSA with {_MIN_RSA_BITS} bits or more."
        raise FedidError(Reason.FIELD_INVALID, message)


def approve_request(
    certificate_authority: CertificateAuthority,
    request: x509.CertificateSigningRequest,
    expected_subject: CertificateSubject,
    expected_fingerprint: str,
    validity_period: timedelta,
) -> x509.Certificate:
    """Issue a certificate for `expected_subject`, using only the public key of `request`.

    `expected_fingerprint` is the request's fingerprint, as the party gave it out of band.
    """
    validate_request(request, expected_subject)
    if compute_fingerprint(request) != expected_fingerprint:
        message = (
            "This is not the request with that fingerprint. If you typed it correctly, the file was replaced "
            "in transit. Ask the party to send it again."
        )
        raise FedidError(Reason.SIGNATURE_INVALID, message, "fingerprint")
    certificate = certificate_authority.sign_certificate(
        expected_subject, request.public_key(), validity_period
    )
    # Keep a copy: `fedid revoke` needs a leaked certificate's file, which its holder may no longer have.
    name = f"{certificate.not_valid_before_utc:%Y-%m-%d}-{compute_fingerprint(certificate)[:8]}.crt"
    files.write_file(
        certificate_authority.directory / "issued" / str(expected_subject.identity) / name,
        encode_pem(certificate),
    )
    return certificate
