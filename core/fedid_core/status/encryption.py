"""HPKE (RFC 9180) to the authority's status key."""

from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from fedid.errors import FedidError, Reason

HPKE_OVERHEAD_BYTES = 32 + 16
"""The encapsulated key and the authentication tag."""

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


def encrypt_to_authority(status_key: bytes, plaintext: bytes, context: str) -> bytes:
    """`status_key` is the raw public key from a heartbeat. Decryption needs the same `context`."""
    if not status_key:
        message = "The authority has not sent its status key. Try again, or upgrade the authority."
        raise FedidError(Reason.PARTY_UNAVAILABLE, message)
    return _SUITE.encrypt(plaintext, X25519PublicKey.from_public_bytes(status_key), _build_info(context))


def decrypt_as_authority(private_key: X25519PrivateKey, ciphertext: bytes, context: str) -> bytes:
    """Raise InvalidTag if `ciphertext` is modified, or is for another key or another `context`."""
    return _SUITE.decrypt(ciphertext, private_key, _build_info(context))


def _build_info(context: str) -> bytes:
    return f"fedid/1/{context}".encode()
