"""Reads a cell's text, and escapes text with a leading apostrophe so that a spreadsheet leaves it as is."""

import re

from fedid.documents import MAX_DOCUMENT_CHARACTERS

SQL_NULL = "\\N"
NULL_VALUES = {
    "NULL",
    "null",
    "N/A",
    "n/a",
    "#N/A",
    "NA",
    "NaN",
    "nan",
    "NaT",
    "None",
    "-",
    "0000-00-00",
    SQL_NULL,
}
# No field can be longer than a document, so cells are truncated to this length before any processing.
MAX_CELL_CHARACTERS = MAX_DOCUMENT_CHARACTERS
_INVISIBLE_CHARACTERS = dict.fromkeys(map(ord, "\0\u200b\u200e\u200f\ufeff"))

_FORMULA_PREFIX = r"\s*[-=+@]"
# Text that a spreadsheet would reformat, such as 007, 1E5, 3-4 or a long number. Short integers are safe.
_REFORMATTED_NUMBER = r"\s*(?![1-9]\d{0,10}\Z)\d[-\d.,/:\seE+]*\Z"
# Text that already starts with apostrophes gets one more, so that `unescape_cell` is an exact inverse.
_NEEDS_FORMULA_ESCAPE = re.compile(f"'*{_FORMULA_PREFIX}")
_NEEDS_CELL_ESCAPE = re.compile(f"'*(?:{_FORMULA_PREFIX}|{_REFORMATTED_NUMBER})")
_QUOTED_FORMULA = re.compile(r'="([^"]*)"')


def get_cell_text(cells: list[str], column_index: int) -> str:
    """Return a cell's stripped text. If it was truncated, its length is MAX_CELL_CHARACTERS + 1."""
    text = cells[column_index].strip() if column_index < len(cells) else ""
    return (
        text[: MAX_CELL_CHARACTERS + 1]
        if len(text) > MAX_CELL_CHARACTERS
        else text.translate(_INVISIBLE_CHARACTERS).strip()
    )


def escape_formula(text: str) -> str:
    """Escape only text that would run as a formula. Use this for files that programs also read."""
    return f"'{text}" if _NEEDS_FORMULA_ESCAPE.match(text) else text


def escape_cell(text: str) -> str:
    """Escape formulas and text that a spreadsheet would reformat. Use this for files that people edit."""
    return f"'{text}" if _NEEDS_CELL_ESCAPE.match(text) else text


def unescape_cell(cell: str) -> str:
    """Reverse `escape_cell`, and the ="007" form that other exporters write."""
    if not cell.startswith(("'", "=")):
        return cell
    if cell.startswith("'") and _NEEDS_CELL_ESCAPE.match(cell):
        return cell[1:]
    formula = _QUOTED_FORMULA.fullmatch(cell)
    return formula[1] if formula else cell
