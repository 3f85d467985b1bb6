"""The keys for record statuses. They derive from the authority's secret, so they outlive every epoch."""

import os
from collections.abc import Sequence

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from fedid_authority.trust.record_status import RecheckTarget
from fedid_core.status import entries, envelopes
from fedid_core.status.entries import StatusEntry
from fedid_core.status.envelopes import HANDLE_BYTES, EnvelopeItem
from fedid_core.storage.secret import RootSecret

_NONCE_BYTES = 12


class StatusKeys:
    def __init__(self, root_secret: RootSecret) -> None:
        self._private_key = X25519PrivateKey.from_private_bytes(root_secret.derive_key("status"))
        self._token_cipher = AESGCM(root_secret.derive_key("recheck-token"))
        self.public_key = self._private_key.public_key().public_bytes_raw()
        (self.decoy_entry,) = entries.encrypt_entries(self.public_key, [entries.ABSENT_ENTRY])

    def open_envelope(self, ticket_id: str, envelope: bytes) -> list[EnvelopeItem]:
        return envelopes.open_envelope(self._private_key, ticket_id, envelope)

    def decrypt_entries(self, encrypted_entries: Sequence[bytes]) -> list[StatusEntry]:
        return entries.decrypt_entries(self._private_key, encrypted_entries)

    def seal_recheck_token(self, receipt_id: str, target: RecheckTarget) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._token_cipher.encrypt(nonce, b"".join(target), receipt_id.encode())

    def open_recheck_token(self, receipt_id: str, token: bytes) -> RecheckTarget:
        """`token` must come from a message that this authority signed."""
        plaintext = self._token_cipher.decrypt(
            token[:_NONCE_BYTES], token[_NONCE_BYTES:], receipt_id.encode()
        )
        return RecheckTarget(plaintext[:HANDLE_BYTES], plaintext[HANDLE_BYTES:])
