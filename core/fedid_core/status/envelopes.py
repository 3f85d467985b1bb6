"""The second layer of encryption, in which the matcher sends status entries to the authority.

The caller's node carries an envelope. Without this layer it could recognize a record, or a change to one.
"""

from collections.abc import Iterable
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from fedid_core.status.encryption import decrypt_as_authority, encrypt_to_authority
from fedid_core.status.entries import ENCRYPTED_ENTRY_BYTES

HANDLE_BYTES = 32
_ITEM_BYTES = HANDLE_BYTES + ENCRYPTED_ENTRY_BYTES


class EnvelopeItem(NamedTuple):
    handle: bytes
    """The handle of the record's id. If there is no such record, it is the handle that was asked for."""
    encrypted_entry: bytes


def seal_envelope(status_key: bytes, ticket_id: str, items: Iterable[EnvelopeItem]) -> bytes:
    plaintext = b"".join(item.handle + item.encrypted_entry for item in items)
    return encrypt_to_authority(status_key, plaintext, _get_context(ticket_id))


def open_envelope(private_key: X25519PrivateKey, ticket_id: str, envelope: bytes) -> list[EnvelopeItem]:
    plaintext = decrypt_as_authority(private_key, envelope, _get_context(ticket_id))
    items = (plaintext[offset : offset + _ITEM_BYTES] for offset in range(0, len(plaintext), _ITEM_BYTES))
    return [EnvelopeItem(item[:HANDLE_BYTES], item[HANDLE_BYTES:]) for item in items]


def _get_context(ticket_id: str) -> str:
    return f"status-envelope/{ticket_id}"
