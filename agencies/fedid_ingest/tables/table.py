"""A file of people, which is scanned once and then streamed row by row."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fedid.errors import FedidError, Reason
from fedid_ingest.tables.columns.header import find_header
from fedid_ingest.tables.columns.heading_parser import format_heading, normalize_heading
from fedid_ingest.tables.columns.selection import build_unmapped_column_error
from fedid_ingest.tables.duplicate_ids import DuplicateIdIndex
from fedid_ingest.tables.fields.assembly import score_full_name_evidence
from fedid_ingest.tables.fields.birth_dates import BirthDateParser
from fedid_ingest.tables.fields.extraction import RowFields, extract_fields
from fedid_ingest.tables.fields.status_fields import StatusFieldsParser
from fedid_ingest.tables.options import TableOptions
from fedid_ingest.tables.row_filter import RowFilter
from fedid_ingest.tables.rows import RowParser, TableRow
from fedid_ingest.tables.snapshot import FileSnapshot

_DEFAULT_OPTIONS = TableOptions()
# pandas writes an integer column as floats, such as 17.0, if the column has ever had an empty cell.
_FLOAT_ID = re.compile(r"\d{1,15}\.0")
# These come first in a rejects file, so that a row with too many cells cannot shift them.
REJECT_HEADINGS = ("rejected_row", "rejected_reason", "rejected_message")


class PersonTable:
    def __init__(
        self,
        path: Path,
        options: TableOptions = _DEFAULT_OPTIONS,
        *,
        require_unique_ids: bool = True,
        name_required: bool = True,
        record_fields: Sequence[str] = (),
    ) -> None:
        self.path, self.options = path, options
        self.snapshot = FileSnapshot(path)
        self.header = header = find_header(self.snapshot, options, name_required, record_fields)
        # The maximum number of cells in any row, which may exceed the number of headings.
        self.column_count = len(header.headings)
        self._row_count = self._last_row_number = 0
        self.has_rows_without_photo = False
        self.skipped_row_numbers: set[int] = set()
        """The totals, footers, tags and repeated headers below the header."""
        self.is_rejects_file = REJECT_HEADINGS[0] in header.headings
        sample_ids = (extract_fields(cells, header.columns)["id"] for cells in header.sample_rows)
        # A rejects file holds ids that are already converted, and too few to infer the column's type.
        self._has_float_ids = not self.is_rejects_file and all(
            _FLOAT_ID.fullmatch(record_id) for record_id in sample_ids if record_id[:1].isdecimal()
        )
        self._row_filter = RowFilter(header)
        self.birth_date_parser = BirthDateParser(header, options)
        self.status_parser = StatusFieldsParser(header, options) if header.has_status_columns else None
        if options.status_mappings and header.columns.keys().isdisjoint(("status", "date_of_death")):
            message = "--status-map is given, but no column is the status. Name it with --map status=COLUMN."
            raise FedidError(Reason.FILE_UNREADABLE, message, "status")
        # Negative if "Name" holds only part of the name, which is the default beside a "Middle Name" column.
        self._full_name_score = -1 if "middle_name" in header.columns else 0
        self._duplicate_ids = DuplicateIdIndex(self._scan_rows(require_unique_ids))
        self.birth_date_parser.resolve_date_order()
        if self.status_parser:
            self.status_parser.finish_scan(self.birth_date_parser)
        id_headings = [normalize_heading(header.headings[index]) for index in header.columns.get("id", ())]
        self._row_parser = RowParser(
            photo_directory=options.photo_directory or path.parent,
            birth_date_parser=self.birth_date_parser,
            has_full_names=self._full_name_score >= 0,
            name_required=name_required and not header.is_status_only,
            columns=header.columns,
            status_parser=self.status_parser,
            confine_photos=options.photo_directory is not None,
            # Beside a document number, a "Customer ID" is the caller's own and names no record elsewhere.
            allows_id_fallback="document_number" not in header.columns or id_headings == ["id"],
        )

    def __len__(self) -> int:
        return self._row_count

    def __iter__(self) -> Iterator[TableRow]:
        for row_number, cells, fields in self._read_rows():
            row = self._row_parser.parse_row(row_number, cells, fields)
            if not self.header.is_row_aligned(cells):
                message = "The cells don't line up with the header. Look for a missing or unquoted separator."
                yield replace(row, error=FedidError(Reason.FIELD_INVALID, message), status_fields=None)
            else:
                error = self._duplicate_ids.find_error(row_number) or self._row_filter.find_footer_error(
                    fields
                )
                yield replace(row, error=error) if error else row

    def iter_ids(self) -> Iterator[str]:
        """Yield the id of every row, including invalid rows."""
        return (fields["id"] for _, _, fields in self._read_rows())

    def is_unterminated_row(self, row: TableRow) -> bool:
        """True for the last row of delimited text that has no final newline."""
        is_last_row = self.header.row_source.is_delimited and row.number == self._last_row_number
        return is_last_row and not self.snapshot.ends_with_newline()

    def list_used_headings(self) -> list[tuple[str, str]]:
        """Return a (field, heading) pair for each column that is mapped to a field."""
        return [
            (field, format_heading(self.header.headings[index]))
            for field, indexes in self.header.columns.items()
            for index in indexes
        ]

    def list_unused_headings(self) -> list[str]:
        """Return the headings of the unmapped columns, except those that a rejects file adds."""
        used_indexes = {index for indexes in self.header.columns.values() for index in indexes}
        headings = (
            format_heading(heading)
            for index, heading in enumerate(self.header.headings)
            if index not in used_indexes and heading.strip()
        )
        return [heading for heading in headings if heading not in REJECT_HEADINGS]

    def _scan_rows(self, require_unique_ids: bool) -> Iterator[tuple[int, str, str]]:
        """Collect the statistics of the whole file, and yield the input of `DuplicateIdIndex`."""
        header = self.header
        for row_number, cells, fields in self._read_rows():
            self._last_row_number = row_number
            if self._row_filter.should_skip_row(row_number, cells, fields):
                self.skipped_row_numbers.add(row_number)
                continue
            self._row_count += 1
            self.has_rows_without_photo |= not (fields["photo"] or header.is_status_only)
            self.column_count = max(self.column_count, len(cells))
            if header.is_row_aligned(cells):
                if columns_with_data := [
                    column for column in header.unmapped_columns if column.has_additional_data(cells)
                ]:
                    raise build_unmapped_column_error(header.headings, columns_with_data)
                self.birth_date_parser.scan_row(row_number, fields)
                if self.status_parser and fields["id"] and not self._row_filter.find_footer_error(fields):
                    self.status_parser.scan_row(row_number, cells, fields)
                self._full_name_score += score_full_name_evidence(fields)
            if require_unique_ids:
                yield row_number, fields["id"], repr([fields[field] for field in header.columns])

    def _read_rows(self) -> Iterator[tuple[int, list[str], RowFields]]:
        header = self.header
        for row_number, cells in header.row_source:
            if row_number > header.last_row_number and row_number not in self.skipped_row_numbers:
                fields = extract_fields(cells, header.columns)
                if self._has_float_ids and _FLOAT_ID.fullmatch(fields["id"]):
                    fields["id"] = fields["id"].removesuffix(".0")
                yield row_number, cells, fields
