"""Updating a record that is enrolled again unchanged, but was stored under another `PARSER_VERSION`."""

from collections.abc import Mapping
from dataclasses import replace

from fedid.person_input import PARSER_VERSION
from fedid_agency.gallery.tile_format import StoredRecord
from fedid_models.biographic.reencoding import are_templates_equal, replace_details
from fedid_models.encoding.templates import PersonEncoding


def reparse_record(
    stored_record: StoredRecord, details_by_encoder: Mapping[str, PersonEncoding]
) -> StoredRecord:
    """Replace the record's details. Its face and reference are preserved, so closed cases stay closed.

    Templates of an encoder that `details_by_encoder` lacks are dropped, since they would be outdated.
    """
    encodings = {
        digest: replace_details(encoding, details_by_encoder[digest], stored_record.metadata.has_photo)
        for digest, encoding in stored_record.encodings.items()
        if digest in details_by_encoder
    }
    return StoredRecord(replace(stored_record.metadata, parser_version=PARSER_VERSION), encodings)


def needs_encryption(old_record: StoredRecord, new_record: StoredRecord) -> bool:
    """Return True if the record templates differ. Probes are ignored, since the matcher stores none."""
    return old_record.encodings.keys() != new_record.encodings.keys() or not all(
        are_templates_equal(encoding.record, new_record.encodings[digest].record)
        for digest, encoding in old_record.encodings.items()
    )


def has_same_details(
    stored_record: StoredRecord, record_without_photo: StoredRecord, encoder_digest: str
) -> bool:
    """Return True if the two records' biographic templates of `encoder_digest` are equal."""
    old, new = (record.encodings.get(encoder_digest) for record in (stored_record, record_without_photo))
    return bool(
        old and new and are_templates_equal({plane: old.record[plane] for plane in new.record}, new.record)
    )
