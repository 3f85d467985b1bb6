"""Parses the --map option, and formats the --map options that error messages suggest."""

import re
import shlex
from collections.abc import Sequence

from fedid.errors import FedidError
from fedid_ingest.tables.columns.heading_parser import FIELDS, format_heading
from fedid_ingest.tables.columns.record_headings import RECORD_FIELDS
from fedid_ingest.tables.errors import build_unreadable_error

# Used in place of a field name, to mark a column as holding no field.
IGNORE_FIELD = "ignore"
MAX_SUGGESTED_OPTIONS = 12
_MAPPABLE_FIELDS = (*FIELDS, *RECORD_FIELDS)
_FIELD_ALIASES = {"date_of_birth": "dob", "consent_reference": "consent"}
# The second column headed "Address" is Address#2. Unlike a column index, that is valid in a rejects file too.
_NUMBERED_HEADING = re.compile(r"(.*)#([1-9]\d{0,4})")


def parse_mappings(mappings: Sequence[str]) -> dict[str, list[str]]:
    """Return the headings that `mappings` gives each field. FIELD= gives that field an empty list."""
    headings_by_field: dict[str, list[str]] = {}
    for mapping in mappings:
        field, equals, name = (part.strip() for part in mapping.partition("="))
        field = _FIELD_ALIASES.get(field.lower(), field.lower())
        if not equals or field not in (*_MAPPABLE_FIELDS, IGNORE_FIELD):
            raise build_unreadable_error(
                f"--map takes FIELD=COLUMN, where FIELD is {IGNORE_FIELD} or one of: "
                f"{', '.join(_MAPPABLE_FIELDS)}."
            )
        headings_by_field.setdefault(field, []).extend([name] if name else [])
    return headings_by_field


def find_column_indexes(headings: Sequence[str], name: str) -> list[int]:
    requested_heading = format_heading(name).casefold()
    indexes = [
        i
        for i, heading in enumerate(headings)
        if heading and format_heading(heading).casefold() == requested_heading
    ]
    if not indexes and (numbered_match := _NUMBERED_HEADING.fullmatch(name)):
        return find_column_indexes(headings, numbered_match[1])[int(numbered_match[2]) - 1 :][:1]
    return indexes


def format_map_option(field: str, headings: Sequence[str], column_index: int) -> str:
    """Return the option that maps this column to `field`, quoted so that it can be pasted into a shell."""
    name = format_heading(headings[column_index])
    if len(same_heading_indexes := find_column_indexes(headings, name)) > 1:
        name += f"#{same_heading_indexes.index(column_index) + 1}"
    return f"--map {shlex.quote(f'{field}={name}')}"


def build_conflict_error(
    headings: Sequence[str], field: str, conflicting_indexes: Sequence[int]
) -> FedidError:
    conflicting_indexes = conflicting_indexes[:MAX_SUGGESTED_OPTIONS]
    names = " and ".join(f'"{format_heading(headings[index])}"' for index in conflicting_indexes)
    choices = " or ".join(format_map_option(field, headings, index) for index in conflicting_indexes)
    return build_unreadable_error(f"{names} could each be the {field}. Choose with {choices}.", field)
