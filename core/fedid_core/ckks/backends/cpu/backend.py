"""The CPU implementation of `Backend`. Arrays are NumPy arrays, and a batch always has one element."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import islice

import numpy as np

from fedid_core import concurrency
from fedid_core.ckks.backends.cpu import buffer_pool, kernels
from fedid_core.ckks.backends.cpu.simd import VECTOR_WIDTH
from fedid_core.ckks.backends.interface import INTERLEAVE_LENGTH, Diagonals, Item, Result, TowerConstants
from fedid_core.ckks.scheme import rns
from fedid_core.ckks.scheme.context import RING_DIMENSION, TOWER_COUNT
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.ckks.scheme.rns import Integers

_CIPHERTEXT_TOWERS = np.arange(TOWER_COUNT)


def _describe_tasks(towers: Integers, part_count: int) -> tuple[int, Integers, int]:
    """Return the leading arguments of a kernel that has one task for each part in each tower."""
    if part_count not in (1, 2):
        raise ValueError(f"part_count must be 1 or 2, got {part_count}")
    return len(towers) * part_count, towers, part_count


def _list_part_addresses(x: Residues) -> list[int]:
    if x.dtype != np.uint32 or x.strides[-1] != x.itemsize:
        raise ValueError(f"expected uint32 words with a contiguous last axis, got {x.dtype}, {x.strides}")
    return list(range(first := x.ctypes.data, first + len(x) * x.strides[0], x.strides[0]))


def _describe_term(x: Residues, y: Residues) -> list[int]:
    """Return the product x * y as a term in the format of `kernels.sum_products`."""
    if y.strides[1:] != (4 * RING_DIMENSION, 4):
        raise ValueError(f"the right factor's rows must be contiguous, but its strides are {y.strides}")
    strides = x.reshape(*x.shape[:2], RING_DIMENSION // INTERLEAVE_LENGTH, INTERLEAVE_LENGTH).strides
    return [*[*_list_part_addresses(x), *_list_part_addresses(y), 0][:4], *strides[1:3]]


def _sum_terms(terms: Sequence[Integers], part_counts: tuple[int, int], outs: Sequence[Residues]) -> None:
    """Each element of `terms` has one sum's terms as rows. The kernel prefetches one term past the last."""
    table, bounds = np.concatenate([*terms, terms[0][:1]]), np.cumsum([0, *map(len, terms)])
    targets = np.array([[*_list_part_addresses(out), 0][:3] for out in outs])
    product_index, tower_count = kernels.PRODUCT_PART_COUNTS.index(part_counts), outs[0].shape[1] - 1
    kernels.sum_products(tower_count, _CIPHERTEXT_TOWERS, table, bounds, len(terms), product_index, targets)


@cache
def _compute_permutation(exponent: int) -> Residues:
    """Return the permutation of X -> X^exponent, in the format of `kernels.multiply_key`."""
    sources = rns.compute_automorphism_sources(exponent).reshape(-1, VECTOR_WIDTH)
    permutation = np.empty(sources.shape, np.uint32)
    permutation[sources[:, 0] // VECTOR_WIDTH] = (
        np.arange(0, RING_DIMENSION, VECTOR_WIDTH)[:, None] + sources % VECTOR_WIDTH
    )
    return permutation


class CpuBackend:
    description = f"cpu (threads: {concurrency.CORE_COUNT})"
    max_batch_size = 1
    plaintext_cache_size = 80  # Each takes 4 MB.

    def to_device(self, residues: Residues) -> Residues:
        return residues

    def to_host(self, x: Residues) -> Residues:
        return x

    def allocate_array(self, part_count: int, row_count: int, *operands: Residues) -> Residues:
        return buffer_pool.allocate_buffer(part_count, row_count)

    def load_repeated_words(self, runs: Residues) -> Residues:
        out = buffer_pool.allocate_buffer(*runs.shape[:2])
        out.reshape(*runs.shape, -1)[:] = runs[..., None]
        return out

    def concatenate_arrays(self, arrays: Sequence[Residues]) -> Residues:
        (array,) = arrays
        return array

    def split_batch(self, x: Residues) -> list[Residues]:
        return [x]

    def cache_diagonals(self, diagonals: Diagonals) -> Diagonals:
        return diagonals

    def release_memory(self) -> None:
        """Do nothing, because the CPU has no separate device memory."""

    def check_device(self) -> None:
        """Do nothing, because the CPU can't fail independently of this process."""

    def map_parallel(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return concurrency.parallel_map(function, items)

    def map_batched(
        self, create: Callable[[Item], Residues], process: Callable[[Residues], Result], items: Iterable[Item]
    ) -> list[Result]:
        return concurrency.parallel_map(lambda item: process(create(item)), items)

    def combine_parts(self, x: Residues, y: Residues, factor: int, offset: int, out: Residues) -> None:
        towers = _CIPHERTEXT_TOWERS[: x.shape[1] - 1]
        for first in range(0, len(y), 2):
            addends = y[first : first + 2]
            kernels.combine_parts(
                *_describe_tasks(towers, len(addends)), x[first:], addends, factor, offset, out[first:]
            )
        out[len(y) :] = x[len(y) :]

    def to_coefficients(self, constants: TowerConstants, x: Residues, out: Residues) -> None:
        kernels.to_coefficients(*_describe_tasks(constants.towers, len(x)), x, constants.values, out)

    def from_coefficients(
        self, constants: TowerConstants, limbs: Residues, x: Residues, out: Residues
    ) -> None:
        tasks, limb_count = _describe_tasks(constants.towers, len(out)), constants.values.shape[1] - 2
        kernels.from_coefficients(*tasks, limbs, limb_count, constants.values, x, out)

    def multiply_key(
        self,
        constants: TowerConstants,
        source: Residues,
        digits: Residues,
        key: Residues,
        x: Residues,
        exponent: int,
        out: Residues,
    ) -> None:
        operands = source, digits, len(digits), key, x, len(x)
        towers = constants.towers
        kernels.multiply_key(
            len(towers), towers, *operands, constants.values, _compute_permutation(exponent), out
        )

    def sum_products(
        self, sums: Sequence[Sequence[tuple[Residues, Residues]]], outs: Sequence[Residues]
    ) -> None:
        terms = [np.array([_describe_term(*pair) for pair in pairs]) for pairs in sums]
        _sum_terms(terms, (len(sums[0][0][0]), len(sums[0][0][1])), outs)

    def multiply_diagonals(
        self, products: Sequence[tuple[Sequence[Diagonals], Sequence[Residues]]]
    ) -> list[list[Residues]]:
        """Use one kernel call, so that a probe is read once for all blocks, and a plane for all scores."""
        terms = []
        for (block,), probe in products:
            # A term is two addresses in the block, two in the probe, and the block's strides.
            first_step = np.tile(_describe_term(block.residues[0], probe[0]), (block.baby_step_count, 1))
            first_step[:, 2:4] = [_list_part_addresses(x) for x in probe[: block.baby_step_count]]
            block_terms = np.tile(first_step, (len(block.giant_steps), 1))
            block_terms[:, :2] += np.arange(block.width)[:, None] * block.residues.strides[0]
            terms += np.split(block_terms, len(block.giant_steps))
        outs = [buffer_pool.allocate_buffer(3, products[0][1][0].shape[1]) for _ in terms]
        _sum_terms(terms, (2, 2), outs)
        remaining = iter(outs)
        return [list(islice(remaining, len(block.giant_steps))) for (block,), _ in products]
