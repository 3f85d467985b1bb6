"""Writes rejected rows to a file that can be corrected and submitted again with the same options."""

import csv
import os
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, zip_longest
from pathlib import Path
from typing import BinaryIO, cast

from fedid.errors import FedidError
from fedid_ingest.output_files import derive_output_path, open_owner_only, require_writable_path
from fedid_ingest.tables import PersonTable, TableRow
from fedid_ingest.tables.cells import escape_cell
from fedid_ingest.tables.fields.extraction import extract_fields
from fedid_ingest.tables.fields.status_values import is_date_text
from fedid_ingest.tables.table import REJECT_HEADINGS


@dataclass(frozen=True)
class RejectsSummary:
    reason_counts: Counter[str]
    """The number of rejected rows by the name of their `Reason`."""
    path: Path | None
    """The rejects file, or None if no row was rejected."""

    @property
    def row_count(self) -> int:
        return self.reason_counts.total()


class RejectsWriter:
    """Buffers rows in a temporary file, and saves it if no exception occurs. Never overwrites a file."""

    def __init__(self, table: PersonTable, path: Path | None = None) -> None:
        self._reason_counts: Counter[str] = Counter()
        self._saved_path: Path | None = None
        self._table = table
        self._requested_path = path or derive_output_path(table.path, "rejects")
        require_writable_path(self._requested_path, "--rejects")
        headings = table.header.headings
        self._old_reject_column_indexes = {
            i for i, heading in enumerate(headings) if heading in REJECT_HEADINGS
        }
        if not table.header.row_source.is_delimited:
            # A workbook may have cells with no heading. In CSV, such a row would be rejected as misaligned.
            headings = [
                text if text.strip() else f"column {i + 1}"
                for i, text in enumerate(self._pad_cells(headings))
            ]
        self._headings = headings

    def __enter__(self) -> "RejectsWriter":
        # The file has no directory entry, so no personal data remains even if the process is killed.
        encoding, directory = self._table.options.encoding, self._requested_path.parent
        self._temporary_file = tempfile.TemporaryFile("w+", encoding=encoding, newline="", dir=directory)
        self._write_row(REJECT_HEADINGS, self._headings)
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        with self._temporary_file:
            if self._reason_counts and not exception_type:
                self._saved_path = self._save_file()

    @property
    def summary(self) -> RejectsSummary:
        """Valid after the `with` block, which saves the file."""
        return RejectsSummary(self._reason_counts, self._saved_path)

    def add_row(self, row: TableRow, error: FedidError) -> None:
        self._reason_counts[error.reason.name] += 1
        cells = self._build_portable_cells(row) if self._table.header.is_row_aligned(row.cells) else row.cells
        self._write_row((str(row.number), error.reason.name, error.message), cells)

    def _build_portable_cells(self, row: TableRow) -> list[str]:
        """Return the row's cells, rewritten so that they parse the same without the source's other rows."""
        cells = self._pad_cells(row.cells)[: len(self._headings)]
        columns = self._table.header.columns
        if "id" in columns and cells[columns["id"][0]].strip() == f"{row.id}.0":
            cells[columns["id"][0]] = row.id
        # The rejected rows alone may not show whether the day or the month comes first.
        date_indexes = columns.get("dob", [])
        if (
            (birth_date := row.person.date_of_birth)
            and len(date_indexes) == 1
            and cells[date_indexes[0]].strip()
        ):
            duplicate_indexes = [
                column.column_index
                for column in self._table.header.unmapped_columns
                if column.conflicting_index == date_indexes[0] and cells[column.column_index]
            ]
            for column_index in (*date_indexes, *duplicate_indexes):
                cells[column_index] = self._table.birth_date_parser.format_portable_date(birth_date)
        if (parser := self._table.status_parser) and row.status_fields is not None:
            fields = extract_fields(row.cells, columns)
            for date_parser, empty_text in ((parser.expiry_parser, "never"), (parser.death_parser, "")):
                indexes = columns.get(date_parser.field.name, [])
                if len(indexes) == 1 and is_date_text(fields[date_parser.field.name]):
                    with suppress(FedidError):
                        iso_date = date_parser.parse_date(fields)
                        cells[indexes[0]] = date_parser.format_portable_date(iso_date) or empty_text
        # Nor may they show that "Name" holds only the given name, if that equals the family name.
        given_name, name_indexes = row.person.given_name, columns.get("name", [])
        if (
            given_name
            and len(name_indexes) == 1
            and cells[name_indexes[0]].strip() == given_name == row.person.family_name
        ):
            cells[name_indexes[0]] = f"{given_name} {given_name}"
        output_directory, source_directory = (
            self._requested_path.parent.resolve(),
            self._table.path.parent.resolve(),
        )
        if (
            row.photo_path
            and output_directory != source_directory
            and not self._table.options.photo_directory
        ):
            cells[columns["photo"][0]] = os.path.relpath(row.photo_path.resolve(), output_directory)
        return cells

    def _pad_cells(self, cells: list[str]) -> list[str]:
        return cells + [""] * (self._table.column_count - len(cells))

    def _write_row(self, reject_cells: tuple[str, ...], cells: list[str]) -> None:
        data_cells = [
            escape_cell(cell) for i, cell in enumerate(cells) if i not in self._old_reject_column_indexes
        ]
        csv.writer(self._temporary_file).writerow([*reject_cells, *data_cells])

    def _save_file(self) -> Path:
        """Use a numbered name if the path exists: that file may hold corrections, or be this run's input."""
        self._temporary_file.flush()
        buffer, requested_path = cast(BinaryIO, self._temporary_file.buffer), self._requested_path
        candidates = (
            requested_path.with_stem(f"{requested_path.stem}-{number}") if number > 1 else requested_path
            for number in count(1)
        )
        path = next(
            candidate
            for candidate in candidates
            if not candidate.exists() or _has_same_content(candidate, buffer)
        )
        if not path.exists():
            buffer.seek(0)
            with open(path, "xb", opener=open_owner_only) as file:
                shutil.copyfileobj(buffer, file)
        return path


def _has_same_content(path: Path, temporary_file: BinaryIO) -> bool:
    temporary_file.seek(0)
    with path.open("rb") as file:
        return all(new_line == existing_line for new_line, existing_line in zip_longest(temporary_file, file))
