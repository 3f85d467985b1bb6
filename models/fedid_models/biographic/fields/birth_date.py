"""Encodes a birth date's segment of the details plane. Nothing is hashed, so every score is exact.

A date has five components: the decade, the year's last digit, the month, and the day's two digits. A record
one-hot encodes each component. A probe holds the cost or the weight of every value of each component.
"""

from dataclasses import dataclass

import numpy as np

from fedid.dates import EARLIEST_YEAR, BirthDate
from fedid_core.comparator import Floats
from fedid_models.biographic.fields.vectors import VectorLayout, encode_one_hot

_COMPONENT_SIZES = {"decade": 20, "year": 10, "month": 12, "tens": 4, "day": 10}
DATE_LAYOUT = VectorLayout(**_COMPONENT_SIZES, precision=4, january_first=1)
"""`precision` one-hot encodes how many of the year, month and day are known."""

DATE_COMPONENT_COUNT = len(_COMPONENT_SIZES)
MAX_DATE_TYPOS = DATE_COMPONENT_COUNT + 1
"""A different century counts as two typos."""

# The cost in typos, in `birth_date_near`, when the less precise date has no year, no month or no day.
_IMPRECISION_COSTS = (1.0, 0.8, 0.5, 0.0)
# Registries assign 1 January to people who know only their birth year, so it may mean any day of that year.
_JANUARY_FIRST_COST = 1.0
# A match between two such dates is no more evidence than a match between two years.
_JANUARY_FIRST_MATCH_COST = _IMPRECISION_COSTS[1]

# Each component's weight in the evidence, roughly proportional to how rarely it matches by chance.
_COMPONENT_WEIGHTS = {"decade": 0.17, "year": 0.23, "month": 0.25, "tens": 0.12, "day": 0.23}
# The weight of a component that is missing on either side, relative to one that matches.
_UNKNOWN_COMPONENT_WEIGHT = 0.15
_JANUARY_FIRST_COMPONENTS = {"month": 0, "tens": 0, "day": 1}
# Default values that systems store for an unknown date. Real people have these birth dates too.
_PLACEHOLDER_DATES = (BirthDate(1901, 1, 1), BirthDate(1970, 1, 1))


@dataclass(frozen=True, repr=False)
class BirthDateVectors:
    record: Floats
    exact_probe: Floats
    """Scores 1, minus 1/`DATE_COMPONENT_COUNT` for each component that both dates have and that differs."""
    near_probe: Floats
    """Scores 1, minus 1/`MAX_DATE_TYPOS` for each typo. Swapping the day and the month is one typo."""
    evidence_probe: Floats
    """Scores from 0 to 1."""
    placeholder_correction: Floats
    """Added to `evidence_probe` to cancel a month or a day that matches only a record's 1 January."""
    known_probe: Floats
    """Scores 1 if the record's date is as precise as the probe's, 2/3 if not, and 1/3 if it has none."""


def encode_birth_date(date: BirthDate | None) -> BirthDateVectors:
    values = _split_components(date)
    precision = {0: 0, 2: 1, 3: 2, 5: 3}[len(values)]
    is_january_first = date is not None and (date.month, date.day) == (1, 1)
    components = {
        component: encode_one_hot(value, _COMPONENT_SIZES[component]) for component, value in values.items()
    }
    record = DATE_LAYOUT.build_vector(
        **components, precision=encode_one_hot(precision, 4), january_first=is_january_first
    )

    present = DATE_LAYOUT.build_vector(precision=1)
    differences = DATE_LAYOUT.build_vector(
        **{component: 1 - one_hot for component, one_hot in components.items()}
    )
    known_scores = np.array(
        [1 / 3, *(1 if record_precision == precision else 2 / 3 for record_precision in (1, 2, 3))]
    )
    evidence = _encode_evidence(date, components)
    january_first_vector = DATE_LAYOUT.build_vector(
        **{
            component: encode_one_hot(value, _COMPONENT_SIZES[component])
            for component, value in _JANUARY_FIRST_COMPONENTS.items()
        }
    )
    correction = (
        0.0 if is_january_first else (1 - _UNKNOWN_COMPONENT_WEIGHT) * float(evidence @ january_first_vector)
    )
    return BirthDateVectors(
        record=record,
        exact_probe=present - differences / DATE_COMPONENT_COUNT,
        near_probe=present - _encode_typo_costs(date, components, precision) / MAX_DATE_TYPOS,
        evidence_probe=evidence,
        placeholder_correction=DATE_LAYOUT.build_vector(january_first=-correction),
        known_probe=DATE_LAYOUT.build_vector(precision=known_scores),
    )


def _split_components(date: BirthDate | None) -> dict[str, int]:
    if date is None:
        return {}
    values = {
        "decade": (date.year - EARLIEST_YEAR) // 10 % _COMPONENT_SIZES["decade"],
        "year": date.year % 10,
    }
    if date.month:
        values["month"] = date.month - 1
    if date.day:
        values["tens"], values["day"] = divmod(date.day, 10)
    return values


def _encode_typo_costs(date: BirthDate | None, components: dict[str, Floats], precision: int) -> Floats:
    imprecision_costs = np.array(
        [_IMPRECISION_COSTS[min(precision, record_precision)] for record_precision in range(4)]
    )
    if date is None:
        return DATE_LAYOUT.build_vector(precision=imprecision_costs)
    costs = {component: 1 - one_hot for component, one_hot in components.items()}
    centuries = (EARLIEST_YEAR + 10 * np.arange(_COMPONENT_SIZES["decade"])) // 100
    costs["decade"] *= 1 + (centuries != date.year // 100)
    if (date.month, date.day) == (1, 1):
        imprecision_costs[3] = _JANUARY_FIRST_COST
        year_costs = {component: costs[component] for component in ("decade", "year")}
        return DATE_LAYOUT.build_vector(
            **year_costs,
            precision=imprecision_costs,
            january_first=_JANUARY_FIRST_MATCH_COST - _JANUARY_FIRST_COST,
        )
    if date.month and date.day and date.day <= 12:
        swapped = _split_components(BirthDate(date.year, date.day, date.month))
        changed = [component for component, value in swapped.items() if costs[component][value]]
        for component in changed:
            costs[component][swapped[component]] = 1 / len(changed)
    january_first = _split_components(BirthDate(date.year, 1, 1))
    january_first_cost = sum(cost[january_first[component]] for component, cost in costs.items())
    correction = min(0.0, _JANUARY_FIRST_COST - imprecision_costs[3] - january_first_cost)
    return DATE_LAYOUT.build_vector(**costs, precision=imprecision_costs, january_first=correction)


def _encode_evidence(date: BirthDate | None, components: dict[str, Floats]) -> Floats:
    weights = dict(_COMPONENT_WEIGHTS)
    if date and (date.month, date.day) == (1, 1):
        weak_components = _COMPONENT_SIZES if date in _PLACEHOLDER_DATES else ("month", "tens", "day")
        weights |= {
            component: _COMPONENT_WEIGHTS[component] * _UNKNOWN_COMPONENT_WEIGHT
            for component in weak_components
        }
    unknown_weights = [
        sum(
            _COMPONENT_WEIGHTS[component]
            for index, component in enumerate(_COMPONENT_SIZES)
            if index >= min(known_count, len(components))
        )
        for known_count in (0, 2, 3, 5)
    ]
    match_weights = {component: weights[component] * one_hot for component, one_hot in components.items()}
    return DATE_LAYOUT.build_vector(
        **match_weights, precision=_UNKNOWN_COMPONENT_WEIGHT * np.array(unknown_weights)
    )
