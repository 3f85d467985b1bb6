"""The comparator: its constants, and the plaintext reference implementation of the encrypted circuit.

It works by *squaring iterations* x <- (x - c)^2, where c is the center of either the interval of non-matches
or the interval of matches. Each iteration costs one level. `design_comparator` propagates both intervals
through every sequence of those choices and keeps the best, so the bounds are proved, not sampled.

The input is a *distance*: the square root of a rule's sum of squares, which is a match below 1. The
comparison stage maps it to a *match indicator*, which is about 0 for a non-match and one to two units for a
match. The reduction stage maps a sum of indicators to a bit.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Interval = tuple[float, float]

MAX_DISTANCE = 6.4
"""The largest valid distance. Above it, a non-match can decode as a match, or overflow."""

CLEAR_NONMATCH_DISTANCE = 1.22
"""From this distance on, even the sum of millions of indicators is negligible."""

TRANSITION_BAND = 0.06
"""A record whose distance is within this of 1 may be reported as either a match or a non-match."""

MULTI_RECORD_TRANSITION_BAND = 0.14
"""Several records whose distances are within this above 1 may add up to a match."""

# The largest sum of squares that the iterations are designed for. It allows for `Comparator.get_term_scale`.
_MAX_SUM_OF_SQUARES = 50.0


@dataclass(frozen=True)
class Comparator:
    input_scale: float
    """The factor by which a sum of squares is multiplied before the first iteration."""
    comparison_centers: tuple[float, ...]
    reduction_centers: tuple[float, ...]
    """The center of each iteration, in the comparison stage and in the reduction stage."""
    nonmatch_value: float
    match_value: float
    """The outputs of the last iteration for a non-match and for a match."""

    @property
    def depth(self) -> int:
        """The number of levels consumed: one to square the terms, and one for each iteration."""
        return 1 + len(self.comparison_centers) + len(self.reduction_centers)

    def get_term_scale(self, comparison_count: int) -> float:
        """Return the factor for each term that makes the result change at a distance of exactly 1."""
        return self._crossing_distances[comparison_count - 1] * float(np.sqrt(self.input_scale))

    def compute_indicators(self, distances: Sequence[ArrayLike]) -> Floats:
        """Return each record's match indicator, from its distances in one or two comparisons."""
        term_scale = self.get_term_scale(len(distances))
        factors = [
            self._compute_factor((np.asarray(distance, float) * term_scale) ** 2) for distance in distances
        ]
        return factors[0] * factors[-1]

    def compute_bit(self, indicators: ArrayLike) -> Floats:
        """Reduce an indicator or a sum of them to about 0 or 1, or a value between in the transition band."""
        return self.to_bit(_iterate_squaring(np.asarray(indicators, float), self.reduction_centers))

    def to_bit(self, value: Floats) -> Floats:
        return (value - self.nonmatch_value) / (self.match_value - self.nonmatch_value)

    def _compute_factor(self, scaled_sum: Floats) -> Floats:
        """Run the comparison stage up to its last squaring, which a product of two factors can replace."""
        return _iterate_squaring(scaled_sum, self.comparison_centers[:-1]) - self.comparison_centers[-1]

    @cached_property
    def _crossing_distances(self) -> tuple[float, float]:
        """The unscaled distances at which the result changes: for one comparison, and if a second passes."""
        distances = np.linspace(1, 1.2, 2001)
        factors = self._compute_factor(self.input_scale * distances**2)
        passing_factor = np.median(self._compute_factor(self.input_scale * np.linspace(0, 1, 1001) ** 2))
        single_distance, paired_distance = (
            distances[np.argmax(self.compute_bit(factors * other) < 0.5)]
            for other in (factors, passing_factor)
        )
        return float(single_distance), float(paired_distance)


@dataclass(frozen=True)
class _SquaringSchedule:
    nonmatch_interval: Interval
    match_interval: Interval
    steps: tuple[tuple[float, float], ...]
    """Each iteration's center, and the divisor that normalizes its result."""

    @property
    def ripple(self) -> float:
        gap = abs(sum(self.nonmatch_interval) - sum(self.match_interval)) / 2
        return (
            max(
                self.nonmatch_interval[1] - self.nonmatch_interval[0],
                self.match_interval[1] - self.match_interval[0],
            )
            / gap
            if gap
            else np.inf
        )

    def compute_constants(self, output_scale: float) -> tuple[float, tuple[float, ...]]:
        """Merge all divisors into one input scale, so that an iteration costs only one level."""
        scale, centers = output_scale, []
        for center, divisor in reversed(self.steps):
            scale = (scale / divisor) ** 0.5
            centers.append(center * scale)
        return scale, tuple(reversed(centers))


def _iterate_squaring(x: Floats, centers: Sequence[float]) -> Floats:
    for center in centers:
        x = (x - center) ** 2
    return x


def _compute_interval_image(interval: Interval, center: float) -> Interval:
    low, high = sorted((end - center) ** 2 for end in interval)
    return (0.0 if interval[0] <= center <= interval[1] else low), high


def _enumerate_schedules(
    nonmatch_interval: Interval, match_interval: Interval, iteration_count: int
) -> Iterator[_SquaringSchedule]:
    for order in itertools.product((0, 1), repeat=iteration_count):
        intervals, steps = [nonmatch_interval, match_interval], []
        for interval_index in order:
            center = sum(intervals[interval_index]) / 2
            images = [_compute_interval_image(interval, center) for interval in intervals]
            divisor = max(high for _, high in images)
            intervals = [(low / divisor, high / divisor) for low, high in images]
            steps.append((center, divisor))
        yield _SquaringSchedule(intervals[0], intervals[1], tuple(steps))


def design_comparator(
    *,
    comparison_iterations: int,
    min_nonmatch_distance: float,
    max_nonmatch_indicator: float,
    reduction_iterations: int,
    nonmatch_sum_interval: Interval,
    max_match_sum: float,
) -> Comparator:
    """Search for the iteration centers that best separate non-matches from matches.

    After `comparison_iterations`, a distance above `min_nonmatch_distance` has an indicator of at most
    `max_nonmatch_indicator` units, and a distance below 1 has at least one unit. After `reduction_iterations`
    more, a sum within `nonmatch_sum_interval` is a non-match, and a sum from 1 to `max_match_sum` is a match.
    """
    reduction = min(
        _enumerate_schedules(nonmatch_sum_interval, (1, max_match_sum), reduction_iterations),
        key=lambda schedule: schedule.ripple,
    )
    unit, reduction_centers = reduction.compute_constants(1.0)
    comparison = min(
        (
            schedule
            for schedule in _enumerate_schedules(
                (min_nonmatch_distance**2, _MAX_SUM_OF_SQUARES), (0, 1), comparison_iterations
            )
            if schedule.nonmatch_interval[1] < max_nonmatch_indicator * schedule.match_interval[0]
        ),
        key=lambda schedule: schedule.match_interval[1] / schedule.match_interval[0],
    )
    scale, comparison_centers = comparison.compute_constants(unit / comparison.match_interval[0])
    return Comparator(
        scale,
        comparison_centers,
        reduction_centers,
        nonmatch_value=sum(reduction.nonmatch_interval) / 2,
        match_value=sum(reduction.match_interval) / 2,
    )


SEARCH_COMPARATOR = design_comparator(
    comparison_iterations=9,
    min_nonmatch_distance=1.26,
    max_nonmatch_indicator=1e-8,
    reduction_iterations=6,
    nonmatch_sum_interval=(-0.02, 0.1),
    max_match_sum=64,
)
"""For Search: one bit from the sum of all indicators. Ten million non-matches still sum to a non-match."""

PER_RECORD_COMPARATOR = design_comparator(
    comparison_iterations=9,
    min_nonmatch_distance=1.2,
    max_nonmatch_indicator=1e-3,
    reduction_iterations=2,
    nonmatch_sum_interval=(-0.035, 0.035),
    max_match_sum=1.12,
)
"""For Verify and Identify: one bit per record. Indicators are not summed, so it needs fewer levels."""
