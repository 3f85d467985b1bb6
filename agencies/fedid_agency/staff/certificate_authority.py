"""The node's certificate authority for staff. Its key derives from the root secret, so it is never stored."""

from datetime import timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from fedid.errors import FedidError, Reason
from fedid_core.pki.certificates import CertificateIssuer, encode_pem
from fedid_core.pki.subject_names import CertificateSubject
from fedid_core.storage.secret import RootSecret
from fedid_core.transport.identity import PartyIdentity, PartyRole

StaffPublicKey = ec.EllipticCurvePublicKey | rsa.RSAPublicKey

_VALIDITY_PERIOD = timedelta(days=365)
_MAX_REQUEST_BYTES = 16 << 10
_MIN_RSA_BITS = 2048
_CURVE_NAMES = (ec.SECP256R1.name, ec.SECP384R1.name)


class StaffCertificateAuthority:
    def __init__(self, agency: str, root_secret: RootSecret) -> None:
        # 255 bits plus one is always a valid scalar: it is above zero and below the order of P-256.
        scalar = (int.from_bytes(root_secret.derive_key("staff-ca"), "big") >> 1) + 1
        self._issuer = CertificateIssuer(
            f"fedid staff of {agency}", ec.derive_private_key(scalar, ec.SECP256R1())
        )
        self._subject = CertificateSubject.from_identity(PartyIdentity(PartyRole.STAFF, agency), hosts=())
        self.certificate_pem = encode_pem(self._issuer.sign_own_certificate())

    def issue_certificate(self, public_key: StaffPublicKey) -> bytes:
        """The certificate holds no name or role, so presenting it to another party discloses neither."""
        return encode_pem(self._issuer.sign_certificate(self._subject, public_key, _VALIDITY_PERIOD))


def read_requested_key(request_pem: bytes) -> StaffPublicKey:
    """Return the public key of a PKCS#10 request. Its subject and extensions are ignored."""
    field_name = "certificate_request"
    if len(request_pem) > _MAX_REQUEST_BYTES:
        message = f"The {field_name} is over {_MAX_REQUEST_BYTES:,} bytes: it has {len(request_pem):,}."
        raise FedidError(Reason.LIMIT_EXCEEDED, message, field_name)
    try:
        request = x509.load_pem_x509_csr(request_pem)
        key = request.public_key() if request.is_signature_valid else None
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        key = None
    if isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name in _CURVE_NAMES:
        return key
    if isinstance(key, rsa.RSAPublicKey) and key.key_size >= _MIN_RSA_BITS:
        return key
    message = (
        f"The {field_name} must be a signed PKCS#10 request in PEM, for a P-256 or P-384 key or an RSA key "
        f"of at least {_MIN_RSA_BITS} bits."
    )
    raise FedidError(Reason.FIELD_INVALID, message, field_name)
