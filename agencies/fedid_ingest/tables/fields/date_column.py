"""Parses a column of dates, using the heading and the other rows to resolve ambiguous cells."""

import datetime
import re
from abc import ABC, abstractmethod
from zoneinfo import ZoneInfo

from fedid.dates import DateOrder, normalize_timestamp, parse_full_date
from fedid.errors import FedidError, Reason
from fedid_ingest.tables.columns.header import TableHeader
from fedid_ingest.tables.columns.heading_parser import detect_date_order
from fedid_ingest.tables.fields.date_classification import (
    ISO_DATE,
    classify_date,
    is_possibly_year,
    split_zoned_time,
)
from fedid_ingest.tables.fields.date_order import (
    CATEGORIES_BY_ORDER,
    DateCategory,
    DateField,
    DateOrderEvidence,
    check_explicit_order,
    infer_date_order,
)
from fedid_ingest.tables.fields.extraction import RowFields
from fedid_ingest.tables.options import TableOptions

_SERIAL_DATE = re.compile(r"[1-4]\d{4}([.,]\d+)?")
_FUTURE_SERIAL_DATE = re.compile(r"[1-7]\d{4}([.,]\d+)?")
# YYMMDD, DDMMYY or MMDDYY. A middle pair over 31 is the end of the year in YYYYMM.
_COMPACT_DATE = re.compile(r"(\d\d)([0-2]\d|3[01])(\d\d)")
_COMPACT_DATE_HEADING = re.compile(r"(?i)(?<![a-z])(yymmdd|ddmmyy|mmddyy)(?![a-z])")


class DateColumnParser(ABC):
    """Call `scan_row` for every row, then `resolve_date_order`, and then `parse_date` for any row."""

    def __init__(self, header: TableHeader, options: TableOptions, field: DateField) -> None:
        self.field = field
        indexes = header.columns.get(field.name, [])
        heading = header.headings[indexes[0]] if len(indexes) == 1 else ""
        self._heading_order = detect_date_order(heading)
        self._date_order = None if options.date_order == "swapped" else options.date_order
        self._has_date_cells = header.row_source.sheet is not None
        self._is_day_month_swapped = self._has_date_cells and options.date_order == "swapped"
        self._time_zone = _load_time_zone(options.time_zone) if options.time_zone else None
        self._is_delimited = header.row_source.is_delimited
        self._has_compact_heading = bool(_COMPACT_DATE_HEADING.search(heading))
        self._accepts_compact_dates = bool(self._heading_order or self._date_order)
        self._evidence = DateOrderEvidence(field)
        self._category_counts = self._evidence.category_counts

    def scan_row(self, row_number: int, fields: RowFields) -> None:
        self._evidence.add_row(row_number, self._classify(self._extract_date_text(fields)))

    def resolve_date_order(self) -> None:
        if self._date_order:
            check_explicit_order(self._evidence, self._date_order)
        else:
            self._date_order = self._infer_date_order(self._heading_order)
        self._require_time_zone()

    def list_evident_orders(self) -> list[DateOrder]:
        """Return the orders of day and month that the heading or some dates show."""
        return [
            order
            for order, category in CATEGORIES_BY_ORDER.items()
            if order == self._heading_order or self._category_counts[category]
        ]

    @abstractmethod
    def parse_date(self, fields: RowFields) -> str:
        """Return YYYY-MM-DD, YYYY-MM, YYYY, or "" if the date is missing."""

    def format_portable_date(self, iso_date: str) -> str:
        """Format a result of `parse_date` so that it parses the same without the other rows."""
        is_ambiguous = is_possibly_year(iso_date) or (
            "ydm" in (self._date_order, self._heading_order) and ISO_DATE.fullmatch(iso_date)
        )
        return f"{datetime.date.fromisoformat(iso_date):%d %b %Y}" if is_ambiguous else iso_date

    def _classify(self, text: str) -> tuple[DateCategory, ...]:
        return classify_date(text, self.field.allow_future)

    def _extract_date_text(self, fields: RowFields) -> str:
        text = fields[self.field.name][:100]
        # A numeric column drops leading zeros. Four digits may also be a year alone.
        is_year = len(text) == 4 and text >= "1232"
        if self._has_compact_heading and text.isdecimal() and len(text) >= 3 and not is_year:
            text = text.zfill(6)
        if self._accepts_compact_dates and (compact_match := _COMPACT_DATE.fullmatch(text)):
            return "-".join(compact_match.groups())
        return normalize_timestamp(text)

    def _infer_date_order(self, stated_order: DateOrder | None) -> DateOrder | None:
        order = infer_date_order(self._evidence, stated_order, has_date_cells=not self._is_delimited)
        if self._has_date_cells and not self._is_day_month_swapped:
            self._reject_swapped_cells()
        return order

    def _reject_swapped_cells(self) -> None:
        """A spreadsheet whose locale has the other order swaps the dates it can, and leaves the rest text."""
        counts, orders = self._category_counts, self.list_evident_orders()
        if orders and counts[DateCategory.SWAPPABLE_CELL] and not counts[DateCategory.UNSWAPPABLE_CELL]:
            row_number = self._evidence.first_row_numbers[DateCategory.SWAPPABLE_CELL]
            raise self.field.build_ambiguity_error(
                f"A spreadsheet may have swapped the day and month in date cells such as row "
                f"{row_number}'s: none has a day after the 12th. If it has, give "
                f"--date-order swapped. If those dates are right, give --date-order {orders[0]}."
            )

    def _require_time_zone(self) -> None:
        # Midnight converted to another zone is a round time, and most real times of birth are not.
        counts = self._category_counts
        is_shifted = counts[DateCategory.ROUND_OFFSET_TIME] > counts[DateCategory.EXACT_OFFSET_TIME]
        if (counts[DateCategory.UTC_TIME] or is_shifted) and not self._time_zone:
            category = DateCategory.ROUND_OFFSET_TIME if is_shifted else DateCategory.UTC_TIME
            raise self.field.build_ambiguity_error(
                f"{self._evidence.describe_rows(self._evidence.first_row_numbers[category])} are timestamps, "
                "which may have fallen on another day where they were recorded. Name that time zone, as in "
                "--time-zone Europe/Berlin or --time-zone UTC."
            )

    def _disambiguate_text(self, text: str) -> str:
        """Undo a spreadsheet's swap of day and month. Raises if nothing shows how to read `text`."""
        label = self.field.label
        # Spreadsheets count days from 1900 or from 1904, and the number doesn't say which.
        if (_FUTURE_SERIAL_DATE if self.field.allow_future else _SERIAL_DATE).fullmatch(text):
            message = (
                f"The {label} is a spreadsheet's count of days. Format the column as dates, or write it "
                "as YYYY-MM-DD."
            )
            raise FedidError(Reason.FIELD_INVALID, message, self.field.error_field)
        if _COMPACT_DATE.fullmatch(text) and int(text):
            raise self.field.build_ambiguity_error(
                f"The {label} has six digits, which don't show their order. Give --date-order dmy, "
                "mdy or ymd, or write it as YYYY-MM-DD."
            )
        if self._is_day_month_swapped and (iso_match := ISO_DATE.fullmatch(text)) and int(iso_match[3]) <= 12:
            text = f"{iso_match[1]}-{iso_match[3]}-{iso_match[2]}"
        is_year_position_known = self._date_order or self._category_counts[DateCategory.YEAR_LAST]
        if not is_year_position_known and DateCategory.PADDED_YEAR_FIRST_OR_LAST in self._classify(text):
            raise self.field.build_ambiguity_error(
                f"The {label} can be read year first or year last. Write it as YYYY-MM-DD."
            )
        return text

    def _to_local_date(self, text: str) -> str:
        """Convert a timestamp to its date in the configured zone. Midnight in any zone is a plain date."""
        text, time_of_day, offset = split_zoned_time(text)
        if not (time_of_day and self._time_zone):
            return text
        if not (date := parse_full_date(text, self._date_order, allow_future=self.field.allow_future)):
            return text
        timestamp = (
            datetime.datetime.combine(date, datetime.time(), datetime.timezone.utc) + time_of_day - offset
        )
        local_time = timestamp.astimezone(self._time_zone)
        # Many systems apply today's daylight saving rules to years that had different ones.
        if local_time.utcoffset() and local_time.time() == datetime.time(23):
            raise self.field.build_ambiguity_error(
                f"The {self.field.label} is an hour before midnight in that time zone, so it may mean the "
                "next day. Write it as YYYY-MM-DD."
            )
        return local_time.date().isoformat()

    def _build_year_or_date_error(self) -> FedidError:
        return self.field.build_ambiguity_error(
            f"The {self.field.label} may be a year that a spreadsheet took for a count of days. In a text "
            "cell, write the year alone, or the whole date with its month in words."
        )


def _load_time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        message = "--time-zone takes a name such as Europe/Berlin, America/New_York or UTC."
        raise FedidError(Reason.FIELD_INVALID, message, "time_zone") from None
