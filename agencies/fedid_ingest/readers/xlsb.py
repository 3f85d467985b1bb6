"""Reads Excel's binary .xlsb files ([MS-XLSB]). No library both streams them and exposes number formats."""

import datetime
import io
import struct
from collections.abc import Iterator
from pathlib import Path

from fedid_core.limits import MAX_ROW_CHARACTERS
from fedid_ingest.readers import cell_formatting
from fedid_ingest.readers.archive import SharedStringTable, WorkbookArchive
from fedid_ingest.readers.merged_cells import MergedRanges
from fedid_ingest.readers.row_limits import (
    ROW_TOO_LONG_MESSAGE,
    FileTooLargeError,
    NumberedRow,
    SheetIterator,
    densify_row,
)

_WORKBOOK_PART = "xl/workbook.bin"
# Record types.
_ROW = 0
_SHARED_STRING = 19
_NUMBER_FORMAT = 44
_STYLE = 47
_WORKBOOK_PROPERTIES = 153
_SHEET = 156
_MERGED_RANGE = 176
_CELL_STYLES = 617
# Cell record types. In each pair, the first is for a constant and the second for a formula's last result.
_BLANK, _PACKED_NUMBER, _SHARED_STRING_INDEX, _RICH_TEXT = 1, 2, 7, 62
_ERROR_TYPES, _BOOLEAN_TYPES, _NUMBER_TYPES, _TEXT_TYPES = (3, 11), (4, 10), (5, 9), (6, 8)
# Variants of types 1 to 7 that omit the column index, for a cell that directly follows another.
_SHORT_CELL_TYPES = range(12, 19)
_NOT_AVAILABLE_ERROR_CODE = 0x2A


def read_sheets(path: Path) -> SheetIterator:
    with WorkbookArchive(path) as archive:
        relationships = archive.read_relationships(_WORKBOOK_PART)
        parts_by_type = dict(relationships.values())
        string_records = (
            _read_records(archive, parts_by_type["sharedStrings"]) if "sharedStrings" in parts_by_type else ()
        )
        shared_strings = SharedStringTable(
            _decode_string(data, 1) for record_type, data in string_records if record_type == _SHARED_STRING
        )
        formats = _read_number_formats(archive, parts_by_type["styles"]) if "styles" in parts_by_type else {}
        epoch = cell_formatting.EPOCH_1900
        for record_type, data in _read_records(archive, _WORKBOOK_PART):
            if record_type == _WORKBOOK_PROPERTIES and data[0] & 1:
                epoch = cell_formatting.EPOCH_1904
            elif record_type == _SHEET and not _decode_integer(data, 0):
                part_type, part_name = relationships[_decode_string(data, 8)]
                if part_type == "worksheet":
                    name = _decode_string(data, 12 + 2 * _decode_integer(data, 8))
                    yield name, _read_rows(archive, part_name, shared_strings, formats, epoch)


def _read_number_formats(archive: WorkbookArchive, part_name: str) -> dict[int, str]:
    """Return the number format of each cell style, by style index."""
    formats_by_id = cell_formatting.BUILT_IN_NUMBER_FORMATS.copy()
    format_ids: list[int] = []
    for record_type, data in _read_records(archive, part_name):
        if record_type == _NUMBER_FORMAT:
            formats_by_id[_decode_integer(data, 0, 2)] = _decode_string(data, 2)
        elif record_type == _CELL_STYLES:
            # The styles before this record are named ones, which cells don't refer to.
            format_ids.clear()
        elif record_type == _STYLE:
            format_ids.append(_decode_integer(data, 2, 2))
    return {style_index: formats_by_id.get(format_id, "") for style_index, format_id in enumerate(format_ids)}


def _read_rows(
    archive: WorkbookArchive,
    part_name: str,
    shared_strings: SharedStringTable,
    number_formats: dict[int, str],
    epoch: datetime.datetime,
) -> Iterator[NumberedRow]:
    def format_cell(record_type: int, data: bytes) -> str:
        if record_type == _SHARED_STRING_INDEX:
            return shared_strings[_decode_integer(data, 4)]
        if record_type in _TEXT_TYPES or record_type == _RICH_TEXT:
            return _decode_string(data, 4 + (record_type == _RICH_TEXT))
        if record_type in _ERROR_TYPES:
            return "#N/A" if data[4] == _NOT_AVAILABLE_ERROR_CODE else cell_formatting.ERROR_VALUE
        if record_type in _BOOLEAN_TYPES:
            return str(bool(data[4]))
        value = (
            struct.unpack_from("<d", data, 4)[0]
            if record_type in _NUMBER_TYPES
            else _decode_packed_number(data[4:8])
        )
        return cell_formatting.apply_number_format(
            value, number_formats.get(_decode_integer(data, 0, 3), ""), epoch
        )

    # The merged ranges are stored after the rows, so they need a pass of their own.
    merged_ranges = MergedRanges()
    for record_type, data in _read_records(archive, part_name):
        if record_type == _MERGED_RANGE:
            merged_ranges.add_range(
                _decode_integer(data, 0) + 1, _decode_integer(data, 4) + 1, _decode_integer(data, 8)
            )

    row_number, column_index = 0, -1
    cells: dict[int, str] = {}
    for record_type, data in _read_records(archive, part_name):
        if record_type == _ROW:
            yield row_number, densify_row(merged_ranges.fill_row(row_number, cells))
            row_number, column_index, cells = _decode_integer(data, 0) + 1, -1, {}
        elif record_type < _SHORT_CELL_TYPES.stop or record_type == _RICH_TEXT:
            if record_type in _SHORT_CELL_TYPES:
                record_type, column_index = record_type - _SHORT_CELL_TYPES.start + _BLANK, column_index + 1
            else:
                column_index, data = _decode_integer(data, 0), data[4:]
            if record_type != _BLANK and (text := format_cell(record_type, data)):
                cells[column_index] = text
    yield row_number, densify_row(merged_ranges.fill_row(row_number, cells))


def _read_records(archive: WorkbookArchive, part_name: str) -> Iterator[tuple[int, bytes]]:
    with io.BufferedReader(archive.open_part(part_name)) as file:  # type: ignore[type-var]
        while file.peek(1):
            record_type, size = _read_varint(file), _read_varint(file)
            if size > 2 * MAX_ROW_CHARACTERS:
                raise FileTooLargeError(ROW_TOO_LONG_MESSAGE)
            if len(data := file.read(size)) < size:
                raise EOFError
            yield record_type, data


def _read_varint(file: io.BufferedIOBase) -> int:
    """Read up to four bytes of seven bits each. The high bit is set if another byte follows."""
    total = 0
    for shift in (0, 7, 14, 21):
        [byte] = file.read(1)
        total |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return total


def _decode_integer(data: bytes, offset: int, size: int = 4) -> int:
    return int.from_bytes(data[offset : offset + size], "little")


def _decode_string(data: bytes, offset: int) -> str:
    return data[offset + 4 : offset + 4 + 2 * _decode_integer(data, offset)].decode(
        "utf-16-le", errors="replace"
    )


def _decode_packed_number(packed: bytes) -> float:
    """Decode an RkNumber: 30 bits of value. Bit 1 selects integer or float, and bit 0 divides by 100."""
    bits = int.from_bytes(packed, "little", signed=True)
    value = bits >> 2 if bits & 2 else struct.unpack("<d", struct.pack("<ii", 0, bits & ~3))[0]
    return value / 100 if bits & 1 else value
