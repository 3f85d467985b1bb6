"""Infers the order of day, month and year in a column of dates from its heading and its values."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum

from fedid.dates import DateOrder
from fedid.errors import FedidError, Reason


@dataclass(frozen=True)
class DateField:
    """A field that holds a date, and its names in error messages."""

    name: str
    error_field: str
    label: str
    plural_label: str
    allow_future: bool = False

    def build_ambiguity_error(self, message: str) -> FedidError:
        return FedidError(Reason.DATE_AMBIGUOUS, message, self.error_field)


class DateCategory(str, Enum):
    """What one date implies about the format of its column. A date may be in several categories."""

    # The order of day and month.
    DAY_FIRST = "day first"  # 25/12/1984
    MONTH_FIRST = "month first"  # 12/25/1984
    DAY_OR_MONTH_FIRST = "day or month first"  # 03/04/1984
    SAME_IN_BOTH_ORDERS = "same in both orders"  # 03/03/1984, 3 April 1984 or 1984-04-03

    # The order of day and month after a leading four-digit year.
    YMD = "ymd"  # 1984-12-25
    YDM = "ydm"  # 1984-25-12
    YMD_OR_YDM = "ymd or ydm"  # 1984-03-04

    # The position of the year, in a date that does not start with four digits.
    YEAR_FIRST = "year first"  # 84/12/25
    YEAR_LAST = "year last"  # 25/12/84
    YEAR_FIRST_OR_LAST = "year first or last"  # 5/3/14 or 05-Mar-14
    PADDED_YEAR_FIRST_OR_LAST = "padded year first or last"  # 05/03/14

    # Timestamps with a zone and a time other than midnight. A round time is a multiple of 15 minutes.
    UTC_TIME = "utc time"
    ROUND_OFFSET_TIME = "round offset time"
    EXACT_OFFSET_TIME = "exact offset time"

    # A birth around 1905 that cannot be a year typed into a date cell.
    EARLY_YEAR = "early year"

    # YYYY-MM-DD, the form of a date cell, by whether swapping day and month gives another valid date.
    SWAPPABLE_CELL = "swappable cell"
    UNSWAPPABLE_CELL = "unswappable cell"


CATEGORIES_BY_ORDER: dict[DateOrder, DateCategory] = {
    "dmy": DateCategory.DAY_FIRST,
    "mdy": DateCategory.MONTH_FIRST,
}


# For each order, the categories that confirm it, each with the category that contradicts it.
_YEAR_LAST_OR_FIRST = (DateCategory.YEAR_LAST, DateCategory.YEAR_FIRST)
_OPPOSED_CATEGORIES: dict[DateOrder, list[tuple[DateCategory, DateCategory]]] = {
    "dmy": [(DateCategory.DAY_FIRST, DateCategory.MONTH_FIRST), _YEAR_LAST_OR_FIRST],
    "mdy": [(DateCategory.MONTH_FIRST, DateCategory.DAY_FIRST), _YEAR_LAST_OR_FIRST],
    "ymd": [(DateCategory.YEAR_FIRST, DateCategory.YEAR_LAST)],
    "ydm": [(DateCategory.YDM, DateCategory.YMD)],
}


class DateOrderEvidence:
    """The number of rows in each `DateCategory`, and the first such row."""

    def __init__(self, field: DateField) -> None:
        self.field = field
        self.category_counts: Counter[DateCategory] = Counter()
        self.first_row_numbers: dict[DateCategory, int] = {}

    def add_row(self, row_number: int, categories: tuple[DateCategory, ...]) -> None:
        for category in categories:
            self.category_counts[category] += 1
            self.first_row_numbers.setdefault(category, row_number)

    def describe_rows(self, example_row_number: int) -> str:
        return f"{self.field.plural_label.capitalize()} such as row {example_row_number}'s"

    def contradicts_order(self, order: DateOrder) -> bool:
        """True if some dates can't be in `order`, and none can only be in it."""
        counts = self.category_counts
        return any(counts[other] and not counts[own] for own, other in _OPPOSED_CATEGORIES[order])


def infer_date_order(
    evidence: DateOrderEvidence, heading_order: DateOrder | None, has_date_cells: bool
) -> DateOrder | None:
    """Return the column's order, or None if each date must be parsed alone and rejected if ambiguous."""
    return (
        _infer_year_day_month(evidence, heading_order, has_date_cells)
        or _infer_year_first(evidence, heading_order)
        or _infer_year_last(evidence, heading_order)
    )


def check_explicit_order(evidence: DateOrderEvidence, order: DateOrder) -> None:
    """Raise if `order` puts the year last, but the column's dates only show it first."""
    counts = evidence.category_counts
    is_year_first = (
        counts[DateCategory.YEAR_FIRST]
        and counts[DateCategory.YEAR_FIRST_OR_LAST]
        and not counts[DateCategory.YEAR_LAST]
    )
    if order in ("dmy", "mdy") and is_year_first:
        row_number = evidence.first_row_numbers[DateCategory.YEAR_FIRST]
        raise evidence.field.build_ambiguity_error(
            f"Row {row_number}'s {evidence.field.label} has the year first, which contradicts "
            f"--date-order {order}. Give --date-order ymd, or write the years with four digits."
        )


def _infer_year_day_month(
    evidence: DateOrderEvidence, heading_order: DateOrder | None, has_date_cells: bool
) -> DateOrder | None:
    counts, first_rows = evidence.category_counts, evidence.first_row_numbers
    ymd_count, ydm_count = counts[DateCategory.YMD], counts[DateCategory.YDM]
    ambiguous_count = counts[DateCategory.YMD_OR_YDM]
    if heading_order == "ydm" and ymd_count:
        row_number = first_rows[DateCategory.YMD]
        cause = f"Row {row_number}'s {evidence.field.label} isn't in the order that the heading states."
    # A date cell is read as YYYY-MM-DD, whatever order its column displays.
    elif heading_order == "ydm" and (ydm_count or not has_date_cells or not ambiguous_count):
        return "ydm"
    # A single year-day-month date is more likely a typing error.
    elif ambiguous_count and (heading_order == "ydm" or (ydm_count > 1 and not ymd_count)):
        row_number = first_rows[DateCategory.YMD_OR_YDM]
        cause = f"{evidence.describe_rows(row_number)} may have the day before the month."
    else:
        return None
    raise evidence.field.build_ambiguity_error(
        f"{cause} Say which with --date-order ydm or --date-order ymd."
    )


def _infer_year_first(evidence: DateOrderEvidence, heading_order: DateOrder | None) -> DateOrder | None:
    counts = evidence.category_counts
    year_first_count, year_last_count = counts[DateCategory.YEAR_FIRST], counts[DateCategory.YEAR_LAST]
    ambiguous_count = counts[DateCategory.YEAR_FIRST_OR_LAST]
    if not ambiguous_count:
        return "ymd" if heading_order == "ymd" and not year_last_count else None
    if heading_order == "ymd" or year_first_count:
        # A few dates that can only be year first may be typing errors.
        is_supported = heading_order == "ymd" or (
            not heading_order and 10 * year_first_count >= ambiguous_count
        )
        if is_supported and not year_last_count:
            return "ymd"
    elif (
        heading_order
        or year_last_count
        or not counts[DateCategory.PADDED_YEAR_FIRST_OR_LAST]
        or _is_mostly_unambiguous(counts)
    ):
        return None
    row_number = evidence.first_row_numbers[DateCategory.YEAR_FIRST_OR_LAST]
    raise evidence.field.build_ambiguity_error(
        f"{evidence.describe_rows(row_number)} can be read year first or year last. "
        "Say which with --date-order dmy, --date-order mdy or --date-order ymd."
    )


def _infer_year_last(evidence: DateOrderEvidence, heading_order: DateOrder | None) -> DateOrder | None:
    counts, first_rows = evidence.category_counts, evidence.first_row_numbers
    heading_order = heading_order if heading_order in ("dmy", "mdy") else None
    contradicting_category = DateCategory.MONTH_FIRST if heading_order == "dmy" else DateCategory.DAY_FIRST
    if heading_order and not counts[contradicting_category]:
        return heading_order
    if not counts[DateCategory.DAY_OR_MONTH_FIRST] or _is_mostly_unambiguous(counts):
        return None
    if heading_order:
        row_number = first_rows[contradicting_category]
        cause = f"Row {row_number}'s {evidence.field.label} isn't in the order that the heading states."
    elif counts[DateCategory.DAY_FIRST] and counts[DateCategory.MONTH_FIRST]:
        cause = (
            f"Row {first_rows[DateCategory.DAY_FIRST]}'s {evidence.field.label} has the day first, "
            f"but row {first_rows[DateCategory.MONTH_FIRST]}'s the month."
        )
    elif counts[DateCategory.DAY_FIRST] or counts[DateCategory.MONTH_FIRST]:
        return "dmy" if counts[DateCategory.DAY_FIRST] else "mdy"
    else:
        row_number = first_rows[DateCategory.DAY_OR_MONTH_FIRST]
        cause = f"{evidence.describe_rows(row_number)} can be read day first or month first."
    raise evidence.field.build_ambiguity_error(
        f"{cause} Say which with --date-order dmy or --date-order mdy."
    )


def _is_mostly_unambiguous(counts: Counter[DateCategory]) -> bool:
    """In such a column the other dates were typed individually, so they are no evidence for each other."""
    order_dependent = (DateCategory.DAY_OR_MONTH_FIRST, DateCategory.DAY_FIRST, DateCategory.MONTH_FIRST)
    return counts[DateCategory.SAME_IN_BOTH_ORDERS] > sum(counts[category] for category in order_dependent)
