"""The table and the CSV that `fedid usage` prints."""

import csv
import sys
from collections.abc import Iterator, Sequence

from fedid_authority.audit.usage_counts import UsageRow, compute_totals

_COUNT_COLUMNS = ("checks", "unanswered", "refusals", "failures")
_COLUMNS = (
    *("agency", "operation", "purpose"),
    *("checks", "unanswered", "refusals", "reasons", "failures", "failure_reasons"),
)


def format_table(rows: Sequence[UsageRow]) -> Iterator[str]:
    """Yield the lines of an aligned table whose last row has the totals."""
    total: UsageRow = dict.fromkeys(_COLUMNS, "") | {"agency": "(all)"} | compute_totals(rows)
    table = [list(_COLUMNS), *([_format_cell(row[name]) for name in _COLUMNS] for row in (*rows, total))]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    aligns = [">" if name in _COUNT_COLUMNS else "<" for name in _COLUMNS]
    for cells in table:
        padded = (f"{cell:{align}{width}}" for cell, align, width in zip(cells, aligns, widths, strict=True))
        yield "  ".join(padded).rstrip()


def print_csv(rows: Sequence[UsageRow]) -> None:
    from fedid_ingest.tables.cells import escape_cell

    writer = csv.writer(sys.stdout)
    writer.writerow(_COLUMNS)
    for row in rows:
        writer.writerow(
            row[name] if name in _COUNT_COLUMNS else escape_cell(_format_cell(row[name])) for name in _COLUMNS
        )


def _format_cell(value: str | int | dict[str, int]) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{reason} {count}" for reason, count in value.items())
    return value if isinstance(value, str) else f"{value:,}"
