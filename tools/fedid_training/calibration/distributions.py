"""The distribution of non-mated scores, with its tail extrapolated beyond the data."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedid_core.comparator import Floats, Interval
from fedid_training.encoded_dataset import ScoreTable

_BIN_COUNT = 2048
# `discretize_scores` emits a score each time the logarithm of the survival function falls by this much.
_LOG_SURVIVAL_STEP = 0.15
# The tail is fitted between these ranks of the highest scores. The scores above them are too noisy, and in
# real data some of them come from one person under two ids.
_TAIL_FIT_RANKS = (20, 600)


@dataclass(frozen=True, repr=False)
class ScorePopulation:
    """The face scores or the details scores of one kind of pair, as discrete values with probabilities."""

    scores: ScoreTable
    probabilities: Floats

    @classmethod
    def from_equally_likely(cls, scores: ScoreTable) -> "ScorePopulation":
        count = max(map(len, scores.values()), default=0)
        return cls(scores, np.full(count, 1 / max(count, 1)))


@dataclass(frozen=True)
class ScoreDistribution:
    bin_edges: Floats
    survival: Floats
    """The fraction of scores at or above each bin edge."""
    pair_count: int

    def extrapolate_tail(self) -> "ScoreDistribution":
        """Extend the tail as an exponential. Scores are bounded, so this overestimates the far tail."""
        min_rank, max_rank = _TAIL_FIT_RANKS
        rates = np.array([min(max_rank / self.pair_count, 0.2), min(min_rank / self.pair_count, 0.02)])
        fit_start, fit_end = np.interp(-rates, -self.survival, self.bin_edges)
        decay_length = max(fit_end - fit_start, self.bin_edges[1] - self.bin_edges[0]) / np.log(
            rates[0] / rates[1]
        )
        fitted = rates[1] * np.exp(-np.maximum(self.bin_edges - fit_end, 0) / decay_length)
        survival = np.where(self.bin_edges > fit_end, fitted, self.survival)
        return ScoreDistribution(self.bin_edges, np.append(survival[:-1], 0), self.pair_count)

    def discretize_scores(self) -> tuple[Floats, Floats]:
        """Return discrete scores and their probabilities. Scores are rounded up, which is conservative."""
        levels = np.floor(np.log(np.maximum(self.survival, 1e-300)) / _LOG_SURVIVAL_STEP)
        step_indices = np.flatnonzero(np.diff(levels, prepend=np.inf))
        return self.bin_edges[step_indices[1:]], -np.diff(self.survival[step_indices])

    def find_threshold(self, max_rate: float) -> float:
        """Return the lowest score that at most the fraction `max_rate` of pairs reaches."""
        return round(float(self.bin_edges[np.argmax(self.survival <= max_rate)]), 4)


class ScoreHistogram:
    """Counts scores incrementally, so that the matrix of all pairs is never in memory."""

    def __init__(self, score_range: Interval) -> None:
        self._score_range, self._counts = score_range, np.zeros(_BIN_COUNT)

    def get_bin_indices(self, scores: Floats) -> NDArray[np.intp]:
        low, high = self._score_range
        return ((scores - low) * (_BIN_COUNT / (high - low))).astype(np.intp).clip(0, _BIN_COUNT - 1)

    def add_scores(self, scores: Floats, counts: Floats | None = None) -> None:
        self._counts += np.bincount(self.get_bin_indices(scores), counts, _BIN_COUNT)

    def to_distribution(self) -> ScoreDistribution:
        counts_above = np.append(self._counts[::-1].cumsum()[::-1], 0)
        edges = np.linspace(*self._score_range, _BIN_COUNT + 1, dtype=np.float64)
        return ScoreDistribution(edges, counts_above / max(counts_above[0], 1), int(counts_above[0]))


def compute_upper_envelope(first: ScoreDistribution, *others: ScoreDistribution) -> ScoreDistribution:
    """Return the distribution whose survival function is the pointwise maximum of the arguments'."""
    distributions = (first, *others)
    return ScoreDistribution(
        first.bin_edges,
        np.max([distribution.survival for distribution in distributions], axis=0),
        min(distribution.pair_count for distribution in distributions),
    )
