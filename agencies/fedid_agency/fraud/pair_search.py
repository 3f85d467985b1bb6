"""Finds every pair of records that meets a condition, in plaintext, at the cost of about one matrix product.

A condition holds only if each of its terms has a magnitude below 1, and a term is one inner product. The most
selective term is computed for all pairs, and the other terms only for the pairs that pass it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedid_core.comparator import Floats
from fedid_core.rules.conditions import Condition, Term
from fedid_core.rules.schema import Plane, ScoreDefinition

Matrix = NDArray[np.float32]
RowIndices = NDArray[np.intp]

# A block of products of this size is still in the CPU cache when it is compared with the threshold.
_BLOCK_ROW_COUNT, _BLOCK_COLUMN_COUNT = 512, 2048
_SAMPLE_SIZE = 400
_PAIRS_PER_CHUNK = 1 << 15


@dataclass(frozen=True, repr=False)
class GalleryVectors:
    """The templates of a gallery, as matrices with a row per record."""

    scores: Mapping[str, ScoreDefinition]
    records: Mapping[Plane, Matrix]
    probes: Mapping[str, Matrix]

    def score_pairs(
        self, score_names: Sequence[str], probe_rows: RowIndices, record_rows: RowIndices
    ) -> dict[str, Matrix]:
        """Return the named scores of each pair (`probe_rows[i]`, `record_rows[i]`)."""
        return {
            name: np.einsum(
                "ij,ij->i", self.probes[name][probe_rows], self.records[self.scores[name].plane][record_rows]
            )
            for name in score_names
        }

    def build_factor_matrices(
        self, weights: Mapping[str, float], probe_rows: RowIndices, record_rows: RowIndices
    ) -> tuple[Matrix, Matrix]:
        """Return (left, right) such that `left @ right.T` is the sum of the scores weighted by `weights`."""
        by_plane: dict[Plane, Matrix] = {}
        for name, weight in weights.items():
            plane = self.scores[name].plane
            by_plane[plane] = by_plane.get(plane, 0) + np.float32(weight) * self.probes[name][probe_rows]
        return np.hstack(list(by_plane.values())), np.hstack(
            [self.records[plane][record_rows] for plane in by_plane]
        )


def _compute_lower_bound(term: Term) -> tuple[dict[str, float], float]:
    """Return the term's bound nearest to 0, as unit-norm weights and a minimum for their weighted sum."""
    signed_norm = float(np.copysign(np.linalg.norm(list(term.weights.values())), term.centre))
    weights = {name: round(weight / signed_norm, 6) for name, weight in term.weights.items()}
    return weights, (abs(term.centre) - 1) / abs(signed_norm)


def _sort_terms_by_selectivity(
    condition: Condition, vectors: GalleryVectors, probe_rows: RowIndices, record_rows: RowIndices
) -> list[Term]:
    probe_sample, record_sample = (
        rows[:: max(1, len(rows) // _SAMPLE_SIZE)] for rows in (probe_rows, record_rows)
    )

    def count_passing_pairs(term: Term) -> int:
        weights, lower_bound = _compute_lower_bound(term)
        left, right = vectors.build_factor_matrices(weights, probe_sample, record_sample)
        return int(
            np.count_nonzero((left @ right.T > lower_bound) & (probe_sample[:, None] != record_sample))
        )

    return sorted(
        (term for comparison in condition.comparisons for term in comparison), key=count_passing_pairs
    )


@dataclass(frozen=True, repr=False)
class MatchedPairs:
    """The pairs that meet one condition with either record as the probe, and the smaller of both margins."""

    condition_index: int
    first_rows: RowIndices
    second_rows: RowIndices
    margins: Floats


def find_pairs(
    conditions: Sequence[Condition], vectors: GalleryVectors, probe_rows: RowIndices, record_rows: RowIndices
) -> Iterator[tuple[int, list[MatchedPairs]]]:
    """Compare each of `probe_rows` with the greater indices in `record_rows`. Both must be ascending.

    For each block of probes, yield the probe count and the matched pairs.
    """
    if not len(probe_rows) or not len(record_rows):
        return
    terms = [
        _sort_terms_by_selectivity(condition, vectors, probe_rows, record_rows) for condition in conditions
    ]
    # Conditions whose most selective terms differ only in their thresholds share one product.
    bounds_by_weights: dict[tuple[tuple[str, float], ...], dict[int, float]] = {}
    for condition_index, sorted_terms in enumerate(terms):
        weights, lower_bound = _compute_lower_bound(sorted_terms[0])
        bounds_by_weights.setdefault(tuple(sorted(weights.items())), {})[condition_index] = lower_bound - 1e-4
    prefilters = [
        (*vectors.build_factor_matrices(dict(weights), probe_rows, record_rows), lower_bounds)
        for weights, lower_bounds in bounds_by_weights.items()
    ]

    for start in range(0, len(probe_rows), _BLOCK_ROW_COUNT):
        rows, matches = slice(start, start + _BLOCK_ROW_COUNT), []
        first_column = int(np.searchsorted(record_rows, probe_rows[start], side="right"))
        for left, right, lower_bounds in prefilters:
            candidates = _find_products_above(left[rows], right[first_column:], min(lower_bounds.values()))
            for i, j, values in candidates:
                first, second = probe_rows[rows][i], record_rows[first_column:][j]
                for condition_index, lower_bound in lower_bounds.items():
                    mask = (values > lower_bound) & (first < second)
                    pairs = _filter_candidates(
                        conditions[condition_index],
                        terms[condition_index][1:],
                        vectors,
                        first[mask],
                        second[mask],
                    )
                    matches.append(MatchedPairs(condition_index, *pairs))
        yield len(probe_rows[rows]), matches


def _find_products_above(
    left: Matrix, right: Matrix, threshold: float
) -> Iterator[tuple[RowIndices, RowIndices, Matrix]]:
    """Yield the rows, columns and values of `left @ right.T` above `threshold`, in chunks."""
    parts: list[tuple[RowIndices, RowIndices, Matrix]] = []
    for start in range(0, len(right), _BLOCK_COLUMN_COUNT):
        block = left @ right[start : start + _BLOCK_COLUMN_COUNT].T
        i, j = np.divmod(np.flatnonzero(block > np.float32(threshold)), block.shape[1])
        parts.append((i, j + start, block[i, j]))
        if (
            start + _BLOCK_COLUMN_COUNT >= len(right)
            or sum(len(part[0]) for part in parts) > _PAIRS_PER_CHUNK
        ):
            rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
            for offset in range(0, len(rows), _PAIRS_PER_CHUNK):
                chunk = slice(offset, offset + _PAIRS_PER_CHUNK)
                yield rows[chunk], columns[chunk], values[chunk]
            parts = []


def _filter_candidates(
    condition: Condition,
    terms: Sequence[Term],
    vectors: GalleryVectors,
    first_rows: RowIndices,
    second_rows: RowIndices,
) -> tuple[RowIndices, RowIndices, Floats]:
    for term in terms:
        mask = abs(term.compute_value(vectors.score_pairs(list(term.weights), first_rows, second_rows))) < 1
        first_rows, second_rows = first_rows[mask], second_rows[mask]
    scores_by_direction = (
        vectors.score_pairs(sorted(condition.score_names), *direction)
        for direction in ((first_rows, second_rows), (second_rows, first_rows))
    )
    margins = np.minimum(*map(condition.compute_margin, scores_by_direction))
    return first_rows[margins > 0], second_rows[margins > 0], margins[margins > 0]
