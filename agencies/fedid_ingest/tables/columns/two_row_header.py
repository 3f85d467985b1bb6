"""Merges a two-row header, such as "Name" above "Last" and "First", into one heading for each column."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from fedid_ingest.tables.columns.heading_parser import (
    ADDRESS_FIELDS,
    BIRTH_DATE_FIELDS,
    NAME_FIELDS,
    detect_address_type,
    detect_date_order,
    detect_field,
    format_heading,
)
from fedid_ingest.tables.columns.qualifiers import find_calendar, is_person_label
from fedid_ingest.tables.columns.record_headings import detect_record_field

# What pandas writes for an empty heading.
_PANDAS_UNNAMED_HEADING = re.compile(r"Unnamed: \d+(_level_\d)?")


def is_blank_heading(heading: str) -> bool:
    return not heading.strip() or bool(_PANDAS_UNNAMED_HEADING.fullmatch(heading))


def merge_lower_row(header: list[str], lower_row: list[str]) -> list[str] | None:
    """Return the merged headings, or None if `lower_row` is data."""
    columns = list(_pair_cells(header, lower_row))
    fields = [(detect_field(upper), lower) for upper, lower in columns if upper and lower]
    if any(field in ("id", *BIRTH_DATE_FIELDS) and re.search(r"\d", lower) for field, lower in fields):
        return None
    may_be_person = any(
        detect_field(upper) in ("id", *NAME_FIELDS) and lower and not _is_subheading(upper, lower)
        for upper, lower in columns
    )
    if may_be_person:
        # A job title such as Manager is a label too, so only headings below headings count.
        is_header = sum(bool(field and detect_field(lower)) for field, lower in fields) > 1
    else:
        is_header = any(_is_subheading(upper, lower) for upper, lower in columns if lower)
    if not is_header:
        return None
    return [_merge_subheading(upper, lower) for upper, lower in columns]


def merge_upper_row(upper_row: list[str], header: list[str]) -> list[str]:
    """Return `header`, qualified by the group labels in `upper_row`, or unchanged if that row is a title."""
    nonempty_indexes = [index for index, cell in enumerate(upper_row) if cell.strip()]
    first_index = next(index for index, cell in enumerate(header) if cell.strip())
    if nonempty_indexes[-1] <= first_index or any(cell.rstrip().endswith(":") for cell in upper_row):
        return header
    is_header = sum(bool(detect_field(cell)) for cell in upper_row) > 1
    if is_header and not any(cell[:1].isdecimal() for cell in upper_row):
        return [_merge_subheading(upper, lower) for upper, lower in _pair_cells(upper_row, header)]
    merged = header + [""] * (len(upper_row) - len(header))
    for index, (upper, lower) in enumerate(_pair_cells(upper_row, header)):
        if lower:
            merged[index] = _qualify_heading(upper, lower) or header[index]
        elif detect_field(upper):
            merged[index] = upper
    while len(merged) > len(header) and not merged[-1]:
        merged.pop()
    return merged


def _pair_cells(upper_row: list[str], lower_row: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each column's two labels. An upper label extends over the blank cells to its right."""
    group_label = ""
    for cells in zip_longest(upper_row, lower_row, fillvalue=""):
        upper, lower = ("" if is_blank_heading(cell) else format_heading(cell) for cell in cells)
        # A cell that is merged across both rows has its text in both.
        lower = "" if lower == upper else lower
        group_label = (upper or group_label) if lower else ""
        yield upper or group_label, lower


def _is_subheading(upper: str, lower: str) -> bool:
    if lower.startswith("#"):
        return False
    is_date_remark = detect_field(upper) in BIRTH_DATE_FIELDS and (
        detect_date_order(lower) or find_calendar(f"dob {lower}")
    )
    return bool(detect_field(lower) or _join_labels(upper, lower) or is_date_remark or is_person_label(lower))


def _merge_subheading(upper: str, lower: str) -> str:
    if not lower:
        return upper
    if qualified := _qualify_heading(upper, lower):
        return qualified
    if detect_field(lower) or not detect_field(upper):
        return lower
    # Truncate, because `detect_field` ignores overlong headings.
    return f"{upper} ({lower[:40]})"


def _qualify_heading(upper: str, lower: str) -> str:
    """Return a heading made of both labels, or "" if `upper` adds nothing to the meaning of `lower`."""
    field = detect_field(lower)
    if not field and detect_record_field(lower) and is_person_label(upper):
        return f"{lower} ({upper})"
    if not field and upper and detect_record_field(f"{upper} {lower}") and detect_field(upper) is None:
        return f"{upper} {lower}"
    if not field:
        is_calendar = detect_field(upper) in BIRTH_DATE_FIELDS and find_calendar(f"{upper} {lower}")
        return f"{upper} {lower}" if is_calendar else _join_labels(upper, lower)
    if detect_field(f"{upper} {lower}") not in (None, field):
        return f"{upper} {lower}"
    is_qualifier = (
        is_person_label(upper)
        or (field in ADDRESS_FIELDS and detect_address_type(upper))
        or (field in BIRTH_DATE_FIELDS and (find_calendar(upper) or detect_date_order(upper)))
    )
    return f"{lower} ({upper})" if is_qualifier else ""


def _join_labels(upper: str, lower: str) -> str:
    """Join the labels in the order that makes a known heading, such as "Date of Birth", or return ""."""
    # Punctuation and bracketed text add nothing, so they would make any known `upper` match.
    if not upper or not re.match(r"[^\W_]", lower):
        return ""
    return next((text for text in (f"{upper} {lower}", f"{lower} {upper}") if detect_field(text)), "")
