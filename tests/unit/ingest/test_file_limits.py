"""A small file that expands beyond the limits is rejected, and a large file within them is read."""

from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from fedid import FedidError, Reason
from fedid_core.limits import COMPRESSION_CHECK_MIN_BYTES, MAX_COLUMNS, MAX_ROW_CHARACTERS
from fedid_ingest.bulk_upload import send_rows
from fedid_ingest.tables import PersonTable
from tests.unit.ingest.workbooks import (
    build_ods_cell,
    build_ods_row,
    build_xlsx_row,
    write_ods_from_xml,
    write_xlsb,
    write_xlsx,
    write_xlsx_from_xml,
)

pytestmark = pytest.mark.slow

HEADER = ["id", "name", "notes"]
XLSX_HEADER, ODS_HEADER = build_xlsx_row(*HEADER), build_ods_row(*HEADER)
SHARED_STRING_ROW = '<row><c t="s"><v>0</v></c></row>'


def build_overlong_text() -> str:
    return "x" * (MAX_ROW_CHARACTERS + 1)


def write_text_file(path: Path, text: str) -> Path:
    path.write_text(text)
    return path


def write_parquet(path: Path, notes: pyarrow.Array | list) -> Path:
    table = pyarrow.table({"id": ["1"] * len(notes), "name": ["Ana"] * len(notes), "notes": notes})
    pyarrow.parquet.write_table(table, path, compression="zstd", store_schema=False)
    return path


def build_repeated_array(text: str, count: int) -> pyarrow.Array:
    return pyarrow.DictionaryArray.from_arrays([0] * count, [text])


OVERSIZED_FILES = {
    "a CSV's cell": (
        lambda path: write_text_file(path, f"id,name,notes\n1,Ana,{build_overlong_text()}"),
        "characters",
    ),
    "a CSV's cell of many lines": (
        lambda path: write_text_file(
            path, 'id,name,notes\n1,Ana,"' + ("x" * 1023 + "\n") * (MAX_ROW_CHARACTERS >> 10) + '"'
        ),
        "line 2",
    ),
    "a CSV's columns": (lambda path: write_text_file(path, "id,name\n1,Ana" + "," * MAX_COLUMNS), "columns"),
    "an inline string": (
        lambda path: write_xlsx(path, [HEADER, ["1", "Ana", build_overlong_text()]]),
        "characters",
    ),
    "a shared string": (
        lambda path: write_xlsx_from_xml(path, XLSX_HEADER, f"<si><t>{build_overlong_text() * 3}</t></si>"),
        "characters",
    ),
    "a column index over the limit": (
        lambda path: write_xlsx_from_xml(path, XLSX_HEADER + '<row><c r="ZZZ2"><v>1</v></c></row>'),
        "columns",
    ),
    "a zip bomb": (
        lambda path: write_xlsx_from_xml(path, XLSX_HEADER + " " * COMPRESSION_CHECK_MIN_BYTES),
        "times its size",
    ),
    "one shared string in many cells": (
        lambda path: write_xlsx_from_xml(
            path, XLSX_HEADER + SHARED_STRING_ROW * 200, f"<si><t>{' ' * (1 << 20)}</t></si>"
        ),
        "times its size",
    ),
    "a binary workbook's column": (lambda path: write_xlsb(path, [HEADER], first_column=1 << 20), "columns"),
    "repeated rows": (
        lambda path: write_ods_from_xml(
            path, ODS_HEADER + build_ods_row("1", "Ana", repeat_count=20_000) * 3
        ),
        "repeated rows",
    ),
    "repeated columns": (
        lambda path: write_ods_from_xml(
            path, ODS_HEADER + build_ods_row(build_ods_cell("x", 'table:number-columns-repeated="999999999"'))
        ),
        "columns",
    ),
    "repeated spaces": (
        lambda path: write_ods_from_xml(
            path, ODS_HEADER + build_ods_row("1", "Ana", f'<text:s text:c="{MAX_ROW_CHARACTERS * 2}"/>')
        ),
        "characters",
    ),
    "a Parquet cell": (lambda path: write_parquet(path, [build_overlong_text()]), "characters"),
    "a Parquet dictionary": (
        lambda path: write_parquet(path, build_repeated_array("x" * (1 << 20), 1024)),
        "memory",
    ),
}


@pytest.mark.parametrize("scenario", OVERSIZED_FILES)
def test_file_over_a_limit_is_rejected(tmp_path: Path, scenario: str) -> None:
    write_file, expected_message = OVERSIZED_FILES[scenario]
    with pytest.raises(FedidError, match=expected_message) as raised:
        PersonTable(write_file(tmp_path / "people"))
    assert raised.value.reason is Reason.LIMIT_EXCEEDED


def test_overlong_cell_is_rejected_only_in_a_mapped_column(tmp_path: Path) -> None:
    cell = "x" * 200_000
    first, second = PersonTable(
        write_text_file(tmp_path / "people", f"id,name,notes\n1,Ana,{cell}\n2,{cell},\n")
    )
    assert (first.load_person().name, second.error.reason) == ("Ana", Reason.LIMIT_EXCEEDED)


def test_file_with_the_maximum_column_count_is_read(tmp_path: Path) -> None:
    header = ",".join([*(f"answer {index}" for index in range(MAX_COLUMNS - 2)), "id", "name"])
    rows = (f"{'no,' * (MAX_COLUMNS - 2)}{index},Ana" for index in range(10))
    assert len(PersonTable(write_text_file(tmp_path / "people", "\n".join([header, *rows])))) == 10


def test_repeated_blank_rows_and_cells_are_not_expanded(tmp_path: Path) -> None:
    blanks = '<table:table-cell table:number-columns-repeated="999999999"/>'
    rows = ODS_HEADER + build_ods_row(blanks, repeat_count=10**9) + build_ods_row("1", "Ana", blanks)
    assert [row.number for row in PersonTable(write_ods_from_xml(tmp_path / "people", rows))] == [10**9 + 2]


def test_sheet_spanning_several_chunks_loses_no_row(tmp_path: Path) -> None:
    rows = [[str(index), "Ana", "é" * 999] for index in range(2000)]
    assert [row.cells for row in PersonTable(write_xlsx(tmp_path / "people", [HEADER, *rows]))] == rows


def test_long_rows_are_sent_in_smaller_batches(tmp_path: Path) -> None:
    [row] = PersonTable(write_text_file(tmp_path / "people", f"id,name,notes\n1,Ana,{'x' * (1 << 20)}"))
    rows = iter([row] * 100)
    next(send_rows(rows, lambda row: "cached result", list))
    assert len(list(rows)) > 50
