"""Arithmetic on vectors modulo one prime, for the kernels. There is no division and no 128-bit product.

A ciphertext's primes are *narrow*, with at most 38 bits. Those of key switching are *wide*, with 60. The two
classes have the same methods, so each kernel is written once for both. Results are only partially reduced
until `to_canonical` maps them to [0, prime).
"""

from collections.abc import Sequence
from typing import ClassVar

from fedid_core.ckks.backends.cpu.simd import (
    FLOAT,
    LONG,
    WORD,
    FloatPointer,
    IrValue,
    LongPointer,
    emit_conditional_subtract,
    emit_fma,
    emit_select,
    make_constant,
)

Accumulator = Sequence[IrValue]
"""A sum of products that is not reduced yet, in two vectors."""
TwiddleFactor = Sequence[IrValue]
"""A constant factor of the transform, in the form that `ntt.build_root_tables` produces."""

# Floats of this size are integers with consecutive bit patterns, so adding this rounds to an integer.
_ROUNDING_CONSTANT = 1.5 * 2.0**52
_ROUNDING_CONSTANT_BITS = 0x4338_0000_0000_0000
_LOW_WORD_MASK = (1 << 32) - 1


def _as_long(biased_value: IrValue) -> IrValue:
    """Extract an integer below 2^51 from its sum with `_ROUNDING_CONSTANT`. Only AVX-512 can convert it."""
    return biased_value.bitcast_elements(LONG) - _ROUNDING_CONSTANT_BITS


class NarrowModulus:
    """Residues are signed floats. A fused multiply-add recovers a product's rounding error exactly."""

    pointer_type: ClassVar[type[FloatPointer]] = FloatPointer
    root_part_count = 1
    # A sum starts at this bias, so it stays a multiple of 2^40. The rounding errors are summed separately.
    _ACCUMULATOR_BIAS = _ROUNDING_CONSTANT * 2.0**40

    def __init__(self, prime: IrValue) -> None:
        self._prime = prime.to_type(FLOAT)
        self._reciprocal = make_constant(FLOAT, 1) / self._prime

    def convert_integer(self, integer: IrValue) -> IrValue:
        return integer.to_type(FLOAT, signed=integer.llvm_value.type == LONG)

    def join_words(self, high: IrValue, low: IrValue) -> IrValue:
        return emit_fma(self.convert_integer(high), 2.0**32, self.convert_integer(low))

    def _subtract_nearest_multiple(self, x: IrValue, estimate: IrValue) -> IrValue:
        """Return `x` minus the multiple of the prime that is nearest to `estimate`."""
        return emit_fma(
            -(emit_fma(estimate, self._reciprocal, _ROUNDING_CONSTANT) - _ROUNDING_CONSTANT), self._prime, x
        )

    def to_canonical(self, x: IrValue) -> IrValue:
        """`x` must come from `reduce_range`, `multiply_residues`, `reduce_accumulator` or a dot product."""
        return _as_long(emit_select(x < 0, x + self._prime, x) + _ROUNDING_CONSTANT)

    def reduce_range(self, x: IrValue) -> IrValue:
        return self._subtract_nearest_multiple(x, x)

    def multiply_residues(self, x: IrValue, factor: IrValue) -> IrValue:
        rounded = x * factor
        return self._subtract_nearest_multiple(rounded, rounded) + emit_fma(x, factor, -rounded)

    def apply_forward_butterfly(self, x: IrValue, y: IrValue, root: TwiddleFactor) -> tuple[IrValue, IrValue]:
        y = self.multiply_residues(y, root[0].bitcast_elements(FLOAT))
        return x + y, x - y

    def apply_inverse_butterfly(self, x: IrValue, y: IrValue, root: TwiddleFactor) -> tuple[IrValue, IrValue]:
        return x + y, self.multiply_residues(x - y, root[0].bitcast_elements(FLOAT))

    def create_accumulator(self) -> Accumulator:
        return make_constant(FLOAT, self._ACCUMULATOR_BIAS), make_constant(FLOAT, 0)

    def accumulate_product(self, total: Accumulator, x: IrValue, y: IrValue) -> Accumulator:
        """An accumulator holds up to 4,096 products without overflow."""
        coarse = emit_fma(x, y, total[0])
        return coarse, total[1] + emit_fma(x, y, total[0] - coarse)

    def reduce_accumulator(self, total: Accumulator) -> IrValue:
        coarse = total[0] - self._ACCUMULATOR_BIAS
        return self._subtract_nearest_multiple(coarse, coarse + total[1]) + total[1]

    def compute_dot_product(self, pairs: Sequence[tuple[IrValue, IrValue]]) -> IrValue:
        total = self.create_accumulator()
        for x, y in pairs:
            total = self.accumulate_product(total, x, y)
        return self.reduce_accumulator(total)


class WideModulus:
    """Residues are unsigned 64-bit integers, which hold values up to 16 times the prime."""

    pointer_type: ClassVar[type[LongPointer]] = LongPointer
    root_part_count = 2

    def __init__(self, prime: IrValue) -> None:
        self._multiples = {factor: prime * factor for factor in (8, 4, 2, 1)}
        self._prime = self._multiples[1]
        self._reciprocal = make_constant(FLOAT, 1) / prime.to_type(FLOAT)

    def convert_integer(self, integer: IrValue) -> IrValue:
        return integer.to_type(LONG)

    def join_words(self, high: IrValue, low: IrValue) -> IrValue:
        return high.to_type(LONG) << 32 | low.to_type(LONG)

    def _reduce_below_multiple(self, x: IrValue, multiple: int) -> IrValue:
        """Reduce `x` from below 2 * multiple * prime to below multiple * prime."""
        return emit_conditional_subtract(x, self._multiples[multiple])

    def to_canonical(self, x: IrValue) -> IrValue:
        return self._reduce_below_multiple(x, 1)

    def reduce_range(self, x: IrValue) -> IrValue:
        return self._reduce_below_multiple(
            self._reduce_below_multiple(self._reduce_below_multiple(x, 8), 4), 2
        )

    def multiply_residues(self, x: IrValue, factor: IrValue) -> IrValue:
        return self.compute_dot_product([(x, factor)])

    def _multiply_root(self, x: IrValue, root: TwiddleFactor) -> IrValue:
        """Shoup's multiplication. The quotient omits the product of the low words, so it can be 3 too low."""
        factor, ratio = root
        high, low = x >> 32, x & _LOW_WORD_MASK
        quotient = (
            high * (ratio >> 32) + (high * (ratio & _LOW_WORD_MASK) >> 32) + (low * (ratio >> 32) >> 32)
        )
        return x * factor - quotient * self._prime

    def apply_forward_butterfly(self, x: IrValue, y: IrValue, root: TwiddleFactor) -> tuple[IrValue, IrValue]:
        """Within a forward transform, residues are below 12 times the prime."""
        x, y = self._reduce_below_multiple(x, 8), self._multiply_root(y, root)
        return x + y, x + self._multiples[4] - y

    def apply_inverse_butterfly(self, x: IrValue, y: IrValue, root: TwiddleFactor) -> tuple[IrValue, IrValue]:
        """Within an inverse transform, residues are below 4 times the prime."""
        return self._reduce_below_multiple(x + y, 4), self._multiply_root(x + self._multiples[4] - y, root)

    def create_accumulator(self) -> Accumulator:
        return make_constant(LONG, 0), make_constant(FLOAT, 0)

    def accumulate_product(self, total: Accumulator, word: IrValue, y: IrValue) -> Accumulator:
        """Accumulate exactly modulo 2^64, and approximately as a float, which gives the sum's quotient."""
        return total[0] + word * y, emit_fma(word.to_type(WORD).to_type(FLOAT), y.to_type(FLOAT), total[1])

    def reduce_accumulator(self, total: Accumulator) -> IrValue:
        return (
            total[0] - (_as_long(emit_fma(total[1], self._reciprocal, _ROUNDING_CONSTANT)) - 1) * self._prime
        )

    def compute_dot_product(self, pairs: Sequence[tuple[IrValue, IrValue]]) -> IrValue:
        """A full product's quotient has more bits than a float holds, so the high words are reduced first."""
        total = self.create_accumulator()
        for x, y in pairs:
            total = self.accumulate_product(total, x >> 32, y)
        high = self.reduce_accumulator(total)
        total = high << 32, high.to_type(FLOAT) * 2.0**32
        for x, y in pairs:
            total = self.accumulate_product(total, x & _LOW_WORD_MASK, y)
        return self.reduce_accumulator(total)


Modulus = NarrowModulus | WideModulus
