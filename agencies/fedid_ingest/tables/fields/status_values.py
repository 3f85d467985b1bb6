"""Translates the values of a table's status columns, with the built-in words and --status-map."""

import re
import shlex
import unicodedata
from collections.abc import Sequence

from fedid.enums import list_enum_names
from fedid.errors import FedidError, Reason
from fedid.v1 import common_pb2
from fedid.v1.common_pb2 import RECORD_STATUS_VALID, RecordStatus
from fedid_ingest.tables.cells import NULL_VALUES, get_cell_text
from fedid_ingest.tables.columns.header import TableHeader
from fedid_ingest.tables.columns.heading_parser import format_heading
from fedid_ingest.tables.columns.mappings import IGNORE_FIELD, format_map_option
from fedid_ingest.tables.columns.record_headings import detect_flag_status, is_partial_status_heading
from fedid_ingest.tables.status_words import find_built_in_status, parse_flag, select_most_severe

_STATUS_NAMES = [name for name in list_enum_names(RecordStatus) if name not in ("withheld", "not_found")]
# "NA" may mean "not active", and "None" that there is no licence.
_EMPTY_VALUES = (NULL_VALUES - {"NA", "None"}) | {""}
_NOT_APPLICABLE = re.compile(r"(?i)not applicable|nil|null|[\W_]+")
_MAX_REPORTED_VALUES = 12
_MAX_REPORTED_VALUE_LENGTH = 60
_MAX_CACHED_VALUES = 10_000


class StatusValueParser:
    """Call `scan_row` for every row, then `check_unknown_values`, and then `parse_status` for any row."""

    def __init__(self, header: TableHeader, status_mappings: Sequence[str]) -> None:
        self._header = header
        self._mapped_statuses = dict(map(_parse_status_mapping, status_mappings))
        self._status_indexes = header.columns.get("status", [])
        # A word in place of a date of death is read as under the heading "Deceased".
        self._death_indexes = header.columns.get("date_of_death", [])
        has_death_flag = any(detect_flag_status(header.headings[index]) for index in self._death_indexes)
        # A full export states every record's status, so an empty cell means that there is none.
        self._is_valid_by_default = bool(self._status_indexes or has_death_flag) and not header.is_status_only
        self._statuses_by_cell: dict[tuple[int, str], RecordStatus.ValueType | None] = {}
        # The column index, the text and the first row number of each.
        self._unknown_values: dict[str, tuple[int, str, int]] = {}

    def scan_row(self, row_number: int, cells: list[str]) -> None:
        for index in (*self._status_indexes, *self._death_indexes):
            text = get_cell_text(cells, index)
            if (
                self._translate_cell(index, text) is None
                and len(self._unknown_values) <= _MAX_REPORTED_VALUES
            ):
                self._unknown_values.setdefault(_normalize_value(text), (index, text, row_number))

    def check_unknown_values(self) -> None:
        if not self._unknown_values:
            return
        unknown_values = list(self._unknown_values.values())
        index = unknown_values[0][0]
        values = [
            (text[:_MAX_REPORTED_VALUE_LENGTH], row_number)
            for column_index, text, row_number in unknown_values[:_MAX_REPORTED_VALUES]
            if column_index == index
        ]
        descriptions = ", ".join(f'"{text}" (row {row_number})' for text, row_number in values)
        suffix = " and others" if len(unknown_values) > len(values) else ""
        options = " ".join(f"--status-map {shlex.quote(f'{text}=STATUS')}" for text, _ in values)
        headings = self._header.headings
        raise FedidError(
            Reason.FILE_UNREADABLE,
            f'Nothing was changed, because "{format_heading(headings[index])}" has values whose status is '
            f"unknown: {descriptions}{suffix}. Add {options}, where STATUS is one of: "
            f"{', '.join(_STATUS_NAMES)}. If the column is about something else, leave it out with "
            f"{format_map_option(IGNORE_FIELD, headings, index)}.",
            "status",
        )

    def parse_status(self, cells: list[str]) -> RecordStatus.ValueType | None:
        """Return the row's most severe status, or None if the row should leave its record's as it is."""
        indexes = (*self._status_indexes, *self._death_indexes)
        status = select_most_severe(
            self._translate_cell(index, get_cell_text(cells, index)) for index in indexes
        )
        return status or (RECORD_STATUS_VALID if self._is_valid_by_default else None)

    def _translate_cell(self, column_index: int, text: str) -> RecordStatus.ValueType | None:
        """Return the status, RECORD_STATUS_UNSPECIFIED if the cell states none, or None if it is unknown."""
        if (key := (column_index, text)) not in self._statuses_by_cell:
            if len(self._statuses_by_cell) == _MAX_CACHED_VALUES:
                self._statuses_by_cell.clear()
            heading, is_death_date = self._header.headings[column_index], column_index in self._death_indexes
            status = self._translate_value(
                text, "deceased" if is_death_date else detect_flag_status(heading), is_death_date
            )
            # Being alive, or not stolen, doesn't make a record valid.
            if status == RECORD_STATUS_VALID and (is_death_date or is_partial_status_heading(heading)):
                status = common_pb2.RECORD_STATUS_UNSPECIFIED
            self._statuses_by_cell[key] = status
        return self._statuses_by_cell[key]

    def _translate_value(
        self, text: str, flag_status: str | None, is_death_date: bool
    ) -> RecordStatus.ValueType | None:
        if is_death_date and is_date_text(text):
            return common_pb2.RECORD_STATUS_UNSPECIFIED
        flag = parse_flag(text) if flag_status else None
        # A heading settles its own yes and no, so a mapping for another column's N doesn't apply to them.
        if flag_status and flag is not None and (flag or flag_status != "valid"):
            return RecordStatus.Value(f"RECORD_STATUS_{flag_status.upper()}") if flag else RECORD_STATUS_VALID
        if status := self._mapped_statuses.get(_normalize_value(text)):
            return status
        if text in _EMPTY_VALUES or (is_death_date and _NOT_APPLICABLE.fullmatch(text)):
            return common_pb2.RECORD_STATUS_UNSPECIFIED
        return find_built_in_status(text)


def is_date_text(text: str) -> bool:
    """False for a word or a flag, which a column of dates of death may hold in place of a date."""
    return any(map(str.isdecimal, text)) and parse_flag(text) is None


def _parse_status_mapping(mapping: str) -> tuple[str, RecordStatus.ValueType]:
    value, equals, name = mapping.rpartition("=")
    if not equals or not (status := find_built_in_status(name.strip())):
        message = f"--status-map takes VALUE=STATUS, where STATUS is one of: {', '.join(_STATUS_NAMES)}."
        raise FedidError(Reason.FIELD_INVALID, message, "status")
    return _normalize_value(value), status


def _normalize_value(text: str) -> str:
    """Ignore case and spacing. A spreadsheet writes the code 01 as 1, and pandas as 1.0."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())[
        :_MAX_REPORTED_VALUE_LENGTH
    ].strip()
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", text)
