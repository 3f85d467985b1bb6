"""A rate with its 95% confidence interval."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binomtest

_BOOTSTRAP_RESAMPLE_COUNT = 500


@dataclass(frozen=True)
class RateEstimate:
    value: float
    lower_bound: float
    upper_bound: float
    trial_count: int

    @classmethod
    def from_trials(
        cls, event_counts: ArrayLike, trial_counts: ArrayLike, person_ids: ArrayLike
    ) -> "RateEstimate":
        """Estimate the rate from each probe's event count, trial count and person id.

        One person's trials are not independent, so the interval is a bootstrap over people. That interval has
        zero width when there are no events, so it is widened to include the exact binomial interval.
        """
        person_indices = np.unique(person_ids, return_inverse=True)[1]
        counts = np.array(
            [
                np.bincount(person_indices, np.broadcast_to(values, person_indices.shape))
                for values in (event_counts, trial_counts)
            ]
        )
        counts = counts[:, counts[1] > 0]
        random, person_count = np.random.default_rng(0), counts.shape[1]
        totals = np.array(
            [
                counts[:, random.integers(person_count, size=person_count)].sum(axis=1)
                for _ in range(_BOOTSTRAP_RESAMPLE_COUNT)
            ]
        )
        low, high = np.quantile(totals[:, 0] / totals[:, 1], (0.025, 0.975))
        event_count, trial_count = map(int, counts.sum(axis=1))
        exact = binomtest(event_count, trial_count).proportion_ci()
        return cls(
            event_count / trial_count, float(min(low, exact.low)), float(max(high, exact.high)), trial_count
        )

    def __str__(self) -> str:
        interval = f"{format_percent(self.lower_bound)} to {format_percent(self.upper_bound)}"
        return f"{format_percent(self.value)} ({interval})"


def format_percent(fraction: float) -> str:
    return f"{np.format_float_positional(100 * fraction, 3, fractional=False, trim='-')}%"
