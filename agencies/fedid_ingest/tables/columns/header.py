"""Finds the table in a file: its sheet or separator, and its header row, which may be below titles."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from fedid.errors import FedidError
from fedid_ingest.readers.row_limits import MAX_PREVIEW_ROWS, NumberedRow
from fedid_ingest.tables.columns.heading_parser import (
    ADDRESS_FIELDS,
    BIRTH_DATE_FIELDS,
    NAME_FIELDS,
    detect_field,
    format_heading,
)
from fedid_ingest.tables.columns.mappings import (
    IGNORE_FIELD,
    find_column_indexes,
    format_map_option,
    parse_mappings,
)
from fedid_ingest.tables.columns.record_columns import find_record_columns
from fedid_ingest.tables.columns.record_headings import ENROLLMENT_FIELDS, STATUS_FIELDS
from fedid_ingest.tables.columns.sample import ColumnsByField, TableSample
from fedid_ingest.tables.columns.selection import (
    UnmappedColumn,
    find_candidate_columns,
    has_required_columns,
    select_columns,
)
from fedid_ingest.tables.columns.two_row_header import is_blank_heading, merge_lower_row, merge_upper_row
from fedid_ingest.tables.errors import build_unreadable_error
from fedid_ingest.tables.options import TableOptions
from fedid_ingest.tables.row_sources import RowSource, preview_row_sources
from fedid_ingest.tables.snapshot import FileSnapshot

_IMAGE_EXTENSION = re.compile(r"(?i)\.(jpe?g|png|hei[cf]|avif|webp|tiff?|bmp|gif|jp2)$")


@dataclass(frozen=True, repr=False)
class TableHeader:
    row_source: RowSource
    # The number of the header's last row. A header may have two rows.
    last_row_number: int
    headings: list[str]
    columns: ColumnsByField
    unmapped_columns: list[UnmappedColumn]
    # How many cells most rows have. Some exporters end every row with a separator, or drop empty cells.
    typical_cell_count: int
    # The titles and header rows, which a paginated report repeats.
    leading_rows: list[list[str]]
    sample_rows: list[list[str]]
    is_for_enrollment: bool

    @property
    def has_status_columns(self) -> bool:
        """True if the table has a status, an expiry date, a date of death or a document number to enroll."""
        return self.is_for_enrollment and bool(self.columns.keys() & set(ENROLLMENT_FIELDS))

    @cached_property
    def is_status_only(self) -> bool:
        return self.has_status_columns and self.columns.keys() <= {"id", *ENROLLMENT_FIELDS}

    def is_row_aligned(self, cells: list[str]) -> bool:
        """False for a row whose cells may have shifted under the wrong headings."""
        if not self.row_source.is_delimited:
            return True
        named_count = self._named_column_count
        return (
            len(cells) in (named_count, len(self.headings), self.typical_cell_count)
            and not "".join(cells[named_count:]).strip()
        )

    @cached_property
    def _named_column_count(self) -> int:
        return max(
            column_number for column_number, heading in enumerate(self.headings, start=1) if heading.strip()
        )


@dataclass(frozen=True)
class _HeaderCandidate:
    row_source: RowSource
    preview_rows: list[NumberedRow]
    header_index: int
    candidate_columns: ColumnsByField


def find_header(
    snapshot: FileSnapshot, options: TableOptions, name_required: bool, record_fields: Sequence[str]
) -> TableHeader:
    best = _find_best_candidate(snapshot, options, name_required, record_fields)
    headings, row_count = _read_headings(best, options, name_required)
    leading_rows, rows = [cells for _, cells in best.preview_rows[:row_count]], best.preview_rows[row_count:]
    sample = TableSample(headings, [cells for _, cells in rows if cells not in leading_rows])
    unnamed_indexes = _label_unnamed_columns(sample, best.row_source.is_delimited)
    columns, unmapped_columns = select_columns(sample, options, name_required, record_fields)
    headings_by_field = parse_mappings(options.mappings)
    _reject_spanning_headings(sample, columns, unnamed_indexes, headings_by_field)
    if not options.status_only and "photo" not in columns and "photo" not in headings_by_field:
        _reject_unmapped_photo_columns(
            sample,
            {
                index
                for name in headings_by_field.get(IGNORE_FIELD, ())
                for index in find_column_indexes(headings, name)
            },
        )
    row_counts_by_width = Counter(len(cells) for _, cells in rows)
    majority_widths = [width for width, count in row_counts_by_width.items() if count > max(1, len(rows) / 2)]
    last_row_number, typical_cell_count = (
        best.preview_rows[row_count - 1][0],
        majority_widths[0] if majority_widths else len(headings),
    )
    return TableHeader(
        best.row_source,
        last_row_number,
        headings,
        columns,
        unmapped_columns,
        typical_cell_count,
        leading_rows,
        sample.rows,
        is_for_enrollment="status" in record_fields,
    )


def build_second_header_error(row_number: int) -> FedidError:
    return build_unreadable_error(
        f"Row {row_number} is a second header, with other columns or another order than the first. "
        "Split the file at that row, or export every row with the same columns."
    )


def _read_headings(
    candidate: _HeaderCandidate, options: TableOptions, name_required: bool
) -> tuple[list[str], int]:
    """Return the headings, and the number of preview rows up to and including the header."""
    rows, index = candidate.preview_rows, candidate.header_index
    row_number, cells = rows[index]
    # If two exports were concatenated, the first may have fewer columns, so look for an earlier header.
    for (_, earlier_cells), (_, next_cells) in pairwise(rows[:index]):
        has_values = any(cell[:1].isdecimal() or cell.rstrip().endswith(":") for cell in earlier_cells)
        is_header = not has_values and has_required_columns(
            find_candidate_columns(earlier_cells, options.mappings), name_required
        )
        if is_header and len(next_cells) == len(earlier_cells) > 1:
            raise build_second_header_error(row_number)
    if index + 1 < len(rows) and (merged := merge_lower_row(cells, rows[index + 1][1])):
        return merged, index + 2
    if index and rows[index - 1][0] == row_number - 1:
        return merge_upper_row(rows[index - 1][1], list(cells)), index + 1
    return list(cells), index + 1


def _label_unnamed_columns(sample: TableSample, is_delimited: bool) -> list[int]:
    """Label each column that has values but no heading, so that --map can name it. Return their indexes."""
    headings = sample.headings
    # In delimited text, a cell after the last heading means that the row has shifted.
    named_width = max(index for index, heading in enumerate(headings, start=1) if heading.strip())
    width = named_width if is_delimited else max(map(len, [headings, *sample.rows]))
    headings += [""] * (width - len(headings))
    indexes = [
        index
        for index in range(width)
        if is_blank_heading(headings[index]) and any(sample.get_column_values(index))
    ]
    for index in indexes:
        headings[index] = headings[index].strip() or f"column {index + 1}"
    return indexes


def _reject_spanning_headings(
    sample: TableSample,
    columns: ColumnsByField,
    unnamed_indexes: list[int],
    headings_by_field: dict[str, list[str]],
) -> None:
    """Raise if a heading such as "Name" may be merged across the unnamed columns to its right."""
    headings = sample.headings
    mapped_indexes = {
        index
        for names in headings_by_field.values()
        for name in names
        for index in find_column_indexes(headings, name)
    }
    used_indexes = {index for indexes in columns.values() for index in indexes}
    for index in sorted(set(unnamed_indexes) - mapped_indexes):
        field = detect_field(headings[index - 1]) if index - 1 in used_indexes else None
        values = sample.get_column_values(index)
        is_mostly_filled = 2 * values.count("") < len(values)
        if field in (*NAME_FIELDS, *ADDRESS_FIELDS, *BIRTH_DATE_FIELDS) and is_mostly_filled:
            raise build_unreadable_error(
                f"Column {index + 1} has no heading, and may hold part of "
                f'"{format_heading(headings[index - 1])}". '
                f"Give it a heading, use it with {format_map_option('FIELD', headings, index)}, "
                f"or leave it out with {format_map_option(IGNORE_FIELD, headings, index)}.",
                field or "",
            )


def _find_best_candidate(
    snapshot: FileSnapshot, options: TableOptions, name_required: bool, record_fields: Sequence[str]
) -> _HeaderCandidate:
    best: _HeaderCandidate | None = None
    errors: list[FedidError | None] = []
    sheet_names, status_sheet_names = [], []
    for row_source, rows, error in preview_row_sources(snapshot, options):
        errors.append(error)
        candidates = (
            _HeaderCandidate(row_source, rows, i, _find_header_columns(row, options, record_fields))
            for i, (_, row) in enumerate(rows)
        )
        candidate = max(candidates, key=lambda candidate: len(candidate.candidate_columns), default=None)
        if candidate and candidate.candidate_columns:
            if row_source.sheet and has_required_columns(candidate.candidate_columns, name_required):
                sheet_names.append(f'"{format_heading(row_source.sheet)}"')
            elif row_source.sheet and candidate.candidate_columns.keys() & set(STATUS_FIELDS):
                status_sheet_names.append(f'"{format_heading(row_source.sheet)}"')
            best = max(
                best or candidate,
                candidate,
                key=lambda candidate: (
                    has_required_columns(candidate.candidate_columns, name_required),
                    len(candidate.candidate_columns),
                ),
            )
    if not errors and options.sheet:
        raise build_unreadable_error(f'{snapshot.source_name} has no visible sheet named "{options.sheet}".')
    if options.status_only or not sheet_names:
        sheet_names += status_sheet_names
    if len(sheet_names) > 1:
        raise build_unreadable_error(
            f"The sheets {' and '.join(sheet_names)} each list people. Choose one with --sheet."
        )
    if not best:
        # A read error is more useful than the missing header that it caused.
        raise next(iter(errors), None) or build_unreadable_error(
            f"{snapshot.source_name} has no header in its first {MAX_PREVIEW_ROWS} rows. It needs an id and "
            "a name column; if they have other headings, use --map id=COLUMN --map name=COLUMN."
        )
    return best


def _find_header_columns(
    cells: list[str], options: TableOptions, record_fields: Sequence[str]
) -> ColumnsByField:
    """Status headings count only beside an id's, because a data row may hold a word such as "Deceased"."""
    columns = find_candidate_columns(cells, options.mappings)
    record_columns = find_record_columns(cells, parse_mappings(options.mappings), record_fields)
    return record_columns | columns if "id" in columns or "document_number" in record_columns else columns


def _reject_unmapped_photo_columns(sample: TableSample, ignored_indexes: set[int]) -> None:
    """Raise if an unmapped column names image files. Enrolling without it would drop the records' photos."""
    for cells in sample.rows:
        for index, (heading, cell) in enumerate(zip(sample.headings, cells, strict=False)):
            if index not in ignored_indexes and _IMAGE_EXTENSION.search(cell.rstrip()[-6:]):
                raise build_unreadable_error(
                    f'The column "{format_heading(heading)}" names images. '
                    f"Use {format_map_option('photo', sample.headings, index)} "
                    "if they are the people's photos, or --map photo= if not."
                )
