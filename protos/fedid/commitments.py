"""The HMAC commitments that bind a receipt to a person, and a proof of erasure to a record id.

Signed statements depend on this format, so it can't change. docs/receipts.md specifies it.
"""

import hashlib
import hmac
import re
import unicodedata
from contextlib import suppress
from functools import partial

from fedid.dates import parse_birth_date
from fedid.errors import FedidError
from fedid.identifiers import normalize_document_number
from fedid.person_input import PersonInput
from fedid.v1.common_pb2 import Commitments


def compute_commitments(salt: bytes, person: PersonInput, record_key: str | None) -> Commitments:
    """Commit to all of the person's fields at once.

    With one commitment per field, anyone who has `salt` could guess the fields one at a time.
    """
    name = person.name.strip() or f"{person.given_name} {person.family_name}"
    photo = hashlib.sha256(person.photo).hexdigest() if person.photo else ""
    lines = [
        _canonicalize_text(name),
        _canonicalize_date(person.date_of_birth),
        _canonicalize_text(person.address),
        photo,
    ]
    digest = partial(_compute_hmac, salt)
    return Commitments(
        person=digest("person", *lines), record=digest("record", *lines, record_key) if record_key else b""
    )


def build_document_key(document_number: str) -> str:
    """Return the `record_key` of a Verify by number. No id has this key, because ids are case-folded."""
    return f"DOCUMENT:{normalize_document_number(document_number)}"


def compute_erasure_commitment(salt: bytes, record_key: str) -> bytes:
    return _compute_hmac(salt, "erased", record_key)


def _compute_hmac(salt: bytes, *lines: str) -> bytes:
    return hmac.digest(salt, "\n".join(lines).encode(), "sha256")


def _canonicalize_text(text: str) -> str:
    return " ".join(re.sub("[,.]", " ", unicodedata.normalize("NFKC", text).casefold()).split())


def _canonicalize_date(text: str) -> str:
    with suppress(FedidError):
        birth_date = parse_birth_date(text)
        return birth_date.isoformat() if birth_date else ""
    # A check accepts an unparsable date only if its mode compares no biographic details.
    return _canonicalize_text(text)
