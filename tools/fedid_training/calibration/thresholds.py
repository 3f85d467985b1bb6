"""Solves one mode's calibration plan. Every rate is computed with the circuit's plaintext reference."""

import bisect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedid.errors import FedidError, Reason
from fedid_core.comparator import Floats, Interval
from fedid_core.rules.conditions import Condition, Term
from fedid_core.rules.schema import MatchCriteria, Mode, ModeRule, ThresholdTier
from fedid_models.schemes.interface import FACE_SCORE
from fedid_training.calibration.objectives import (
    CalibrationObjective,
    CalibrationPlan,
    ConditionFamily,
    DetailsPairKind,
    ErrorRateTargets,
    FacePairKind,
)
from fedid_training.calibration.populations import PopulationEstimator
from fedid_training.encoded_dataset import ScoreTable, combine_scores
from fedid_training.plaintext_reference import (
    compute_search_indicators,
    estimate_search_fpir,
    simulate_verify,
)

GALLERY_SIZES = (20, 200, 1_000, 2_000, 5_000, 20_000, 200_000, 1_000_000, 10_000_000)

MAX_EXTRAPOLATION_FACTOR = 1000
"""A gallery size is omitted if it needs a rate below 1 / (this factor * the number of measured pairs)."""

MAX_MISS_RATE = 0.9
"""A gallery size is omitted if its mated searches miss more often, because "no match" would mean nothing."""

_THRESHOLD_STEP = 0.002
_DECIMAL_PLACES = 5


@dataclass(frozen=True)
class OperatingPoint:
    condition: Condition
    miss_rate: float
    cost: float
    """`miss_rate` plus the weighted miss rates of the objective's `extra_positive_weights`."""


@dataclass(frozen=True)
class ThresholdSolver:
    populations: PopulationEstimator
    score_ranges: Mapping[str, Interval]
    targets: ErrorRateTargets

    def solve_rule(
        self, mode: Mode, plan: CalibrationPlan
    ) -> tuple[ModeRule, OperatingPoint, dict[int, OperatingPoint]]:
        """Return the rule, its operating point for Verify, and those for Search by gallery size."""
        verify = self._find_operating_points(plan.verify, (1,), is_verify=True).get(1)
        if not verify:
            message = f"No threshold of `{mode.value}` meets the targets on this data. Look for one person "
            raise FedidError(Reason.FIELD_INVALID, message + "under two ids, or use a stronger model.")
        matches = self._find_operating_points(plan.search, GALLERY_SIZES)
        matches = {size: point for size, point in matches.items() if point.miss_rate <= MAX_MISS_RATE}
        reviews = self._find_operating_points(plan.search_review, tuple(matches))
        tiers = tuple(
            ThresholdTier(up_to=size, match=match.condition, review=_get_condition(reviews.get(size)))
            for size, match in matches.items()
        )
        review = _get_condition(self._find_operating_points(plan.verify_review, (1,), is_verify=True).get(1))
        criteria = MatchCriteria(match=verify.condition, review=review)
        return ModeRule(ranking=plan.ranking_weights, verify=criteria, search=tiers), verify, matches

    def _find_operating_points(
        self, objective: CalibrationObjective | None, gallery_sizes: tuple[int, ...], is_verify: bool = False
    ) -> dict[int, OperatingPoint]:
        """Return the lowest-cost operating point for each gallery size at which `objective` can be met."""
        if not objective:
            return {}
        best: dict[int, OperatingPoint] = {}
        for family in objective.families:
            sweep = _ThresholdSweep(family, self.score_ranges)
            condition, point = (
                sweep.find_next_condition(partial(self._meets_constraints, objective, family)),
                None,
            )
            for size in gallery_sizes:
                if condition and not is_verify:
                    condition = sweep.find_next_condition(
                        partial(self._meets_search_fpir, objective, family, size)
                    )
                if not condition:
                    break
                if not point or point.condition != condition:
                    point = self._build_operating_point(objective, family, condition)
                if size not in best or point.cost < best[size].cost:
                    best[size] = point
        return dict(sorted(best.items()))

    def _build_operating_point(
        self, objective: CalibrationObjective, family: ConditionFamily, condition: Condition
    ) -> OperatingPoint:
        faces, details = objective.positive_kinds
        miss_rate = 1 - self._compute_pass_rate(condition, family, faces, details)
        extra_costs = (
            weight * (1 - self._compute_pass_rate(condition, family, faces, kind))
            for kind, weight in objective.extra_positive_weights
        )
        return OperatingPoint(condition, miss_rate, miss_rate + sum(extra_costs))

    def _meets_constraints(
        self, objective: CalibrationObjective, family: ConditionFamily, condition: Condition
    ) -> bool:
        return all(
            self._compute_pass_rate(condition, family, constraint.face_kind, constraint.details_kind)
            <= constraint.max_rate / self.targets.safety
            for constraint in objective.constraints
        )

    def _meets_search_fpir(
        self,
        objective: CalibrationObjective,
        family: ConditionFamily,
        gallery_size: int,
        condition: Condition,
    ) -> bool:
        pair_counts = self.populations.impostor_pair_counts
        measured_pair_count = (pair_counts["faces"] if FACE_SCORE in condition.score_names else 1) * (
            pair_counts["details"] if family.details_condition else 1
        )
        if (
            gallery_size > objective.max_gallery_size
            or gallery_size / objective.max_search_fpir > MAX_EXTRAPOLATION_FACTOR * measured_pair_count
        ):
            return False
        scores, probabilities = self._compute_joint_scores(
            condition, family, FacePairKind.NONMATED, DetailsPairKind.NONMATED
        )
        indicators = np.broadcast_to(compute_search_indicators(condition, scores), probabilities.shape)
        return (
            estimate_search_fpir(indicators.ravel(), probabilities.ravel(), gallery_size)
            <= objective.max_search_fpir / self.targets.safety
        )

    def _compute_pass_rate(
        self,
        condition: Condition,
        family: ConditionFamily,
        face_kind: FacePairKind,
        details_kind: DetailsPairKind,
    ) -> float:
        scores, probabilities = self._compute_joint_scores(condition, family, face_kind, details_kind)
        return float((simulate_verify(condition, scores) * probabilities).sum())

    def _compute_joint_scores(
        self,
        condition: Condition,
        family: ConditionFamily,
        face_kind: FacePairKind,
        details_kind: DetailsPairKind,
    ) -> tuple[ScoreTable, Floats]:
        """Return the scores and probabilities of every combination of face scores and details scores.

        A modality that `condition` doesn't use is marginalized out.
        """
        modality_scores, probabilities = [], []
        for population in (
            self.populations.get_face_population(face_kind),
            self.populations.get_details_population(details_kind, family.details_condition),
        ):
            modality_scores.append(
                {name: values for name, values in population.scores.items() if name in condition.score_names}
            )
            probabilities.append(
                population.probabilities
                if modality_scores[-1]
                else population.probabilities.sum(keepdims=True)
            )
        columns = {name: values[:, None] for name, values in modality_scores[0].items()}
        return combine_scores(columns, modality_scores[1]), np.outer(*probabilities)


class _ThresholdSweep:
    """A cursor over a family's thresholds in increasing order. It only moves forward."""

    def __init__(self, family: ConditionFamily, score_ranges: Mapping[str, Interval]) -> None:
        self._family, self._score_ranges = family, score_ranges
        low, high = family.threshold_range
        self._thresholds = np.arange(low, max(high, low + _THRESHOLD_STEP / 2), _THRESHOLD_STEP).tolist()
        # At the lowest thresholds, an empty slot may not be a clear non-match, so those are skipped.
        self._threshold_index = next(
            (
                index
                for index, threshold in enumerate(self._thresholds)
                if self._is_valid_threshold(threshold)
            ),
            len(self._thresholds),
        )

    def find_next_condition(self, predicate: Callable[[Condition], bool]) -> Condition | None:
        """Advance to the first condition that satisfies `predicate`, and return it."""
        thresholds = self._thresholds
        if self._threshold_index < len(thresholds) and not predicate(
            self._build_condition(thresholds[self._threshold_index])
        ):
            self._threshold_index = bisect.bisect_left(
                thresholds,
                True,
                self._threshold_index + 1,
                key=lambda threshold: predicate(self._build_condition(threshold)),
            )
        is_valid = self._threshold_index < len(thresholds) and self._is_valid_threshold(
            thresholds[self._threshold_index]
        )
        return self._build_condition(thresholds[self._threshold_index]) if is_valid else None

    def _build_condition(self, threshold: float) -> Condition:
        return round_condition(self._family.build_condition(threshold))

    def _is_valid_threshold(self, threshold: float) -> bool:
        try:
            self._build_condition(threshold).check_range(self._score_ranges)
        except ValueError:
            return False
        return True


def round_condition(condition: Condition) -> Condition:
    """Round the weights and centers, so that `rules.json` is short enough to read."""

    def round_term(term: Term) -> Term:
        weights = {name: round(weight, _DECIMAL_PLACES) for name, weight in term.weights.items()}
        return Term(weights=weights, centre=round(term.centre, _DECIMAL_PLACES))

    return Condition.from_comparisons(
        *(list(map(round_term, comparison)) for comparison in condition.comparisons)
    )


def _get_condition(operating_point: OperatingPoint | None) -> Condition | None:
    return operating_point.condition if operating_point else None
