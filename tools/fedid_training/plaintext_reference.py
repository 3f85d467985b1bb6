"""The plaintext reference of the encrypted circuits, which computes their answers without encryption."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fedid_core.comparator import PER_RECORD_COMPARATOR, SEARCH_COMPARATOR, Floats
from fedid_core.rules.conditions import Condition, Scores
from fedid_core.rules.schema import FieldGrade, Finding, PersonField

BoolArray = NDArray[np.bool_]

_INDICATOR_SUM_GRID = np.linspace(0, float(SEARCH_COMPARATOR.compute_indicators([0.0])), 4097)
SEARCH_DECISION_THRESHOLD = float(
    _INDICATOR_SUM_GRID[np.argmax(SEARCH_COMPARATOR.compute_bit(_INDICATOR_SUM_GRID) > 0.5)]
)
"""A Search whose match indicators sum to at least this is a match or inconclusive, and not "no match"."""


def simulate_verify(condition: Condition, scores: Scores) -> BoolArray:
    """Return the decision of Verify, which is also that of Identify, for each pair."""
    return (
        PER_RECORD_COMPARATOR.compute_bit(
            PER_RECORD_COMPARATOR.compute_indicators(condition.compute_distances(scores))
        )
        > 0.5
    )


def compute_search_indicators(condition: Condition, scores: Scores) -> Floats:
    return SEARCH_COMPARATOR.compute_indicators(condition.compute_distances(scores))


def simulate_findings(grades: Sequence[FieldGrade], field: PersonField, scores: Scores) -> NDArray[np.str_]:
    """Return the `Finding` value of `field` for each pair."""
    field_grades = [grade for grade in grades if grade.field is field]
    pass_masks = [simulate_verify(grade.condition, scores) for grade in field_grades]
    return np.select(pass_masks, [grade.finding.value for grade in field_grades], Finding.DIFFERS.value)


def estimate_search_fpir(indicators: Floats, probabilities: Floats, record_count: int) -> float:
    """Return the probability that a Search of `record_count` independent non-mated records is not "no match".

    Each record contributes one of `indicators`, with the corresponding one of `probabilities`. Near misses
    add up, so the result is the tail of a compound Poisson sum, computed by Panjer's recursion. Indicators
    that are too small for its grid contribute their mean absolute value, because a sum that drifts below zero
    also makes the answer inconclusive.
    """
    step_count = 128
    grid = abs(indicators) / SEARCH_DECISION_THRESHOLD * step_count
    is_small = grid < 0.5
    remaining_steps = step_count - record_count * float(grid[is_small] @ probabilities[is_small])
    sizes = np.minimum(np.rint(grid[~is_small]), step_count).astype(int)
    expected_counts = record_count * np.bincount(sizes, probabilities[~is_small], step_count + 1)
    sum_probabilities = np.zeros(int(np.ceil(max(remaining_steps, 0))))
    sum_probabilities[:1] = np.exp(-expected_counts.sum())
    weighted = np.arange(step_count + 1) * expected_counts
    for total in range(1, len(sum_probabilities)):
        sum_probabilities[total] = weighted[total:0:-1] @ sum_probabilities[:total] / total
    return 1 - float(sum_probabilities.sum())
