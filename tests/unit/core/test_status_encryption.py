"""Status entries, their tables and their envelopes."""

from datetime import date

import pytest
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from fedid.v1.common_pb2 import RECORD_STATUS_DECEASED, RECORD_STATUS_REVOKED, RECORD_STATUS_WITHHELD
from fedid.v1.federation_pb2 import Manifest
from fedid_core import signing, wire
from fedid_core.status.entries import (
    ABSENT_ENTRY,
    ENCRYPTED_ENTRY_BYTES,
    StatusEntry,
    build_status_table,
    decrypt_entries,
    encrypt_entries,
)
from fedid_core.status.envelopes import EnvelopeItem, open_envelope, seal_envelope

PRIVATE_KEY = X25519PrivateKey.from_private_bytes(bytes(32))
PUBLIC_KEY = PRIVATE_KEY.public_key().public_bytes_raw()
ENTRIES = {0: StatusEntry(), 2: StatusEntry(RECORD_STATUS_DECEASED, date.max, b"s" * 16)}


def test_each_table_encrypts_every_lane_again_at_one_length():
    first, second = (list(build_status_table(PUBLIC_KEY, ENTRIES, {}).entries) for _ in range(2))
    assert len({*first, *second}) == 512 and set(map(len, first)) == {ENCRYPTED_ENTRY_BYTES}
    assert decrypt_entries(PRIVATE_KEY, first[:3]) == [ENTRIES[0], ABSENT_ENTRY, ENTRIES[2]]


def test_a_malformed_entry_is_never_valid():
    (valid,) = encrypt_entries(PUBLIC_KEY, [StatusEntry()])
    modified = [valid[:index] + bytes([valid[index] ^ 1]) + valid[index + 1 :] for index in range(len(valid))]
    undefined = encrypt_entries(PUBLIC_KEY, map(StatusEntry, (0, RECORD_STATUS_WITHHELD, 200)))
    entries = decrypt_entries(PRIVATE_KEY, [*modified, *undefined, bytes(len(valid))])
    assert {entry.status for entry in entries} == {RECORD_STATUS_REVOKED}


def test_an_envelope_hides_its_entry_and_opens_only_for_its_ticket():
    item = EnvelopeItem(b"h" * 32, *encrypt_entries(PUBLIC_KEY, [StatusEntry()]))
    envelope = seal_envelope(PUBLIC_KEY, "ticket", [item])
    assert item.handle not in envelope and item.encrypted_entry[:16] not in envelope
    assert open_envelope(PRIVATE_KEY, "ticket", envelope) == [item]
    with pytest.raises(InvalidTag):
        open_envelope(PRIVATE_KEY, "other ticket", envelope)


def test_the_manifest_digest_covers_status_tables_and_is_unchanged_without_them():
    assert wire.compute_manifest_digest(Manifest(revisions={1: "b", 0: "a"})) == signing.compute_digest(
        b"0 a\n1 b\n"
    )
    manifests = [Manifest(revisions={0: "a"}, status_revisions=tables) for tables in ({}, {0: "b"}, {0: "c"})]
    assert len(set(map(wire.compute_manifest_digest, manifests))) == 3
