"""Compares fedid's squaring comparator with that of Cheon, Kim and Kim, for time and precision under CKKS.

python -m benchmarks.accuracy_comparator
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from fedid_core.ckks.scheme.context import (
    MULTIPLICATIVE_DEPTH,
    TOWER_COUNT,
    encode_openfhe_plaintext,
    get_crypto_context,
)
from fedid_core.comparator import PER_RECORD_COMPARATOR, Floats
from fedid_core.rules.conditions import Term
from fedid_core.slot_layout import SLOT_COUNT

# The coefficients of x, x^3, x^5 and x^7 in their g3, which steepens the step, and f3, which flattens it.
G3 = tuple(c / 1024 for c in (4589, -16577, 25614, -12860))
F3 = tuple(c / 16 for c in (35, -35, 21, -5))
LEVELS_PER_POLYNOMIAL = 3

MARGIN_RANGE = (-1.7, 0.7)
WIDE_MARGIN = 0.05
MARGINS = np.linspace(*MARGIN_RANGE, SLOT_COUNT, dtype=np.float64)
BIT_TOLERANCE = 0.05
"""An output this close to 0 or 1 counts as an unambiguous bit."""


Ciphertext: TypeAlias = Any
"""An OpenFHE ciphertext. Both comparators run on OpenFHE's own operations."""


def rescale_ciphertext(x: Ciphertext) -> Ciphertext:
    return get_crypto_context().Compress(x, TOWER_COUNT - x.GetLevel() - 1)


def compare_by_squaring(x: Ciphertext) -> Ciphertext:
    for center in (0.0, *PER_RECORD_COMPARATOR.comparison_centers, *PER_RECORD_COMPARATOR.reduction_centers):
        x = get_crypto_context().EvalSquare(get_crypto_context().EvalSub(x, center))
    return rescale_ciphertext(x)


def evaluate_odd_polynomial(x: Ciphertext, coefficients: tuple[float, ...]) -> Ciphertext:
    cc = get_crypto_context()
    square = rescale_ciphertext(cc.EvalSquare(x))
    first, third, fifth, seventh = (cc.EvalMult(x, c) for c in coefficients)
    low, high = (cc.EvalAdd(a, cc.EvalMult(b, square)) for a, b in ((first, third), (fifth, seventh)))
    return rescale_ciphertext(cc.EvalAdd(low, cc.EvalMult(high, cc.EvalSquare(square))))


def compare_by_sign_polynomials(polynomials: list[tuple[float, ...]], x: Ciphertext) -> Ciphertext:
    for coefficients in polynomials:
        x = evaluate_odd_polynomial(x, coefficients)
    return x


def main() -> None:
    cc = get_crypto_context()
    keys = cc.KeyGen()
    cc.EvalMultKeyGen(keys.secretKey)

    def measure_comparator(
        name: str,
        levels: int,
        inputs: Floats,
        compare: Callable[[Ciphertext], Ciphertext],
        to_bit: Callable[[Floats], Floats],
    ) -> None:
        encrypted, seconds = (
            cc.Encrypt(keys.publicKey, encode_openfhe_plaintext(inputs, MULTIPLICATIVE_DEPTH - levels)),
            [],
        )
        for _ in range(3):
            start = time.perf_counter()
            result = compare(encrypted)
            seconds.append(time.perf_counter() - start)
        errors = abs(
            to_bit(cc.Decrypt(result, keys.secretKey).GetCKKSPackedValueArray().real) - (MARGINS > 0)
        )
        band, worst = abs(MARGINS[errors > BIT_TOLERANCE]).max(), errors[abs(MARGINS) > WIDE_MARGIN].max()
        print(f"| {name} | {levels} | {band:.3f} | {worst:.2g} | {min(seconds):.2f} |")

    print(
        "| Comparator | Levels | Unclear within | Largest error beyond 0.05 | Seconds |\n" + "|---" * 5 + "|"
    )
    inputs = Term.from_threshold({"margin": 1}, 0).compute_value(
        {"margin": MARGINS}
    ) * PER_RECORD_COMPARATOR.get_term_scale(1)
    measure_comparator(
        "Squaring", PER_RECORD_COMPARATOR.depth, inputs, compare_by_squaring, PER_RECORD_COMPARATOR.to_bit
    )
    for g3_count, f3_count in ((2, 2), (3, 1), (3, 2), (4, 2)):
        measure_comparator(
            f"Cheon, Kim and Kim: {g3_count} of g3, {f3_count} of f3",
            LEVELS_PER_POLYNOMIAL * (g3_count + f3_count),
            MARGINS / -MARGIN_RANGE[0],
            partial(compare_by_sign_polynomials, [G3] * g3_count + [F3] * f3_count),
            lambda sign: (sign + 1) / 2,
        )


if __name__ == "__main__":
    main()
