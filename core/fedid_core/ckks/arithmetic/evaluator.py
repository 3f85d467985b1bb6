"""OpenFHE's operations on ciphertexts, on any back end. Tests check that each is bit-identical to OpenFHE's.

This is the circuits' only interface to the arithmetic, all of which is on public data. Parameters, keys,
encryption and decryption are OpenFHE's own.

A ciphertext is an array of residues, whose shape gives its level. A product has the square of its level's
scale until it is rescaled. Operands must agree in level and scale.
"""

from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial, reduce
from itertools import chain
from typing import Any

from numpy.typing import ArrayLike

from fedid_core.ckks.arithmetic import basis_conversion, plaintexts
from fedid_core.ckks.backends.interface import Backend, Diagonals, Polynomials
from fedid_core.ckks.scheme import rns
from fedid_core.ckks.scheme.context import (
    DIGIT_COUNT,
    RING_DIMENSION,
    TOWER_COUNT,
    get_rotation_exponent,
    get_scaling_factor,
)
from fedid_core.ckks.scheme.keys import CONJUGATION_KEY_ID, RELINEARIZATION_KEY_ID
from fedid_core.ckks.scheme.rns import SPECIAL_BASIS, Integers
from fedid_core.concurrency import parallel_map
from fedid_core.slot_layout import LANE_COUNT

Ciphertext = Polynomials
"""An array in the back end's memory. A plaintext has one part, and a product of two ciphertexts has three."""


def get_level(x: Ciphertext) -> int:
    return TOWER_COUNT + 1 - x.shape[1]


class Evaluator:
    def __init__(self, keys: Mapping[int, Integers], backend: Backend[Any]) -> None:
        self.backend = backend
        # Packing shrinks a key from 38 MB to 23 MB, and reading the key is a large part of a key switch.
        packed = parallel_map(
            lambda key: backend.to_device(
                rns.pack_extended_polynomials(key.reshape(2 * DIGIT_COUNT, -1, RING_DIMENSION))
            ),
            keys.values(),
        )
        self._keys = dict(zip(keys, packed, strict=True))

    def encode_plaintext(self, values: ArrayLike, level: int) -> Ciphertext:
        return plaintexts.encode_values(self.backend, values, level)

    def encode_batch(self, keys: Iterable[plaintexts.PlaintextKey], level: int) -> Ciphertext:
        """Return a batch with one plaintext for each key. The plaintexts are cached."""
        encode = plaintexts.get_cached_encoder(self.backend)
        batch: Ciphertext = self.backend.concatenate_arrays([encode(key, level) for key in keys])
        return batch

    def encode_lane_mask(self, first_lane: int, lane_count: int, level: int, value: float = 1) -> Ciphertext:
        """Encode `value` in `lane_count` consecutive lanes, which may wrap around, and 0 in the others."""
        runs = plaintexts.encode_lane_runs(self.backend, first_lane % LANE_COUNT, lane_count, level, value)
        mask: Ciphertext = self.backend.load_repeated_words(runs)
        return mask

    def _combine_parts(self, x: Ciphertext, y: Ciphertext, factor: int, offset: int = 0) -> Ciphertext:
        if x.shape[1:] != y.shape[1:] or len(y) > len(x):
            raise ValueError(f"y has shape {y.shape}, but needs the rows of x {x.shape} and no more parts")
        out: Ciphertext = self.backend.allocate_array(len(x), x.shape[1], x, y)
        self.backend.combine_parts(x, y, factor, offset, out)
        return out

    def add_ciphertexts(self, first: Ciphertext, *others: Ciphertext) -> Ciphertext:
        longest, *rest = sorted((first, *others), key=len, reverse=True)
        return reduce(lambda x, y: self._combine_parts(x, y, 1), rest, longest)

    def subtract_ciphertexts(self, x: Ciphertext, y: Ciphertext) -> Ciphertext:
        return self._combine_parts(x, y, -1)

    def subtract_constant(self, x: Ciphertext, constant: float) -> Ciphertext:
        """`x` must have been rescaled."""
        return self._combine_parts(x, x[:1], 0, -round(constant * get_scaling_factor(get_level(x))))

    def add_multiple(self, total: Ciphertext, x: Ciphertext, factor: float) -> Ciphertext:
        """Add `x` times a `factor` from -1 to 1. Like any product, it has the square of its level's scale."""
        return self._combine_parts(total, x, round(factor * get_scaling_factor(get_level(x))))

    def sum_products(self, sums: Sequence[Sequence[tuple[Ciphertext, Ciphertext]]]) -> list[Ciphertext]:
        """For each list of pairs, return the sum of their products, without relinearizing it.

        The right factors are all ciphertexts or all plaintexts, at one level, to which left factors are
        truncated.
        """
        left_part_count, right_shape = len(sums[0][0][0]), sums[0][0][1].shape
        for x, y in chain(*sums):
            if len(x) != left_part_count or x.shape[1] < right_shape[1] or y.shape != right_shape:
                raise ValueError(
                    f"operand shape mismatch: left {x.shape} needs {left_part_count} parts and at least "
                    f"{right_shape[1]} rows, and right {y.shape} must have shape {right_shape}"
                )
        part_count = left_part_count + right_shape[0] - 1
        outs = [self.backend.allocate_array(part_count, right_shape[1], *chain(*pairs)) for pairs in sums]
        self.backend.sum_products(sums, outs)
        return outs

    def multiply_diagonals(
        self, products: Sequence[tuple[Sequence[Diagonals], Sequence[Ciphertext]]]
    ) -> list[list[Ciphertext]]:
        """Check shapes, and call `Backend.multiply_diagonals`. Blocks are truncated to the probes' level."""
        shape = products[0][1][0].shape
        for blocks, probe in products:
            first = blocks[0]
            if (
                any(
                    (block.width, block.baby_step_count) != (first.width, first.baby_step_count)
                    for block in blocks
                )
                or any(block.residues.shape[2] < shape[1] for block in blocks)
                or len(probe) < first.baby_step_count
                or any(rotated.shape != shape for rotated in probe)
            ):
                raise ValueError(
                    f"blocks of width {first.width} need {first.baby_step_count} baby steps "
                    f"of shape {shape}, and at least {shape[1]} rows each"
                )
        return self.backend.multiply_diagonals(products)

    def rescale_ciphertext(self, x: Ciphertext) -> Ciphertext:
        last_tower = x.shape[1] - 2
        return basis_conversion.divide_by_towers(self.backend, x, (last_tower,), last_tower)

    def _multiply_key(
        self, source: Ciphertext, digits: Polynomials, addend: Ciphertext, key_id: int
    ) -> Polynomials:
        """Hybrid key switching up to the division. `addend` holds the parts that need no switching."""
        total = basis_conversion.allocate_extended(self.backend, 2, source)
        constants = basis_conversion.compute_key_constants(source.shape[1] - 1)
        exponent = 1 if key_id == RELINEARIZATION_KEY_ID else key_id
        self.backend.multiply_key(constants, source, digits, self._keys[key_id], addend, exponent, total)
        return total

    def relinearize_product(self, x: Ciphertext, *, rescale: bool = False) -> Ciphertext:
        if len(x) == 2:
            return self.rescale_ciphertext(x) if rescale else x
        source, tower_count = x[2:], x.shape[1] - 1
        total = self._multiply_key(
            source, basis_conversion.decompose_polynomial(self.backend, source), x[:2], RELINEARIZATION_KEY_ID
        )
        if rescale:
            return basis_conversion.divide_and_rescale(self.backend, total, tower_count - 1)
        return basis_conversion.divide_by_towers(self.backend, total, SPECIAL_BASIS, tower_count)

    def multiply_ciphertexts(self, x: Ciphertext, y: Ciphertext, *, rescale: bool = False) -> Ciphertext:
        """`rescale=True` is faster than a separate call of `rescale_ciphertext`."""
        return self.relinearize_product(self.sum_products([[(x, y)]])[0], rescale=rescale)

    def _apply_automorphisms(self, x: Ciphertext, exponents: Iterable[int]) -> list[Ciphertext]:
        source = x[1:]
        digits = basis_conversion.decompose_polynomial(self.backend, source)
        return self.backend.map_batched(
            partial(self._multiply_key, source, digits, x[:1]),
            lambda total: basis_conversion.divide_by_towers(
                self.backend, total, SPECIAL_BASIS, x.shape[1] - 1
            ),
            exponents,
        )

    def rotate_slots_hoisted(self, x: Ciphertext, steps: Iterable[int]) -> list[Ciphertext]:
        """Rotate by each of `steps` slots. The rotations share the decomposition, a third of their cost."""
        return self._apply_automorphisms(x, map(get_rotation_exponent, steps))

    def rotate_slots(self, x: Ciphertext, slot_offset: int) -> Ciphertext:
        return self.rotate_slots_hoisted(x, [slot_offset])[0]

    def conjugate_slots(self, x: Ciphertext) -> Ciphertext:
        return self._apply_automorphisms(x, [CONJUGATION_KEY_ID])[0]

    def sum_slots(self, x: Ciphertext, stride: int, window_size: int) -> Ciphertext:
        """Add to each slot every `stride`th following slot within `window_size`. Both are powers of two."""
        for bit in range(stride.bit_length() - 1, window_size.bit_length() - 1):
            x = self.add_ciphertexts(x, self.rotate_slots(x, 1 << bit))
        return x

    def rotate_slots_composed(self, x: Ciphertext, steps: Collection[int]) -> dict[int, Ciphertext]:
        """Rotate `x` by 0 and by each of `steps` slots, composing the keys for powers of two."""
        lowest_bits = sorted({step & -step for step in steps} - {0})

        def apply_remaining_rotations(bit: int, rotated: Ciphertext) -> dict[int, Ciphertext]:
            remaining_rotations = self.rotate_slots_composed(
                rotated, [step - bit for step in steps if step & -step == bit]
            )
            return {bit + step: result for step, result in remaining_rotations.items()}

        rotated = (
            zip(lowest_bits, self.rotate_slots_hoisted(x, lowest_bits), strict=True) if lowest_bits else ()
        )
        return dict(
            ChainMap(
                {0: x}, *self.backend.map_parallel(lambda pair: apply_remaining_rotations(*pair), rotated)
            )
        )
