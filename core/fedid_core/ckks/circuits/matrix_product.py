"""The encrypted matrix product of one probe with a block of up to 64 tiles. It gives one score per slot.

A block of width w (a power of two) is stored as w diagonals. Diagonal k takes, from the tile in position t,
the rows congruent to t + k modulo w. Rotating its product with the probe up by k rows, and summing over k,
leaves the scores of position j mod w in row j.

This uses the baby-step giant-step method: k is a giant step plus a baby step, and each diagonal is stored
already rotated by its baby step. What remains is one rotation of the probe for each baby step, which all
blocks share, and one relinearization and rotation for each giant step, which the blocks of a score ciphertext
share.

A single tile is a block of width 1 without preprocessing, so a newly written tile can be searched at once.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fedid_core.ckks.arithmetic.evaluator import Ciphertext, Evaluator, get_level
from fedid_core.ckks.backends.interface import Diagonals
from fedid_core.ckks.circuits.packing import TEMPLATE_GAIN, TILE_LEVEL
from fedid_core.ckks.scheme import residues
from fedid_core.ckks.scheme.context import get_scaling_factor
from fedid_core.ckks.scheme.keys import ROTATION_ROW_STRIDE
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.concurrency import CORE_COUNT
from fedid_core.slot_layout import LANE_COUNT, ROW_COUNT

DIAGONAL_LEVEL = TILE_LEVEL + 1

# Diagonals that are built in the same step share one pass over the tiles.
_DIAGONALS_PER_STEP = max(8, CORE_COUNT)


def allocate_diagonals(width: int) -> Residues:
    return np.empty((width, *residues.get_ciphertext_shape(DIAGONAL_LEVEL)), np.uint32)


def choose_baby_step_count(width: int, row_count: int) -> int:
    """`row_count` is the total over all score ciphertexts. A baby step costs a quarter of a giant step."""
    choices = [1 << i for i in range(width.bit_length())]
    return min(choices, key=lambda steps: steps + 4 * row_count / steps)


def rotate_rows(evaluator: Evaluator, x: Ciphertext, row_offset: int) -> Ciphertext:
    long_steps = [
        1 << i
        for i in range(ROTATION_ROW_STRIDE.bit_length() - 1, row_offset.bit_length())
        if row_offset >> i & 1
    ]
    for step in filter(None, [row_offset % ROTATION_ROW_STRIDE, *long_steps]):
        x = evaluator.rotate_slots(x, step * LANE_COUNT)
    return x


def build_diagonals(
    evaluator: Evaluator,
    tiles: Sequence[Ciphertext],
    offset: int,
    baby_step_count: int,
    output_buffer: Residues,
) -> Iterator[None]:
    """Fill `output_buffer`, from `allocate_diagonals`, with the diagonals of `tiles`.

    The tiles' positions start at `offset`, and wrap around. This yields often, so that searches can run.
    """
    out = Diagonals.from_interleaved(output_buffer, baby_step_count).residues
    backend, width = evaluator.backend, len(out)
    rows = np.arange(ROW_COUNT)[:, None]
    masks = backend.map_parallel(
        lambda row: evaluator.encode_plaintext(rows % width == row, TILE_LEVEL), range(width)
    )

    def store_diagonal(k: int, masked_sum: Ciphertext) -> None:
        out[k] = backend.to_host(
            rotate_rows(evaluator, evaluator.rescale_ciphertext(masked_sum), k % baby_step_count)
        ).reshape(out.shape[1:])

    for start in range(0, width, _DIAGONALS_PER_STEP):
        yield
        diagonal_indices = range(width)[start : start + _DIAGONALS_PER_STEP]
        sums = [
            [(tile, masks[(t + k) % width]) for t, tile in enumerate(tiles, offset)] for k in diagonal_indices
        ]
        backend.map_parallel(
            lambda pair: store_diagonal(*pair),
            zip(diagonal_indices, evaluator.sum_products(sums), strict=True),
        )


def rotate_probe(evaluator: Evaluator, probe: Ciphertext, step_count: int) -> list[Ciphertext]:
    """Return `probe` rotated by 0, 1, ..., `step_count` - 1 rows."""
    rotated = [probe]
    while (remaining_count := step_count - len(rotated)) > 0:
        rotated += evaluator.rotate_slots_hoisted(
            rotated[-1],
            range(LANE_COUNT, (min(ROTATION_ROW_STRIDE, remaining_count) + 1) * LANE_COUNT, LANE_COUNT),
        )
    return rotated


def compute_partial_scores(
    evaluator: Evaluator, pairs: Sequence[tuple[Sequence[Diagonals], Sequence[Ciphertext]]], stride: int
) -> list[list[Ciphertext]]:
    """For each batch of blocks and its rotated probe, return partial sums of the scores.

    The caller rotates them by 0, `stride`, 2 * `stride`, ... rows, cycling through the list, and adds them.
    The real parts then hold the scores times `compute_score_gain`. If `stride` is one giant step, the partial
    sums are not relinearized yet.
    """

    def sum_within_strides(block: Diagonals, products: list[Ciphertext]) -> list[Ciphertext]:
        if (run_length := stride // block.baby_step_count) == 1:
            return products
        totals = (
            sum_rotated_products(evaluator, products[k : k + run_length], block.baby_step_count)
            for k in range(0, len(products), run_length)
        )
        return [
            evaluator.sum_slots(
                evaluator.relinearize_product(x), block.width * LANE_COUNT, stride * LANE_COUNT
            )
            for x in totals
        ]

    by_block = zip((blocks[0] for blocks, _ in pairs), evaluator.multiply_diagonals(pairs), strict=True)
    return evaluator.backend.map_parallel(lambda pair: sum_within_strides(*pair), by_block)


def count_key_switches(block: Diagonals, stride: int) -> int:
    """Return the number of key switches that `compute_partial_scores` performs for `block`."""
    width, baby_step_count = block.width, block.baby_step_count
    if stride == baby_step_count:
        return 0
    return 2 * width // baby_step_count - max(width // stride, 1) + max(stride // width, 1).bit_length() - 1


def sum_rotated_products(evaluator: Evaluator, products: Sequence[Ciphertext], row_stride: int) -> Ciphertext:
    """Sum `products[i]` rotated by i * `row_stride` rows. The result may still need to be relinearized."""
    *earlier, total = products
    for part in reversed(earlier):
        total = evaluator.add_ciphertexts(
            part, rotate_rows(evaluator, evaluator.relinearize_product(total), row_stride)
        )
    return total


def compute_score_gain(block: Diagonals, level: int) -> float:
    """A block is truncated to the probe's level without rescaling, and their scales differ slightly."""
    return TEMPLATE_GAIN**2 * get_scaling_factor(get_level(block.residues[0])) / get_scaling_factor(level)
