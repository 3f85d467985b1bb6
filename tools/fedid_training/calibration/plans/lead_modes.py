"""Calibration plans for the `alias` and `impostor` modes of the per-field scheme.

Every non-mated pair satisfies half of each rule: the details differ, or the face differs. Each rule is
therefore a single comparison. With two, the small outputs of the other half would add up over a gallery.
"""

from collections.abc import Mapping

from fedid_core.rules.conditions import Condition, Term
from fedid_core.rules.schema import Mode, ScoreDefinition
from fedid_models.schemes.interface import FACE_SCORE
from fedid_training.calibration.objectives import (
    CalibrationGoals,
    CalibrationObjective,
    CalibrationPlan,
    ConditionFamily,
    DetailsPairKind,
    ErrorRateConstraint,
    FacePairKind,
)
from fedid_training.calibration.term_builders import build_threshold_term, compute_remaining_distance

# A record without a name has a `name_known` of 0.5, which raises the sum above the conflict range. A missing
# birth date scores like one that agrees. The sum is 1.3 for full agreement, and about 0.9 for a new family
# name or a date typo. It is 0.3 for a false name, at most 0.4 for nearly every false birth date, and about
# -0.9 for both.
_AGREEMENT_WEIGHTS = {"name": 1.0, "birth_date": 1.5, "name_known": -1.2}
_DETAILS_CONFLICT_TERM = Term.from_range(_AGREEMENT_WEIGHTS, -1.6, 0.62)
# An alias that keeps a name or a birth date is nearer the boundary of `_DETAILS_CONFLICT_TERM`, so it would
# need a higher face score. Adding a fraction of the agreement sum to the face term compensates for that.
_ALIAS_FACE_WEIGHTS = {FACE_SCORE: 1.0} | {name: 0.08 * weight for name, weight in _AGREEMENT_WEIGHTS.items()}
# The radius is large enough for the enrolled photo itself to pass when the details only just conflict.
_ALIAS_RADIUS = 0.44

# Non-mated face scores are about 0.03 +/- 0.09.
_NONMATED_FACE_TERM = Term.from_range({FACE_SCORE: 1}, -0.3, 0.36)
# Only the birth date distinguishes a victim from a namesake or a parent, so a typo in it lowers the sum as
# much as a different given name does.
_SAME_DETAILS_WEIGHTS = {"name_evidence": 1.0, "birth_date_near": 2.4}

# The fraction of relatives at one address that may be reported as impostors. Few applicants have one.
_MAX_RELATIVE_LEAD_RATE = 0.1
# Only the face score limits false `alias` leads, and too few face pairs are measured for larger galleries.
_MAX_ALIAS_GALLERY_SIZE = 1_000_000


def build_lead_plans(
    scores: Mapping[str, ScoreDefinition], goals: CalibrationGoals
) -> dict[Mode, CalibrationPlan]:
    rate = goals.targets.lead_rate
    honest_constraint = ErrorRateConstraint(FacePairKind.MATED, DetailsPairKind.GENUINE, rate)

    def build_alias_condition(threshold: float) -> Condition:
        return Condition.from_comparisons(
            [
                Term.from_range(_ALIAS_FACE_WEIGHTS, threshold, threshold + 2 * _ALIAS_RADIUS),
                _DETAILS_CONFLICT_TERM,
            ]
        )

    def build_same_details_term(threshold: float) -> Term:
        return build_threshold_term(
            _SAME_DETAILS_WEIGHTS,
            threshold,
            scores,
            compute_remaining_distance([_NONMATED_FACE_TERM], scores),
        )

    def build_impostor_condition(threshold: float) -> Condition:
        return Condition.from_comparisons([_NONMATED_FACE_TERM, build_same_details_term(threshold)])

    min_threshold, max_threshold = 2.6, 3.3
    alias_families = [
        ConditionFamily(
            build_alias_condition,
            Condition.from_comparisons([Term.from_range(_AGREEMENT_WEIGHTS, 0.3, 2.3)]),
            (0.32, 0.75),
        )
    ]
    impostor_families = [
        ConditionFamily(
            build_impostor_condition,
            Condition.from_comparisons([build_same_details_term(min_threshold)]),
            (min_threshold, max_threshold),
        )
    ]
    relative_constraints = [
        ErrorRateConstraint(FacePairKind.NONMATED, kind, _MAX_RELATIVE_LEAD_RATE)
        for kind in (DetailsPairKind.TWIN, DetailsPairKind.PARENT)
    ]
    objectives = {
        Mode.ALIAS: CalibrationObjective(
            alias_families,
            [honest_constraint],
            rate,
            (FacePairKind.MATED, DetailsPairKind.FALSE_NAME),
            max_gallery_size=_MAX_ALIAS_GALLERY_SIZE,
        ),
        Mode.IMPOSTOR: CalibrationObjective(
            impostor_families,
            [honest_constraint, *relative_constraints],
            rate,
            (FacePairKind.NONMATED, DetailsPairKind.RETYPED),
        ),
    }
    return {mode: CalibrationPlan({}, objective, objective) for mode, objective in objectives.items()}
