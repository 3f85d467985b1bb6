"""Builds every condition on names, birth dates and addresses. Calibration chooses only the `strictness`.

`strictness` ranges from 0, for Verify and small galleries, to 1, which has the lowest false match rate. The
thresholds were fitted on FEBRL, on historical_50k and on identities generated with Faker. Each radius is near
the minimum that keeps its comparison within `MAX_DISTANCE`.
"""

import math

from fedid_core.rules.conditions import Condition, Term
from fedid_core.rules.schema import FAMILY_NAME_SCORE, FieldGrade, Finding, PersonField
from fedid_models.biographic.fields.birth_date import DATE_COMPONENT_COUNT, MAX_DATE_TYPOS
from fedid_models.biographic.fields.claimed_name import GIVEN_NAME_SCORE

DETAILS_RANKING_WEIGHTS = {"name_evidence": 0.65, "details_evidence": 1.0, "address": 0.2}
"""The weighted sum that best ranks records by their details. A full match scores 1.85."""

_NAME_MATCH_THRESHOLD = 0.47
_NAME_RADIUS = 0.6

# The minimum score at which each claimed name verifies when the other matches, at strictness 0 and 1.
_GIVEN_NAME_THRESHOLDS = (0.25, 0.3)
_FAMILY_NAME_THRESHOLDS = (0.52, 0.66)
_CLAIMED_NAME_RADIUS = 0.69


def _interpolate_threshold(loosest: float, strictest: float, strictness: float) -> float:
    return loosest + (strictest - loosest) * strictness


def _build_threshold_term(weights: dict[str, float], threshold: float, radius: float) -> Term:
    return Term.from_range(weights, threshold, threshold + 2 * radius)


def _build_exact_date_term() -> Term:
    """Return a term whose distance is 0.25 for equal dates, plus 1 for each component that differs."""
    return _build_threshold_term({"birth_date": DATE_COMPONENT_COUNT}, DATE_COMPONENT_COUNT - 0.75, 1.0)


def _build_date_typo_term(center: float, radius: float) -> Term:
    return Term.from_range(
        {"birth_date_near": MAX_DATE_TYPOS},
        MAX_DATE_TYPOS - center - radius,
        MAX_DATE_TYPOS - center + radius,
    )


def _build_near_date_term(strictness: float) -> Term:
    """One typo, or a missing date, uses part of the comparison's margin. Two typos are a clear non-match."""
    return _build_date_typo_term(_interpolate_threshold(0.3, 0.0, strictness), 1.35)


def _build_name_terms(strictness: float, radius: float = _CLAIMED_NAME_RADIUS) -> list[Term]:
    """Require both claimed names to match. A weak match on one leaves less margin for the other."""
    thresholds = {GIVEN_NAME_SCORE: _GIVEN_NAME_THRESHOLDS, FAMILY_NAME_SCORE: _FAMILY_NAME_THRESHOLDS}
    return [
        _build_threshold_term({score: 1}, _interpolate_threshold(*limits, strictness), radius)
        for score, limits in thresholds.items()
    ]


def build_verify_terms(strictness: float = 0) -> list[Term]:
    """Return terms that accompany a face: both names match and the birth dates do not differ.

    The three terms use the whole range of one comparison.
    """
    # Three terms fit the comparator's range only with a flatter term for the birth date: 0.5 for equal dates,
    # plus 0.73 for each component that differs. The name terms are scaled to the remaining margin.
    offset, step = 0.5, 0.73
    birth_date = Term(
        weights={"birth_date": step * DATE_COMPONENT_COUNT}, centre=step * DATE_COMPONENT_COUNT + offset
    )
    scale = math.sqrt(1 - offset**2)
    name_terms = [
        Term(
            weights={score: scale * weight for score, weight in term.weights.items()},
            centre=scale * term.centre,
        )
        for term in _build_name_terms(strictness)
    ]
    return [*name_terms, birth_date]


def build_verify_review_terms(strictness: float) -> list[Term]:
    """Like `build_review_terms`, but a given name and a birth date suffice, as after a family name change."""
    weights = {GIVEN_NAME_SCORE: 0.45, FAMILY_NAME_SCORE: 0.25, "details_evidence": 1.0}
    return [_build_threshold_term(weights, _interpolate_threshold(0.68, 1.2, strictness), 0.75)]


def build_search_terms(strictness: float) -> list[Term]:
    """Return terms that accompany a face: the names match and the birth dates differ by at most one typo.

    Above a `strictness` of 0.5, both names must match, and a common name needs the exact birth date.
    """
    if strictness <= 0.5:
        name = _build_threshold_term(
            {"name": 1},
            _interpolate_threshold(_NAME_MATCH_THRESHOLD - 0.02, 0.62, 2 * strictness),
            _NAME_RADIUS,
        )
    else:
        name = _build_threshold_term(
            {"name_evidence": 1}, _interpolate_threshold(0.6, 0.78, 2 * strictness - 1), _NAME_RADIUS
        )
    return [name, _build_near_date_term(strictness)]


def build_review_terms(strictness: float) -> list[Term]:
    """Require enough matching details for manual review, whatever conflicts. A full match sums to 1.6."""
    return [
        _build_threshold_term(
            {"name_evidence": 0.6, "details_evidence": 1}, _interpolate_threshold(0.7, 1.35, strictness), 0.7
        )
    ]


def build_biographic_review(strictness: float) -> Condition:
    """Weight the address more, because unrelated people share it far less than a given name and birthday."""
    weights = {"name_evidence": 0.86, "weighted_details": 0.66, "address": 0.43, "birth_date_near": 0.24}
    # Full agreement sums to about 2.15.
    return Condition.from_comparisons(
        [_build_threshold_term(weights, _interpolate_threshold(1.15, 1.95, strictness), 0.8)]
    )


def _build_biographic_condition(birth_date_term: Term, min_evidence: float, strictness: float) -> Condition:
    """Require matching given names, compatible birth dates, and about two of the three other fields."""
    given = _build_threshold_term({"given_name": 1}, _interpolate_threshold(0.5, 0.6, strictness**2), 0.66)
    weights = {"name_evidence": 0.6, FAMILY_NAME_SCORE: 0.25, "weighted_details": 1.0}
    # `strictness` is squared, because the first small steps already reject most non-mated pairs.
    evidence = _build_threshold_term(weights, _interpolate_threshold(min_evidence, 1.45, strictness**2), 1.4)
    return Condition.from_comparisons([given], [birth_date_term, evidence])


def build_biographic_verify(strictness: float) -> Condition:
    """Like `build_exact_date_search`, but the family name must match too."""
    given = _build_threshold_term({"given_name": 1}, _interpolate_threshold(0.48, 0.58, strictness**2), 0.83)
    family = _build_threshold_term(
        {FAMILY_NAME_SCORE: 1}, _interpolate_threshold(*_FAMILY_NAME_THRESHOLDS, strictness) - 0.06, 0.79
    )
    return Condition.from_comparisons([given, family], build_exact_date_search(strictness).comparisons[1])


def build_exact_date_search(strictness: float) -> Condition:
    return _build_biographic_condition(_build_exact_date_term(), 1.04, strictness)


def build_biographic_search(strictness: float) -> Condition:
    return _build_biographic_condition(_build_date_typo_term(0.36, 1.29), 0.94, strictness)


def _build_grade(field: PersonField, finding: Finding, *terms: Term) -> FieldGrade:
    return FieldGrade(field=field, finding=finding, condition=Condition.from_comparisons(terms))


def _build_name_grades() -> list[FieldGrade]:
    """The whole name's finding is the worse of the given name's and the family name's."""
    missing = Term.from_range({"name_known": 1}, 0.25, 0.75)
    fields = (PersonField.NAME, PersonField.GIVEN_NAME, PersonField.FAMILY_NAME)
    grades = [_build_grade(field, Finding.MISSING, missing) for field in fields]
    for finding, min_given, min_family in ((Finding.AGREES, 0.42, 0.56), (Finding.CLOSE, 0.285, 0.46)):
        given = _build_threshold_term({GIVEN_NAME_SCORE: 1}, min_given, _CLAIMED_NAME_RADIUS)
        family = _build_threshold_term({FAMILY_NAME_SCORE: 1}, min_family, _CLAIMED_NAME_RADIUS)
        grades += [
            FieldGrade(
                field=PersonField.NAME,
                finding=finding,
                condition=Condition.from_comparisons([given], [family]),
            ),
            _build_grade(PersonField.GIVEN_NAME, finding, given),
            _build_grade(PersonField.FAMILY_NAME, finding, family),
        ]
    return grades


DETAILS_GRADES = (
    *_build_name_grades(),
    _build_grade(PersonField.BIRTH_DATE, Finding.MISSING, Term.from_range({"birth_date_known": 3}, 0.5, 1.5)),
    FieldGrade(
        field=PersonField.BIRTH_DATE,
        finding=Finding.AGREES,
        condition=Condition.from_comparisons(
            [_build_exact_date_term()], [Term.from_range({"birth_date_known": 3}, 2.5, 3.7)]
        ),
    ),
    _build_grade(PersonField.BIRTH_DATE, Finding.CLOSE, _build_date_typo_term(0.3, 1.0)),
    _build_grade(PersonField.ADDRESS, Finding.MISSING, Term.from_range({"address_known": 1}, 0.25, 0.75)),
    _build_grade(PersonField.ADDRESS, Finding.AGREES, _build_threshold_term({"address": 1}, 0.7, 0.33)),
    _build_grade(PersonField.ADDRESS, Finding.CLOSE, _build_threshold_term({"address": 1}, 0.4, 0.35)),
)
"""The node reports a field that is missing from the probe without evaluating these conditions."""
