"""Extracts a row's text by field, and detects values that an export or a spreadsheet has corrupted."""

import re
import unicodedata
from collections import defaultdict

from fedid.errors import FedidError, Reason
from fedid_ingest.readers.cell_formatting import UNCALCULATED_VALUE
from fedid_ingest.tables.cells import MAX_CELL_CHARACTERS, NULL_VALUES, SQL_NULL, get_cell_text
from fedid_ingest.tables.columns.address_columns import NAME_SUFFIX_PATTERN, STREET_TYPE_PATTERN
from fedid_ingest.tables.columns.heading_parser import (
    ADDRESS_FIELDS,
    BIRTH_DATE_FIELDS,
    NAME_FIELDS,
    normalize_heading,
)
from fedid_ingest.tables.columns.sample import ColumnsByField
from fedid_models.normalization.mojibake import fix_encoding

# A row's text by field, and "" for a field that has no column.
RowFields = defaultdict[str, str]

# Null, Na, Nan and None are all real names, so these fields have fewer words for "missing".
_NAME_NULL_VALUES = {SQL_NULL, "N/A", "n/a", "-"}
_MIDDLE_NAME_NULL_VALUES = NULL_VALUES - {"NA"} | {"NMN", "NMI", "Null", "NONE", "none"}
_NULL_VALUES_BY_FIELD = {
    "id": {SQL_NULL},
    "name": {SQL_NULL},
    "given_name": _NAME_NULL_VALUES,
    "family_name": _NAME_NULL_VALUES,
    "middle_name": _MIDDLE_NAME_NULL_VALUES,
    "family_name2": _MIDDLE_NAME_NULL_VALUES,
}
_NUMERIC_FIELDS = {"house_number", "unit", "zip", "expires", "date_of_death", "consent", *BIRTH_DATE_FIELDS}
# These may be UUIDs.
_IDENTIFIER_FIELDS = {"id", "photo", "document_number", "consent", "case_reference"}
_ENCODING_REPAIR_FIELDS = {*NAME_FIELDS, *ADDRESS_FIELDS}
_FORMULA_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|#+)")
SCIENTIFIC_NOTATION = re.compile(r"\d([.,]\d+)?[Ee]\+\d+")
# How the Parquet reader formats bytes that are not text.
_BINARY_VALUE = re.compile(r"0x([0-9a-f]{2})+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_DATE_VALUE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[-. ]+[A-Z][a-z]{2}|\d\d?/\d\d?/\d+")


def extract_fields(cells: list[str], columns: ColumnsByField) -> RowFields:
    fields: RowFields = defaultdict(str)
    for field, indexes in columns.items():
        null_values = _NULL_VALUES_BY_FIELD.get(field, NULL_VALUES)
        texts = [
            text for index in indexes if (text := _read_cell(cells, index, field)) and text not in null_values
        ]
        text = ("\n" if field == "document" else " ").join(texts)
        # pandas writes an integer column as floats, such as 12.0, if any value is missing.
        if field in _NUMERIC_FIELDS and text.endswith(".0") and text[:-2].isdecimal():
            text = text[:-2]
        # An id and a path must stay as they are spelled elsewhere, and a document needs its line breaks.
        is_verbatim = field in ("id", "photo", "document") or len(text) > MAX_CELL_CHARACTERS
        fields[field] = text if is_verbatim else " ".join(unicodedata.normalize("NFC", text).split())
    # Null is a real name, but a row with it as both the given and the family name has no name.
    if fields["given_name"] == fields["family_name"] and fields["given_name"] in NULL_VALUES - {"NA", "#N/A"}:
        fields["given_name"] = fields["family_name"] = ""
    return fields


def validate_fields(fields: RowFields) -> None:
    if SCIENTIFIC_NOTATION.fullmatch(fields["id"]):
        raise _build_invalid_field_error(
            "A spreadsheet has rounded this id as a number. Export the column as text.", "id"
        )
    for field, text in fields.items():
        if not text:
            continue
        if len(text) > MAX_CELL_CHARACTERS:
            message = f"The {field} is too long: the limit is {MAX_CELL_CHARACTERS:,} characters."
            raise FedidError(Reason.LIMIT_EXCEEDED, message, field)
        if UNCALCULATED_VALUE in text:
            message = (
                f"The {field} is a formula with no stored value. Open the workbook in a spreadsheet, "
                "recalculate it and save it."
            )
            raise _build_invalid_field_error(message, field)
        if _FORMULA_ERROR.fullmatch(text):
            raise _build_invalid_field_error(f"The {field} is a spreadsheet's error value.", field)
        if field not in _IDENTIFIER_FIELDS and _BINARY_VALUE.fullmatch(text):
            raise _build_invalid_field_error(
                f"The {field} isn't text. Export the column as UTF-8 text.", field
            )
    if fields["house_suffix"] and _DATE_VALUE.fullmatch(fields["house_suffix"]):
        message = (
            "A spreadsheet has turned the house number's fraction into a date. Export the column as text."
        )
        raise _build_invalid_field_error(message, "house_suffix")
    # A "Suffix" column is classified by the sample rows, which may all have been blank, so check each row.
    for field, other_field, other_pattern in (
        ("suffix", "street_type", STREET_TYPE_PATTERN),
        ("street_type", "suffix", NAME_SUFFIX_PATTERN),
    ):
        if fields[field] and other_pattern.fullmatch(normalize_heading(fields[field])):
            message = (
                f"The {field} looks like a {other_field}. Correct it, or use --map {other_field}=COLUMN."
            )
            raise _build_invalid_field_error(message, field)


def _read_cell(cells: list[str], column_index: int, field: str) -> str:
    """Repair double-encoded text here if it has U+00A0 or U+0085.

    The node repairs such text too, but cannot once those characters have been collapsed as whitespace.
    """
    cell = cells[column_index] if column_index < len(cells) else ""
    if (
        ("\xa0" in cell or "\x85" in cell)
        and len(cell) <= MAX_CELL_CHARACTERS
        and field in _ENCODING_REPAIR_FIELDS
    ):
        return get_cell_text([fix_encoding(cell)], 0)
    return get_cell_text(cells, column_index)


def _build_invalid_field_error(message: str, field: str) -> FedidError:
    return FedidError(Reason.FIELD_INVALID, message, field)
