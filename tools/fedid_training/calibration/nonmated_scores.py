"""Estimates of how close non-mated details come to passing a condition, at rates too low to measure directly.

The planes of the details are assumed to be independent, so one pair's name scores can be combined with
another pair's birth date and address scores. That turns N pairs into N x N combinations.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from fedid_core.comparator import CLEAR_NONMATCH_DISTANCE, MAX_DISTANCE, Floats
from fedid_core.rules.conditions import Condition
from fedid_training.calibration.distributions import (
    ScoreDistribution,
    ScoreHistogram,
    ScorePopulation,
    compute_upper_envelope,
)
from fedid_training.encoded_dataset import EncodedDataset, ScoreTable, iterate_row_slices
from fedid_training.plaintext_reference import compute_search_indicators
from fedid_training.progress import ProgressTracker

# About this many of the highest-scoring combinations are all kept. Lower ones are sampled ever more sparsely.
_UNSAMPLED_COMBINATION_COUNT = 5_000


def estimate_nonmated_scores(
    datasets: Sequence[EncodedDataset],
    conditions: Sequence[Condition],
    representatives: ScoreTable,
    track_progress: ProgressTracker,
) -> list[ScorePopulation]:
    """Return a population for each condition, from the worst case of `datasets`, which have a row per person.

    The extrapolated tail contains no real pairs. Each of its steps therefore uses the scores of the row of
    `representatives` with the smallest margin that is at least the step's margin.
    """
    combinations = [_combine_plane_scores(dataset, conditions) for dataset in datasets]
    populations = []
    for condition in track_progress(conditions, "Comparing strangers"):
        step_margins, probabilities = compute_upper_envelope(
            *(_estimate_margin_distribution(condition, *combination) for combination in combinations)
        ).discretize_scores()
        margins = condition.compute_margin(representatives)
        order = np.argsort(margins)
        rows = order[np.searchsorted(margins[order], step_margins).clip(max=len(order) - 1)]
        scores = {name: values[rows] for name, values in representatives.items()}
        if len(condition.comparisons) > 1:
            # A clear non-match still has a small match indicator, which depends on the distances of both
            # comparisons and not only on the margin.
            residuals = (_compute_residual(condition, *combination) for combination in combinations)
            (point, probability, _), is_near_threshold = (
                max(residuals, key=lambda residual: residual[-1]),
                step_margins > 1 - CLEAR_NONMATCH_DISTANCE,
            )
            scores = {
                name: np.append(scores[name][is_near_threshold], point[name])
                for name in condition.score_names
            }
            probabilities = np.append(probabilities[is_near_threshold], probability)
        populations.append(ScorePopulation(scores, probabilities))
    return populations


def _estimate_margin_distribution(
    condition: Condition, scores: ScoreTable, counts: Floats
) -> ScoreDistribution:
    histogram = ScoreHistogram((1 - MAX_DISTANCE, 1.0))
    histogram.add_scores(
        np.broadcast_to(condition.compute_margin(scores), counts.shape).ravel(), counts.ravel()
    )
    return histogram.to_distribution().extrapolate_tail()


def _compute_residual(
    condition: Condition, scores: ScoreTable, counts: Floats
) -> tuple[dict[str, float], float, float]:
    """Summarize the clear non-matches, whose margin is at most 1 - `CLEAR_NONMATCH_DISTANCE`, as one pair.

    Return the scores of the pair with the largest match indicator, the probability `mean / largest` that
    gives that pair the mean indicator, and the mean indicator.
    """
    indicators = np.broadcast_to(
        abs(compute_search_indicators(condition, scores))
        * (condition.compute_margin(scores) <= 1 - CLEAR_NONMATCH_DISTANCE),
        counts.shape,
    )
    largest_index, mean = indicators.argmax(), float(np.average(indicators, weights=counts))
    point = {
        name: float(np.broadcast_to(scores[name], counts.shape).flat[largest_index])
        for name in condition.score_names
    }
    return point, mean / indicators.flat[largest_index], mean


def _combine_plane_scores(
    dataset: EncodedDataset, conditions: Sequence[Condition]
) -> tuple[ScoreTable, Floats]:
    """Return the scores of the sampled combinations, and the number of combinations that each represents."""
    score_names_by_plane = defaultdict(list)
    for name in sorted({name for condition in conditions for name in condition.score_names}):
        score_names_by_plane[dataset.details.score_definitions[name].plane].append(name)

    # Each plane's pairs lie along an axis of their own, so that broadcasting makes every combination.
    scores: dict[str, Floats] = {}
    counts: Floats = np.ones(())
    for axis, names in enumerate(score_names_by_plane.values()):
        sampled_scores, sample_weights = _subsample_pairs(
            dataset, names, _UNSAMPLED_COMBINATION_COUNT ** (1 / len(score_names_by_plane))
        )
        shape = (-1, *[1] * axis)
        scores |= {name: values.reshape(shape) for name, values in sampled_scores.items()}
        counts = counts * sample_weights.reshape(shape)
    return scores, counts


def _subsample_pairs(
    dataset: EncodedDataset, score_names: Collection[str], unsampled_count: float
) -> tuple[ScoreTable, Floats]:
    """Sample the pairs, more densely at higher scores. Return their scores and their sampling weights."""
    ranges = [dataset.details.score_definitions[name].range for name in score_names]
    totals = ScoreHistogram((math.fsum(low for low, _ in ranges), math.fsum(high for _, high in ranges)))
    for block in _iterate_pair_scores(dataset, score_names):
        totals.add_scores(np.sum(list(block.values()), axis=0))
    distribution, random = totals.to_distribution(), np.random.default_rng(0)
    steps = np.maximum(1, distribution.survival * distribution.pair_count / unsampled_count)

    # One pair with identical details is added, because a table may by chance contain no namesakes.
    copied_scores = dataset.select_rows(slice(1)).score_copied_details()
    blocks, sample_weights = [{name: copied_scores[name] for name in score_names}], [np.ones(1)]
    for block in _iterate_pair_scores(dataset, score_names):
        step = steps[totals.get_bin_indices(np.sum(list(block.values()), axis=0))]
        is_sampled = random.random(len(step)) * step < 1
        blocks.append({name: values[is_sampled] for name, values in block.items()})
        sample_weights.append(step[is_sampled])
    scores = {name: np.concatenate([block[name] for block in blocks]) for name in score_names}
    return scores, np.concatenate(sample_weights)


def _iterate_pair_scores(dataset: EncodedDataset, score_names: Collection[str]) -> Iterator[ScoreTable]:
    """Yield the scores of each unordered pair once, in chunks."""
    for rows in iterate_row_slices(len(dataset), len(dataset)):
        scores = dataset.details.select_rows(rows).score_all_pairs(
            dataset.details.select_rows(slice(rows.start, None)), score_names
        )
        yield {name: matrix[np.triu(np.ones(matrix.shape, bool), 1)] for name, matrix in scores.items()}
