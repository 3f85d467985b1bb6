"""Reads the .xls files of Excel 2003 and earlier."""

import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import xlrd

from fedid_ingest.readers import cell_formatting
from fedid_ingest.readers.merged_cells import MergedRanges
from fedid_ingest.readers.row_limits import NumberedRow, SheetIterator, densify_row

# Record types ([MS-XLS] 2.3).
_FORMULA_RECORD, _END_OF_STREAM_RECORD, _RECALCULATION_ID_RECORD = 0x0006, 0x000A, 0x01C1
_EMPTY_STRING_RESULT = b"\x03\0\0\0\0\0\xff\xff"


def read_sheets(path: Path) -> SheetIterator:
    # What xlrd reports as corruption is a harmless overlap that several exporters write.
    options = {"formatting_info": True, "ragged_rows": True, "ignore_workbook_corruption": True}
    with xlrd.open_workbook(path, logfile=sys.stderr, on_demand=True, **options) as workbook:
        for index, name in enumerate(workbook.sheet_names()):
            sheet = workbook.sheet_by_index(index)
            if not sheet.visibility:
                yield name, _read_rows(workbook, sheet, _find_uncalculated_cells(workbook, index))
            workbook.unload_sheet(index)


def _find_uncalculated_cells(workbook: xlrd.Book, sheet_index: int) -> dict[int, dict[int, str]]:
    """Return the formulas that have no stored result, by row and column index. xlrd does not report them.

    A library stores an empty string as each result. A spreadsheet that calculates adds a RecalcId record.
    """
    cells: dict[int, dict[int, str]] = {}
    if workbook.biff_version < 80 or any(
        record_type == _RECALCULATION_ID_RECORD for record_type, _ in _read_records(workbook, workbook.base)
    ):
        return cells
    for record_type, data in _read_records(workbook, workbook._sh_abs_posn[sheet_index]):
        if record_type == _FORMULA_RECORD and data[6:14] == _EMPTY_STRING_RESULT:
            row_index, column = struct.unpack_from("<HH", data)
            cells.setdefault(row_index, {})[column] = cell_formatting.UNCALCULATED_VALUE
    return cells


def _read_records(workbook: xlrd.Book, offset: int) -> Iterator[tuple[int, bytes]]:
    while True:
        record_type, size = struct.unpack_from("<HH", workbook.mem, offset)
        if record_type == _END_OF_STREAM_RECORD:
            return
        yield record_type, workbook.mem[offset + 4 : offset + 4 + size]
        offset += 4 + size


def _read_rows(
    workbook: xlrd.Book, sheet: xlrd.sheet.Sheet, uncalculated_cells: dict[int, dict[int, str]]
) -> Iterator[NumberedRow]:
    epoch = cell_formatting.EPOCH_1904 if workbook.datemode else cell_formatting.EPOCH_1900
    formats_by_id = cell_formatting.BUILT_IN_NUMBER_FORMATS | {
        format_id: number_format.format_str
        for format_id, number_format in workbook.format_map.items()
        if number_format.format_str
    }
    formats_by_style = {style.xf_index: formats_by_id.get(style.format_key, "") for style in workbook.xf_list}

    def format_cell(cell: xlrd.sheet.Cell) -> str:
        match cell.ctype:
            case xlrd.XL_CELL_NUMBER | xlrd.XL_CELL_DATE:
                return cell_formatting.apply_number_format(
                    cell.value, formats_by_style.get(cell.xf_index, ""), epoch
                )
            case xlrd.XL_CELL_BOOLEAN:
                return str(bool(cell.value))
            case xlrd.XL_CELL_ERROR:
                return str(xlrd.error_text_from_code.get(cell.value, cell_formatting.ERROR_VALUE))
        return str(cell.value)

    merged_ranges = MergedRanges()
    for start_row, end_row, start_column, _ in sheet.merged_cells:
        merged_ranges.add_range(start_row + 1, end_row, start_column)

    for row_index in range(sheet.nrows):
        nonempty_indexes = (
            column_index for column_index, value in enumerate(sheet.row_values(row_index)) if value != ""
        )
        cells = {
            column_index: format_cell(sheet.cell(row_index, column_index))
            for column_index in nonempty_indexes
        } | uncalculated_cells.get(row_index, {})
        yield row_index + 1, densify_row(merged_ranges.fill_row(row_index + 1, cells))
