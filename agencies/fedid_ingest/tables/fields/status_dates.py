"""Parses a column of expiry dates, and a column of dates of death."""

import datetime
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from fedid.dates import DateOrder, parse_death_date, parse_expiry_date
from fedid.errors import FedidError
from fedid_ingest.readers.cell_formatting import EPOCH_1900, YEAR_OR_DATE_PATTERN
from fedid_ingest.tables.columns.header import TableHeader
from fedid_ingest.tables.fields.date_classification import DATE_CACHE_SIZE, split_zoned_time, try_parse_date
from fedid_ingest.tables.fields.date_column import DateColumnParser
from fedid_ingest.tables.fields.date_order import DateCategory, DateField
from fedid_ingest.tables.fields.extraction import RowFields
from fedid_ingest.tables.options import TableOptions

_EXPIRY_DATE = DateField("expires", "expires", "expiry date", "expiry dates", allow_future=True)
_DEATH_DATE = DateField("date_of_death", "date_of_death", "date of death", "dates of death")
# A two-digit year turns 9999-12-31, 1900-01-01 and 0001-01-01 into dates that can also be real.
_SHORT_YEAR_PLACEHOLDERS = (datetime.date(1999, 12, 31), datetime.date(2000, 1, 1), datetime.date(2001, 1, 1))
_UNIX_EPOCH = datetime.date(1970, 1, 1)
# Other dates within this many years show that the column really goes back that far.
_PLACEHOLDER_NEIGHBOUR_YEARS = 2
# The largest values of SQL Server's smalldatetime, of 32-bit Unix time, and of a spreadsheet's day count.
_MAXIMUM_DATES = re.compile(r"2079-06-06|2038-01-19|2958465\b")
_END_OF_DAY = re.compile(
    r"(?i)[T\s]+(23:59|11:59(?=.*pm))(:\d\d([.,]\d+)?)?\s*(pm)?\s*(z|utc|gmt|[+-][\d:]+)?$"
)
# As on a card, 06/28, or as a spreadsheet shows it, Jun-28.
_MONTH_AND_SHORT_YEAR = re.compile(r"(0?[1-9]|1[0-2]|[^\W\d]{3,9})[-/ ](\d\d)")


class StatusDateParser(DateColumnParser):
    """The column may have few dates, and another format than the birth dates for which --date-order is."""

    # How often a date that may be a placeholder must occur to be read as one.
    _min_placeholder_count = 1

    def __init__(self, header: TableHeader, options: TableOptions, field: DateField) -> None:
        super().__init__(header, options, field)
        self._placeholder_counts: Counter[datetime.date] = Counter()
        self._year_counts: Counter[int] = Counter()

    def scan_row(self, row_number: int, fields: RowFields) -> None:
        if not (text := self._extract_date_text(fields)):
            return
        self._evidence.add_row(row_number, self._classify(text))
        if date := _parse_in_any_order(text, self.field.allow_future):
            if _is_possible_placeholder(text, date):
                self._placeholder_counts[date] += 1
            else:
                self._year_counts[date.year] += 1

    def resolve_date_order(self, other_columns: Iterable[DateColumnParser] = ()) -> None:
        """Use the first that applies of: the heading, --date-order, the column's dates, `other_columns`."""
        explicit_order = self._date_order
        if explicit_order and self._evidence.contradicts_order(explicit_order):
            explicit_order = None
        if self._category_counts[DateCategory.UNSWAPPABLE_CELL]:
            self._is_day_month_swapped = False
        if self._heading_order or not explicit_order:
            try:
                self._date_order = self._infer_date_order(self._heading_order)
            except FedidError:
                if not (order := explicit_order or self._find_shared_order(other_columns)):
                    raise
                self._date_order = order
        if self.field.allow_future:
            self._require_time_zone()

    def _find_shared_order(self, other_columns: Iterable[DateColumnParser]) -> DateOrder | None:
        orders = {order for column in (self, *other_columns) for order in column.list_evident_orders()}
        counts = self._category_counts
        has_other_formats = counts[DateCategory.YEAR_FIRST] or counts[DateCategory.SWAPPABLE_CELL]
        return orders.pop() if len(orders) == 1 and not has_other_formats else None

    def is_placeholder(self, fields: RowFields) -> bool:
        """True for a date such as 31-DEC-99 that stands for no date. Raises if the column doesn't show it."""
        text = self._extract_date_text(fields)
        if _MAXIMUM_DATES.match(text) and not (self.field.allow_future and text.startswith("2038")):
            return True
        date = _parse_in_any_order(text, self.field.allow_future)
        if not (date and _is_possible_placeholder(text, date)):
            return False
        years = range(date.year - _PLACEHOLDER_NEIGHBOUR_YEARS, date.year + _PLACEHOLDER_NEIGHBOUR_YEARS + 1)
        neighbour_count = sum(self._year_counts[year] for year in years)
        if self._placeholder_counts[date] >= neighbour_count + self._min_placeholder_count:
            return True
        raise self.field.build_ambiguity_error(
            f"The {self.field.label} may be a real date, or a placeholder for none. Leave the cell empty, or "
            "write the date with its month in words and a four-digit year."
        )

    def _choose_order(self, text: str) -> DateOrder | None:
        """Without an order for the column, each date has the one that its day and month allow."""
        if self._date_order:
            return self._date_order
        categories = self._classify(text)
        if DateCategory.MONTH_FIRST in categories:
            return "mdy"
        return "dmy" if {DateCategory.DAY_FIRST, DateCategory.SAME_IN_BOTH_ORDERS} & set(categories) else None


class ExpiryDateParser(StatusDateParser):
    def __init__(self, header: TableHeader, options: TableOptions) -> None:
        super().__init__(header, options, _EXPIRY_DATE)

    def parse_date(self, fields: RowFields) -> str:
        if not (text := self._extract_date_text(fields)) or self.is_placeholder(fields):
            return ""
        text = self._to_local_date(self._disambiguate_text(text))
        date = _parse_expiry_date(text, self._choose_order(text))
        if date and date.year == 1905 and not self._is_delimited:
            # A year that was typed into a date cell.
            date = datetime.date((date - EPOCH_1900.date()).days, 12, 31)
        elif date and date.year in (1905, 1909):
            raise self._build_year_or_date_error()
        return date.isoformat() if date else ""

    def _extract_date_text(self, fields: RowFields) -> str:
        text = super()._extract_date_text(fields)
        if year_match := YEAR_OR_DATE_PATTERN.fullmatch(text):
            return year_match[1]
        if month_match := _MONTH_AND_SHORT_YEAR.fullmatch(text):
            return f"{month_match[1]} 20{month_match[2]}"
        # The last minute of a day is that day, whatever zone it is labelled with.
        return _END_OF_DAY.sub("", text)


class DeathDateParser(StatusDateParser):
    # A single 31-DEC-99 among empty cells is as likely to be a death.
    _min_placeholder_count = 2

    def __init__(self, header: TableHeader, options: TableOptions) -> None:
        super().__init__(header, options, _DEATH_DATE)

    def parse_date(self, fields: RowFields) -> str:
        if not (text := self._extract_date_text(fields)) or self.is_placeholder(fields):
            return ""
        text = self._to_local_date(self._disambiguate_text(text))
        date = parse_death_date(text, self._choose_order(text))
        return date.isoformat() if date else ""

    def indicates_death(self, fields: RowFields) -> bool:
        """For a cell that `parse_date` rejects: True unless it may be a placeholder, as a future date is."""
        text = self._extract_date_text(fields)
        date = _parse_in_any_order(text, allow_future=False)
        years = map(int, re.findall(r"(?<!\d)\d{4}(?!\d)", text))
        is_future = any(year > datetime.date.today().year for year in years)
        is_day_count = bool(re.fullmatch(r"[1-4]\d{4}([.,]\d+)?", text))
        has_date_form = is_day_count or bool(re.search(r"\d{6}|\w+[-/. ]+\w+[-/., ]+\d", text))
        return has_date_form and not is_future and not (date and _is_possible_placeholder(text, date))

    def _extract_date_text(self, fields: RowFields) -> str:
        text = super()._extract_date_text(fields)
        year_match = YEAR_OR_DATE_PATTERN.fullmatch(text)
        return year_match[1] if year_match else text


_parse_expiry_date = lru_cache(maxsize=DATE_CACHE_SIZE)(parse_expiry_date)


@lru_cache(maxsize=DATE_CACHE_SIZE)
def _parse_in_any_order(text: str, allow_future: bool) -> datetime.date | None:
    text = split_zoned_time(text)[0]
    return try_parse_date(text, "dmy", allow_future) or try_parse_date(text, "mdy", allow_future)


def _is_possible_placeholder(text: str, date: datetime.date) -> bool:
    if date == _UNIX_EPOCH:
        return not ("1970" in text and re.search(r"[^\W\d]{3}\W+(0?1\W+)?1970", text))
    return date in _SHORT_YEAR_PLACEHOLDERS and str(date.year) not in text
