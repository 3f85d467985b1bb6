"""Reads OpenDocument .ods files (OpenDocument 1.3, part 3, section 9)."""

import datetime
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element

from fedid_core.limits import MAX_REPEATED_CELLS, MAX_ROW_CHARACTERS
from fedid_ingest.readers import cell_formatting
from fedid_ingest.readers.archive import ElementChain, WorkbookArchive, get_attributes, get_local_name
from fedid_ingest.readers.merged_cells import MergedRanges
from fedid_ingest.readers.row_limits import (
    ROW_TOO_LONG_MESSAGE,
    FileTooLargeError,
    NumberedRow,
    SheetIterator,
    check_column_count,
    densify_row,
)

_WHITESPACE_BY_TAG = {"s": " ", "tab": "\t", "line-break": "\n"}
# An integer as a format such as 00000 or 000-00-0000 displays it.
_ZERO_PADDED_NUMBER = re.compile(r"[A-Za-z -]{0,20}\d[\d -]{0,30}")


def read_sheets(path: Path) -> SheetIterator:
    hidden_styles, epoch = set(), cell_formatting.EPOCH_1900
    with WorkbookArchive(path) as archive:
        element_chains = archive.iter_elements("content.xml", "table-properties", "null-date", "table-row")
        for table, table_chains in groupby(element_chains, _find_table_element):
            if table is None:
                for *_, parent, element in table_chains:
                    attributes = get_attributes(element)
                    if attributes.get("display") == "false":
                        hidden_styles.add(get_attributes(parent)["name"])
                    if "date-value" in attributes:
                        epoch = datetime.datetime.fromisoformat(attributes["date-value"][:10])
            elif (
                "name" in (attributes := get_attributes(table))
                and attributes.get("style-name") not in hidden_styles
            ):
                yield attributes["name"], _read_rows(table_chains, epoch)


def _find_table_element(element_chain: ElementChain) -> Element | None:
    return next(
        (element for element in reversed(element_chain) if get_local_name(element.tag) == "table"), None
    )


def _read_rows(rows: Iterable[ElementChain], epoch: datetime.datetime) -> Iterator[NumberedRow]:
    row_number, repeated_cell_count, merged_ranges = 1, 0, MergedRanges()
    for *_, row in rows:
        column_index, text_by_column = 0, {}
        for cell in row:
            attributes = get_attributes(cell)
            end_index = column_index + int(attributes.get("number-columns-repeated", 1))
            merged_ranges.add_range(
                row_number, row_number + int(attributes.get("number-rows-spanned", 1)) - 1, column_index
            )
            if text := _format_cell(cell, attributes, epoch):
                check_column_count(end_index)
                text_by_column.update(dict.fromkeys(range(column_index, end_index), text))
            column_index = end_index
        text_by_column = merged_ranges.fill_row(row_number, text_by_column)
        repeat_count = int(get_attributes(row).get("number-rows-repeated", 1))
        # A sheet often ends with one blank row that is repeated a million times.
        if any(map(str.strip, text_by_column.values())):
            cells = densify_row(text_by_column)
            if (
                repeated_cell_count := repeated_cell_count + max(0, repeat_count - 1) * len(cells)
            ) > MAX_REPEATED_CELLS:
                raise FileTooLargeError(f"has more than {MAX_REPEATED_CELLS:,} cells in repeated rows")
            yield from ((row_number + offset, cells) for offset in range(repeat_count))
        row_number += repeat_count


def _format_cell(cell: Element, cell_attributes: dict[str, str], epoch: datetime.datetime) -> str:
    """Return a cell's text, given that it stores both its value and its displayed text."""
    text = "\n".join(_extract_text(child) for child in cell if get_local_name(child.tag) == "p")
    # A calculated empty string has an empty paragraph or an empty string-value.
    if (
        "formula" in cell_attributes
        and not len(cell)
        and not any(name.endswith("value") for name in cell_attributes)
    ):
        return cell_formatting.UNCALCULATED_VALUE
    if cell_attributes.get("value-type") == "error":
        return text if text.startswith("#") else cell_formatting.ERROR_VALUE
    if "date-value" in cell_attributes:
        try:
            timestamp = datetime.datetime.fromisoformat(cell_attributes["date-value"][:10])
        except ValueError:
            return cell_attributes["date-value"]
        # A month-only format displays two parts, one of which is unambiguously the year.
        parts, year = re.findall(r"\d+|[^\W\d]+", text), timestamp.year % 100
        has_year = year not in (1, timestamp.month) and any(part.endswith(f"{year:02}") for part in parts)
        return cell_formatting.format_date(timestamp, epoch, is_month_only=len(parts) == 2 and has_year)
    if "value" in cell_attributes and cell_attributes.get("value-type") != "string":
        unformatted = cell_formatting.format_number(float(cell_attributes["value"]))
        is_zero_padded = (
            _ZERO_PADDED_NUMBER.fullmatch(text) and str(int(re.sub(r"\D", "", text))) == unformatted
        )
        return text if is_zero_padded else unformatted
    return cell_attributes.get("string-value") or text


def _extract_text(element: Element) -> str:
    if whitespace := _WHITESPACE_BY_TAG.get(get_local_name(element.tag)):
        if (count := int(get_attributes(element).get("c", 1))) > MAX_ROW_CHARACTERS:
            raise FileTooLargeError(ROW_TOO_LONG_MESSAGE)
        return whitespace * count
    return (element.text or "") + "".join(_extract_text(child) + (child.tail or "") for child in element)
