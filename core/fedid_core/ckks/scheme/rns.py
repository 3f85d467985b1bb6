"""The residue number system: its primes, the rows that each tower occupies, and the order of NTT values.

Towers are numbered through the ciphertext's primes and then the special primes of key switching. A tower
always occupies the same rows, so an *extended* polynomial, which has special towers, has all the rows.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fedid_core.ckks.scheme.context import CYCLOTOMIC_ORDER, DIGIT_COUNT, RING_DIMENSION, TOWER_COUNT
from fedid_core.ckks.scheme.residues import Residues, get_all_moduli

Integers = NDArray[np.int64]
Basis = tuple[int, ...]
"""Tower indices."""

PRIMES = get_all_moduli()
SPECIAL_BASIS: Basis = tuple(range(TOWER_COUNT, len(PRIMES)))

DIGIT_TOWER_COUNT = -(-TOWER_COUNT // DIGIT_COUNT)
"""Key switching decomposes a polynomial into digits of this many consecutive towers."""

FIRST_ROWS: list[int] = np.cumsum([0, *(1 + (prime >> 32 > 0) for prime in PRIMES)]).tolist()
"""Tower t occupies rows FIRST_ROWS[t] up to FIRST_ROWS[t + 1]: two rows if its prime exceeds 32 bits."""
EXTENDED_ROW_COUNT = FIRST_ROWS[-1]

_RING_BITS = RING_DIMENSION.bit_length() - 1
BIT_REVERSAL: Integers = np.sum(
    [(np.arange(RING_DIMENSION) >> bit & 1) << (_RING_BITS - 1 - bit) for bit in range(_RING_BITS)], axis=0
)


def get_row_slice(basis: Basis) -> slice:
    """The rows of `basis`, whose towers must be consecutive."""
    return slice(FIRST_ROWS[basis[0]], FIRST_ROWS[basis[-1] + 1])


def pack_extended_polynomials(polynomials: Integers) -> Residues:
    """Convert one row of 64-bit residues for each prime to rows of 32-bit words."""
    words = np.empty((*polynomials.shape[:-2], EXTENDED_ROW_COUNT, RING_DIMENSION), np.uint32)
    for tower in range(len(PRIMES)):
        words[..., FIRST_ROWS[tower], :] = polynomials[..., tower, :] >> 32
        words[..., FIRST_ROWS[tower + 1] - 1, :] = polynomials[..., tower, :]
    return words


def compute_roots(prime: int, exponents: Sequence[int] | Integers) -> Integers:
    """Raise OpenFHE's root of unity modulo `prime` to `exponents` (row 0) and to their negatives (row 1)."""
    candidates = (pow(base, (prime - 1) // CYCLOTOMIC_ORDER, prime) for base in range(2, 1000))
    root = next(candidate for candidate in candidates if pow(candidate, RING_DIMENSION, prime) == prime - 1)
    high, low = ([pow(root, step * i, prime) for i in range(256)] for step in (256, 1))
    half = (np.outer(np.array(high[:128], object), np.array(low, object)).ravel() % prime).astype(np.int64)
    powers = np.concatenate([half, prime - half])
    # OpenFHE uses the smallest primitive root. The primitive roots are the odd powers of any one of them.
    smallest = 2 * int(powers[1::2].argmin()) + 1
    return np.asarray(powers[np.outer([smallest, -smallest], exponents) % CYCLOTOMIC_ORDER])


def compute_automorphism_sources(exponent: int) -> Integers:
    """For each NTT value of the result of X -> X^exponent, the index of the input value that it equals."""
    return np.asarray(BIT_REVERSAL[(2 * BIT_REVERSAL + 1) * exponent % CYCLOTOMIC_ORDER // 2])
