from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from cryptography.hazmat.primitives.serialization import Encoding

from fedid import Reason
from fedid_core.pki.certificates import CertificateAuthority
from fedid_core.transport.identity import PartyIdentity, PartyRole, PeerCertificate
from tests.support.people import assert_raises_reason

P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


def negate_signature(certificate):
    r, s = decode_dss_signature(certificate.signature)
    signature = encode_dss_signature(r, P256_ORDER - s)
    body = certificate.public_bytes(Encoding.DER)[4 : -len(certificate.signature) - 3]
    body += bytes([3, len(signature) + 1, 0]) + signature
    return x509.load_der_x509_certificate(b"\x30\x82" + len(body).to_bytes(2, "big") + body)


def test_a_revoked_certificate_stays_revoked_under_its_other_valid_signature(tmp_path):
    CertificateAuthority(tmp_path / "ca").issue_certificate(
        PartyIdentity(PartyRole.NODE, "dmv"), tmp_path / "dmv"
    )
    original, root = (
        x509.load_pem_x509_certificate((tmp_path / "dmv" / name).read_bytes())
        for name in ("tls.crt", "ca.crt")
    )
    malleated = negate_signature(original)
    malleated.verify_directly_issued_by(root)
    revoked_peer, malleated_peer = (
        PeerCertificate.from_pem(certificate.public_bytes(Encoding.PEM))
        for certificate in (original, malleated)
    )
    assert revoked_peer.fingerprint != malleated_peer.fingerprint
    with assert_raises_reason(Reason.AGENCY_REVOKED):
        malleated_peer.check_not_revoked_or_expired([revoked_peer.fingerprint, revoked_peer.tbs_fingerprint])
