"""Parses the birth dates of a table, from one column or from a column for each part."""

import datetime
import re
from functools import lru_cache

from fedid.dates import DateOrder, parse_birth_date
from fedid_ingest.readers.cell_formatting import YEAR_OR_DATE_PATTERN
from fedid_ingest.tables.columns.header import TableHeader
from fedid_ingest.tables.fields.date_classification import DATE_CACHE_SIZE, is_possibly_year
from fedid_ingest.tables.fields.date_column import DateColumnParser
from fedid_ingest.tables.fields.date_order import DateCategory, DateField
from fedid_ingest.tables.fields.extraction import RowFields
from fedid_ingest.tables.options import TableOptions

_BIRTH_DATE = DateField("dob", "date_of_birth", "date of birth", "dates of birth")


class BirthDateParser(DateColumnParser):
    def __init__(self, header: TableHeader, options: TableOptions) -> None:
        super().__init__(header, options, _BIRTH_DATE)
        self._has_dob_column = "dob" in header.columns

    def parse_date(self, fields: RowFields) -> str:
        text = self._extract_date_text(fields)
        has_early_years = bool(self._category_counts[DateCategory.EARLY_YEAR])
        if year_match := YEAR_OR_DATE_PATTERN.fullmatch(text):
            # In delimited text, this value comes from a rejects file and has not been corrected.
            if has_early_years or self._is_delimited:
                raise self._build_year_or_date_error()
            return str(year_match[1])
        text = self._disambiguate_text(text)
        # The order of the dob column doesn't apply to a date that is assembled from the columns beside it.
        birth_date = _to_iso_date(
            self._to_local_date(text), self._date_order if fields["dob"] or not self._has_dob_column else None
        )
        if not has_early_years and is_possibly_year(birth_date) and not re.search(r"[^\W\d]{3}", text):
            raise self._build_year_or_date_error()
        return birth_date

    def _extract_date_text(self, fields: RowFields) -> str:
        year = fields["birth_year"][:100]
        if fields["dob"] or not year.strip("0"):
            return super()._extract_date_text(fields)
        # A day without its month cannot be compared, so it is dropped.
        month = fields["birth_month"][:100]
        return "-".join(
            filter(None, (_expand_two_digit_year(year), month, month and fields["birth_day"][:100]))
        )


@lru_cache(maxsize=DATE_CACHE_SIZE)
def _to_iso_date(text: str, order: DateOrder | None) -> str:
    birth_date = parse_birth_date(text, order)
    return birth_date.isoformat() if birth_date else ""


def _expand_two_digit_year(year: str) -> str:
    """Expand to the latest matching year that is not in the future. A spreadsheet writes 05 as 5."""
    if not (year.isdecimal() and len(year) <= 2):
        return year
    this_year = datetime.date.today().year
    return str(this_year - (this_year - int(year)) % 100)
