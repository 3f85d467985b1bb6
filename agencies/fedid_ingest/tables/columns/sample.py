"""A header and the first rows below it, from which the columns are selected."""

from dataclasses import dataclass

from fedid_ingest.tables.cells import NULL_VALUES, get_cell_text

# The column indexes of each field.
ColumnsByField = dict[str, list[int]]


@dataclass(frozen=True, repr=False)
class TableSample:
    headings: list[str]
    rows: list[list[str]]

    def get_column_values(self, column_index: int) -> list[str]:
        """Return a column's text in each row, with "" for a missing or null value."""
        texts = (get_cell_text(cells, column_index) for cells in self.rows)
        return ["" if text in NULL_VALUES else text for text in texts]
