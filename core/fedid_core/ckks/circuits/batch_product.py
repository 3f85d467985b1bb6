"""The matrix product for a batch: one probe that holds up to SEARCH_BATCH_SIZE people.

The person at batch index p has the lanes congruent to p modulo SEARCH_BATCH_SIZE. A tile is indexed as a
block of SEARCH_BATCH_SIZE copies of itself, where copy s is rotated by s lanes. Each record is therefore
aligned with each person in exactly one copy, and `search_circuit` treats the block like any other.

Rotating a copy by s lanes wraps its first s records to the end of the previous row, so their coordinates are
one row early. Correcting that takes a mask, and therefore a level. The index has no spare level, so the probe
is corrected instead: in those lanes, its coordinates are also shifted by one row.
"""

import numpy as np
from numpy.typing import NDArray

from fedid_core.ckks.arithmetic.evaluator import Ciphertext, Evaluator, get_level
from fedid_core.ckks.circuits import matrix_product
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.slot_layout import LANE_COUNT, ROW_COUNT, SEARCH_BATCH_SIZE


def build_diagonals(evaluator: Evaluator, tile: Residues) -> Residues:
    """Every diagonal is a baby step, so the probe is corrected only once for each diagonal."""
    rotations = evaluator.rotate_slots_composed(evaluator.backend.to_device(tile), range(SEARCH_BATCH_SIZE))
    copies = [copy for _, copy in sorted(rotations.items())]
    diagonals = matrix_product.allocate_diagonals(SEARCH_BATCH_SIZE)
    for _ in matrix_product.build_diagonals(evaluator, copies, 0, SEARCH_BATCH_SIZE, diagonals):
        pass
    return diagonals


def build_shifted_masks(mask: NDArray[np.bool_]) -> list[NDArray[np.bool_]]:
    """Return `mask`, whose last axis is a tile's lanes, rotated to match each copy of the tile."""
    return [np.roll(mask, -shift, axis=-1) for shift in range(SEARCH_BATCH_SIZE)]


def rotate_probe(evaluator: Evaluator, probe: Ciphertext) -> list[Ciphertext]:
    """Like `matrix_product.rotate_probe`, but wrapped lanes rotate by one more row. Consumes one level."""
    wrapped = np.arange(LANE_COUNT) + np.arange(ROW_COUNT)[:, None] % SEARCH_BATCH_SIZE >= LANE_COUNT
    masks = [evaluator.encode_plaintext(mask, get_level(probe)) for mask in (~wrapped, wrapped)]
    rotated = matrix_product.rotate_probe(evaluator, probe, SEARCH_BATCH_SIZE + 1)
    sums = [list(zip(rotated[step : step + 2], masks, strict=True)) for step in range(SEARCH_BATCH_SIZE)]
    return evaluator.backend.map_parallel(evaluator.rescale_ciphertext, evaluator.sum_products(sums))
