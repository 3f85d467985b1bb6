"""Determines what the text of one date implies about the format of its column."""

import datetime
import re
from functools import lru_cache

from fedid.dates import DateOrder, parse_full_date
from fedid.errors import FedidError
from fedid_ingest.readers import cell_formatting
from fedid_ingest.tables.fields.date_order import DateCategory

ISO_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)")
_FOUR_DIGITS = re.compile(r"\d{4}")
_ZONED_TIME = re.compile(
    r"(?i)[T\s:](?P<hour>\d\d?):?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,]\d+)?)?\s*(?P<half>[ap]m)?\s*"
    r"(?:Z|UTC|GMT|(?:UTC|GMT)?(?P<sign>[+-])(?P<hours>\d\d)(?::?(?P<minutes>\d\d))?)"
    r"(?=$|\s+\d{4}$|\s*\()(?:\s*\(.*\))?"
)
# A year that is typed into a date cell becomes a day in 1905, or in 1909 if the workbook counts from 1904.
# Other births in these years show that a column really goes back that far.
_EARLY_YEARS = range(1902, 1913)
# A large file has far fewer distinct dates than rows.
DATE_CACHE_SIZE = 1 << 16


@lru_cache(maxsize=DATE_CACHE_SIZE)
def classify_date(text: str, allow_future: bool) -> tuple[DateCategory, ...]:
    if cell_formatting.YEAR_OR_DATE_PATTERN.fullmatch(text):
        return ()
    text, time_of_day, offset = split_zoned_time(text)
    day_first, month_first = (
        try_parse_date(text, "dmy", allow_future),
        try_parse_date(text, "mdy", allow_future),
    )
    year_categories = _classify_year_position(text, day_first, month_first, allow_future)
    if not (date := day_first or month_first):
        return year_categories
    if day_first and month_first:
        is_same = day_first == month_first
        order_category = DateCategory.SAME_IN_BOTH_ORDERS if is_same else DateCategory.DAY_OR_MONTH_FIRST
    else:
        order_category = DateCategory.DAY_FIRST if day_first else DateCategory.MONTH_FIRST
    is_cell = bool(ISO_DATE.fullmatch(text))
    is_round_time = time_of_day.seconds % 900 == 0
    conditions = {
        DateCategory.UTC_TIME: time_of_day and not offset,
        DateCategory.ROUND_OFFSET_TIME: time_of_day and offset and is_round_time,
        DateCategory.EXACT_OFFSET_TIME: time_of_day and offset and not is_round_time,
        DateCategory.EARLY_YEAR: date.year in _EARLY_YEARS and not is_possibly_year(date.isoformat()),
        DateCategory.SWAPPABLE_CELL: is_cell and date.month != date.day <= 12,
        DateCategory.UNSWAPPABLE_CELL: is_cell and date.day > 12,
    }
    return (
        *year_categories,
        order_category,
        *(category for category, applies in conditions.items() if applies),
    )


def _classify_year_position(
    text: str, day_first: datetime.date | None, month_first: datetime.date | None, allow_future: bool
) -> tuple[DateCategory, ...]:
    """Return the categories that concern the year's position, given the date parsed as dmy and as mdy."""
    date, first_number = day_first or month_first, re.match(r"\D*(\d*)", text)
    leading_digits = first_number[1] if first_number else ""
    has_month_name = bool(re.match(r"\W*\d*\W*[^\W\d]{3}", text))
    if len(leading_digits) in (4, 8) and not has_month_name:
        swapped = try_parse_date(text, "ydm", allow_future)
        if not date:
            return (DateCategory.YDM,) if swapped else ()
        if not swapped:
            return (DateCategory.YMD,)
        return (DateCategory.YMD_OR_YDM,) if swapped != date else ()
    year_first = (
        try_parse_date(text, "ymd", allow_future)
        if len(leading_digits) <= 2 and not _FOUR_DIGITS.search(text)
        else None
    )
    if not year_first:
        return (DateCategory.YEAR_LAST,) if date and len(leading_digits) <= 2 else ()
    if not date and len(leading_digits) < 2:
        # 3/11/9 lacks a leading zero in either order, so other rows must decide.
        return (DateCategory.YEAR_FIRST_OR_LAST,)
    if not date or int(leading_digits) > 31:
        return (DateCategory.YEAR_FIRST,)
    if {day_first, month_first} <= {year_first, None}:
        return ()
    if has_month_name:
        return (DateCategory.YEAR_FIRST_OR_LAST,) if text[0].isdecimal() else ()
    # A year seldom lacks its leading zero, so 5/3/14 is year first only if other rows show that.
    if len(leading_digits) < 2:
        return (DateCategory.YEAR_FIRST_OR_LAST,)
    return DateCategory.YEAR_FIRST_OR_LAST, DateCategory.PADDED_YEAR_FIRST_OR_LAST


def try_parse_date(text: str, order: DateOrder, allow_future: bool) -> datetime.date | None:
    try:
        return parse_full_date(text, order, allow_future=allow_future)
    except FedidError:
        return None


def split_zoned_time(text: str) -> tuple[str, datetime.timedelta, datetime.timedelta]:
    """Return the text without its time, the time since midnight, and the offset from UTC.

    A time without a zone is local, so it stays in the text.
    """
    if not (time_match := _ZONED_TIME.search(text)):
        return text, datetime.timedelta(), datetime.timedelta()
    hour, minute, second, hours, minutes = (
        int(time_match[part] or 0) for part in ("hour", "minute", "second", "hours", "minutes")
    )
    if time_match["half"]:
        hour = hour % 12 + 12 * (time_match["half"].lower() == "pm")
    time_of_day = datetime.timedelta(hours=hour, minutes=minute, seconds=second)
    offset = datetime.timedelta(hours=hours, minutes=minutes)
    return text.replace(time_match[0], " "), time_of_day, -offset if time_match["sign"] == "-" else offset


def is_possibly_year(iso_date: str) -> bool:
    if len(iso_date) < len("YYYY-MM-DD") or not iso_date.startswith("1905"):
        return False
    return bool(
        cell_formatting.YEAR_OR_DATE_PATTERN.fullmatch(
            cell_formatting.format_date(datetime.datetime.fromisoformat(iso_date), cell_formatting.EPOCH_1900)
        )
    )
