"""The Triton kernels that treat each coefficient independently. `Backend` defines what they compute.

An array is passed as its address, and the strides of its batch and its parts in words. Unless a kernel says
otherwise, its grid is (tiles of TILE coefficients, batch elements, towers).
"""

import triton
import triton.language as tl

from fedid_core.ckks.backends import interface
from fedid_core.ckks.backends.gpu import tables
from fedid_core.ckks.backends.gpu.modular import (
    FACTOR,
    RING,
    accumulate_product,
    add_offset,
    add_residues,
    get_descriptor,
    get_pointer,
    load_constant,
    load_residues,
    multiply_by_factor,
    reduce_sum,
    run_for_tower,
    start_sum,
    store_residues,
)
from fedid_core.ckks.scheme import context, rns

TOWER, WEIGHTS = tl.constexpr(tables.TOWER), tl.constexpr(tables.WEIGHTS)
MAX_LIMB_COUNT, STRETCH = tl.constexpr(tables.MAX_LIMB_COUNT), tl.constexpr(interface.INTERLEAVE_LENGTH)
TOWERS, DIGITS = tl.constexpr(context.TOWER_COUNT), tl.constexpr(context.DIGIT_COUNT)
DIGIT_TOWER_COUNT = tl.constexpr(rns.DIGIT_TOWER_COUNT)


@triton.jit
def _get_indices(TILE: tl.constexpr) -> tl.tensor:
    return tl.program_id(0) * TILE + tl.arange(0, TILE)


@triton.jit
def _get_parts(address: tl.tensor, batch_stride: tl.tensor, part_stride: tl.tensor) -> tl.tuple:
    """This program's batch element, in the form that `_get_part` takes."""
    return address, tl.program_id(1) * batch_stride, part_stride


@triton.jit
def _get_part(parts: tl.tuple, part: tl.tensor) -> tl.tensor:
    return get_pointer(parts[0], parts[1] + part * parts[2])


@triton.jit
def _combine_parts(
    modulus: tl.tuple,
    descriptor: tl.tensor,
    indices: tl.tensor,
    x: tl.tuple,
    y: tl.tuple,
    out: tl.tuple,
    part_counts: tl.tuple,
) -> None:
    for part in range(part_counts[0]):
        result = load_residues(_get_part(x, part) + indices, modulus)
        if part < part_counts[1]:
            addend = multiply_by_factor(
                load_residues(_get_part(y, part) + indices, modulus), descriptor, modulus
            )
            result = add_offset(add_residues(result, addend, modulus), descriptor, modulus)
        store_residues(_get_part(out, part) + indices, result, modulus)


@triton.jit
def combine_parts(
    descriptors: tl.tensor,
    x_part_count: tl.tensor,
    y_part_count: tl.tensor,
    x: tl.tensor, x_batch_stride: tl.tensor, x_part_stride: tl.tensor,
    y: tl.tensor, y_batch_stride: tl.tensor, y_part_stride: tl.tensor,
    out: tl.tensor, out_batch_stride: tl.tensor, out_part_stride: tl.tensor,
    TILE: tl.constexpr,
) -> None:  # fmt: skip
    arguments = (
        _get_indices(TILE),
        _get_parts(x, x_batch_stride, x_part_stride),
        _get_parts(y, y_batch_stride, y_part_stride),
        _get_parts(out, out_batch_stride, out_part_stride),
        (x_part_count, y_part_count),
    )
    run_for_tower(_combine_parts, get_descriptor(descriptors, tl.program_id(2)), arguments)


@triton.jit
def _sum_limbs(
    modulus: tl.tuple, descriptor: tl.tensor, limbs: tl.tuple, limb_count: tl.tensor, out: tl.tensor
) -> None:
    total = start_sum(out)
    for limb in tl.static_range(MAX_LIMB_COUNT):
        if limb < limb_count:
            weight = load_constant(descriptor + WEIGHTS + limb, modulus)
            total = accumulate_product(total, limbs[limb].to(weight.dtype), weight, modulus)
    store_residues(out, add_offset(reduce_sum(total, modulus), descriptor, modulus), modulus)


@triton.jit
def convert_basis(
    descriptors: tl.tensor,
    tower_count: tl.tensor,
    part_count: tl.tensor,
    limb_count: tl.tensor,
    limbs: tl.tensor, limb_batch_stride: tl.tensor, limb_part_stride: tl.tensor,
    out: tl.tensor, out_batch_stride: tl.tensor, out_part_stride: tl.tensor,
    TILE: tl.constexpr,
) -> None:  # fmt: skip
    """Grid: (tiles, polynomials, groups of towers). A program reads the limbs once for its whole group."""
    element, part = tl.program_id(1) // part_count.to(tl.int32), tl.program_id(1) % part_count.to(tl.int32)
    indices = _get_indices(TILE)
    source = get_pointer(limbs, element * limb_batch_stride + part * limb_part_stride) + indices
    target = get_pointer(out, element * out_batch_stride + part * out_part_stride) + indices
    words = ()
    for limb in tl.static_range(MAX_LIMB_COUNT):
        words += (tl.load(source + limb * RING, limb < limb_count, 0),)  # type: ignore[assignment]
    for index in range(tl.program_id(2), tower_count.to(tl.int32), tl.num_programs(2)):
        run_for_tower(_sum_limbs, get_descriptor(descriptors, index), (words, limb_count, target))


@triton.jit
def _multiply_key(
    modulus: tl.tuple,
    descriptor: tl.tensor,
    indices: tl.tensor,
    targets: tl.tensor,
    source: tl.tuple,
    digits: tl.tuple,
    key: tl.tuple,
    x: tl.tuple,
    out: tl.tuple,
    counts: tl.tuple,
) -> None:
    tower = tl.load(descriptor + TOWER).to(tl.int32)
    own_digit = tl.where(tower < TOWERS, tower // DIGIT_TOWER_COUNT, DIGITS)
    first, second = start_sum(indices), start_sum(indices)
    for digit in range(counts[0]):
        pointer = _get_part(source, 0) if digit == own_digit else _get_part(digits, digit)
        values = load_residues(pointer + indices, modulus)
        first = accumulate_product(
            first, values, load_residues(_get_part(key, digit) + indices, modulus), modulus
        )
        factors = load_residues(_get_part(key, DIGITS + digit) + indices, modulus)
        second = accumulate_product(second, values, factors, modulus)
    for half in tl.static_range(2):
        result = reduce_sum(second if half else first, modulus)
        # FACTOR is 0 in the special towers, which `x` lacks.
        if (half < counts[1]) & (tl.load(descriptor + FACTOR) != 0):
            addend = multiply_by_factor(
                load_residues(_get_part(x, half) + indices, modulus), descriptor, modulus
            )
            result = add_residues(result, addend, modulus)
        store_residues(_get_part(out, half) + targets, result, modulus)


@triton.jit
def multiply_key(
    descriptors: tl.tensor,
    permutation: tl.tensor,
    digit_count: tl.tensor,
    x_part_count: tl.tensor,
    source: tl.tensor, source_batch_stride: tl.tensor, source_part_stride: tl.tensor,
    digits: tl.tensor, digit_batch_stride: tl.tensor, digit_part_stride: tl.tensor,
    key: tl.tensor, key_batch_stride: tl.tensor, key_part_stride: tl.tensor,
    x: tl.tensor, x_batch_stride: tl.tensor, x_part_stride: tl.tensor,
    out: tl.tensor, out_batch_stride: tl.tensor, out_part_stride: tl.tensor,
    TILE: tl.constexpr,
) -> None:  # fmt: skip
    """`permutation` has each result's index in `out`. It keeps aligned runs together, so stores coalesce."""
    indices = _get_indices(TILE)
    arguments = (
        indices,
        tl.load(get_pointer(permutation, 0) + indices).to(tl.int32),
        _get_parts(source, source_batch_stride, source_part_stride),
        _get_parts(digits, digit_batch_stride, digit_part_stride),
        _get_parts(key, key_batch_stride, key_part_stride),
        _get_parts(x, x_batch_stride, x_part_stride),
        _get_parts(out, out_batch_stride, out_part_stride),
        (digit_count, x_part_count),
    )
    run_for_tower(_multiply_key, get_descriptor(descriptors, tl.program_id(2)), arguments)


@triton.jit
def _multiply_parts(
    modulus: tl.tuple,
    descriptor: tl.tensor,
    indices: tl.tensor,
    x: tl.tuple,
    y: tl.tuple,
    out: tl.tuple,
    accumulate: tl.tensor,
    X_PART_COUNT: tl.constexpr,
    Y_PART_COUNT: tl.constexpr,
) -> None:
    left, right = (), ()
    for part in tl.static_range(X_PART_COUNT):
        left += (load_residues(_get_part(x, part) + indices, modulus),)  # type: ignore[assignment]
    for part in tl.static_range(Y_PART_COUNT):
        right += (load_residues(_get_part(y, part) + indices, modulus),)  # type: ignore[assignment]
    for degree in tl.static_range(X_PART_COUNT + Y_PART_COUNT - 1):
        total, target = start_sum(indices), _get_part(out, degree) + indices
        for part in tl.static_range(Y_PART_COUNT):
            if degree >= part and degree - part < X_PART_COUNT:
                total = accumulate_product(total, left[degree - part], right[part], modulus)
        result = reduce_sum(total, modulus)
        if accumulate != 0:
            result = add_residues(result, load_residues(target, modulus), modulus)
        store_residues(target, result, modulus)


@triton.jit
def multiply_parts(
    descriptors: tl.tensor,
    accumulate: tl.tensor,
    x: tl.tensor, x_batch_stride: tl.tensor, x_part_stride: tl.tensor,
    y: tl.tensor, y_batch_stride: tl.tensor, y_part_stride: tl.tensor,
    out: tl.tensor, out_batch_stride: tl.tensor, out_part_stride: tl.tensor,
    X_PART_COUNT: tl.constexpr,
    Y_PART_COUNT: tl.constexpr,
    TILE: tl.constexpr,
) -> None:  # fmt: skip
    """Write the tensor product of `x` and `y` to `out`, or add it if `accumulate` is not 0."""
    descriptor = get_descriptor(descriptors, tl.program_id(2))
    left, right = _get_parts(x, x_batch_stride, x_part_stride), _get_parts(y, y_batch_stride, y_part_stride)
    target = _get_parts(out, out_batch_stride, out_part_stride)
    run_for_tower(
        _multiply_parts,
        descriptor,
        (_get_indices(TILE), left, right, target, accumulate, X_PART_COUNT, Y_PART_COUNT),
    )


@triton.jit
def _multiply_diagonals(
    modulus: tl.tuple,
    descriptor: tl.tensor,
    indices: tl.tensor,
    block: tl.tensor,
    strides: tl.tuple,
    probes: tl.tensor,
    baby_steps: tl.tensor,
    out: tl.tuple,
) -> None:
    diagonal_stride, part_stride, row_stride, stretch_stride, probe_part_stride = strides
    offsets = indices // STRETCH * stretch_stride + indices % STRETCH
    offsets = tl.max_contiguous(tl.multiple_of(offsets, 4), 4)
    first, middle, last = start_sum(indices), start_sum(indices), start_sum(indices)
    for step in range(baby_steps):
        probe = tl.load(probes + step)
        x0 = load_residues(get_pointer(block, step * diagonal_stride) + offsets, modulus, row_stride)
        x1 = load_residues(
            get_pointer(block, step * diagonal_stride + part_stride) + offsets, modulus, row_stride
        )
        y0 = load_residues(get_pointer(probe, 0) + indices, modulus)
        y1 = load_residues(get_pointer(probe, probe_part_stride) + indices, modulus)
        first, last = accumulate_product(first, x0, y0, modulus), accumulate_product(last, x1, y1, modulus)
        middle = accumulate_product(accumulate_product(middle, x0, y1, modulus), x1, y0, modulus)
    store_residues(_get_part(out, 0) + indices, reduce_sum(first, modulus), modulus)
    store_residues(_get_part(out, 1) + indices, reduce_sum(middle, modulus), modulus)
    store_residues(_get_part(out, 2) + indices, reduce_sum(last, modulus), modulus)


@triton.jit
def multiply_diagonals(
    descriptors: tl.tensor,
    addresses: tl.tensor,
    baby_steps: tl.tensor,
    first_diagonal: tl.tensor,
    diagonal_stride: tl.tensor, part_stride: tl.tensor, row_stride: tl.tensor, stretch_stride: tl.tensor,
    probe_part_stride: tl.tensor,
    out: tl.tensor, out_batch_stride: tl.tensor, out_part_stride: tl.tensor,
    TILE: tl.constexpr,
) -> None:  # fmt: skip
    """One giant step. `addresses` lists the probe's baby steps and then the blocks.

    Grid: (blocks, tiles, towers), so that programs which run together find the probe in the L2 cache.
    """
    probes = addresses.to(tl.pointer_type(tl.int64))
    arguments = (
        tl.program_id(1) * TILE + tl.arange(0, TILE),
        tl.load(probes + baby_steps + tl.program_id(0)) + 4 * first_diagonal * diagonal_stride,
        (diagonal_stride, part_stride, row_stride // STRETCH * STRETCH, stretch_stride, probe_part_stride),
        probes,
        baby_steps,
        (out, tl.program_id(0) * out_batch_stride, out_part_stride),
    )
    run_for_tower(_multiply_diagonals, get_descriptor(descriptors, tl.program_id(2)), arguments)
