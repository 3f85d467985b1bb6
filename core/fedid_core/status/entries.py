"""A record's status entry, and the table that holds the encrypted entries of one tile.

An encrypted entry is its table's data key under HPKE, followed by a nonce and the entry under AES-GCM with
that key. Each entry can therefore be decrypted without the others, but a table costs one HPKE operation.
"""

import os
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from fedid.v1 import common_pb2
from fedid.v1.common_pb2 import RECORD_STATUS_EXPIRED, RECORD_STATUS_REVOKED, RECORD_STATUS_VALID
from fedid.v1.federation_pb2 import StatusTable
from fedid_core.slot_layout import LANE_COUNT
from fedid_core.status.encryption import HPKE_OVERHEAD_BYTES, decrypt_as_authority, encrypt_to_authority

SUBJECT_ID_BYTES = 16

_FORMAT = 1
_LAYOUT = struct.Struct(f">BBI{SUBJECT_ID_BYTES}s")
"""The format, the status, the expiry date's ordinal or 0, and the subject id."""
_DATA_KEY_CONTEXT = "status-table"
_DATA_KEY_BYTES, _NONCE_BYTES, _TAG_BYTES = 32, 12, 16
_NONCE_OFFSET = _DATA_KEY_BYTES + HPKE_OVERHEAD_BYTES
_BODY_OFFSET = _NONCE_OFFSET + _NONCE_BYTES
ENCRYPTED_ENTRY_BYTES = _BODY_OFFSET + _LAYOUT.size + _TAG_BYTES

_DEFINED_STATUSES = set(common_pb2.RecordStatus.values()) - {
    common_pb2.RECORD_STATUS_UNSPECIFIED,
    common_pb2.RECORD_STATUS_WITHHELD,
}


@dataclass(frozen=True)
class StatusEntry:
    """The defaults describe a record of a tile that has no table."""

    status: common_pb2.RecordStatus.ValueType = RECORD_STATUS_VALID
    expires: date | None = None
    """The last day, in UTC, on which the record is valid."""
    subject_id: bytes = bytes(SUBJECT_ID_BYTES)
    """A random value that changes when the record's id passes to another person."""

    def get_status_on(self, day: date) -> common_pb2.RecordStatus.ValueType:
        """Any other status takes precedence over an expiry."""
        has_expired = self.expires is not None and self.expires < day
        return RECORD_STATUS_EXPIRED if has_expired and self.status == RECORD_STATUS_VALID else self.status


ABSENT_ENTRY = StatusEntry(common_pb2.RECORD_STATUS_NOT_FOUND)


def build_status_table(
    status_key: bytes,
    entries_by_lane: Mapping[int, StatusEntry],
    lanes_by_document_handle: Mapping[bytes, int],
) -> StatusTable:
    """Encrypt every lane under a new data key, so that two tables of a tile share no ciphertext."""
    entries = (entries_by_lane.get(lane, ABSENT_ENTRY) for lane in range(LANE_COUNT))
    return StatusTable(
        entries=encrypt_entries(status_key, entries),
        document_handles=[
            StatusTable.DocumentHandle(handle=handle, lane=lane)
            for handle, lane in sorted(lanes_by_document_handle.items())
        ],
    )


def encrypt_entries(status_key: bytes, entries: Iterable[StatusEntry]) -> list[bytes]:
    data_key = os.urandom(_DATA_KEY_BYTES)
    wrapped_key, cipher = encrypt_to_authority(status_key, data_key, _DATA_KEY_CONTEXT), AESGCM(data_key)

    def encrypt_entry(entry: StatusEntry) -> bytes:
        expiry_ordinal = entry.expires.toordinal() if entry.expires else 0
        plaintext = _LAYOUT.pack(_FORMAT, entry.status, expiry_ordinal, entry.subject_id)
        nonce = os.urandom(_NONCE_BYTES)
        return wrapped_key + nonce + cipher.encrypt(nonce, plaintext, None)

    return [encrypt_entry(entry) for entry in entries]


def decrypt_entries(private_key: X25519PrivateKey, encrypted_entries: Sequence[bytes]) -> list[StatusEntry]:
    """An entry that is not well formed counts as revoked, which its node could declare of any record.

    An error would show in the audit log that the person matched, since only then is the entry decrypted.
    """

    @cache
    def unwrap_key(wrapped_key: bytes) -> AESGCM:
        return AESGCM(decrypt_as_authority(private_key, wrapped_key, _DATA_KEY_CONTEXT))

    def decrypt_entry(encrypted: bytes) -> StatusEntry:
        try:
            cipher = unwrap_key(encrypted[:_NONCE_OFFSET])
            return _parse_entry(
                cipher.decrypt(encrypted[_NONCE_OFFSET:_BODY_OFFSET], encrypted[_BODY_OFFSET:], None)
            )
        except (InvalidTag, ValueError, OverflowError):
            return StatusEntry(RECORD_STATUS_REVOKED)

    return [decrypt_entry(encrypted) for encrypted in encrypted_entries]


def _parse_entry(plaintext: bytes) -> StatusEntry:
    version, status, expiry_ordinal, subject_id = _LAYOUT.unpack(plaintext)
    if version != _FORMAT or status not in _DEFINED_STATUSES:
        raise ValueError("The status entry has an unknown format or status.")
    return StatusEntry(status, date.fromordinal(expiry_ordinal) if expiry_ordinal else None, subject_id)
