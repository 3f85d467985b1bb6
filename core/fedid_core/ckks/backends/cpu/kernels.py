"""The five compiled kernels that perform all arithmetic on ciphertexts. `backend` calls them.

A polynomial is stored as rows of 32-bit words, as in `residues`. Each kernel takes the indices of the towers
to process. The ciphertext's towers are numbered first, and then the wide towers of key switching.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, product

import numpy as np

from fedid_core.ckks.backends.cpu import ntt
from fedid_core.ckks.backends.cpu.kernel_pool import PartPointers, parallel_kernel
from fedid_core.ckks.backends.cpu.modular import Accumulator, Modulus, NarrowModulus, WideModulus
from fedid_core.ckks.backends.cpu.simd import (
    CACHE_LINE_WORDS,
    LONG,
    VECTOR_REGISTER_COUNT,
    VECTOR_WIDTH,
    WORD,
    FloatPointer,
    IrValue,
    IrVariables,
    LongPointer,
    Operand,
    WordPointer,
    emit_if,
    emit_loop,
    emit_select,
)
from fedid_core.ckks.backends.interface import INTERLEAVE_LENGTH
from fedid_core.ckks.scheme import rns
from fedid_core.ckks.scheme.context import DIGIT_COUNT, RING_DIMENSION, TOWER_COUNT

_PRIMES = np.array(rns.PRIMES)
_ROOT_TABLES = np.stack(
    [ntt.build_root_tables(prime, n >= TOWER_COUNT) for n, prime in enumerate(rns.PRIMES)]
)

_FIRST_ROWS = np.array(rns.FIRST_ROWS)
_DIGIT_OF_TOWER = np.array(
    [n // rns.DIGIT_TOWER_COUNT if n < TOWER_COUNT else DIGIT_COUNT for n in range(len(_PRIMES))]
)

PRODUCT_PART_COUNTS = ((2, 2), (2, 1), (3, 1))
"""The supported part counts of a product's left and right factors."""

# Each loop iteration processes this many elements, so that one value occupies four registers.
_LOOP_WIDTH = VECTOR_REGISTER_COUNT // 8 * VECTOR_WIDTH


class _TowerEmitter:
    def __init__(self, tower_index: IrValue, modulus_type: type[Modulus], has_two_words: bool) -> None:
        self.tower_index, self._has_two_words = tower_index, has_two_words
        self.modulus = modulus_type(LongPointer.from_array(_PRIMES)[tower_index])
        self._low_row = LongPointer.from_array(_FIRST_ROWS)[tower_index + 1] - 1

    def get_rows(self, *polynomials: WordPointer, row_stride: Operand = RING_DIMENSION) -> list[WordPointer]:
        """For each polynomial, return this tower's row of low words, and then any row of high words."""
        return [
            polynomial.add_offset((self._low_row - n) * row_stride)
            for polynomial in polynomials
            for n in range(1 + self._has_two_words)
        ]

    def join_words(self, words: Sequence[IrValue]) -> IrValue:
        return (
            self.modulus.join_words(words[1], words[0])
            if self._has_two_words
            else self.modulus.convert_integer(words[0])
        )

    def load_residues(self, polynomial: WordPointer, i: Operand, width: int = _LOOP_WIDTH) -> IrValue:
        return self.join_words([row.load_vector(i, width) for row in self.get_rows(polynomial)])

    def store_residues(
        self, polynomial: WordPointer, i: Operand, x: IrValue, permutation: WordPointer | None = None
    ) -> None:
        """`x` must be range-reduced. With `permutation`, each vector is stored at its permuted index."""
        residues = self.modulus.to_canonical(x)
        for n, row in enumerate(self.get_rows(polynomial)):
            words = (residues >> 32 * n).to_type(WORD)
            if permutation is None:
                row.store_vector(i, words)
                continue
            for vector_index, vector in enumerate(words.split_vector()):
                permutation_entry = permutation.add_offset(i + vector_index * VECTOR_WIDTH)
                row.store_vector(
                    permutation_entry[0].to_type(LONG) & -VECTOR_WIDTH,
                    vector.permute_elements(permutation_entry.load_vector(0) & VECTOR_WIDTH - 1),
                )

    def convert_constant(self, integer: IrValue) -> IrValue:
        return self.modulus.convert_integer(integer)

    def emit_ntt(
        self, values: FloatPointer | LongPointer, next_rows: list[WordPointer], *, is_inverse: bool
    ) -> None:
        table = LongPointer.from_array(_ROOT_TABLES).add_offset(
            (self.tower_index * 2 + int(is_inverse)) * 2 * RING_DIMENSION
        )
        ntt.emit_transform(self.modulus, values, table, is_inverse, next_rows)


def _emit_tower_branches(tower_index: IrValue, *, include_wide: bool = True) -> Iterator[_TowerEmitter]:
    """The body of a `for` over this is emitted for each kind of tower, and runs for the matching kind."""
    with emit_if(tower_index < 1):
        yield _TowerEmitter(tower_index, NarrowModulus, has_two_words=True)
    with emit_if((tower_index > 0) & (tower_index < TOWER_COUNT)):
        yield _TowerEmitter(tower_index, NarrowModulus, has_two_words=False)
    if include_wide:
        with emit_if(tower_index > TOWER_COUNT - 1):
            yield _TowerEmitter(tower_index, WideModulus, has_two_words=True)


def _emit_part_branches(
    task: IrValue, towers: LongPointer, part_count: IrValue, *, include_wide: bool = True
) -> Iterator[tuple[IrValue, IrValue, _TowerEmitter]]:
    """Yield the index in `towers`, the part index and the emitter of a task. `part_count` is 1 or 2."""
    index, part = task >> part_count - 1, task & part_count - 1
    return ((index, part, tower) for tower in _emit_tower_branches(towers[index], include_wide=include_wide))


@parallel_kernel
def combine_parts(
    task: IrValue,
    towers: LongPointer,
    part_count: IrValue,
    xs: PartPointers,
    ys: PartPointers,
    factor: IrValue,
    offset: IrValue,
    outs: PartPointers,
) -> None:
    """x + factor * y + offset."""
    for _, part, tower in _emit_part_branches(task, towers, part_count, include_wide=False):
        x, y, out, modulus = xs[part], ys[part], outs[part], tower.modulus
        factor_residue, offset_residue = tower.convert_constant(factor), tower.convert_constant(offset)
        for i in emit_loop(RING_DIMENSION, _LOOP_WIDTH):
            tower.store_residues(
                out,
                i,
                modulus.reduce_range(
                    tower.load_residues(x, i)
                    + modulus.multiply_residues(tower.load_residues(y, i), factor_residue)
                    + offset_residue
                ),
            )


@parallel_kernel
def to_coefficients(
    task: IrValue,
    towers: LongPointer,
    part_count: IrValue,
    xs: PartPointers,
    constants: LongPointer,
    outs: PartPointers,
) -> None:
    """Compute factor * RING_DIMENSION * inverse_ntt(x) + offset. Each tower has its own factor and offset."""
    scratch = LongPointer.allocate_scratch(RING_DIMENSION)
    for index, part, tower in _emit_part_branches(task, towers, part_count):
        x, out, modulus = xs[part], outs[part], tower.modulus
        values = modulus.pointer_type(scratch.address)
        for i in emit_loop(RING_DIMENSION, _LOOP_WIDTH):
            values.store_vector(i, tower.load_residues(x, i))
        tower.emit_ntt(values, tower.get_rows(out), is_inverse=True)
        factor, offset = (
            tower.convert_constant(constants[2 * index]),
            tower.convert_constant(constants[2 * index + 1]),
        )
        for i in emit_loop(RING_DIMENSION, _LOOP_WIDTH):
            tower.store_residues(
                out,
                i,
                modulus.reduce_range(
                    modulus.multiply_residues(values.load_vector(i, _LOOP_WIDTH), factor) + offset
                ),
            )


@parallel_kernel
def from_coefficients(
    task: IrValue,
    towers: LongPointer,
    part_count: IrValue,
    limbs: PartPointers,
    limb_count: IrValue,
    constants: LongPointer,
    xs: PartPointers,
    outs: PartPointers,
) -> None:
    """Compute ntt(offset + the weighted sum of the rows of `limbs`) + factor * x.

    Each tower has a row of constants: the factor, the offset and the weights. A factor of 0 leaves x unread.
    """
    scratch = LongPointer.allocate_scratch(RING_DIMENSION)
    for index, part, tower in _emit_part_branches(task, towers, part_count):
        x, out, modulus, tower_constants = (
            xs[part],
            outs[part],
            tower.modulus,
            constants.add_offset(index * (limb_count + 2)),
        )
        values, offset = modulus.pointer_type(scratch.address), tower.convert_constant(tower_constants[1])
        for i in emit_loop(RING_DIMENSION, 2 * _LOOP_WIDTH):
            total = IrVariables(
                [
                    initial_value.broadcast_scalar(2 * _LOOP_WIDTH)
                    for initial_value in modulus.create_accumulator()
                ]
            )
            for limb in emit_loop(limb_count):
                row = limbs[part].add_offset(limb * RING_DIMENSION + i)
                for line in range(0, 2 * _LOOP_WIDTH, CACHE_LINE_WORDS):
                    row.prefetch_line(line + 4 * _LOOP_WIDTH)
                words = modulus.convert_integer(row.load_vector(0, 2 * _LOOP_WIDTH))
                total.store_values(
                    modulus.accumulate_product(
                        total.load_values(), words, tower.convert_constant(tower_constants[limb + 2])
                    )
                )
            values.store_vector(i, modulus.reduce_accumulator(total.load_values()) + offset)
        tower.emit_ntt(values, tower.get_rows(x, out), is_inverse=False)
        with emit_if(tower_constants[0] > 0):
            factor = tower.convert_constant(tower_constants[0])
            for i in emit_loop(RING_DIMENSION, _LOOP_WIDTH):
                tower.store_residues(
                    out,
                    i,
                    modulus.reduce_range(
                        values.load_vector(i, _LOOP_WIDTH)
                        + modulus.multiply_residues(tower.load_residues(x, i), factor)
                    ),
                )
        with emit_if(tower_constants[0] < 1):
            for i in emit_loop(RING_DIMENSION, _LOOP_WIDTH):
                tower.store_residues(out, i, modulus.reduce_range(values.load_vector(i, _LOOP_WIDTH)))


@parallel_kernel
def multiply_key(
    task: IrValue,
    towers: LongPointer,
    source: PartPointers,
    digits: PartPointers,
    digit_count: IrValue,
    key: PartPointers,
    xs: PartPointers,
    x_count: IrValue,
    constants: LongPointer,
    permutation: WordPointer,
    outs: PartPointers,
) -> None:
    """For each half of `key`, compute its inner product with `digits` + factor * x, and permute the result.

    An automorphism maps each vector to another vector. Each entry of `permutation` is the offset of the
    destination vector plus an element index within the source vector.
    """
    width = min(_LOOP_WIDTH, CACHE_LINE_WORDS)

    def emit_key_product(tower: _TowerEmitter, used_digit_count: int) -> None:
        tower_digit, targets = LongPointer.from_array(_DIGIT_OF_TOWER)[tower.tower_index], [outs[0], outs[1]]
        digit_pointers = [
            WordPointer(emit_select(tower_digit.is_equal(n), source[0].address, digits[n].address))
            for n in range(used_digit_count)
        ]
        halves = [[key[half * DIGIT_COUNT + n] for n in range(used_digit_count)] for half in (0, 1)]
        addends: list[list[tuple[WordPointer, IrValue]]] = [[], []]
        if isinstance(tower.modulus, NarrowModulus):  # x has no wide towers.
            addends[0].append((xs[0], tower.convert_constant(constants[2 * task])))
            # If x has only one part, this adds that part again with a factor of 0.
            addends[1].append((xs[x_count - 1], tower.convert_constant(constants[2 * task] * (x_count - 1))))
        for i in emit_loop(RING_DIMENSION, width):
            for row in tower.get_rows(*digit_pointers, *chain(*halves)):
                row.prefetch_line(i + INTERLEAVE_LENGTH // 2)
            values = [tower.load_residues(digit, i, width) for digit in digit_pointers]
            for half, half_addends, target in zip(halves, addends, targets, strict=True):
                pairs = [
                    (value, tower.load_residues(row, i, width))
                    for value, row in zip(values, half, strict=True)
                ]
                pairs += [(tower.load_residues(x, i, width), factor) for x, factor in half_addends]
                tower.store_residues(target, i, tower.modulus.compute_dot_product(pairs), permutation)

    for tower in _emit_tower_branches(towers[task]):
        for used_digit_count in range(1, DIGIT_COUNT + 1):
            with emit_if(digit_count.is_equal(used_digit_count)):
                emit_key_product(tower, used_digit_count)


def _accumulate_run(
    tower: _TowerEmitter,
    get_term_operands: Callable[[IrValue], list[list[WordPointer]]],
    bounds: LongPointer,
    scratch: FloatPointer,
    left_part_count: int,
) -> list[list[FloatPointer]]:
    """Sum the terms from `bounds[0]` to `bounds[1]` over one run of INTERLEAVE_LENGTH words.

    Return the rows of `scratch` that hold each output part's `Accumulator`. The first `left_part_count`
    operands of a term are the parts of its left factor.
    """
    modulus, line_words = tower.modulus, CACHE_LINE_WORDS
    output_part_count = len(get_term_operands(bounds[0])) - 1
    sums = [
        [scratch.add_offset((2 * degree + n) * INTERLEAVE_LENGTH) for n in (0, 1)]
        for degree in range(output_part_count)
    ]

    def store_accumulators(i: IrValue, totals: list[Accumulator]) -> None:
        for row, value in zip(chain(*sums), chain(*totals), strict=True):
            row.store_vector(i, value)

    for i in emit_loop(INTERLEAVE_LENGTH, VECTOR_WIDTH):
        store_accumulators(
            i,
            [[initial_value.broadcast_scalar(VECTOR_WIDTH) for initial_value in modulus.create_accumulator()]]
            * output_part_count,
        )
    for term in emit_loop(bounds[1], start=bounds[0]):
        operands, next_operands = get_term_operands(term), get_term_operands(term + 1)
        for i in emit_loop(INTERLEAVE_LENGTH, line_words):
            for row in chain(*next_operands):
                row.prefetch_line(i)
            totals: list[Accumulator] = [[row.load_vector(i, line_words) for row in rows] for rows in sums]
            values = [tower.join_words([row.load_vector(i, line_words) for row in rows]) for rows in operands]
            for (a, x), (b, y) in product(
                enumerate(values[:left_part_count]), enumerate(values[left_part_count:])
            ):
                totals[a + b] = modulus.accumulate_product(totals[a + b], x, y)
            store_accumulators(i, totals)
    return sums


@parallel_kernel
def sum_products(
    task: IrValue,
    towers: LongPointer,
    terms: LongPointer,
    bounds: LongPointer,
    sum_count: IrValue,
    product_index: IrValue,
    outs: LongPointer,
) -> None:
    """Sum n adds the terms from `bounds[n]` to `bounds[n + 1]`. `outs` has three addresses for each sum.

    Each term is a product whose factors have `PRODUCT_PART_COUNTS[product_index]` parts. It is given as the
    addresses of up to four parts, and then the strides in bytes between the left factor's rows and between
    its runs of INTERLEAVE_LENGTH words. One extra term must follow the last, because it is prefetched.
    """
    scratch = FloatPointer.allocate_scratch(3 * 2 * INTERLEAVE_LENGTH)

    def get_operands(
        tower: _TowerEmitter,
        left_part_count: int,
        right_part_count: int,
        run_index: IrValue,
        candidate_index: IrValue,
    ) -> list[list[WordPointer]]:
        term = terms.add_offset(6 * candidate_index)
        left_rows = [
            tower.get_rows(WordPointer(term[n] + run_index * term[5]), row_stride=term[4] >> 2)
            for n in range(left_part_count)
        ]
        return left_rows + [
            tower.get_rows(WordPointer(term[left_part_count + n]).add_offset(run_index * INTERLEAVE_LENGTH))
            for n in range(right_part_count)
        ]

    for tower in _emit_tower_branches(towers[task], include_wide=False):
        for candidate_index, (left_part_count, right_part_count) in enumerate(PRODUCT_PART_COUNTS):
            with emit_if(product_index.is_equal(candidate_index)):
                # All sums process the same run consecutively, so that shared operands stay in the cache.
                for run_index in emit_loop(RING_DIMENSION // INTERLEAVE_LENGTH):
                    for n in emit_loop(sum_count):
                        operands = partial(get_operands, tower, left_part_count, right_part_count, run_index)
                        sums = _accumulate_run(
                            tower, operands, bounds.add_offset(n), scratch, left_part_count
                        )
                        for i in emit_loop(INTERLEAVE_LENGTH, _LOOP_WIDTH):
                            for degree, rows in enumerate(sums):
                                total = tower.modulus.reduce_accumulator(
                                    [row.load_vector(i, _LOOP_WIDTH) for row in rows]
                                )
                                tower.store_residues(
                                    WordPointer(outs[3 * n + degree]),
                                    run_index * INTERLEAVE_LENGTH + i,
                                    total,
                                )
