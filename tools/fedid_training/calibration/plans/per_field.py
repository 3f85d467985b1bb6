"""Calibration plans and field grades for the per-field scheme."""

from collections.abc import Callable, Sequence

from fedid_core.rules.conditions import NO_PHOTO, Condition, Term
from fedid_core.rules.schema import FieldGrade, Finding, Mode, PersonField
from fedid_models.biographic.fields import conditions
from fedid_models.bundles.manifest import BundleManifest
from fedid_models.schemes.interface import FACE_SCORE
from fedid_models.schemes.per_field import FUSED_PLANE, PerFieldScheme
from fedid_training.calibration import objectives
from fedid_training.calibration.objectives import (
    CalibrationGoals,
    CalibrationObjective,
    CalibrationPlan,
    ConditionFamily,
    DetailsPairKind,
    ErrorRateConstraint,
    FacePairKind,
)
from fedid_training.calibration.plans import lead_modes
from fedid_training.calibration.term_builders import (
    build_threshold_term,
    compute_min_max_weights,
    compute_remaining_distance,
)

_STRICTNESS_LEVELS = (0.0, 0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 1.0)
_MAX_FACE_THRESHOLD = 0.8
# In a comparison with other terms, a perfect score has at most this distance, which leaves them a margin.
_SHARED_TERM_TOP_SCORE_DISTANCE = 0.5
# A gallery may have this many records without a photo before their reviews reach the target review rate.
_MAX_RECORDS_WITHOUT_PHOTO = 50
# Few synthetic people have a new family name, so calibration would underweight missing them. Real files have
# more of them.
_NAME_CHANGE_POSITIVES = ((DetailsPairKind.NEW_FAMILY_NAME, 0.05),)
# Most non-mated pairs that pass share a given name and have no birth date. With these terms, a date typo or a
# missing date uses 90% of the margin. A new family name with the exact date passes, and those pairs don't.
_SINGLE_DISCREPANCY_TERMS = [
    Term.from_range({"name": 1.0}, 0.47, 1.63),
    Term.from_range({"birth_date_near": 1.0}, 0.808, 1.258),
]


class PerFieldPlanner:
    def __init__(self, scheme: PerFieldScheme) -> None:
        self._scores = scheme.scores
        self._details_ranking_weights = scheme.details_ranking_weights

    def build_calibration_plans(
        self, manifest: BundleManifest, goals: CalibrationGoals
    ) -> dict[Mode, CalibrationPlan]:
        fused = build_threshold_term(
            {FUSED_PLANE: 1.0},
            goals.close_face_threshold,
            self._scores,
            top_score_distance=_SHARED_TERM_TOP_SCORE_DISTANCE,
        )
        return {
            Mode.SCORE: self._build_multimodal_plan(
                compute_min_max_weights(manifest, self._details_ranking_weights), goals
            ),
            Mode.FEATURE: self._build_multimodal_plan({FUSED_PLANE: 1.0}, goals, fused),
            Mode.FACE: self._build_face_plan(goals),
            Mode.BIOGRAPHIC: self._build_biographic_plan(goals),
            **lead_modes.build_lead_plans(self._scores, goals),
        }

    def build_grades(self, goals: CalibrationGoals) -> tuple[FieldGrade, ...]:
        face_terms = {
            Finding.MISSING: Term.from_range({NO_PHOTO: 1.0}, 0.5, 1.5),
            Finding.AGREES: self._build_face_term(goals.face_gate_threshold),
            Finding.CLOSE: self._build_face_term(goals.close_face_threshold),
        }
        return (
            *(
                FieldGrade(
                    field=PersonField.FACE, finding=finding, condition=Condition.from_comparisons([term])
                )
                for finding, term in face_terms.items()
            ),
            *conditions.DETAILS_GRADES,
        )

    def _build_multimodal_plan(
        self, ranking_weights: dict[str, float], goals: CalibrationGoals, *extra_face_terms: Term
    ) -> CalibrationPlan:
        """The face and the details must both agree. `extra_face_terms` are added to the face comparison."""
        targets, face_gate_threshold = goals.targets, goals.face_gate_threshold
        match_constraints = [
            objectives.build_nonmated_constraint(targets),
            objectives.build_stolen_details_constraint(targets),
            objectives.build_lookalike_constraint(targets),
        ]
        search_terms = [conditions.build_search_terms(strictness) for strictness in _STRICTNESS_LEVELS] + [
            _SINGLE_DISCREPANCY_TERMS
        ]
        verify_terms = [conditions.build_verify_terms(strictness) for strictness in _STRICTNESS_LEVELS]
        review_terms = [conditions.build_review_terms(strictness) for strictness in _STRICTNESS_LEVELS]
        review_constraints = [
            ErrorRateConstraint(
                FacePairKind.NONMATED, DetailsPairKind.COPIED, targets.stolen_details_review_rate
            ),
            ErrorRateConstraint(FacePairKind.ENROLLED_PHOTO, DetailsPairKind.NONMATED, targets.review_rate),
            ErrorRateConstraint(
                FacePairKind.NO_PHOTO,
                DetailsPairKind.NONMATED,
                targets.review_rate / _MAX_RECORDS_WITHOUT_PHOTO,
            ),
        ]
        min_threshold = goals.close_face_threshold / 2  # This is only the lower bound of the threshold sweep.
        search_review_families = [
            self._build_one_comparison_family(terms, min_threshold) for terms in review_terms
        ]
        verify_review_terms = map(conditions.build_verify_review_terms, _STRICTNESS_LEVELS[::2])
        verify_review_families = [
            self._build_two_comparison_family(terms, min_threshold, allow_missing_photo=True)
            for terms in verify_review_terms
        ]
        return CalibrationPlan(
            ranking_weights,
            verify=CalibrationObjective(
                [
                    self._build_two_comparison_family(terms, face_gate_threshold, extra_face_terms)
                    for terms in verify_terms
                ],
                [*match_constraints, *objectives.build_false_details_constraints(targets)],
            ),
            # In a single comparison, weaker details would need a higher face score, and twice as many people
            # in FG-NET would be missed.
            search=CalibrationObjective(
                [
                    self._build_two_comparison_family(terms, face_gate_threshold, extra_face_terms)
                    for terms in search_terms
                ],
                match_constraints,
                targets.search_fpir,
                extra_positive_weights=_NAME_CHANGE_POSITIVES,
            ),
            verify_review=CalibrationObjective(verify_review_families, review_constraints),
            search_review=CalibrationObjective(
                search_review_families, review_constraints, targets.review_rate
            ),
        )

    def _build_face_plan(self, goals: CalibrationGoals) -> CalibrationPlan:
        def build_families(min_threshold: float) -> list[ConditionFamily]:
            return [
                ConditionFamily(
                    lambda threshold: Condition.from_comparisons([self._build_face_term(threshold)]),
                    None,
                    (min_threshold, _MAX_FACE_THRESHOLD),
                )
            ]

        targets = goals.targets
        match = CalibrationObjective(
            build_families(goals.face_gate_threshold),
            [objectives.build_nonmated_constraint(targets)],
            targets.search_fpir,
        )
        review_constraint = ErrorRateConstraint(
            FacePairKind.NONMATED, DetailsPairKind.NONMATED, targets.review_rate
        )
        review = CalibrationObjective(
            build_families(goals.close_face_threshold), [review_constraint], targets.review_rate
        )
        return CalibrationPlan({FACE_SCORE: 1.0}, match, match, review, review)

    def _build_biographic_plan(self, goals: CalibrationGoals) -> CalibrationPlan:
        def build_families(build: Callable[[float], Condition]) -> list[ConditionFamily]:
            return [
                ConditionFamily.from_condition(condition, condition)
                for condition in map(build, _STRICTNESS_LEVELS)
            ]

        targets = goals.targets
        # These conditions reject relatives at every strictness, so relatives need no constraint.
        match_constraints = [objectives.build_nonmated_constraint(targets)]
        review_constraint = ErrorRateConstraint(
            FacePairKind.NONMATED, DetailsPairKind.NONMATED, targets.review_rate
        )
        # No face score narrows this review, so the safety factor is cancelled. It would lose many true
        # matches to save few reviews.
        review = CalibrationObjective(
            build_families(conditions.build_biographic_review),
            [review_constraint],
            targets.review_rate * targets.safety,
        )
        verify = CalibrationObjective(
            build_families(conditions.build_biographic_verify),
            [*match_constraints, *objectives.build_false_details_constraints(targets)],
        )
        verify_reviews = build_families(
            lambda level: Condition.from_comparisons(conditions.build_verify_review_terms(level))
        )
        # In a large gallery, a namesake's birth date too often differs by only one digit.
        searches = build_families(conditions.build_biographic_search) + build_families(
            conditions.build_exact_date_search
        )
        search = CalibrationObjective(searches, match_constraints, targets.search_fpir)
        return CalibrationPlan(
            self._details_ranking_weights,
            verify,
            search,
            CalibrationObjective(verify_reviews, [review_constraint]),
            review,
        )

    def _build_two_comparison_family(
        self,
        details_terms: Sequence[Term],
        min_threshold: float,
        extra_face_terms: Sequence[Term] = (),
        allow_missing_photo: bool = False,
    ) -> ConditionFamily:
        """Return conditions with one comparison for the face and another for the details."""

        def build_condition(threshold: float) -> Condition:
            return Condition.from_comparisons(
                [self._build_face_term(threshold, extra_face_terms, allow_missing_photo), *extra_face_terms],
                details_terms,
            )

        return ConditionFamily(
            build_condition, Condition.from_comparisons(details_terms), (min_threshold, _MAX_FACE_THRESHOLD)
        )

    def _build_one_comparison_family(
        self, details_terms: Sequence[Term], min_threshold: float
    ) -> ConditionFamily:
        """Return conditions for a Search's review, which needs one comparison to allow a missing photo."""

        def build_condition(threshold: float) -> Condition:
            return Condition.from_comparisons(
                [self._build_face_term(threshold, details_terms, allow_missing_photo=True), *details_terms]
            )

        return ConditionFamily(
            build_condition, Condition.from_comparisons(details_terms), (min_threshold, _MAX_FACE_THRESHOLD)
        )

    def _build_face_term(
        self, threshold: float, other_terms: Sequence[Term] = (), allow_missing_photo: bool = False
    ) -> Term:
        distance_limits = (
            (compute_remaining_distance(other_terms, self._scores), _SHARED_TERM_TOP_SCORE_DISTANCE)
            if other_terms
            else ()
        )
        term = build_threshold_term({FACE_SCORE: 1.0}, threshold, self._scores, *distance_limits)
        if not allow_missing_photo:
            return term
        # A record without a photo has a face score of 0, and this weight moves it to the term's center.
        return Term(weights=term.weights | {NO_PHOTO: term.centre}, centre=term.centre)
