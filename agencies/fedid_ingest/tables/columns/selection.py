"""Assigns a table's columns to fields, and rejects assignments that are ambiguous."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fedid.errors import FedidError
from fedid_ingest.tables.cells import NULL_VALUES, get_cell_text
from fedid_ingest.tables.columns import address_columns, heading_parser, record_columns
from fedid_ingest.tables.columns.heading_parser import (
    BIRTH_DATE_FIELDS,
    NAME_FIELDS,
    detect_field,
    format_heading,
    normalize_heading,
)
from fedid_ingest.tables.columns.mappings import (
    IGNORE_FIELD,
    MAX_SUGGESTED_OPTIONS,
    build_conflict_error,
    find_column_indexes,
    format_map_option,
    parse_mappings,
)
from fedid_ingest.tables.columns.qualifiers import DEPENDENT_WORDS, extract_bracketed_text, find_calendar
from fedid_ingest.tables.columns.record_headings import RECORD_FIELDS, STATUS_FIELDS, detect_record_field
from fedid_ingest.tables.columns.sample import ColumnsByField, TableSample
from fedid_ingest.tables.errors import build_unreadable_error
from fedid_ingest.tables.options import TableOptions

_NAME_AND_BIRTH_FIELDS = NAME_FIELDS | BIRTH_DATE_FIELDS


@dataclass(frozen=True)
class UnmappedColumn:
    """An unused column that may hold part of a field. The file is rejected if a row has extra data in it."""

    column_index: int
    field: str
    # The index of the column that is used instead, if both headings match the same field.
    conflicting_index: int | None = None

    def has_additional_data(self, cells: list[str]) -> bool:
        text = get_cell_text(cells, self.column_index)
        if not text or text in NULL_VALUES:
            return False
        if self.field == "status":
            return record_columns.is_invalidating_status(text)
        if self.conflicting_index is None:
            return bool(re.search(r"\d" if self.field == "dob" else r"[^\W\d]", text))
        mapped_text = get_cell_text(cells, self.conflicting_index).casefold()
        is_initial = self.field == "middle_name" and mapped_text.startswith(text.casefold().rstrip("."))
        return not is_initial and mapped_text != text.casefold()


def find_candidate_columns(headings: Sequence[str], mappings: Sequence[str]) -> ColumnsByField:
    """Return every column that may hold each field. The row that yields the most fields is the header."""
    mapped_columns = {
        field: [index for name in names for index in find_column_indexes(headings, name)]
        for field, names in parse_mappings(mappings).items()
    }
    # The id may be a document number too.
    mapped_columns.pop("document_number", None)
    mapped_indexes = {index for indexes in mapped_columns.values() for index in indexes}
    detected_columns: ColumnsByField = {}
    for index, heading in enumerate(headings):
        field = detect_field(heading)
        if field and field not in mapped_columns and index not in mapped_indexes:
            detected_columns.setdefault(field, []).append(index)
    return detected_columns | {
        field: indexes
        for field, indexes in mapped_columns.items()
        if indexes and field not in (IGNORE_FIELD, *RECORD_FIELDS)
    }


def has_required_columns(columns: ColumnsByField, name_required: bool) -> bool:
    return "id" in columns and (
        _has_name_columns(columns) or "document" in columns or (not name_required and "photo" in columns)
    )


def select_columns(
    sample: TableSample, options: TableOptions, name_required: bool, record_fields: Sequence[str]
) -> tuple[ColumnsByField, list[UnmappedColumn]]:
    """Return the mapped columns and the unmapped ones to monitor. An error suggests a --map option."""
    headings, headings_by_field = sample.headings, parse_mappings(options.mappings)
    for field, names in headings_by_field.items():
        for name in names:
            if field != IGNORE_FIELD and len(matching_indexes := find_column_indexes(headings, name)) != 1:
                hint = (
                    f" For the first of them, use {format_map_option(field, headings, matching_indexes[0])}."
                    if matching_indexes
                    else ""
                )
                raise build_unreadable_error(
                    f'--map {field} needs exactly one column headed "{name}".{hint}', field
                )
    columns = find_candidate_columns(headings, options.mappings)
    _select_id_candidates(headings, columns, headings_by_field)
    candidates = record_columns.find_record_columns(headings, headings_by_field, record_fields)
    has_status_columns = bool(candidates.keys() & set(STATUS_FIELDS))
    is_status_only = options.status_only or (has_status_columns and columns.keys() <= {"id", "state"})
    # A Verify can name its record by a document's number.
    has_id = "id" in columns or (
        "document_number" in record_fields and "status" not in record_fields and "document" in columns
    )
    if not has_id:
        raise build_unreadable_error("No column is recognised as the id. Name it with --map id=COLUMN.", "id")
    if is_status_only:
        columns = {"id": columns["id"]}
        has_conflict = "id" not in headings_by_field and len(columns["id"]) > 1
        unmapped_columns = _resolve_column_conflict(sample, columns, "id") if has_conflict else []
    else:
        columns, unmapped_columns = _select_person_columns(
            sample, columns, headings_by_field, name_required, has_status_columns
        )
    status_columns, unrelated_indexes = record_columns.select_record_columns(
        sample, headings_by_field, record_fields, columns
    )
    if is_status_only and not status_columns:
        if not options.status_only:
            raise _build_missing_name_error(has_status_columns=False)
        raise build_unreadable_error(
            "No column is recognised as a status. Name one with --map FIELD=COLUMN, where FIELD is "
            f"{', '.join(record_fields)}.",
            "status",
        )
    unmapped_columns += [UnmappedColumn(index, "status") for index in unrelated_indexes]
    return columns | status_columns, unmapped_columns


def _select_id_candidates(
    headings: Sequence[str],
    columns: ColumnsByField,
    headings_by_field: dict[str, list[str]],
) -> None:
    """A document number is the id only in a table that has no other."""
    if "id" in headings_by_field:
        return
    number_indexes = record_columns.find_record_columns(headings, headings_by_field, ["document_number"]).get(
        "document_number", []
    )
    number_indexes = [index for index in number_indexes if index not in columns.get("document", ())]
    id_indexes = columns.get("id", [])
    other_indexes = [
        index
        for index in id_indexes
        if index not in number_indexes and detect_record_field(headings[index]) != "document_number"
    ]
    unnumbered_indexes = [index for index in id_indexes if index not in number_indexes]
    if indexes := other_indexes or unnumbered_indexes or id_indexes or number_indexes:
        columns["id"] = indexes


def _build_missing_name_error(has_status_columns: bool) -> FedidError:
    hint = " To change only the records' statuses, add --status-only." if has_status_columns else ""
    return build_unreadable_error(
        "No column is recognised as the name. Name it with --map name=COLUMN, or its parts with "
        f"--map given_name=COLUMN --map family_name=COLUMN.{hint}",
        "name",
    )


def _select_person_columns(
    sample: TableSample,
    columns: ColumnsByField,
    headings_by_field: dict[str, list[str]],
    name_required: bool,
    has_status_columns: bool,
) -> tuple[ColumnsByField, list[UnmappedColumn]]:
    headings = sample.headings
    resolved_indexes = {
        index
        for names in headings_by_field.values()
        for name in names
        for index in find_column_indexes(headings, name)
    }
    _resolve_ambiguous_headings(sample, columns, set(headings_by_field), resolved_indexes)
    if name_required:
        resolved_indexes |= _exclude_non_gregorian_columns(
            headings, columns, headings_by_field, resolved_indexes
        )
        if not (_has_name_columns(columns) or "document" in columns):
            raise _build_missing_name_error(has_status_columns)
    columns = address_columns.select_address_columns(sample, columns, set(headings_by_field))
    continuation_indexes = (
        []
        if "address2" in headings_by_field
        else address_columns.find_continuation_columns(sample, columns, set(headings_by_field))
    )
    unmapped_columns = []
    for field in columns.keys() - headings_by_field.keys():
        columns[field] = [index for index in columns[field] if index not in continuation_indexes]
    for field in [field for field in columns if field not in headings_by_field and len(columns[field]) > 1]:
        unmapped_columns += _resolve_column_conflict(sample, columns, field)
    if continuation_indexes:
        columns["address2"] = continuation_indexes + columns.get("address2", [])
    # Without an address, columns such as "State", "Unit" and "Fraction" probably mean something else.
    if not columns.keys() & {"address", "street", "city", "zip"}:
        for field in (
            set(heading_parser.ADDRESS_FIELDS)
            - {"house_number", "address2", "address3"}
            - headings_by_field.keys()
        ):
            columns.pop(field, None)
    if not name_required:
        return columns, [column for column in unmapped_columns if column.field not in _NAME_AND_BIRTH_FIELDS]
    return columns, unmapped_columns + _find_similar_columns(
        headings, columns, headings_by_field, resolved_indexes
    )


def build_unmapped_column_error(
    headings: Sequence[str], unmapped_columns: Sequence[UnmappedColumn]
) -> FedidError:
    first, unmapped_columns = unmapped_columns[0], unmapped_columns[:MAX_SUGGESTED_OPTIONS]
    if first.field == "status":
        return build_unreadable_error(
            f'"{format_heading(headings[first.column_index])}" seems to be about something else, but some '
            "rows hold a record's status, such as deceased. Use it with "
            f"{format_map_option('status', headings, first.column_index)} and --status-map, or leave it out "
            f"with {format_map_option(IGNORE_FIELD, headings, first.column_index)}.",
            "status",
        )
    if first.conflicting_index is not None:
        return build_conflict_error(
            headings, first.field, sorted((first.conflicting_index, first.column_index))
        )
    names = " and ".join(f'"{format_heading(headings[column.column_index])}"' for column in unmapped_columns)
    ignore_options = " ".join(
        format_map_option(IGNORE_FIELD, headings, column.column_index) for column in unmapped_columns
    )
    if first.field == "dob":
        field_description = "birth date"
        map_hint = "--map dob=COLUMN, or for its parts with birth_year, birth_month and birth_day"
    else:
        field_description = "name"
        map_hint = (
            "--map FIELD=COLUMN, where FIELD is given_name, middle_name, family_name, family_name2 or suffix"
        )
    return build_unreadable_error(
        f"{names} may hold part of the {field_description}, and would go unused. "
        f"Use a column with {map_hint}. Or leave out what isn't needed with {ignore_options}.",
        first.field,
    )


def _has_name_columns(columns: ColumnsByField) -> bool:
    return "name" in columns or {"given_name", "family_name"} <= columns.keys()


def _resolve_ambiguous_headings(
    sample: TableSample, columns: ColumnsByField, mapped_fields: set[str], resolved_indexes: set[int]
) -> None:
    """Update `columns` for the headings whose field depends on their values or on the other columns."""
    original_columns = {field: list(indexes) for field, indexes in columns.items()}
    fields_by_index = {index: field for field, indexes in original_columns.items() for index in indexes}
    name_subjects = {
        heading_parser.detect_subject(sample.headings[name_index])
        for field in NAME_FIELDS
        for name_index in original_columns.get(field, ())
    }
    for index, heading in enumerate(sample.headings):
        if index in resolved_indexes:
            continue
        old_field = fields_by_index.get(index)
        new_field = address_columns.detect_street_field(sample, index, original_columns) or old_field
        subject = heading_parser.detect_subject(heading) if old_field else ""
        if old_field in ("dob", "birth_day") and "dob" not in mapped_fields:
            new_field = _classify_birthday_column(sample, index, original_columns)
        if normalize_heading(heading) == "barcode" and _has_name_columns(original_columns):
            # "Barcode" is more often a library card's or a parcel's than a driver's licence's.
            new_field = (
                old_field
                if any(re.search("ANSI|AAMVA", text) for text in sample.get_column_values(index))
                else None
            )
        elif normalize_heading(heading) == "mailaddress":
            new_field = None if any("@" in text for text in sample.get_column_values(index)) else old_field
        elif (old_field == "house_suffix" and "house_number" not in original_columns) or (
            old_field in BIRTH_DATE_FIELDS and "dob" in mapped_fields
        ):
            new_field = None
        elif (
            old_field == "name"
            and extract_bracketed_text(heading)
            and _has_subject_names(sample, resolved_indexes)
        ):
            # If "Student" holds the subject's name, "Name (...)" may describe another person.
            new_field = None
        elif re.fullmatch(DEPENDENT_WORDS, subject) and old_field != "id":
            new_field = new_field if subject in name_subjects else None
        elif re.fullmatch(heading_parser.SUBJECT_ROLES, subject):
            # Beside "Member Name" and "Member No", the "Patient" columns describe another person.
            is_secondary_id = old_field == "id" and len(columns["id"]) > 1
            new_field = (
                None
                if is_secondary_id
                or (old_field != "id" and not name_subjects & {"", subject} and name_subjects)
                else new_field
            )
        if new_field != old_field:
            if old_field:
                columns[old_field].remove(index)
            if new_field and new_field not in mapped_fields:
                columns.setdefault(new_field, []).append(index)
    for field in [field for field, indexes in columns.items() if not indexes]:
        del columns[field]


def _has_subject_names(sample: TableSample, resolved_indexes: set[int]) -> bool:
    """True if an unmapped column such as "Student" or "Patient" holds values of several words."""
    return any(
        re.fullmatch(r"\D+ \D+", text)
        for index, heading in enumerate(sample.headings)
        if index not in resolved_indexes and heading_parser.is_subject_label(heading)
        for text in sample.get_column_values(index)
    )


def _exclude_non_gregorian_columns(
    headings: Sequence[str],
    columns: ColumnsByField,
    headings_by_field: dict[str, list[str]],
    resolved_indexes: set[int],
) -> set[int]:
    """Remove non-Gregorian birth dates from `columns` and return their indexes. Raises if none remains."""
    used_indexes = {index for field in BIRTH_DATE_FIELDS for index in columns.get(field, ())}
    calendars = {
        index: calendar
        for index, heading in enumerate(headings)
        if (
            index in used_indexes
            or (index not in resolved_indexes and heading_parser.find_similar_field(heading) == "dob")
        )
        and (calendar := find_calendar(heading))
    }
    for field in BIRTH_DATE_FIELDS & columns.keys():
        columns[field] = [index for index in columns[field] if index not in calendars]
        if not columns[field]:
            del columns[field]
    if calendars and not columns.keys() & {"dob", "birth_year"} and headings_by_field.get("dob") != []:
        index, calendar = next(iter(calendars.items()))
        raise build_unreadable_error(
            f'"{format_heading(headings[index])}" is in the {calendar} calendar, and only Gregorian dates '
            "are read. Export a Gregorian birth date, or name the column that has one with --map dob=COLUMN. "
            "Or leave the birth date out with --map dob=.",
            "dob",
        )
    return set(calendars)


def _classify_birthday_column(sample: TableSample, column_index: int, columns: ColumnsByField) -> str:
    """Headings such as "Birthday" and "Day of birth" are used both for the whole date and for its day."""
    values = list(filter(None, sample.get_column_values(column_index)))
    has_short_values = all(
        len(text) <= len("31.0") and not (text.isdecimal() and int(text) > 99) for text in values
    )
    has_day_heading = column_index in columns.get("birth_day", ()) or normalize_heading(
        sample.headings[column_index]
    ).endswith("day")
    has_numbers = any(text[0].isdecimal() for text in values)
    return (
        "birth_day"
        if "birth_month" in columns and has_short_values and (has_numbers or has_day_heading)
        else "dob"
    )


def _resolve_column_conflict(
    sample: TableSample, columns: ColumnsByField, field: str
) -> list[UnmappedColumn]:
    """Keep one of several columns whose headings match `field`, and return the others that need checks."""
    headings, conflicting_indexes = sample.headings, columns[field]
    if field == "document":
        # Each line of an MRZ may have a column, and so may each kind of document.
        columns[field] = sorted(conflicting_indexes, key=lambda index: normalize_heading(headings[index]))
        return []
    nonempty_indexes = [
        index
        for index in conflicting_indexes
        if field in _NAME_AND_BIRTH_FIELDS and any(sample.get_column_values(index))
    ]
    exact_indexes = [
        index
        for index in nonempty_indexes or conflicting_indexes
        if normalize_heading(headings[index]) == normalize_heading(field)
    ]
    selected_index = (exact_indexes or nonempty_indexes or conflicting_indexes)[0]
    columns[field] = [selected_index]
    unmapped_columns = [
        UnmappedColumn(index, field, selected_index)
        for index in conflicting_indexes
        if index != selected_index
    ]
    if field not in _NAME_AND_BIRTH_FIELDS:
        if len(exact_indexes) == 1:
            return []
        # Identical headings are copies, as a database join makes them. Different ones need a --map.
        if len({normalize_heading(headings[index]) for index in conflicting_indexes}) > 1:
            raise build_conflict_error(headings, field, conflicting_indexes)
    if any(column.has_additional_data(cells) for column in unmapped_columns for cells in sample.rows):
        raise build_conflict_error(headings, field, conflicting_indexes)
    return unmapped_columns


def _find_similar_columns(
    headings: Sequence[str],
    columns: ColumnsByField,
    headings_by_field: dict[str, list[str]],
    resolved_indexes: set[int],
) -> list[UnmappedColumn]:
    used_indexes = resolved_indexes | {index for indexes in columns.values() for index in indexes}
    keys = [normalize_heading(heading) for heading in headings]
    has_bare_date_parts = not columns.keys() & BIRTH_DATE_FIELDS and {"year", "month", "day"} <= set(keys)
    unmapped_columns = []
    for index, heading in enumerate(headings):
        field = detect_field(heading)
        similar_field = (
            "dob"
            if has_bare_date_parts and keys[index] in ("year", "month", "day")
            else heading_parser.find_similar_field(heading)
        )
        # `_resolve_column_conflict` already monitors conflicting columns, and --map is final for its field.
        is_resolved = field in (*headings_by_field, *columns) or (
            field in BIRTH_DATE_FIELDS and "dob" in headings_by_field
        )
        if (
            similar_field
            and index not in used_indexes
            and not is_resolved
            and headings_by_field.get(similar_field) != []
        ):
            unmapped_columns.append(UnmappedColumn(index, similar_field))
    return unmapped_columns
