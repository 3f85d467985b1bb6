"""Reads a file as rows of text. A file has one row source for each sheet, or for each candidate separator."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

from fedid.errors import FedidError, Reason
from fedid_core.limits import MAX_ROW_CHARACTERS
from fedid_ingest.readers.row_limits import (
    ROW_TOO_LONG_MESSAGE,
    FileTooLargeError,
    NumberedRow,
    iter_nonblank_rows,
    iter_preview_rows,
)
from fedid_ingest.readers.subprocess_reader import MAGIC_NUMBERS, read_in_subprocess
from fedid_ingest.tables.cells import unescape_cell
from fedid_ingest.tables.csv_quoting import standardize_quotes
from fedid_ingest.tables.errors import build_unreadable_error
from fedid_ingest.tables.options import TableOptions
from fedid_ingest.tables.snapshot import FileSnapshot

_SEPARATORS = ",;\t|"
_PREFIX_BYTES = 1024
# Formats that exporters save under the extension .xls or .csv. Matched after any byte-order mark.
_UNSUPPORTED_FORMATS = {
    "an XML Spreadsheet 2003 document": rb"(?s)<.*urn:schemas-microsoft-com:office:spreadsheet",
    "an HTML page": rb"(?is)(<\?xml.*)?<(!--|(!doctype html|html|head|meta|style|body|div|table)\b)",
    "a web archive": rb"(?i)MIME-Version:",
    "an XML document": rb"<\?xml|<[\w:]+( xmlns[^>]*)?>\s*<",
    "a PDF document": rb"%PDF-",
    "a JSON document": rb'(\[\s*)?\{\s*"',
    "a SYLK document": rb"ID;P[A-Z0-9;]*\r?\n[A-Z];",
}


@dataclass(frozen=True)
class RowSource:
    snapshot: FileSnapshot
    sheet: str | None = None
    separator: str = ""
    encoding: str = ""

    @property
    def is_delimited(self) -> bool:
        """Only in delimited text can a stray separator shift a row's cells."""
        return bool(self.separator)

    def __iter__(self) -> Iterator[NumberedRow]:
        """Yield the rows that are not blank, numbered as a spreadsheet shows them."""
        path = self.snapshot.path
        with _translate_reader_errors(self.snapshot.source_name):
            if self.is_delimited:
                yield from _unescape_rows(
                    iter_nonblank_rows(
                        path, _read_delimited_rows(self.snapshot, self.encoding, self.separator)
                    )
                )
            else:
                yield from _unescape_rows(
                    row for _, row in read_in_subprocess(path, self.sheet, read_all_rows=True)
                )


def preview_row_sources(
    snapshot: FileSnapshot, options: TableOptions
) -> Iterator[tuple[RowSource, list[NumberedRow], FedidError | None]]:
    """Yield each row source with its first rows, and with the error that ended them early, if any."""
    path = snapshot.path
    with _translate_reader_errors(snapshot.source_name):
        with path.open("rb") as file:
            prefix = file.read(_PREFIX_BYTES)
        if prefix.startswith(MAGIC_NUMBERS):
            for sheet, sheet_rows in groupby(
                read_in_subprocess(path, options.sheet, read_all_rows=False), key=lambda item: item[0]
            ):
                yield RowSource(snapshot, sheet), list(_unescape_rows(row for _, row in sheet_rows)), None
            return
    _reject_unsupported_format(snapshot.source_name, prefix)
    for separator in _SEPARATORS:
        row_source, preview_error = RowSource(snapshot, None, separator, options.encoding), None
        preview_rows: list[NumberedRow] = []
        # With the wrong separator, valid quotes look stray. A real error is raised again by the full read.
        try:
            preview_rows.extend(iter_preview_rows(row_source))
        except FedidError as error:
            preview_error = error
        yield row_source, preview_rows, preview_error


def _reject_unsupported_format(file_name: str, prefix: bytes) -> None:
    # Without its NUL bytes, UTF-16 markup matches too.
    markup = prefix.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    for description, pattern in _UNSUPPORTED_FORMATS.items():
        if re.match(pattern, markup):
            raise build_unreadable_error(
                f"{file_name} is {description}, whatever its extension says. Export it as CSV, or open it in "
                "a spreadsheet and save it as .xlsx or CSV UTF-8."
            )


def _unescape_rows(rows: Iterable[NumberedRow | None]) -> Iterator[NumberedRow]:
    for row_number, cells in filter(None, rows):
        yield row_number, [cell and unescape_cell(cell) for cell in cells]


@contextmanager
def _translate_reader_errors(file_name: str) -> Iterator[None]:
    try:
        yield
    except FedidError:
        raise
    except FileTooLargeError as error:
        message = f"{file_name} {error}. Export only the rows and columns that describe the people, as CSV."
        raise FedidError(Reason.LIMIT_EXCEEDED, message) from None
    # Discard the original exception, because its message may quote the file's content.
    except Exception:
        raise build_unreadable_error(
            f"{file_name} is damaged, has a password, or isn't a CSV, TSV, Excel or Parquet file."
        ) from None


def _read_delimited_rows(snapshot: FileSnapshot, encoding: str, separator: str) -> Iterator[NumberedRow]:
    line_number, remaining_characters = 1, MAX_ROW_CHARACTERS

    def read_lines() -> Iterator[str]:
        """Apply the length limit to each row rather than each line, because a quoted cell may span lines."""
        nonlocal remaining_characters
        while text := file.readline(remaining_characters + 1):
            is_row_start = remaining_characters == MAX_ROW_CHARACTERS
            if (remaining_characters := remaining_characters - len(text)) < 0:
                raise FileTooLargeError(
                    f"{ROW_TOO_LONG_MESSAGE}, or a stray quote, starting on line {line_number}"
                )
            yield standardize_quotes(text, separator) if is_row_start else text

    csv.field_size_limit(MAX_ROW_CHARACTERS)
    try:
        with snapshot.path.open(encoding=encoding, newline="") as file:
            # Without `strict`, one stray quote would make all the following rows part of one cell.
            reader = csv.reader(read_lines(), delimiter=separator, skipinitialspace=True, strict=True)
            for row_number, cells in enumerate(reader, start=1):
                yield row_number, cells
                line_number, remaining_characters = reader.line_num + 1, MAX_ROW_CHARACTERS
    except (UnicodeError, LookupError):
        raise build_unreadable_error(
            f"{snapshot.source_name} isn't {encoding.removesuffix('-sig')} text. Save it as CSV UTF-8, or "
            "name its encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None
    except csv.Error as error:
        cause = "a NUL character" if "NUL" in str(error) else "a stray quote"
        raise build_unreadable_error(
            f"{snapshot.source_name} has {cause} in the row that starts on line {line_number}."
        ) from None
