"""The negacyclic NTT in Triton, in OpenFHE's order of values.

A polynomial is a matrix of 128 rows and 256 columns. The first 7 of the 15 stages combine values within a
column, and the last 8 within a row, so a transform is two kernels. Each kernel runs two rounds of three or
four stages. A round works on a matrix each of whose columns is 8 or 16 values in one thread's registers, so
threads exchange values only between rounds.
"""

import triton
import triton.language as tl

from fedid_core.ckks.backends.gpu import tables
from fedid_core.ckks.backends.gpu.modular import (
    FACTOR,
    add_offset,
    add_residues,
    get_descriptor,
    load_residues,
    multiply_by_factor,
    multiply_montgomery,
    run_for_tower,
    store_residues,
    subtract_residues,
)

GROUP_COUNTS = tl.constexpr(tables.NTT_ROUND_GROUP_COUNTS)


@triton.jit
def _get_scalar_pointer(address: tl.tensor, word_offset: tl.tensor) -> tl.tensor:
    """As `get_pointer`, without the alignment: vector loads would spread a round's values over threads."""
    return address.to(tl.pointer_type(tl.uint32)) + word_offset


@triton.jit
def _run_stage(
    x: tl.tensor,
    roots: tl.tensor,
    modulus: tl.tuple,
    ROUND: tl.constexpr,
    NODE_COUNT: tl.constexpr,
    INVERSE: tl.constexpr,
) -> tl.tensor:
    """Split each column of `x` into NODE_COUNT nodes, and apply butterflies to each node's two halves."""
    nodes = tl.reshape(x, (NODE_COUNT, 2, x.shape[0] // (2 * NODE_COUNT), x.shape[1]))
    left, right = tl.split(tl.permute(nodes, (0, 2, 3, 1)))
    node_indices = NODE_COUNT + tl.arange(0, NODE_COUNT)[:, None, None]
    pointers = roots + node_indices * GROUP_COUNTS[ROUND]
    # Triton gives a one-dimensional load the layout of `x`, and a three-dimensional load another.
    root = tl.reshape(load_residues(tl.reshape(pointers, (pointers.numel,)), modulus), pointers.shape)
    if not INVERSE:
        right = multiply_montgomery(right, root, modulus)
    total, difference = add_residues(left, right, modulus), subtract_residues(left, right, modulus)
    if INVERSE:
        difference = multiply_montgomery(difference, root, modulus)
    return tl.reshape(tl.permute(tl.join(total, difference), (0, 3, 1, 2)), x.shape)


@triton.jit
def _run_round(
    x: tl.tensor, roots: tl.tensor, modulus: tl.tuple, ROUND: tl.constexpr, INVERSE: tl.constexpr
) -> tl.tensor:
    """For each column of `x`, `roots` points at its group's entry for node 0 in the root table."""
    stage_count: tl.constexpr = 3 if ROUND == 1 else 4
    for step in tl.static_range(stage_count):
        x = _run_stage(x, roots, modulus, ROUND, 1 << (stage_count - 1 - step if INVERSE else step), INVERSE)
    return x


@triton.jit
def _swap_outer_axes(x: tl.tensor, MIDDLE: tl.constexpr) -> tl.tensor:
    """From (n, MIDDLE * k) to (MIDDLE, n * k)."""
    swapped = tl.permute(tl.reshape(x, (x.shape[0], MIDDLE, x.shape[1] // MIDDLE)), (1, 0, 2))
    return tl.reshape(swapped, (MIDDLE, x.numel // MIDDLE))


@triton.jit
def _swap_first_and_last_axes(x: tl.tensor) -> tl.tensor:
    """From (16 a, rows * 16 b) to (16 b, rows * 16 a)."""
    return tl.reshape(tl.permute(tl.reshape(x, (16, x.shape[1] // 16, 16)), (2, 1, 0)), x.shape)


@triton.jit
def _get_column_indices(HEIGHT: tl.constexpr, TILE: tl.constexpr) -> tl.tensor:
    """This program's columns as HEIGHT rows. Row 8 * a + b goes to row a if HEIGHT is 16, else to row b."""
    width: tl.constexpr = TILE // 128
    register, thread = tl.arange(0, HEIGHT)[:, None], tl.arange(0, TILE // HEIGHT)[None, :]
    row = 8 * register + thread // width if HEIGHT == 16 else 8 * (thread // width) + register
    return row * 256 + tl.program_id(0) * width + thread % width


@triton.jit
def _transform_columns(
    modulus: tl.tuple,
    descriptor: tl.tensor,
    out: tl.tensor,
    roots: tl.tensor,
    INVERSE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    outer, inner = out + _get_column_indices(16, TILE), out + _get_column_indices(8, TILE)
    inner_roots = roots + tl.arange(0, TILE // 8) // (TILE // 128)
    if INVERSE:
        x = _run_round(load_residues(inner, modulus), inner_roots, modulus, 1, INVERSE)
        x = _run_round(_swap_outer_axes(x, 16), roots, modulus, 0, INVERSE)
        store_residues(
            outer, add_offset(multiply_by_factor(x, descriptor, modulus), descriptor, modulus), modulus
        )
    else:
        x = _run_round(load_residues(outer, modulus), roots, modulus, 0, INVERSE)
        store_residues(inner, _run_round(_swap_outer_axes(x, 8), inner_roots, modulus, 1, INVERSE), modulus)


@triton.jit
def transform_columns(
    descriptors: tl.tensor,
    roots: tl.tensor,
    part_count: tl.tensor,
    out: tl.tensor, out_batch_stride: tl.tensor, out_part_stride: tl.tensor,
    INVERSE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:  # fmt: skip
    """In place. The inverse then multiplies by FACTOR and adds OFFSET. Grid: (tiles, polynomials, towers)."""
    element, part = tl.program_id(1) // part_count.to(tl.int32), tl.program_id(1) % part_count.to(tl.int32)
    target = _get_scalar_pointer(out, element * out_batch_stride + part * out_part_stride)
    descriptor = get_descriptor(descriptors, tl.program_id(2))
    run_for_tower(_transform_columns, descriptor, (target, _get_scalar_pointer(roots, 0), INVERSE, TILE))


@triton.jit
def _transform_rows(
    modulus: tl.tuple,
    descriptor: tl.tensor,
    x: tl.tensor,
    out: tl.tensor,
    roots: tl.tensor,
    INVERSE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    # Column 16 * a + b. The outer round has a in its first axis, and the inner round b.
    run = tl.program_id(0) * (TILE // 16) + tl.arange(0, TILE // 16)
    outer = out + (run // 16 * 256 + run % 16)[None, :] + 16 * tl.arange(0, 16)[:, None]
    indices = tl.program_id(0) * TILE + tl.arange(0, TILE)
    if INVERSE:
        values = tl.trans(tl.reshape(load_residues(x + indices, modulus), (TILE // 16, 16)))
        values = _swap_first_and_last_axes(_run_round(values, roots + run, modulus, 3, INVERSE))
        store_residues(outer, _run_round(values, roots + run // 16, modulus, 2, INVERSE), modulus)
    else:
        values = _run_round(load_residues(outer, modulus), roots + run // 16, modulus, 2, INVERSE)
        values = _run_round(_swap_first_and_last_axes(values), roots + run, modulus, 3, INVERSE)
        result = tl.reshape(tl.trans(values), (TILE,))
        if tl.load(descriptor + FACTOR) != 0:
            addend = multiply_by_factor(load_residues(x + indices, modulus), descriptor, modulus)
            result = add_residues(result, addend, modulus)
        store_residues(out + indices, result, modulus)


@triton.jit
def transform_rows(
    descriptors: tl.tensor,
    roots: tl.tensor,
    part_count: tl.tensor,
    x: tl.tensor, x_batch_stride: tl.tensor, x_part_stride: tl.tensor,
    out: tl.tensor, out_batch_stride: tl.tensor, out_part_stride: tl.tensor,
    INVERSE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:  # fmt: skip
    """The inverse reads `x`. The forward transform is in place, and then adds FACTOR * x. Grid: as above."""
    element, part = tl.program_id(1) // part_count.to(tl.int32), tl.program_id(1) % part_count.to(tl.int32)
    source = _get_scalar_pointer(x, element * x_batch_stride + part * x_part_stride)
    target = _get_scalar_pointer(out, element * out_batch_stride + part * out_part_stride)
    descriptor = get_descriptor(descriptors, tl.program_id(2))
    run_for_tower(_transform_rows, descriptor, (source, target, _get_scalar_pointer(roots, 0), INVERSE, TILE))
