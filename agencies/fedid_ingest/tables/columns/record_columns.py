"""Selects the columns of a record's status and document numbers, and of a check's references."""

import re
from collections.abc import Collection, Sequence

from fedid.v1.common_pb2 import RECORD_STATUS_VALID
from fedid_ingest.tables.columns import record_headings
from fedid_ingest.tables.columns.heading_parser import format_heading, normalize_heading
from fedid_ingest.tables.columns.mappings import build_conflict_error, find_column_indexes, format_map_option
from fedid_ingest.tables.columns.qualifiers import find_calendar
from fedid_ingest.tables.columns.record_headings import detect_record_field
from fedid_ingest.tables.columns.sample import ColumnsByField, TableSample
from fedid_ingest.tables.errors import build_unreadable_error
from fedid_ingest.tables.status_words import find_built_in_status, is_unrelated_status


def find_record_columns(
    headings: Sequence[str], headings_by_field: dict[str, list[str]], fields: Collection[str]
) -> ColumnsByField:
    """Return every column that may hold one of `fields`, by its heading or by --map."""
    mapped_columns = {
        field: [index for name in names for index in find_column_indexes(headings, name)]
        for field, names in headings_by_field.items()
    }
    # The column that is mapped to the id may hold a document number too.
    mapped_indexes = {index for field in mapped_columns.keys() - {"id"} for index in mapped_columns[field]}
    columns = {field: indexes for field, indexes in mapped_columns.items() if field in fields and indexes}
    for index, heading in enumerate(headings):
        field = detect_record_field(heading)
        if field and field in fields and field not in mapped_columns and index not in mapped_indexes:
            columns.setdefault(field, []).append(index)
    return columns


def select_record_columns(
    sample: TableSample,
    headings_by_field: dict[str, list[str]],
    fields: Collection[str],
    person_columns: ColumnsByField,
) -> tuple[ColumnsByField, list[int]]:
    """Return the columns of `fields`, and the indexes of the "Status" columns about something else."""
    columns = find_record_columns(sample.headings, headings_by_field, fields)
    used_indexes = {index for field in person_columns.keys() - {"id"} for index in person_columns[field]}
    detected_columns = [
        (field, index) for field in columns if field not in headings_by_field for index in columns[field]
    ]
    unrelated_indexes = []
    for field, index in detected_columns:
        actual_field = (
            None
            if index in used_indexes
            else _classify_column(
                sample, index, field, "date_of_death" in columns.keys() | headings_by_field.keys()
            )
        )
        if actual_field != field:
            columns[field].remove(index)
            if actual_field and actual_field not in headings_by_field:
                columns.setdefault(actual_field, []).append(index)
            elif field == "status" and index not in used_indexes:
                unrelated_indexes.append(index)
    for field in sorted(columns.keys() - headings_by_field.keys()):
        columns[field] = _resolve_conflict(sample, field, columns[field], is_enrollment="status" in fields)
    for field in ("expires", "date_of_death"):
        _require_gregorian_column(sample.headings, field, columns.get(field, []))
    # Without numbers of its own, a record has its id as its number.
    is_only_id = columns.get("document_number") == person_columns.get("id")
    if "status" in fields and is_only_id and "document_number" not in headings_by_field:
        columns.pop("document_number", None)
    return {field: columns[field] for field in fields if columns.get(field)}, unrelated_indexes


def is_invalidating_status(text: str) -> bool:
    return find_built_in_status(text) not in (None, RECORD_STATUS_VALID)


def _classify_column(
    sample: TableSample, column_index: int, field: str, has_death_column: bool
) -> str | None:
    """Return the field that the column's values show, where its heading suggests `field`."""
    heading = sample.headings[column_index]
    values = list(filter(None, sample.get_column_values(column_index)))
    has_dates = any(re.search(r"\d{4}|\d\d?[-/.]\w{1,9}[-/.]\d|\d\d/\d\d", text) for text in values)
    if field != "status":
        return field if has_dates or not record_headings.is_ambiguous_heading(heading, field) else None
    if record_headings.is_ambiguous_heading(heading, field):
        # Regions have abbreviations such as ACT and VAL.
        return field if any(len(text) > 3 and find_built_in_status(text) for text in values) else None
    if flag_status := record_headings.detect_flag_status(heading):
        # Deaths are rare, so the sample may not show that "Died" holds dates. That field takes flags too.
        if flag_status == "deceased" and (has_dates or not (values or has_death_column)):
            return "date_of_death"
        return "expires" if flag_status == "expired" and has_dates else field
    is_unrelated = record_headings.is_unqualified_status_heading(heading) and (
        2 * sum(map(is_unrelated_status, values)) > len(values)
    )
    return None if is_unrelated else field


def _resolve_conflict(sample: TableSample, field: str, indexes: list[int], is_enrollment: bool) -> list[int]:
    """Return the columns to use. Raises if several may describe different documents."""
    headings = sample.headings
    if field == "document_number" and is_enrollment:
        return indexes
    # Columns such as "Deceased" and "Stolen" add to a status column.
    combined_indexes = [
        index
        for index in indexes
        if field == "status"
        and (
            record_headings.is_partial_status_heading(headings[index])
            or record_headings.detect_flag_status(headings[index])
        )
    ]
    candidates = [index for index in indexes if index not in combined_indexes]
    if field == "status" and len(candidates) > 1:
        # A code beside its description, as in "Status Code" and "Status Description".
        descriptions = [index for index in candidates if _is_status_description(sample, index, candidates)]
        candidates = descriptions[:1] or candidates
    elif exact_indexes := [
        index for index in candidates if normalize_heading(headings[index]) == normalize_heading(field)
    ]:
        candidates = exact_indexes
    if len(candidates) > 1:
        raise build_conflict_error(headings, field, candidates)
    return candidates + combined_indexes


def _is_status_description(sample: TableSample, column_index: int, status_indexes: list[int]) -> bool:
    stems = {
        re.sub("(code|cd|desc|description|name|text)$", "", normalize_heading(sample.headings[index]))
        for index in status_indexes
    }
    heading_keys = {normalize_heading(sample.headings[index]) for index in status_indexes}
    is_code = normalize_heading(sample.headings[column_index]).endswith(("code", "cd"))
    has_words = any(len(text) > 3 for text in sample.get_column_values(column_index))
    return len(stems) == 1 and len(heading_keys) == len(status_indexes) and has_words and not is_code


def _require_gregorian_column(headings: Sequence[str], field: str, indexes: list[int]) -> None:
    for index in indexes:
        if calendar := find_calendar(headings[index]):
            raise build_unreadable_error(
                f'"{format_heading(headings[index])}" is in the {calendar} calendar, and only Gregorian '
                f"dates are read. Name another column with --map {field}=COLUMN, or leave this one out with "
                f"{format_map_option('ignore', headings, index)}.",
                field,
            )
