"""The arithmetic of a rule, as sums of squares over scores. It is the circuit's plaintext reference.

A *term* is a weighted sum of scores, minus a centre. A *comparison* passes when the squares of its terms sum
to less than 1, so it is a conjunction of terms that costs one chain of squaring iterations. A *condition* is
one comparison, or two that must both pass, which cost two chains.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field

from fedid_core.comparator import CLEAR_NONMATCH_DISTANCE, MAX_DISTANCE, Floats, Interval

NO_PHOTO = "no_photo"
"""A score that is 1 for a record without a photo, and otherwise 0. The matcher knows it in plaintext."""

Scores = Mapping[str, ArrayLike]
"""Scores keyed by name. The arrays must broadcast against each other."""

# With this radius, one term covers every margin from -1.7 to 0.7.
_THRESHOLD_RADIUS = 0.375


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Term(FrozenModel):
    weights: dict[str, float]
    """Keyed by score name."""
    centre: float

    @classmethod
    def from_range(cls, weights: Mapping[str, float], low: float, high: float) -> "Term":
        """Build a term that, on its own, passes when the weighted sum is between `low` and `high`."""
        radius = (high - low) / 2
        scaled_weights = {name: weight / radius for name, weight in weights.items()}
        return cls(weights=scaled_weights, centre=low / radius + 1)

    @classmethod
    def from_threshold(cls, weights: Mapping[str, float], threshold: float) -> "Term":
        """Build the paper's threshold test. The weighted sum minus `threshold` must be in [-1.7, 0.7]."""
        return cls.from_range(weights, threshold, threshold + 2 * _THRESHOLD_RADIUS)

    def compute_value(self, scores: Scores) -> Floats:
        return np.asarray(
            sum(weight * np.asarray(scores[name]) for name, weight in self.weights.items()) - self.centre
        )


Comparison = Annotated[tuple[Term, ...], Field(min_length=1)]


def compute_distance(comparison: Sequence[Term], scores: Scores) -> Floats:
    return np.asarray(np.sqrt(sum(term.compute_value(scores) ** 2 for term in comparison)))


class Condition(FrozenModel):
    comparisons: Annotated[tuple[Comparison, ...], Field(min_length=1, max_length=2)]

    @classmethod
    def from_comparisons(cls, *comparisons: Sequence[Term]) -> "Condition":
        return cls(comparisons=tuple(map(tuple, comparisons)))

    @property
    def score_names(self) -> set[str]:
        return {name for comparison in self.comparisons for term in comparison for name in term.weights}

    def compute_distances(self, scores: Scores) -> list[Floats]:
        """Return one array of distances for each comparison."""
        return [compute_distance(comparison, scores) for comparison in self.comparisons]

    def compute_margin(self, scores: Scores) -> Floats:
        """Return a value that is positive where the condition holds. The soft band uses the same units."""
        return np.asarray(1 - np.max(np.broadcast_arrays(*self.compute_distances(scores)), axis=0))

    def check_range(self, ranges: Mapping[str, Interval]) -> None:
        """Raise ValueError unless the comparator is accurate for all scores in `ranges`, and for zeros."""
        names = sorted(self.score_names)
        if unknown := set(names) - set(ranges):
            raise ValueError(f"the scores {sorted(unknown)} are not declared")
        # A sum of squares is convex, so it is largest at a corner of the ranges.
        corners = np.array([[0.0] * len(names), *itertools.product(*(ranges[name] for name in names))])
        for distances in self.compute_distances(dict(zip(names, corners.T, strict=True))):
            if distances[0] < CLEAR_NONMATCH_DISTANCE:
                raise ValueError(
                    "a threshold is so low that an empty slot, which scores 0, is not a clear non-match: "
                    f"its distance is {distances[0]:.3f}, and the minimum is {CLEAR_NONMATCH_DISTANCE}"
                )
            if distances.max() > MAX_DISTANCE:
                raise ValueError(
                    f"scores can lie further than {MAX_DISTANCE} radii from a threshold's centre: "
                    f"up to {distances.max():.3f}"
                )
