"""Every GPU kernel, bit for bit against the CPU's, in a 38-bit, a 32-bit and a 60-bit tower."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest

from fedid_core.ckks.arithmetic import basis_conversion
from fedid_core.ckks.backends import get_backend
from fedid_core.ckks.backends.interface import Diagonals, TowerConstants
from fedid_core.ckks.scheme import rns
from fedid_core.ckks.scheme.context import DIGIT_COUNT, RING_DIMENSION, get_rotation_exponent

pytestmark = pytest.mark.slow

BASIS = (rns.SPECIAL_BASIS[-1], 0, 1)
ROW_COUNT = 3
"""Of a ciphertext with towers 0 and 1."""


@pytest.fixture(scope="module")
def gpu():
    from fedid_core.ckks.backends.gpu.backend import GpuBackend

    return GpuBackend()


@pytest.fixture(scope="module")
def cpu():
    return get_backend("cpu")


def generate_polynomials(seed, part_count, row_count=rns.EXTENDED_ROW_COUNT):
    """Random residues. The first eighth of each tower holds the largest residue, and the last word 0."""
    primes = np.array(rns.PRIMES)[:, None]
    values = np.random.default_rng(seed).integers(0, primes, (part_count, len(primes), RING_DIMENSION))
    values[..., : RING_DIMENSION // 8], values[..., -1] = primes - 1, 0
    return rns.pack_extended_polynomials(values)[:, :row_count].copy()


def generate_constants(weight_count=0, has_factor=True):
    primes = np.array(rns.PRIMES)[list(BASIS), None]
    values = np.random.default_rng(0).integers(1, primes, (len(BASIS), 2 + weight_count))
    values[:, 0] *= has_factor
    return TowerConstants(BASIS, values)


def assert_backends_agree(cpu, gpu, run_kernel, inputs, out_shape, batch_size=1):
    """`run_kernel` takes a back end, the inputs and the output. Only the first input is a batch."""
    first, *others = inputs
    elements = [np.roll(first, shift, axis=-1) for shift in range(batch_size)]
    out = gpu.concatenate_arrays(
        [gpu.to_device(np.zeros((*out_shape, RING_DIMENSION), np.uint32)) for _ in elements]
    )
    run_kernel(
        gpu, gpu.concatenate_arrays(list(map(gpu.to_device, elements))), *map(gpu.to_device, others), out
    )
    for element, actual in zip(elements, gpu.split_batch(out), strict=True):
        expected = np.zeros((*out_shape, RING_DIMENSION), np.uint32)
        run_kernel(cpu, element, *others, expected)
        assert expected.any() and np.array_equal(gpu.to_host(actual), expected)


@pytest.mark.parametrize(("y_part_count", "factor", "offset"), [(3, -1, 0), (1, 2**31 - 5, -(2**33))])
def test_combine(cpu, gpu, y_part_count, factor, offset):
    def run_kernel(backend, x, y, out):
        backend.combine_parts(x, y, factor, offset, out)

    inputs = [generate_polynomials(1, 3, ROW_COUNT), generate_polynomials(2, y_part_count, ROW_COUNT)]
    assert_backends_agree(cpu, gpu, run_kernel, inputs, (3, ROW_COUNT), batch_size=2)


def test_to_coefficients(cpu, gpu):
    def run_kernel(backend, x, out):
        backend.to_coefficients(generate_constants(), x, out)

    assert_backends_agree(cpu, gpu, run_kernel, [generate_polynomials(1, 2)], (2, rns.EXTENDED_ROW_COUNT))


@pytest.mark.parametrize(
    ("limb_count", "has_factor", "batch_size"), [(9, True, 1), (5, False, 1), (2, False, 2)]
)
def test_from_coefficients(cpu, gpu, limb_count, has_factor, batch_size):
    def run_kernel(backend, limbs, x, out):
        backend.from_coefficients(generate_constants(limb_count, has_factor), limbs, x, out)

    limbs = np.random.default_rng(1).integers(0, 2**32, (1, limb_count, RING_DIMENSION), np.uint32)
    limbs[..., :16] = 2**32 - 1
    inputs = [limbs, generate_polynomials(2, 1)]
    assert_backends_agree(cpu, gpu, run_kernel, inputs, (1, rns.EXTENDED_ROW_COUNT), batch_size)


@pytest.mark.parametrize(
    ("digit_count", "x_part_count", "exponent"), [(3, 2, 1), (1, 1, get_rotation_exponent(768))]
)
def test_multiply_key(cpu, gpu, digit_count, x_part_count, exponent):
    def run_kernel(backend, source, digits, key, x, out):
        backend.multiply_key(basis_conversion.compute_key_constants(2), source, digits, key, x, exponent, out)

    inputs = [
        generate_polynomials(1, 1, ROW_COUNT),
        generate_polynomials(2, digit_count),
        generate_polynomials(3, 2 * DIGIT_COUNT),
        generate_polynomials(4, x_part_count, ROW_COUNT),
    ]
    assert_backends_agree(cpu, gpu, run_kernel, inputs, (2, rns.EXTENDED_ROW_COUNT), batch_size=2)


@pytest.mark.parametrize(("left", "right"), [(2, 2), (2, 1), (3, 1)])
def test_sum_products(cpu, gpu, left, right):
    def run_kernel(backend, x, y, other_y, out):
        backend.sum_products([[(x, y), (x, other_y)]], [out])

    inputs = [
        generate_polynomials(1, left, ROW_COUNT + 1),
        *(generate_polynomials(n, right, ROW_COUNT) for n in (2, 3)),
    ]
    assert_backends_agree(cpu, gpu, run_kernel, inputs, (left + right - 1, ROW_COUNT), batch_size=2)


def generate_block(seed, width, baby_steps):
    diagonals = np.stack([generate_polynomials([seed, k], 2, ROW_COUNT + 1) for k in range(width)])
    if width == 1:
        return Diagonals.from_tile(diagonals[0])
    block = Diagonals.from_interleaved(np.empty_like(diagonals), baby_steps)
    block.residues[:] = diagonals.reshape(block.residues.shape)
    return block


@pytest.mark.parametrize(("width", "baby_steps", "resident_count"), [(4, 2, 2), (4, 4, 1), (1, 1, 0)])
def test_multiply_diagonals_with_resident_and_streamed_blocks(
    cpu, gpu, monkeypatch, width, baby_steps, resident_count
):
    blocks = [generate_block(seed, width, baby_steps) for seed in range(2)]
    probe = [generate_polynomials(step, 2, ROW_COUNT) for step in range(4)]
    monkeypatch.setattr(gpu.index_cache, "free_bytes", resident_count * blocks[0].residues.nbytes)
    cached = list(map(gpu.cache_diagonals, blocks))
    assert sum(not isinstance(block.residues, np.ndarray) for block in cached) == resident_count

    (by_giant_step,) = gpu.multiply_diagonals([(cached, list(map(gpu.to_device, probe)))])

    actual = [list(map(gpu.to_host, gpu.split_batch(batch))) for batch in by_giant_step]
    expected = cpu.multiply_diagonals([([block], probe) for block in blocks])
    assert np.array_equal(np.swapaxes(actual, 0, 1), expected)


def test_a_dropped_block_is_erased_from_the_device_and_its_capacity_is_returned(gpu, monkeypatch):
    block = generate_block(0, 2, 2)
    monkeypatch.setattr(gpu.index_cache, "free_bytes", block.residues.nbytes)
    cached = gpu.cache_diagonals(block)
    memory = cached.residues
    assert memory.any() and gpu.index_cache.free_bytes == 0
    del cached
    gc.collect()
    assert not memory.any() and gpu.index_cache.free_bytes == block.residues.nbytes


def test_map_batched_returns_each_items_own_results(gpu):
    arrays = [generate_polynomials(seed, 2, ROW_COUNT) for seed in range(18)]
    results = gpu.map_batched(gpu.to_device, lambda batch: [batch[1:], batch[:, 1:]], arrays)
    for array, (last_part, last_rows) in zip(arrays, results, strict=True):
        assert np.array_equal(gpu.to_host(last_part), array[1:])
        assert np.array_equal(gpu.to_host(last_rows), array[:, 1:])


def test_load_repeated(cpu, gpu):
    runs = generate_polynomials(0, 1, ROW_COUNT)[..., ::64].copy()
    assert np.array_equal(gpu.to_host(gpu.load_repeated_words(runs)), cpu.load_repeated_words(runs))


@pytest.mark.parametrize("compute_capability", [80, 90])
def test_every_kernel_compiles(compute_capability):
    program = f"""
from triton.backends.compiler import GPUTarget
from fedid_core.ckks.backends.gpu.launcher import ALL_KERNELS
target = GPUTarget("cuda", {compute_capability}, 32)
assert all(kernel.compile_kernel(target).asm["cubin"] for kernel in ALL_KERNELS)"""
    environment = {**os.environ, "TRITON_INTERPRET": "0"}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 0
