"""Calibration plans for the single-vector scheme, which grades no fields."""

from collections.abc import Mapping

import numpy as np

from fedid_core.rules.conditions import Condition, Term
from fedid_core.rules.schema import FAMILY_NAME_SCORE, FieldGrade, Mode
from fedid_models.bundles.manifest import BundleManifest
from fedid_models.schemes.claim_probes import BIRTH_CONFLICT_SCORE
from fedid_models.schemes.interface import FACE_SCORE
from fedid_models.schemes.single_vector import TEXT_PLANES, SingleVectorScheme
from fedid_training.calibration import objectives
from fedid_training.calibration.objectives import (
    CalibrationGoals,
    CalibrationObjective,
    CalibrationPlan,
    ConditionFamily,
)
from fedid_training.calibration.term_builders import build_threshold_term, compute_min_max_weights

_FAMILY_NAME_RADIUS = 0.35


class SingleVectorPlanner:
    def __init__(self, scheme: SingleVectorScheme) -> None:
        self._scores, self._has_claim_scores = scheme.scores, scheme.has_claim_scores
        self._details_ranking_weights = scheme.details_ranking_weights

    def build_calibration_plans(
        self, manifest: BundleManifest, goals: CalibrationGoals
    ) -> dict[Mode, CalibrationPlan]:
        targets, face_gate = (
            goals.targets,
            [build_threshold_term({FACE_SCORE: 1.0}, goals.face_gate_threshold, self._scores)],
        )

        def build_weighted_sum_plan(
            weights: dict[str, float],
            constraints: list[objectives.ErrorRateConstraint],
            *face_gates: list[Term],
        ) -> CalibrationPlan:
            family = self._build_threshold_family(weights, *face_gates)
            objective = CalibrationObjective(
                [family], [objectives.build_nonmated_constraint(targets), *constraints], targets.search_fpir
            )
            if not self._has_claim_scores or not weights.keys() & TEXT_PLANES:
                return CalibrationPlan(weights, objective, objective)
            # Verify must confirm each field separately, which a threshold on one weighted sum cannot do.
            claim_families = [
                ConditionFamily.from_condition(
                    Condition.from_comparisons(terms, face_gate), Condition.from_comparisons(terms)
                )
                if face_gates
                else self._build_threshold_family(weights, terms)
                for terms in _list_claim_comparisons()
            ]
            return CalibrationPlan(
                weights,
                CalibrationObjective(
                    claim_families,
                    [*objective.constraints, *objectives.build_false_details_constraints(targets)],
                ),
                objective,
            )

        return {
            Mode.SCORE: build_weighted_sum_plan(
                compute_min_max_weights(manifest, self._details_ranking_weights),
                [objectives.build_lookalike_constraint(targets)],
                face_gate,
            ),
            Mode.FEATURE: build_weighted_sum_plan(
                {"fused_first": 0.5, "fused_second": 0.5},
                [objectives.build_lookalike_constraint(targets)],
                face_gate,
            ),
            Mode.FACE: build_weighted_sum_plan(
                {FACE_SCORE: 1.0}, [objectives.build_stolen_details_constraint(targets)]
            ),
            Mode.BIOGRAPHIC: build_weighted_sum_plan(
                self._details_ranking_weights, objectives.build_relative_constraints(targets)
            ),
        }

    def build_grades(self, goals: CalibrationGoals) -> tuple[FieldGrade, ...]:
        return ()

    def _build_threshold_family(
        self, weights: Mapping[str, float], *extra_comparisons: list[Term]
    ) -> ConditionFamily:
        details_term = Term(weights=self._details_ranking_weights, centre=self._scores["biographic"].range[1])
        return ConditionFamily(
            lambda threshold: Condition.from_comparisons(
                [build_threshold_term(weights, threshold, self._scores)], *extra_comparisons
            ),
            Condition.from_comparisons([details_term]) if weights.keys() & TEXT_PLANES else None,
            (0.0, sum(weight * self._scores[name].range[1] for name, weight in weights.items())),
        )


def _list_claim_comparisons() -> list[list[Term]]:
    """Return the candidate comparisons with which Verify tests the name and the birth date."""
    return [
        [
            Term.from_range(
                {FAMILY_NAME_SCORE: 1.0}, min_name_score, min_name_score + 2 * _FAMILY_NAME_RADIUS
            ),
            Term.from_range({BIRTH_CONFLICT_SCORE: 1.0}, -max_conflict, 0.4),
        ]
        for min_name_score in np.arange(0.16, 0.33, 0.02).round(2).tolist()
        for max_conflict in (0.28, 0.32, 0.36)
    ]
