"""Computes the scale of the Activity page's bar chart."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from fedid.v1.agency_pb2 import ListActivityResponse


@dataclass(frozen=True)
class UsageChart:
    counts_by_day: dict[str, int]
    axis_maximum: int
    """It is even, so that the middle grid line is a whole number."""


def build_usage_chart(daily_counts: Sequence[ListActivityResponse.DailyCount], quota: int) -> UsageChart:
    """The axis includes `quota` once a day has used a tenth of it. Otherwise it would flatten the bars."""
    peak = max((day.checks for day in daily_counts), default=0)
    if peak * 10 >= quota:
        peak = max(peak, quota)
    magnitude = 10 ** (len(str(peak)) - 1)
    axis_maximum = next(step * magnitude for step in (2, 4, 6, 8, 10) if step * magnitude >= peak)
    return UsageChart(
        {f"{date.fromisoformat(day.date):%-d %b}": day.checks for day in daily_counts}, axis_maximum
    )
