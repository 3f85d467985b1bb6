"""Converts a spreadsheet's numeric and date cells to the text that its user intended."""

import datetime
import math
import re
from functools import lru_cache

# Day 0 of the two date systems that spreadsheets use.
EPOCH_1900 = datetime.datetime(1899, 12, 30)
EPOCH_1904 = datetime.datetime(1904, 1, 1)
ERROR_VALUE = "#VALUE!"
# Marks a formula with no stored result, as in a file that a library wrote and no spreadsheet has opened.
UNCALCULATED_VALUE = "#UNCALCULATED!"
# What `format_date` returns for a date cell into which a year may have been typed: "1984 or 1905-06-06".
YEAR_OR_DATE_PATTERN = re.compile(r"(\d{4}) or \d{4}-\d\d-\d\d")

# The number formats that a workbook may use without defining them (ECMA-376, part 1, 18.8.30).
BUILT_IN_NUMBER_FORMATS = dict.fromkeys(
    [*range(14, 23), *range(27, 37), 45, 47, *range(50, 59)], "yyyy-mm-dd"
)
BUILT_IN_NUMBER_FORMATS[17] = "mmm-yy"

# A spreadsheet stores 15 significant digits.
_EXACT_INTEGER_LIMIT = 10**15
# A number format that shows leading zeros, such as 00000 or 000-00-0000.
_ZERO_PADDED_FORMAT = re.compile(r"[A-Za-z -]*0[0 -]+")
# Quoted text, an escaped character, a colour or a locale.
_FORMAT_LITERAL = re.compile(r'"[^"]*"|[\\_].|\[[^\]]*\]')
_PLAUSIBLE_YEARS = range(1900, datetime.date.today().year + 1)


def format_number(value: float) -> str:
    if math.isnan(value):
        return ""
    if abs(value) >= _EXACT_INTEGER_LIMIT:
        return f"{value:.14E}"
    return str(int(value)) if value == int(value) else str(value)


def apply_number_format(value: float, number_format: str, epoch: datetime.datetime) -> str:
    """Return the text of a numeric cell of an Excel workbook."""
    date_parts, mask = _parse_number_format(number_format)
    if date_parts:
        return _format_serial_date(value, epoch, is_month_only=date_parts == {"m", "y"})
    text = format_number(value)
    if not (mask and text.isdecimal()):
        return text
    padded = text.zfill(mask.count("0"))
    extra_digit_count = len(padded) - mask.count("0")
    return mask.replace("0", "{}").format(padded[: extra_digit_count + 1], *padded[extra_digit_count + 1 :])


def format_date(
    timestamp: datetime.datetime, epoch: datetime.datetime, *, is_month_only: bool = False
) -> str:
    """Return the text of a date cell, undoing a spreadsheet's conversions of what was typed.

    A spreadsheet reads 0 and 1984 as counts of days since `epoch`, and stores 1984-06 as 1984-06-01.
    """
    date, day_count = timestamp.date(), (timestamp - epoch) / datetime.timedelta(days=1)
    if day_count == 0:
        return "0000-00-00"
    if day_count.is_integer() and int(day_count) in _PLAUSIBLE_YEARS:
        return f"{day_count:.0f} or {date}"
    return date.isoformat()[:7] if is_month_only and date.day == 1 else date.isoformat()


@lru_cache(maxsize=1024)
def _parse_number_format(number_format: str) -> tuple[set[str], str]:
    """Return the date and time letters in `number_format`, and its zero-padding mask, if it is one."""
    # Excel limits a format to 255 characters.
    first_section = number_format[:255].split(";")[0]
    mask = re.sub(r'["\\]', "", first_section)
    date_parts = set(_FORMAT_LITERAL.sub("", first_section).lower()) & set("dmyhs")
    return date_parts, mask if _ZERO_PADDED_FORMAT.fullmatch(mask) else ""


def _format_serial_date(serial_number: float, epoch: datetime.datetime, is_month_only: bool) -> str:
    # LibreOffice stores the placeholder 0001-01-01 as a Julian date, which is before `datetime.min`.
    serial_number = max(serial_number, (datetime.datetime.min - epoch).days)
    # Excel counts a nonexistent 29 February 1900, so the serial numbers before it are off by one.
    needs_leap_correction = 1 <= serial_number < 60 and epoch == EPOCH_1900
    try:
        timestamp = epoch + datetime.timedelta(
            days=needs_leap_correction, milliseconds=round(serial_number * 86_400_000)
        )
    except (OverflowError, ValueError):
        return ERROR_VALUE
    return (
        timestamp.time().isoformat()
        if 0 < serial_number < 1
        else format_date(timestamp, epoch, is_month_only=is_month_only)
    )
