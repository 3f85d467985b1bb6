"""Normalization of the strings that are compared exactly: ids, document numbers, agencies and purposes."""

import unicodedata

from fedid.errors import FedidError, Reason

MAX_FIELD_CHARACTERS = 500
MAX_ID_CHARACTERS = 200
MAX_DOCUMENT_NUMBERS = 4
"""The number of document numbers that one record may have."""


def check_length(text: str, field_name: str, max_length: int = MAX_FIELD_CHARACTERS) -> str:
    """Return `text`, or raise LIMIT_EXCEEDED if it is longer than `max_length`."""
    if len(text) > max_length:
        message = f"The {field_name} is longer than {max_length} characters: it has {len(text):,}."
        raise FedidError(Reason.LIMIT_EXCEEDED, message, field_name)
    return text


def normalize_identifier(text: str, field_name: str, max_length: int = MAX_FIELD_CHARACTERS) -> str:
    """Apply NFKC, trimming and case folding. Stored handles and signed commitments depend on this form."""
    check_length(text, field_name, max_length)
    if normalized := unicodedata.normalize("NFKC", text).strip().casefold():
        return normalized
    raise FedidError(Reason.FIELD_MISSING, f"The {field_name} is empty.", field_name)


def normalize_record_id(record_id: str) -> str:
    """Return the record key for `record_id`. Ids with the same key name the same record."""
    return normalize_identifier(record_id, "id", MAX_ID_CHARACTERS)


def normalize_document_number(number: str) -> str:
    """Return the case-folded letters and digits of `number`, so that S874-57-446 equals s87457446.

    Stored handles and signed commitments depend on this form.
    """
    check_length(number, "document_number", MAX_ID_CHARACTERS)
    folded = unicodedata.normalize("NFKC", number).casefold()
    if normalized := "".join(str(unicodedata.decimal(char, char)) for char in folded if char.isalnum()):
        return normalized
    raise FedidError(Reason.FIELD_MISSING, "The document_number has no letter or digit.", "document_number")
