"""Comparing encrypted scores with thresholds, which gives an encrypted match indicator for each record.

`fedid_core.comparator` has the constants and the plaintext reference implementation.

A *score ciphertext* has one row of scores for each tile. Several blocks can share one, each through a mask of
the slots that it fills, so that the squaring iterations run once for all of them.

A mask only attenuates the other slots by a factor of about a billion, so large enough values still affect the
result. Data that must not affect a result must therefore be left out of the score ciphertexts entirely.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fedid.v1.common_pb2 import Operation
from fedid.v1.federation_pb2 import Circuit
from fedid_core import wire
from fedid_core.ckks.arithmetic.evaluator import Ciphertext, Evaluator, get_level
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.comparator import Comparator, Floats
from fedid_core.rules.conditions import NO_PHOTO
from fedid_core.rules.schema import Plane
from fedid_core.slot_layout import LANE_COUNT, ROW_COUNT


@dataclass(frozen=True)
class EncryptedQuery:
    key_tag: str
    operation: Operation.ValueType
    circuit: Circuit
    probe: Residues
    """One ciphertext for each of the circuit's scores, or for a Verify one ciphertext that holds them all."""
    centers: Residues
    """A ciphertext for each of the circuit's terms."""
    is_batched: bool = False

    @property
    def comparator(self) -> Comparator:
        return wire.get_comparator(self.operation)

    @property
    def planes(self) -> list[Plane]:
        return list(dict.fromkeys(score.plane for score in self.circuit.scores))


SlotMasks = NDArray[np.bool_]
"""Shape (2, rows, lanes): the slots of records with a photo, and of those without. The rows may repeat."""


class RowWeights(NamedTuple):
    """One score's weight in each row, in the format that `expand_row_values` takes."""

    with_photo: tuple[float, ...]
    without_photo: tuple[float, ...]

    def compute_slot_weights(self, masks: SlotMasks) -> Floats:
        """Return an array of shape (ROW_COUNT, LANE_COUNT). Slots without a record get 0."""
        with_photo, without_photo = (np.resize(mask, (ROW_COUNT, LANE_COUNT)) for mask in masks)
        return np.asarray(
            with_photo * expand_row_values(self.with_photo)
            + without_photo * expand_row_values(self.without_photo)
        )


class EncryptedScores(Protocol):
    """The scores of a Verify, or of a batch of score ciphertexts."""

    def sum_weighted_scores(self, weights: Mapping[str, RowWeights]) -> Ciphertext:
        """Return the weighted sum of the named scores in the real parts, one rescaling above the centers."""

    def encode_weights(self, weights: RowWeights, level: int) -> Ciphertext:
        """Return a plaintext with each record's weight in its slot."""


class _LoadedTerm(NamedTuple):
    weights: dict[str, RowWeights]
    """By score name. They are halved, because adding the conjugate doubles the real part."""
    no_photo_weights: RowWeights | None
    """The weights of the NO_PHOTO score, which is the only score that the matcher knows in plaintext."""
    center: Ciphertext


def iterate_squaring(evaluator: Evaluator, x: Ciphertext, centers: Sequence[float]) -> Ciphertext:
    for center in centers:
        x = evaluator.subtract_constant(x, center)
        x = evaluator.multiply_ciphertexts(x, x, rescale=True)
    return x


def expand_row_values(values: Sequence[float]) -> Floats:
    """Return a column vector. A single value applies to every row, and several are padded with zeros."""
    padded_values = values if len(values) == 1 else [*values, *[0] * (ROW_COUNT - len(values))]
    return np.array(padded_values, float)[:, None]


def _load_term(output: Circuit.Output, term: Circuit.Term, center: Ciphertext) -> _LoadedTerm:
    weights, no_photo_weights = {}, None
    for weight in term.weights:
        rows = np.array(weight.rows)
        if weight.score == NO_PHOTO:
            no_photo_weights = RowWeights((0,), tuple(rows * output.without_photo))
        else:
            weights[weight.score] = RowWeights(tuple(rows / 2), tuple(rows * output.without_photo / 2))
    return _LoadedTerm(weights, no_photo_weights, center)


class ComparisonCircuit:
    """A query's comparisons, with their centers loaded onto the evaluator's device."""

    def __init__(self, evaluator: Evaluator, query: EncryptedQuery) -> None:
        self._evaluator, self._iteration_centers = evaluator, query.comparator.comparison_centers
        centers = map(evaluator.backend.to_device, query.centers)
        self._comparison_counts = [len(output.comparisons) for output in query.circuit.outputs]
        self._comparisons = [
            [_load_term(output, term, next(centers)) for term in comparison.terms]
            for output in query.circuit.outputs
            for comparison in output.comparisons
        ]

    def compute_indicators(self, scores: EncryptedScores) -> list[Ciphertext]:
        """For each output, return each slot's match indicator: 1 to 2 units for a match, and else about 0.

        The indicators are not rescaled yet, so that the noise of summing them by rotation is negligible.
        """
        evaluator = self._evaluator
        sum_squares = partial(self._sum_squares, scores)
        factors = iter(evaluator.backend.map_batched(sum_squares, self._compute_factor, self._comparisons))
        by_output = [list(islice(factors, count)) for count in self._comparison_counts]
        # With one comparison this is the last squaring. With two, it is also their conjunction.
        return evaluator.backend.map_parallel(
            lambda pair: evaluator.multiply_ciphertexts(pair[0], pair[-1]), by_output
        )

    def _evaluate_term(self, scores: EncryptedScores, term: _LoadedTerm) -> Ciphertext:
        evaluator, center = self._evaluator, term.center
        if term.no_photo_weights:
            center = evaluator.subtract_ciphertexts(
                center, scores.encode_weights(term.no_photo_weights, get_level(center))
            )
        if not term.weights:
            return center  # The sign is irrelevant, because the term is squared.
        half_sum = scores.sum_weighted_scores(term.weights)
        return evaluator.subtract_ciphertexts(
            evaluator.rescale_ciphertext(
                evaluator.add_ciphertexts(half_sum, evaluator.conjugate_slots(half_sum))
            ),
            center,
        )

    def _sum_squares(self, scores: EncryptedScores, terms: Sequence[_LoadedTerm]) -> Ciphertext:
        values = self._evaluator.backend.map_parallel(partial(self._evaluate_term, scores), terms)
        return self._evaluator.sum_products([[(value, value) for value in values]])[0]

    def _compute_factor(self, squares: Ciphertext) -> Ciphertext:
        evaluator, centers = self._evaluator, self._iteration_centers
        total = evaluator.relinearize_product(squares, rescale=True)
        return evaluator.subtract_constant(iterate_squaring(evaluator, total, centers[:-1]), centers[-1])
