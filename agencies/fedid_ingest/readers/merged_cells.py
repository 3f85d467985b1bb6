"""Merged cells. A workbook stores a merged range's value in its first cell only."""

from collections import defaultdict


class MergedRanges:
    """Copies a value down the first column of its range. Copying it across would fill unrelated fields."""

    def __init__(self) -> None:
        self._ranges_by_first_row: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        self._active_by_column: dict[int, tuple[int, str]] = {}

    def add_range(self, first_row_number: int, last_row_number: int, column_index: int) -> None:
        """Rows are numbered from 1 and columns from 0."""
        if last_row_number > first_row_number:
            self._ranges_by_first_row[first_row_number].append((column_index, last_row_number))

    def fill_row(self, row_number: int, cells: dict[int, str]) -> dict[int, str]:
        """Call with each row in order. A row that has no value of its own stays empty."""
        if self._active_by_column:
            self._active_by_column = {
                column: active for column, active in self._active_by_column.items() if active[0] >= row_number
            }
            if any(column not in self._active_by_column for column in cells):
                cells = cells | {column: text for column, (_, text) in self._active_by_column.items()}
            else:
                cells = {}
        for column, last_row in self._ranges_by_first_row.pop(row_number, ()):
            self._active_by_column[column] = last_row, cells.get(column, "")
        return cells
