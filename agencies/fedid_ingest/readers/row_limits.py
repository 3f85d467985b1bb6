"""The row types that every format's reader yields, and the size limits on rows."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from fedid_core import limits

# A row's number as a spreadsheet shows it, and its cells.
NumberedRow = tuple[int, list[str]]
# Each visible sheet's name and rows. The name is None in a format that has no sheets.
SheetIterator = Iterator[tuple[str | None, Iterable[NumberedRow]]]

ROW_TOO_LONG_MESSAGE = f"has a row of more than {limits.MAX_ROW_CHARACTERS:,} characters"
# The exit code of a reader subprocess that reached its memory limit.
EXIT_OUT_OF_MEMORY = 3
# The header is searched for in this many rows, or in fewer if they are very wide.
MAX_PREVIEW_ROWS = 50
_MAX_PREVIEW_CELLS = 50_000


class FileTooLargeError(Exception):
    """The message is a predicate, such as "has more than 5 columns". The caller prepends the file's name."""


def check_column_count(column_count: int) -> None:
    if column_count > limits.MAX_COLUMNS:
        raise FileTooLargeError(f"has more than {limits.MAX_COLUMNS:,} columns")


def check_expansion_ratio(file_size: int, uncompressed_size: int) -> None:
    if uncompressed_size > max(limits.COMPRESSION_CHECK_MIN_BYTES, limits.MAX_COMPRESSION_RATIO * file_size):
        raise FileTooLargeError(f"unpacks to more than {limits.MAX_COMPRESSION_RATIO} times its size")


def densify_row(cells: dict[int, str]) -> list[str]:
    """Convert a mapping from column index to text into a list, with "" for the missing columns."""
    width = max(cells, default=-1) + 1
    check_column_count(width)
    row = [""] * width
    for column_index, text in cells.items():
        row[column_index] = text
    return row


def iter_nonblank_rows(path: Path, rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
    """Yield the rows that are not blank. Raises FileTooLargeError at the first row that exceeds a limit."""
    file_size, expanded_size = path.stat().st_size, 0
    for row_number, cells in rows:
        check_column_count(len(cells))
        character_count = sum(map(len, cells))
        if character_count > limits.MAX_ROW_CHARACTERS:
            raise FileTooLargeError(ROW_TOO_LONG_MESSAGE)
        # Many cells can refer to one shared string, so a file's declared sizes do not bound this total.
        expanded_size += character_count + len(cells)
        check_expansion_ratio(file_size, expanded_size)
        if any(map(str.strip, cells)):
            yield row_number, cells


def iter_preview_rows(rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
    """Yield the first rows, in which the header is searched for."""
    cell_count = character_count = 0
    for row_count, (row_number, cells) in enumerate(rows, start=1):
        yield row_number, cells
        cell_count += len(cells) - cells.count("")
        character_count += sum(map(len, cells))
        if (
            row_count == MAX_PREVIEW_ROWS
            or cell_count > _MAX_PREVIEW_CELLS
            or character_count > limits.MAX_ROW_CHARACTERS
        ):
            return
