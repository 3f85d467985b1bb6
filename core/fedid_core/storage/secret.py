"""A party's root secret, and the keys derived from it for encryption at rest, HMACs and signatures."""

import hmac
import os
from functools import lru_cache
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedid.errors import FedidError, Reason
from fedid.formats import check_format

_SEALED_FORMAT = 1
_NONCE_BYTES = 12
_MIN_SECRET_BYTES = 32


class RootSecret:
    def __init__(self, path: Path) -> None:
        self._secret = path.read_bytes().strip()
        if len(self._secret) < _MIN_SECRET_BYTES:
            message = (
                f"{path} is too short: a secret needs at least {_MIN_SECRET_BYTES} bytes. "
                "Make one with: openssl rand -hex 32"
            )
            raise FedidError(Reason.CONFIG_INVALID, message)
        self.derive_key = lru_cache(maxsize=64)(self._derive_key)
        self._cipher = AESGCM(self.derive_key("sealing"))

    def _derive_key(self, purpose: str) -> bytes:
        return HKDF(SHA256(), 32, salt=None, info=f"fedid/1/{purpose}".encode()).derive(self._secret)

    def derive_signing_key(self) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(self.derive_key("signing"))

    def compute_fingerprint(self, purpose: str, data: bytes) -> bytes:
        """Return an HMAC of `data`, so that guesses of `data` can't be tested without the secret."""
        return hmac.digest(self.derive_key(f"fingerprint/{purpose}"), data, "sha256")

    def seal_data(self, data: bytes, name: str) -> bytes:
        """Encrypt `data` with `name` as associated data, so that sealed files can't be swapped."""
        nonce = os.urandom(_NONCE_BYTES)
        return bytes([_SEALED_FORMAT]) + nonce + self._cipher.encrypt(nonce, data, name.encode())

    def unseal_data(self, sealed: bytes, name: str) -> bytes:
        check_format(int.from_bytes(sealed[:1], "big"), _SEALED_FORMAT, name)
        try:
            return self._cipher.decrypt(
                sealed[1 : 1 + _NONCE_BYTES], sealed[1 + _NONCE_BYTES :], name.encode()
            )
        except (InvalidTag, ValueError):
            message = (
                f"Can't decrypt {name}: it is damaged, or the secret file is not the one that sealed it."
            )
            raise FedidError(Reason.DATA_CORRUPT, message) from None
