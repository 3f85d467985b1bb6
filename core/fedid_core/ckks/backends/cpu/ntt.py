"""The negacyclic number-theoretic transform, in OpenFHE's order of values.

Its 15 stages are computed three at a time, on eight vectors in registers. The first three stages split the
values into eight independent *parts*, which are split recursively, so all later stages work within the L1
cache. The last three stages pair values within a vector, so the eight vectors are transposed for them.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from fedid_core.ckks.backends.cpu.modular import Modulus, NarrowModulus, TwiddleFactor
from fedid_core.ckks.backends.cpu.simd import (
    CACHE_LINE_WORDS,
    VECTOR_REGISTER_COUNT,
    VECTOR_WIDTH,
    IrValue,
    LongPointer,
    Operand,
    Pointer,
    WordPointer,
    emit_loop,
    emit_shuffle,
)
from fedid_core.ckks.scheme.context import RING_DIMENSION
from fedid_core.ckks.scheme.rns import BIT_REVERSAL, compute_roots

_ROOTS_PER_PART = VECTOR_WIDTH - 1
"""Three consecutive stages use one, two and four roots."""
_LEAF_PART_SIZE = VECTOR_WIDTH * VECTOR_WIDTH
_FINAL_PART_COUNT = RING_DIMENSION // VECTOR_WIDTH
_PREFETCH_DISTANCE = 16
"""The number of parts by which prefetching of roots runs ahead."""
_FIRST_LEAF_INDEX = (RING_DIMENSION // _LEAF_PART_SIZE - 1) // _ROOTS_PER_PART
"""Parts are numbered as a tree: the whole array is part 0, and part n splits into 8n + 1 to 8n + 8."""


_ButterflyGroup = tuple[list[IrValue], Sequence[TwiddleFactor]]
"""Eight vectors, and the roots for their three stages."""


def _compute_root_exponents() -> NDArray[np.int64]:
    """Return the exponents in order of use: seven scalars per part, then seven vectors per eight parts."""

    def compute_part_exponents(part_count: int) -> NDArray[np.int64]:
        parts = np.arange(part_count, 2 * part_count)[:, None]
        return np.hstack([(parts << stage) + np.arange(1 << stage) for stage in range(3)])

    early = [compute_part_exponents(count).ravel() for count in (1, 8, 64, 512)]
    last = (
        compute_part_exponents(_FINAL_PART_COUNT)
        .reshape(-1, VECTOR_WIDTH, _ROOTS_PER_PART)
        .swapaxes(1, 2)
        .ravel()
    )
    return np.asarray(BIT_REVERSAL[np.concatenate([*early, [0], last])])


def build_root_tables(prime: int, is_wide: bool) -> NDArray[np.int64]:
    """Return the two components of each `TwiddleFactor`, for the forward and the inverse transform.

    A narrow root is a float's bit pattern. A wide root is paired with its Shoup ratio, 2^64 * root / prime.
    """
    roots = compute_roots(prime, _compute_root_exponents())
    if not is_wide:
        return np.stack([roots.astype(float).view(np.int64), np.zeros_like(roots)], axis=1)
    return np.stack([roots, ((roots.astype(object) << 64) // prime).astype(np.uint64).view(np.int64)], axis=1)


def _emit_three_stages(modulus: Modulus, groups: Sequence[_ButterflyGroup], is_inverse: bool) -> None:
    """Update `groups` in place. Each stage is emitted for all groups at once, so that they are pipelined."""
    butterfly = modulus.apply_inverse_butterfly if is_inverse else modulus.apply_forward_butterfly
    for distance in (1, 2, 4) if is_inverse else (4, 2, 1):
        for (x, roots), i in product(groups, (i for i in range(VECTOR_WIDTH) if not i & distance)):
            x[i], x[i + distance] = butterfly(
                x[i], x[i + distance], roots[(VECTOR_WIDTH + i) // (2 * distance) - 1]
            )
    if is_inverse and isinstance(modulus, NarrowModulus):
        for x, _ in groups:  # x[0] has had three additions, and no multiplication that would reduce it.
            x[0] = modulus.reduce_range(x[0])


def _transpose_vectors(x: Sequence[IrValue]) -> list[IrValue]:
    x = list(x)
    for distance in (1, 2, 4):
        lower = [j + VECTOR_WIDTH - distance if j & distance else j for j in range(VECTOR_WIDTH)]
        upper = [j + distance for j in lower]
        for i in (i for i in range(VECTOR_WIDTH) if not i & distance):
            x[i], x[i + distance] = (
                emit_shuffle(x[i], x[i + distance], indices) for indices in (lower, upper)
            )
    return x


def emit_transform(
    modulus: Modulus,
    values: Pointer,
    root_table: LongPointer,
    is_inverse: bool,
    next_rows: Sequence[WordPointer],
) -> None:
    """Transform `values` in place. The inverse leaves its results multiplied by RING_DIMENSION.

    The transform is compute-bound, so it also prefetches `next_rows`, which are read or written next.
    """
    root_tables = [root_table.add_offset(RING_DIMENSION * n) for n in range(modulus.root_part_count)]
    group_count = 2 if VECTOR_REGISTER_COUNT > 2 * VECTOR_WIDTH else 1

    def emit_stages(
        part_values: Pointer,
        stride: int,
        roots: Sequence[Sequence[TwiddleFactor]],
        group_stride: int,
        is_transposed: bool,
    ) -> None:
        """Each element of `roots` is for a group of eight vectors. Groups start `group_stride` apart."""
        arrange_vectors = _transpose_vectors if is_transposed else list
        offsets_by_group = [
            [n * group_stride + i * stride for i in range(VECTOR_WIDTH)] for n in range(len(roots))
        ]
        groups = [
            (arrange_vectors(list(map(part_values.load_vector, offsets))), group_roots)
            for offsets, group_roots in zip(offsets_by_group, roots, strict=True)
        ]
        _emit_three_stages(modulus, groups, is_inverse)
        for offsets, (results, _) in zip(offsets_by_group, groups, strict=True):
            for offset, result in zip(offsets, arrange_vectors(results), strict=True):
                part_values.store_vector(offset, result)

    def load_scalar_roots(part_index: Operand) -> list[TwiddleFactor]:
        return [
            [table[part_index * _ROOTS_PER_PART + n] for table in root_tables] for n in range(_ROOTS_PER_PART)
        ]

    def get_root_offsets(part_index: Operand) -> list[Operand]:
        return [
            _FINAL_PART_COUNT + ((part_index - _FIRST_LEAF_INDEX) * _ROOTS_PER_PART + n) * VECTOR_WIDTH
            for n in range(_ROOTS_PER_PART)
        ]

    def load_vector_roots(part_index: Operand) -> list[TwiddleFactor]:
        return [
            [table.load_vector(offset) for table in root_tables] for offset in get_root_offsets(part_index)
        ]

    def prefetch_roots(part_index: Operand) -> None:
        for table, offset in product(root_tables, get_root_offsets(part_index + _PREFETCH_DISTANCE)):
            table.prefetch_line(offset)

    def prefetch_rows(part_index: Operand) -> None:
        for row, offset in product(next_rows, range(0, _LEAF_PART_SIZE, CACHE_LINE_WORDS)):
            row.prefetch_line((part_index - _FIRST_LEAF_INDEX) * _LEAF_PART_SIZE + offset)

    def emit_outer_stages(part_index: Operand, part_values: Pointer, size: int) -> None:
        roots = [load_scalar_roots(part_index)] * group_count
        for i in emit_loop(size // VECTOR_WIDTH, group_count * VECTOR_WIDTH):
            emit_stages(
                part_values.add_offset(i), size // VECTOR_WIDTH, roots, VECTOR_WIDTH, is_transposed=False
            )

    def emit_inner_stages(part_index: Operand, part_values: Pointer, size: int) -> None:
        first_child_index, child_size = VECTOR_WIDTH * part_index + 1, size // VECTOR_WIDTH
        if child_size > _LEAF_PART_SIZE:
            for n in emit_loop(VECTOR_WIDTH):
                transform_part(n + first_child_index, part_values.add_offset(n * child_size), child_size)
            return
        for is_transposed in (True, False) if is_inverse else (False, True):
            for n in emit_loop(VECTOR_WIDTH, group_count):
                child_indices = [n + first_child_index + k for k in range(group_count)]
                roots = list(map(load_vector_roots if is_transposed else load_scalar_roots, child_indices))
                for child_index in child_indices:
                    (prefetch_roots if is_transposed else prefetch_rows)(child_index)
                emit_stages(
                    part_values.add_offset(n * child_size), VECTOR_WIDTH, roots, child_size, is_transposed
                )

    def transform_part(part_index: Operand, part_values: Pointer, size: int) -> None:
        for emit_stage_group in (
            (emit_inner_stages, emit_outer_stages) if is_inverse else (emit_outer_stages, emit_inner_stages)
        ):
            emit_stage_group(part_index, part_values, size)

    transform_part(0, values, RING_DIMENSION)
