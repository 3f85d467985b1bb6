"""Builds the side-by-side view of a case's records.

The node stores neither photos nor plaintext details, so both come from the agency's exports.
"""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from PIL import Image

from fedid import Case, FedidError
from fedid.identifiers import normalize_record_id
from fedid.person_input import PersonInput
from fedid_ingest.photos import read_photo
from fedid_ingest.tables import TableRow
from fedid_models.photo.decoding import decode_photo

_MAX_PHOTO_SIDE_PIXELS = 480

MarkedText: TypeAlias = list[tuple[str, bool]]
"""The tokens of a text, each with whether it differs between the records."""


@dataclass(frozen=True, repr=False)
class ComparisonColumn:
    record_id: str
    photo_url: str
    """A data: URL, or empty if there is no photo to show."""
    photo_error: str


@dataclass(frozen=True, repr=False)
class RecordComparison:
    columns: list[ComparisonColumn]
    """A record has a column for each of its distinct rows in the exports."""
    texts_by_label: dict[str, list[MarkedText]]


def build_comparison(case: Case, rows_by_key: Mapping[str, Sequence[TableRow]]) -> RecordComparison:
    rows: list[tuple[str, TableRow | None]] = []
    for record_id in case.ids:
        record_rows = rows_by_key.get(normalize_record_id(record_id))
        rows += [(record_id, row) for row in record_rows] if record_rows else [(record_id, None)]
    people = [row.person if row else PersonInput() for _, row in rows]
    names = [person.name or f"{person.given_name} {person.family_name}".strip() for person in people]
    texts_by_label = {
        "Name": mark_differences(names),
        "Date of birth": mark_differences([person.date_of_birth for person in people], is_positional=True),
        "Address": mark_differences([person.address for person in people]),
    }
    return RecordComparison([_build_column(record_id, row) for record_id, row in rows], texts_by_label)


def mark_differences(texts: Sequence[str], *, is_positional: bool = False) -> list[MarkedText]:
    """Mark each word that another of `texts` lacks. Empty texts are left out of the comparison.

    With `is_positional`, a word must also have the same index, so that a swapped day and month are marked.
    """
    token_lists = [re.split(r"(\w+)", text) if text else [] for text in texts]

    def get_key(index: int, token: str) -> tuple[int, str]:
        return index * is_positional, token.casefold()

    key_sets = [{get_key(*item) for item in enumerate(tokens)} for tokens in token_lists if tokens]
    common_keys = set.intersection(*key_sets) if key_sets else set()
    # `re.split` puts the words at the odd indexes.
    return [
        [
            (token, index % 2 == 1 and get_key(index, token) not in common_keys)
            for index, token in enumerate(tokens)
        ]
        for tokens in token_lists
    ]


def _build_column(record_id: str, row: TableRow | None) -> ComparisonColumn:
    if row is None or row.photo_path is None:
        return ComparisonColumn(record_id, "", "No photo" if row else "This id is not in the export")
    try:
        pixels = decode_photo(read_photo(row.photo_path), _MAX_PHOTO_SIDE_PIXELS)
    except FedidError as error:
        return ComparisonColumn(record_id, "", error.message)
    jpeg = io.BytesIO()
    Image.fromarray(pixels).save(jpeg, "JPEG", quality=85)
    return ComparisonColumn(
        record_id, f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}", ""
    )
