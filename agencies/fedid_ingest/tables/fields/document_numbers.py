"""Reads the document numbers of a row."""

import re

from fedid.documents import parse_document
from fedid.errors import FedidError, Reason
from fedid.identifiers import MAX_DOCUMENT_NUMBERS, normalize_document_number
from fedid_ingest.tables.cells import NULL_VALUES, get_cell_text
from fedid_ingest.tables.columns.sample import ColumnsByField
from fedid_ingest.tables.fields.extraction import SCIENTIFIC_NOTATION, RowFields

_SEPARATOR = re.compile(r"[;|\n,]")
_GROUPED_DIGITS = re.compile(r"\d{1,3}(,\d{3})+")
_FLOAT_SUFFIX = re.compile(r"(?<=\d)\.00?$")
# Matched against the lower-case letters and digits. Many records would otherwise share these as a number.
_PLACEHOLDER = re.compile(
    r"0*|9{5,}|x+|n|no|na[nt]?|none|null|nil|unk(nown)?|missing|pending|tb[acd]|redacted|withheld"
    r"|(not|un)(known|available|applicable|issued|given|provided|recorded|licen[cs]ed)"
    r"|no(licen[cs]e|passport|document|number|id)"
)


def parse_document_numbers(cells: list[str], fields: RowFields, columns: ColumnsByField) -> tuple[str, ...]:
    """Return the distinct numbers in the row's `document_number` columns. A cell may list several."""
    numbers_by_key: dict[str, str] = {}
    for index in columns.get("document_number", ()):
        if index in columns.get("document", ()):
            numbers = [parse_document(fields["document"]).number] if fields["document"] else []
        else:
            numbers = _split_cell(get_cell_text(cells, index))
        for number in numbers:
            if not _PLACEHOLDER.fullmatch("".join(filter(str.isalnum, number)).lower()):
                numbers_by_key.setdefault(normalize_document_number(number), number)
    if len(numbers_by_key) > MAX_DOCUMENT_NUMBERS:
        message = (
            f"A record has at most {MAX_DOCUMENT_NUMBERS} document numbers, and this row has "
            f"{len(numbers_by_key)}. Choose the columns with --map document_number=COLUMN."
        )
        raise FedidError(Reason.LIMIT_EXCEEDED, message, "document_number")
    return tuple(numbers_by_key.values())


def _split_cell(text: str) -> list[str]:
    if text in NULL_VALUES:
        return []
    if SCIENTIFIC_NOTATION.fullmatch(text):
        message = "A spreadsheet has rounded this document number. Export the column as text."
        raise FedidError(Reason.FIELD_INVALID, message, "document_number")
    if text.startswith("#") and text.endswith(("!", "?", "#")):
        raise FedidError(
            Reason.FIELD_INVALID, "The document number is a spreadsheet's error value.", "document_number"
        )
    parts = [text] if _GROUPED_DIGITS.fullmatch(text) else _SEPARATOR.split(text)
    # pandas writes an integer column as floats if any value is missing.
    return [_FLOAT_SUFFIX.sub("", part) if part.count(".") == 1 else part for part in map(str.strip, parts)]
