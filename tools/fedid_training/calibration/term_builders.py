"""Builders of terms with the narrowest transition band that the score ranges allow."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from fedid_core.comparator import MAX_DISTANCE, Interval
from fedid_core.rules.conditions import NO_PHOTO, Term, compute_distance
from fedid_core.rules.schema import ScoreDefinition
from fedid_models.bundles.manifest import BundleManifest
from fedid_models.schemes.interface import FACE_SCORE

# The distance of the highest possible score, which must pass and be outside the transition band.
_TOP_SCORE_DISTANCE = 0.85
# The margin prevents rounding from taking a distance past the comparator's limit.
_DISTANCE_BUDGET = MAX_DISTANCE - 0.01


def get_score_ranges(scores: Mapping[str, ScoreDefinition]) -> dict[str, Interval]:
    return {NO_PHOTO: (0.0, 1.0)} | {name: score.range for name, score in scores.items()}


def compute_max_distance(terms: Sequence[Term], scores: Mapping[str, ScoreDefinition]) -> float:
    """Return the largest distance that `terms` can have within the ranges of `scores`."""
    names, ranges = sorted({name for term in terms for name in term.weights}), get_score_ranges(scores)
    corners = np.array([[0.0] * len(names), *itertools.product(*(ranges[name] for name in names))])
    return float(compute_distance(terms, dict(zip(names, corners.T, strict=True))).max())


def compute_remaining_distance(terms: Sequence[Term], scores: Mapping[str, ScoreDefinition]) -> float:
    """Return the largest distance that one more term may have in the same comparison as `terms`."""
    return float(np.sqrt(max(_DISTANCE_BUDGET**2 - compute_max_distance(terms, scores) ** 2, 0)))


def build_threshold_term(
    weights: Mapping[str, float],
    threshold: float,
    scores: Mapping[str, ScoreDefinition],
    max_distance: float = _DISTANCE_BUDGET,
    top_score_distance: float = _TOP_SCORE_DISTANCE,
) -> Term:
    """Return a term that passes when the weighted sum of scores is at least `threshold`.

    Its distance is at most `max_distance`, and at most `top_score_distance` for the highest possible sum.
    """
    low, high = (sum(weight * scores[name].range[end] for name, weight in weights.items()) for end in (0, 1))
    radius = max(
        (high - threshold) / (1 + top_score_distance), (threshold - min(low, 0)) / (max_distance - 1)
    )
    return Term.from_range(weights, threshold, threshold + 2 * radius)


def compute_min_max_weights(
    manifest: BundleManifest, details_weights: Mapping[str, float]
) -> dict[str, float]:
    """Return the paper's min-max fusion weights, scaled so that the fused score is at most about 1.

    The minima are not subtracted, because that would only shift the threshold.
    """
    face, text = (1 / (high - low) for low, high in (manifest.face_min_max, manifest.text_min_max))
    weights = {FACE_SCORE: face} | {name: text * weight for name, weight in details_weights.items()}
    return {name: round(weight / (face + text), 4) for name, weight in weights.items()}
