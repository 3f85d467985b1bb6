"""Reads Excel's .xlsx files, both Transitional and Strict (ECMA-376, part 1, section 18)."""

import datetime
import re
from collections.abc import Iterator
from functools import lru_cache, reduce
from pathlib import Path
from xml.etree.ElementTree import Element

from fedid_ingest.readers import cell_formatting
from fedid_ingest.readers.archive import SharedStringTable, WorkbookArchive, get_attributes, get_local_name
from fedid_ingest.readers.merged_cells import MergedRanges
from fedid_ingest.readers.row_limits import NumberedRow, SheetIterator, densify_row

# The escape for a control character, or for an underscore that would start one. Surrogates stay escaped.
_ESCAPE_SEQUENCE = re.compile(r"_x((?![Dd][89A-Fa-f])[0-9A-Fa-f]{4})_")
_MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,9}):[A-Z]{1,3}(\d{1,9})["']\s*/?>""")
_CHUNK_BYTES = 1 << 20
_CHUNK_OVERLAP_BYTES = 128


def read_sheets(path: Path) -> SheetIterator:
    with WorkbookArchive(path) as archive:
        workbook_part = dict(archive.read_relationships("").values())["officeDocument"]
        relationships = archive.read_relationships(workbook_part)
        parts_by_type = dict(relationships.values())
        items = (
            archive.iter_elements(parts_by_type["sharedStrings"], "si")
            if "sharedStrings" in parts_by_type
            else ()
        )
        shared_strings = SharedStringTable(_extract_text(item) for *_, item in items)
        formats = _read_number_formats(archive, parts_by_type["styles"]) if "styles" in parts_by_type else {}
        epoch = cell_formatting.EPOCH_1900
        # XlsxWriter sets this, and stores 0 as the result of every formula.
        needs_calculation = any(
            element.get("fullCalcOnLoad") in ("1", "true")
            for *_, element in archive.iter_elements(workbook_part, "calcPr")
        )
        for *_, element in archive.iter_elements(workbook_part, "workbookPr", "sheet"):
            attributes = get_attributes(element)
            if attributes.get("date1904") in ("1", "true"):
                epoch = cell_formatting.EPOCH_1904
            part_type, part_name = relationships.get(attributes.get("id", ""), ("", ""))
            if part_type == "worksheet" and attributes.get("state", "visible") == "visible":
                yield (
                    attributes["name"],
                    _read_rows(archive, part_name, shared_strings, formats, epoch, needs_calculation),
                )


def _read_number_formats(archive: WorkbookArchive, part_name: str) -> dict[str, str]:
    """Return the number format of each cell style, by the style index as a cell's `s` attribute has it."""
    formats_by_id = cell_formatting.BUILT_IN_NUMBER_FORMATS.copy()
    format_ids = []
    for *_, parent, element in archive.iter_elements(part_name, "numFmt", "xf"):
        if get_local_name(parent.tag) == "numFmts":
            formats_by_id[int(element.attrib["numFmtId"])] = element.get("formatCode", "")
        elif get_local_name(parent.tag) == "cellXfs":
            format_ids.append(int(element.get("numFmtId", 0)))
    return {
        str(style_index): formats_by_id.get(format_id, "") for style_index, format_id in enumerate(format_ids)
    }


def _read_merged_ranges(archive: WorkbookArchive, part_name: str) -> MergedRanges:
    """The ranges are stored after the rows. Searching the bytes is much faster than parsing the XML twice."""
    ranges, remainder = MergedRanges(), b""
    with archive.open_part(part_name) as file:
        while chunk := file.read(_CHUNK_BYTES):
            text = remainder + chunk
            for match in _MERGED_RANGE.finditer(text):
                if match.end() > len(remainder):
                    ranges.add_range(int(match[2]), int(match[3]), _parse_column_letters(match[1].decode()))
            remainder = text[-_CHUNK_OVERLAP_BYTES:]
    return ranges


def _read_rows(
    archive: WorkbookArchive,
    part_name: str,
    shared_strings: SharedStringTable,
    number_formats: dict[str, str],
    epoch: datetime.datetime,
    needs_calculation: bool,
) -> Iterator[NumberedRow]:
    def format_cell(cell: Element) -> str:
        children = {get_local_name(child.tag): child for child in cell}
        if "is" in children:
            return _extract_text(children["is"])
        text = children["v"].text if "v" in children else None
        if "f" in children:
            is_empty_string = "v" in children and cell.get("t") == "str"
            if not (text or is_empty_string) or (needs_calculation and text == "0" and cell.get("t") != "s"):
                return cell_formatting.UNCALCULATED_VALUE
        if not text:
            return ""
        match cell.get("t", "n"):
            case "s":
                return shared_strings[int(text)]
            case "n":
                return cell_formatting.apply_number_format(
                    float(text), number_formats.get(cell.get("s", "0"), ""), epoch
                )
            case "b":
                return str(text in ("1", "true"))
            case "d" if re.match(r"\d{4}-\d\d-\d\d", text):
                return cell_formatting.format_date(datetime.datetime.fromisoformat(text[:10]), epoch)
        return _unescape_text(text)

    row_number, merged_ranges = 0, _read_merged_ranges(archive, part_name)
    for *_, parent, row in archive.iter_elements(part_name, "row"):
        # A picture's anchor has a `row` too.
        if get_local_name(parent.tag) != "sheetData":
            continue
        row_number, column_index, cells = int(float(row.get("r", row_number + 1))), -1, {}
        for cell in row:
            reference = cell.get("r")
            column_index = (
                _parse_column_letters(reference.rstrip("0123456789")[:8]) if reference else column_index + 1
            )
            if text := format_cell(cell):
                cells[column_index] = text
        yield row_number, densify_row(merged_ranges.fill_row(row_number, cells))


@lru_cache(maxsize=1 << 14)
def _parse_column_letters(letters: str) -> int:
    """Return the zero-based index of a column: 0 for A, and 26 for AA."""
    return reduce(lambda total, letter: total * 26 + int(letter, 36) - 9, letters, 0) - 1


def _extract_text(item: Element) -> str:
    """Join the runs of a rich text, omitting its phonetic guides."""
    elements = (
        element for child in item for element in (child if get_local_name(child.tag) == "r" else [child])
    )
    return _unescape_text(
        "".join(element.text or "" for element in elements if get_local_name(element.tag) == "t")
    )


def _unescape_text(text: str) -> str:
    return _ESCAPE_SEQUENCE.sub(lambda escape: chr(int(escape[1], 16)), text) if "_x" in text else text
