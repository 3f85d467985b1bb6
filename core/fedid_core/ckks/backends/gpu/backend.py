"""`Backend` on one NVIDIA GPU. All threads queue their kernels on the default stream, which orders them."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedid_core import concurrency
from fedid_core.ckks.backends.gpu import launcher, tables
from fedid_core.ckks.backends.gpu.launcher import INTERPRETED, TritonKernel
from fedid_core.ckks.backends.gpu.memory import (
    DEVICE,
    WORKSPACE_BYTES,
    DeviceArray,
    DeviceIndexCache,
    copy_to_device,
)
from fedid_core.ckks.backends.interface import Diagonals, Item, Result, TowerConstants
from fedid_core.ckks.scheme import rns
from fedid_core.ckks.scheme.context import RING_DIMENSION
from fedid_core.ckks.scheme.residues import Residues

_MAX_CONCATENATED_ARRAYS = 16
# A basis conversion splits its towers into groups until it has about this many programs.
_MIN_CONVERSION_PROGRAM_COUNT = 1024


@cache
def _load_descriptors(constants: TowerConstants) -> Tensor:
    return copy_to_device(tables.build_descriptors(constants))


@lru_cache(maxsize=512)
def _load_affine_descriptors(tower_count: int, factor: int = 0, offset: int = 0) -> Tensor:
    constants = TowerConstants(tuple(range(tower_count)), np.array([[factor, offset]] * tower_count))
    return copy_to_device(tables.build_descriptors(constants))


@cache
def _load_permutation(exponent: int) -> Tensor:
    return copy_to_device(np.argsort(rns.compute_automorphism_sources(exponent)).astype(np.uint32))


def _launch_per_tower(kernel: TritonKernel, descriptors: Tensor, count: int, *arguments: int) -> None:
    """Launch on a grid of (tiles, `count` batch elements or polynomials, towers)."""
    kernel.launch_grid((kernel.tile_count, count, descriptors.shape[0]), descriptors.data_ptr(), *arguments)


def _split_result(result: Any, batch_sizes: list[int]) -> list[Any]:
    """Split an array, or each array of a list, into batches of `batch_sizes`."""
    if isinstance(result, list):
        return list(map(list, zip(*(_split_result(array, batch_sizes) for array in result), strict=True)))
    return list(result.split_batch(batch_sizes))


class GpuBackend:
    max_batch_size = 16
    plaintext_cache_size = 640  # Each takes 2.6 MB. A Search with a review needs about 9 for each block.

    def __init__(self) -> None:
        concurrency.parallel_map(TritonKernel.preload_kernel, launcher.ALL_KERNELS)
        self._roots = copy_to_device(tables.build_root_tables())
        self._forward_roots, self._inverse_roots = (table.data_ptr() for table in self._roots)
        self.description = "cuda (interpreted)" if INTERPRETED else f"cuda ({torch.cuda.get_device_name()})"
        self.index_cache = DeviceIndexCache(
            0 if INTERPRETED else torch.cuda.mem_get_info()[0] - WORKSPACE_BYTES
        )

    def to_device(self, residues: Residues) -> DeviceArray:
        return DeviceArray.from_tensor(copy_to_device(np.ascontiguousarray(residues)[None]))

    def to_host(self, x: DeviceArray) -> Residues:
        (residues,) = x.to_tensor().cpu().numpy().view(np.uint32)
        return np.asarray(residues)

    def allocate_array(self, part_count: int, row_count: int, *operands: DeviceArray) -> DeviceArray:
        batch_sizes = {1, *(operand.batch_size for operand in operands)}
        if len(batch_sizes) > 2:
            raise ValueError(f"the batch sizes {sorted(batch_sizes)} do not broadcast")
        shape = max(batch_sizes), part_count, row_count, RING_DIMENSION
        return DeviceArray.from_tensor(torch.empty(shape, dtype=torch.int32, device=DEVICE))

    def load_repeated_words(self, runs: Residues) -> DeviceArray:
        return DeviceArray.from_tensor(
            copy_to_device(runs[None]).repeat_interleave(RING_DIMENSION // runs.shape[-1], dim=-1)
        )

    def concatenate_arrays(self, arrays: Sequence[DeviceArray]) -> DeviceArray:
        return (
            arrays[0]
            if len(arrays) == 1
            else DeviceArray.from_tensor(torch.cat([array.to_tensor() for array in arrays]))
        )

    def split_batch(self, x: DeviceArray) -> list[DeviceArray]:
        return x.split_batch([1] * x.batch_size)

    def cache_diagonals(self, diagonals: Diagonals) -> Diagonals:
        return self.index_cache.add_diagonals(diagonals)

    def release_memory(self) -> None:
        torch.cuda.empty_cache()

    def check_device(self) -> None:
        """CUDA reports a failed kernel to every later call that waits for the device."""
        self._roots[0, 0, 0].item()

    def map_parallel(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Launches are asynchronous, so further threads would only compete for the interpreter lock."""
        return list(map(function, items))

    def map_batched(
        self,
        create: Callable[[Item], DeviceArray],
        process: Callable[[DeviceArray], Result],
        items: Iterable[Item],
    ) -> list[Result]:
        pending, results = list(items), []
        if len(pending) == 1:
            return [process(create(pending[0]))]
        for start in range(0, len(pending), _MAX_CONCATENATED_ARRAYS):
            arrays = list(map(create, pending[start : start + _MAX_CONCATENATED_ARRAYS]))
            batch_sizes, batch = [array.batch_size for array in arrays], self.concatenate_arrays(arrays)
            del arrays
            results += _split_result(process(batch), batch_sizes)
        return results

    def combine_parts(
        self, x: DeviceArray, y: DeviceArray, factor: int, offset: int, out: DeviceArray
    ) -> None:
        descriptors = _load_affine_descriptors(out.shape[1] - 1, factor, offset)
        arguments = len(x), len(y), *x.arguments, *y.arguments, *out.arguments
        _launch_per_tower(launcher.COMBINE_PARTS, descriptors, out.batch_size, *arguments)

    def to_coefficients(self, constants: TowerConstants, x: DeviceArray, out: DeviceArray) -> None:
        common = _load_descriptors(constants), out.batch_size * len(x), self._inverse_roots, len(x)
        _launch_per_tower(launcher.INVERSE_ROWS, *common, *x.arguments, *out.arguments)
        _launch_per_tower(launcher.INVERSE_COLUMNS, *common, *out.arguments)

    def from_coefficients(
        self, constants: TowerConstants, limbs: DeviceArray, x: DeviceArray, out: DeviceArray
    ) -> None:
        descriptors, polynomial_count = _load_descriptors(constants), out.batch_size * len(out)
        tower_count, tile_count = len(constants.basis), launcher.CONVERT_BASIS.tile_count
        group_count = min(-(-_MIN_CONVERSION_PROGRAM_COUNT // (tile_count * polynomial_count)), tower_count)
        counts = tower_count, len(out), constants.values.shape[1] - 2
        launcher.CONVERT_BASIS.launch_grid(
            (tile_count, polynomial_count, group_count),
            descriptors.data_ptr(),
            *counts,
            *limbs.arguments,
            *out.arguments,
        )
        common = descriptors, polynomial_count, self._forward_roots, len(out)
        _launch_per_tower(launcher.FORWARD_COLUMNS, *common, *out.arguments)
        _launch_per_tower(launcher.FORWARD_ROWS, *common, *x.arguments, *out.arguments)

    def multiply_key(
        self,
        constants: TowerConstants,
        source: DeviceArray,
        digits: DeviceArray,
        key: DeviceArray,
        x: DeviceArray,
        exponent: int,
        out: DeviceArray,
    ) -> None:
        arrays = chain(source.arguments, digits.arguments, key.arguments, x.arguments, out.arguments)
        arguments = _load_permutation(exponent).data_ptr(), len(digits), len(x), *arrays
        _launch_per_tower(launcher.MULTIPLY_KEY, _load_descriptors(constants), out.batch_size, *arguments)

    def sum_products(
        self, sums: Sequence[Sequence[tuple[DeviceArray, DeviceArray]]], outs: Sequence[DeviceArray]
    ) -> None:
        descriptors = _load_affine_descriptors(outs[0].shape[1] - 1)
        for pairs, out in zip(sums, outs, strict=True):
            for pair_index, (x, y) in enumerate(pairs):
                arguments = pair_index, *x.arguments, *y.arguments, *out.arguments
                _launch_per_tower(
                    launcher.MULTIPLY_PARTS[len(x), len(y)], descriptors, out.batch_size, *arguments
                )

    def multiply_diagonals(
        self, products: Sequence[tuple[Sequence[Diagonals], Sequence[DeviceArray]]]
    ) -> list[list[DeviceArray]]:
        return [self._multiply_blocks(blocks, probe) for blocks, probe in products]

    def _multiply_blocks(
        self, blocks: Sequence[Diagonals], probe: Sequence[DeviceArray]
    ) -> list[DeviceArray]:
        giant_steps, probe = blocks[0].giant_steps, probe[: blocks[0].baby_step_count]
        shape = len(giant_steps), len(blocks), 3, probe[0].shape[1], RING_DIMENSION
        outs = torch.empty(shape, dtype=torch.int32, device=DEVICE)
        if all(isinstance(block.residues, Tensor) for block in blocks):
            _multiply_resident_blocks([block.residues for block in blocks], probe, outs)
        else:  # One at a time, so that streaming needs device memory for only one block.
            for block, block_outs in zip(blocks, torch.split(outs, 1, dim=1), strict=True):
                resident = (
                    block.residues if isinstance(block.residues, Tensor) else copy_to_device(block.residues)
                )
                _multiply_resident_blocks([resident], probe, block_outs)
        return list(map(DeviceArray.from_tensor, outs))


def _multiply_resident_blocks(blocks: Sequence[Tensor], probe: Sequence[DeviceArray], outs: Tensor) -> None:
    """Write each giant step's batch to its element of `outs`."""
    strides = {block.stride() for block in blocks}
    probe_strides = {rotated.arguments[1:] for rotated in probe}
    if len(strides) > 1 or len(probe_strides) > 1:
        raise ValueError(f"the strides of the blocks {strides} or of the baby steps {probe_strides} differ")
    kernel, descriptors = launcher.MULTIPLY_DIAGONALS, _load_affine_descriptors(outs.shape[3] - 1)
    probe_addresses = [rotated.arguments[0] for rotated in probe]
    addresses = copy_to_device(np.array([*probe_addresses, *(block.data_ptr() for block in blocks)]))
    grid = len(blocks), kernel.tile_count, descriptors.shape[0]
    for giant_step, out in enumerate(outs):
        steps = len(probe), giant_step * len(probe)
        layout = *blocks[0].stride()[:4], probe[0].arguments[2]
        kernel.launch_grid(
            grid,
            descriptors.data_ptr(),
            addresses.data_ptr(),
            *steps,
            *layout,
            *DeviceArray.from_tensor(out).arguments,
        )
