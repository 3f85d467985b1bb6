"""Triton functions for Montgomery arithmetic, and for reading and writing residues.

A *narrow* tower computes in uint32, and a *wide* tower, whose prime exceeds 32 bits, in uint64. Each function
is compiled once for each type. Most primes exceed 2^31, which leaves no room for lazy reduction.

`modulus` is the tuple (prime, prime^-1 mod R, sum correction, index of the row of low words).
"""

import triton
import triton.language as tl

from fedid_core.ckks.backends.gpu import tables
from fedid_core.ckks.scheme import context

RING = tl.constexpr(context.RING_DIMENSION)
PRIME, PRIME_INVERSE = tl.constexpr(tables.PRIME), tl.constexpr(tables.PRIME_INVERSE)
SUM_CORRECTION, LOW_ROW = tl.constexpr(tables.SUM_CORRECTION), tl.constexpr(tables.LOW_ROW)
FACTOR, OFFSET = tl.constexpr(tables.FACTOR), tl.constexpr(tables.OFFSET)
DESCRIPTOR_LENGTH = tl.constexpr(tables.DESCRIPTOR_LENGTH)


@triton.jit
def get_pointer(address: tl.tensor, word_offset: tl.tensor) -> tl.tensor:
    """Every array and stride is a multiple of 16 bytes, which allows vector loads."""
    return tl.multiple_of((address + 4 * tl.cast(word_offset, tl.int64)).to(tl.pointer_type(tl.uint32)), 16)


@triton.jit
def get_descriptor(descriptors: tl.tensor, index: tl.tensor) -> tl.tensor:
    return descriptors.to(tl.pointer_type(tl.uint64)) + index * DESCRIPTOR_LENGTH


@triton.jit
def run_for_tower(body: tl.constexpr, descriptor: tl.tensor, arguments: tl.tuple) -> None:
    """Call `body(modulus, descriptor, *arguments)` with the integer type that the tower needs."""
    prime, inverse = tl.load(descriptor + PRIME), tl.load(descriptor + PRIME_INVERSE)
    correction, row = tl.load(descriptor + SUM_CORRECTION), tl.load(descriptor + LOW_ROW).to(tl.int32)
    if prime >> 32 != 0:
        body((prime, inverse, correction, row), descriptor, *arguments)
    else:
        body(
            (prime.to(tl.uint32), inverse.to(tl.uint32), correction.to(tl.uint32), row),
            descriptor,
            *arguments,
        )


@triton.jit
def load_constant(pointer: tl.tensor, modulus: tl.tuple) -> tl.tensor:
    return tl.load(pointer).to(modulus[0].dtype)


@triton.jit
def load_residues(pointers: tl.tensor, modulus: tl.tuple, row_stride: tl.tensor = RING) -> tl.tensor:
    """`pointers` point into row 0. A wide tower's high words are in the row before its low words."""
    residues = tl.load(pointers + modulus[3] * row_stride).to(modulus[0].dtype)
    if modulus[0].dtype == tl.uint64:
        residues |= tl.load(pointers + (modulus[3] - 1) * row_stride).to(tl.uint64) << 32
    return residues


@triton.jit
def store_residues(pointers: tl.tensor, residues: tl.tensor, modulus: tl.tuple) -> None:
    tl.store(pointers + modulus[3] * RING, residues.to(tl.uint32))
    if modulus[0].dtype == tl.uint64:
        tl.store(pointers + (modulus[3] - 1) * RING, (residues >> 32).to(tl.uint32))


@triton.jit
def subtract_residues(x: tl.tensor, y: tl.tensor, modulus: tl.tuple) -> tl.tensor:
    """x must be below the prime, and y at most the prime."""
    return tl.where(x < y, x - y + modulus[0], x - y)


@triton.jit
def add_residues(x: tl.tensor, y: tl.tensor, modulus: tl.tuple) -> tl.tensor:
    """x + y can overflow 32 bits, so this subtracts the negation of y."""
    return subtract_residues(x, modulus[0] - y, modulus)


@triton.jit
def multiply_montgomery(x: tl.tensor, y: tl.tensor, modulus: tl.tuple) -> tl.tensor:
    """x * y / R. x may be any word, and y must be below the prime."""
    return subtract_residues(tl.umulhi(x, y), tl.umulhi(x * (y * modulus[1]), modulus[0]), modulus)


@triton.jit
def multiply_by_factor(x: tl.tensor, descriptor: tl.tensor, modulus: tl.tuple) -> tl.tensor:
    return multiply_montgomery(x, load_constant(descriptor + FACTOR, modulus), modulus)


@triton.jit
def add_offset(x: tl.tensor, descriptor: tl.tensor, modulus: tl.tuple) -> tl.tensor:
    return add_residues(x, load_constant(descriptor + OFFSET, modulus), modulus)


@triton.jit
def start_sum(indices: tl.tensor) -> tl.tuple:
    """An empty sum with the shape of `indices`. It can take 2^14 products."""
    return tl.zeros(indices.shape, tl.uint64), tl.zeros(indices.shape, tl.uint64)


@triton.jit
def accumulate_product(total: tl.tuple, x: tl.tensor, y: tl.tensor, modulus: tl.tuple) -> tl.tuple:
    """A narrow sum is exact: it has one 64-bit accumulator for each 16-bit half of y."""
    if modulus[0].dtype == tl.uint32:
        low = total[0] + x.to(tl.uint64) * (y & 0xFFFF).to(tl.uint64)
        high = total[1] + x.to(tl.uint64) * (y >> 16).to(tl.uint64)
    else:
        low, high = add_residues(total[0], multiply_montgomery(x, y, modulus), modulus), total[1]
    return low, high


@triton.jit
def _divide_by_radix(x: tl.tensor, modulus: tl.tuple) -> tl.tensor:
    """The Montgomery reduction of a 64-bit x < prime * 2^32, for a narrow tower."""
    return subtract_residues(
        (x >> 32).to(tl.uint32), tl.umulhi(x.to(tl.uint32) * modulus[1], modulus[0]), modulus
    )


@triton.jit
def reduce_sum(total: tl.tuple, modulus: tl.tuple) -> tl.tensor:
    scaled = total[0]
    if modulus[0].dtype == tl.uint32:
        lower = _divide_by_radix(total[0] + ((total[1] & 0xFFFF) << 16), modulus)
        scaled = _divide_by_radix(lower.to(tl.uint64) + (total[1] >> 16), modulus)
    return multiply_montgomery(scaled, modulus[2], modulus)
