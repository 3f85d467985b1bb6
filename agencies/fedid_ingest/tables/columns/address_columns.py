"""Selects the columns that make up one address, where the headings alone are ambiguous."""

import re
from collections import defaultdict

from fedid_ingest.tables.columns.heading_parser import (
    ADDRESS_FIELDS,
    detect_address_type,
    detect_field,
    format_heading,
    normalize_heading,
)
from fedid_ingest.tables.columns.mappings import IGNORE_FIELD, format_map_option
from fedid_ingest.tables.columns.sample import ColumnsByField, TableSample
from fedid_ingest.tables.errors import build_unreadable_error

# These patterns only classify a column headed "Suffix", "Type" or "Prefix", so the common words suffice.
NAME_SUFFIX_PATTERN = re.compile(r"[js]n?r|junior|senior|i{2,3}|iv|2nd|3rd|4th|md|phd|esq|dds")
STREET_TYPE_PATTERN = re.compile(
    r"st|street|ave?|avenue|rd|road|drive|ln|lane|blvd|boulevard|ct|court|pl|place|way|cir|circle|ter|terrace"
    r"|pkwy|parkway|hwy|highway|trl|trail|cres|crescent|close|sq|square|loop"
)
_DIRECTION_PATTERN = re.compile(r"[ns]?[ew]|[ns]|(north|south)?(east|west)|north|south")
# The maximum distance from the street column to those of its number, fraction, direction and type.
_MAX_STREET_COLUMN_DISTANCE = 4
_ADDRESS_LINE_FIELDS = {"street", "address"}
# In order of preference. A heading with no address type ("") is assumed to be the residential address.
_ADDRESS_TYPE_PRIORITY = ("", "home", "current", "permanent", "mailing", "other")
_RESIDENTIAL_TYPES = {"home", "current", "permanent"}


def detect_street_field(sample: TableSample, column_index: int, columns: ColumnsByField) -> str | None:
    """Return the street field, if any, that a column with a generic heading such as "Suffix" holds."""
    heading = re.sub(
        "^(st|street)?dir(ection)?$", "direction", normalize_heading(sample.headings[column_index])
    )
    street_indexes = columns.get("street") or columns.get("address")
    if not street_indexes or heading not in ("prefix", "suffix", "type", "direction", "number", "numero"):
        return None
    offset = min((column_index - street_index for street_index in street_indexes), key=abs)
    values = {normalize_heading(value) for value in sample.get_column_values(column_index)} - {""}
    is_near_street = "street" in columns and abs(offset) <= _MAX_STREET_COLUMN_DISTANCE
    follows_street = is_near_street and offset == 1
    follows_number = column_index - 1 in (*columns.get("house_number", ()), *columns.get("house_suffix", ()))
    has_street_types = any(map(STREET_TYPE_PATTERN.fullmatch, values))
    has_only_directions = all(map(_DIRECTION_PATTERN.fullmatch, values))
    match heading:
        case "number" | "numero" if is_near_street and abs(offset) == 1 and "house_number" not in columns:
            return "house_number"
        case "prefix" if has_only_directions and is_near_street and (values or follows_number):
            return "street_prefix"
        case "direction" if has_only_directions and is_near_street:
            return "street_prefix" if offset < 0 else "street_direction"
        case "type" if (has_street_types and is_near_street) or (follows_street and values <= {"dr"}):
            return "street_type"
        case "suffix" if has_street_types or not any(map(NAME_SUFFIX_PATTERN.fullmatch, values)):
            if has_street_types or follows_street:
                return "street_type"
            if follows_number:
                return "house_suffix"
            return "street_direction" if values and has_only_directions and is_near_street else None
    return None


def select_address_columns(
    sample: TableSample, columns: ColumnsByField, mapped_fields: set[str]
) -> ColumnsByField:
    """Drop the columns of all addresses but one, so that a home street never gets the mailing city."""
    headings = sample.headings
    address_columns = {field: columns[field] for field in ADDRESS_FIELDS if field in columns}
    # The fields that the headings give each address type, even if --map substitutes another column.
    fields_by_type: defaultdict[str, set[str]] = defaultdict(set)
    for heading in headings:
        if (field := detect_field(heading)) and field in ADDRESS_FIELDS:
            fields_by_type[detect_address_type(heading)].add(field)
    selected_type = _select_address_type(sample, address_columns, mapped_fields)
    fields_by_type[selected_type] |= mapped_fields & address_columns.keys() & _ADDRESS_LINE_FIELDS

    def is_in_selected_address(field: str, index: int) -> bool:
        address_type = detect_address_type(headings[index])
        other_types = [
            other_type
            for other_type in fields_by_type
            if other_type not in (selected_type, address_type)
            and fields_by_type[other_type] & _ADDRESS_LINE_FIELDS
        ]
        if fields_by_type[address_type] & fields_by_type[selected_type] or (
            fields_by_type[address_type] & _ADDRESS_LINE_FIELDS
            and {address_type, selected_type} & {"mailing", "other"}
        ):
            return False
        if address_type == "":
            is_ambiguous = (
                any(field not in fields_by_type[other_type] for other_type in other_types)
                and field not in _ADDRESS_LINE_FIELDS
            )
        elif selected_type != "" or address_type == "other":
            return False
        else:
            is_ambiguous = address_type == "mailing" and not normalize_heading(headings[index]).startswith(
                "postal"
            )
        if is_ambiguous:
            raise build_unreadable_error(
                f'"{format_heading(headings[index])}" may belong to another address than the street does. '
                f"Use it with {format_map_option(field, headings, index)}, "
                f"or leave it out with {format_map_option(IGNORE_FIELD, headings, index)}.",
                field,
            )
        return True

    selected_columns = {
        field: indexes
        for field, indexes in columns.items()
        if field not in address_columns or field in mapped_fields
    }
    for field in (field for field in address_columns if field not in mapped_fields):
        matching_indexes = [
            index for index in address_columns[field] if detect_address_type(headings[index]) == selected_type
        ]
        if indexes := matching_indexes or [
            index for index in address_columns[field] if is_in_selected_address(field, index)
        ]:
            selected_columns[field] = indexes
    return {field: selected_columns[field] for field in columns if field in selected_columns}


def find_continuation_columns(
    sample: TableSample, columns: ColumnsByField, mapped_fields: set[str]
) -> list[int]:
    """Return adjacent columns with the same heading, which are address lines. pandas writes Address.1."""
    continuation_indexes = []
    for field in sorted((columns.keys() & _ADDRESS_LINE_FIELDS) - mapped_fields):
        first_index, *other_indexes = indexes = columns[field]
        distinct_headings = {normalize_heading(sample.headings[index]).removesuffix("1") for index in indexes}
        if len(distinct_headings) == 1 and indexes[-1] - first_index == len(other_indexes):
            # Skip "Address 1" if it is only a prefix of the full text in "Address".
            continuation_indexes += [
                index for index in other_indexes if not _is_prefix_column(sample, index, first_index)
            ]
    return continuation_indexes


def _is_prefix_column(sample: TableSample, prefix_index: int, full_index: int) -> bool:
    pairs = list(
        zip(sample.get_column_values(prefix_index), sample.get_column_values(full_index), strict=True)
    )
    return all(full_text.startswith(prefix) for prefix, full_text in pairs) and any(
        prefix and prefix != full_text for prefix, full_text in pairs
    )


def _select_address_type(
    sample: TableSample, address_columns: ColumnsByField, mapped_fields: set[str]
) -> str:
    fields = (
        (address_columns.keys() & _ADDRESS_LINE_FIELDS & mapped_fields)
        or (address_columns.keys() & _ADDRESS_LINE_FIELDS)
        or address_columns.keys()
    )
    columns_by_type = {
        detect_address_type(sample.headings[column_index]): (field, column_index)
        for field in sorted(fields)
        for column_index in address_columns[field]
    }
    residential_columns = [
        column for address_type, column in columns_by_type.items() if address_type in _RESIDENTIAL_TYPES
    ]
    if "" not in columns_by_type and len(residential_columns) > 1 and not mapped_fields >= fields:
        choices = " or ".join(
            format_map_option(field, sample.headings, index) for field, index in residential_columns
        )
        raise build_unreadable_error(f"The file has several addresses. Choose one with {choices}.", "address")
    return min(columns_by_type, key=_ADDRESS_TYPE_PRIORITY.index, default="")
