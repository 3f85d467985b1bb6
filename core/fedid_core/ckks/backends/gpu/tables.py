"""The constant tables that the kernels read, computed on the host."""

import numpy as np

from fedid_core.ckks.backends.interface import TowerConstants
from fedid_core.ckks.scheme import rns
from fedid_core.ckks.scheme.context import RING_DIMENSION, TOWER_COUNT
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.ckks.scheme.rns import FIRST_ROWS, PRIMES, Integers

MAX_LIMB_COUNT = FIRST_ROWS[-1] - FIRST_ROWS[TOWER_COUNT] + 1
"""The most rows that a basis conversion reads: the special towers, and one more for a rescaling."""

# A tower's descriptor is these 64-bit fields, of which WEIGHTS is the first of MAX_LIMB_COUNT.
PRIME, PRIME_INVERSE, SUM_CORRECTION, LOW_ROW, TOWER, FACTOR, OFFSET, WEIGHTS = range(8)
DESCRIPTOR_LENGTH = WEIGHTS + MAX_LIMB_COUNT

NTT_ROUND_GROUP_COUNTS = (1, 16, 128, 2048)
"""The NTT runs in four rounds of three or four stages. Each starts with this many independent groups."""


def _get_radix(prime: int) -> int:
    """R of the Montgomery form."""
    return 1 << (64 if prime >> 32 else 32)


def build_descriptors(constants: TowerConstants) -> Integers:
    """One descriptor for each tower of `constants`. FACTOR is in Montgomery form."""
    descriptors = np.zeros((len(constants.basis), DESCRIPTOR_LENGTH), np.uint64)
    for descriptor, tower, values in zip(
        descriptors, constants.basis, constants.values.tolist(), strict=True
    ):
        prime, (factor, offset, *weights) = PRIMES[tower], values
        radix = _get_radix(prime)
        # `modular.reduce_sum` divides a wide sum by R twice, and a narrow sum three times.
        correction = pow(radix, 2 if prime >> 32 else 3, prime)
        fields = [prime, pow(prime, -1, radix), correction, FIRST_ROWS[tower + 1] - 1, tower]
        fields += [factor * radix % prime, offset % prime, *weights]
        descriptor[: len(fields)] = fields
    return descriptors.view(np.int64)


def build_root_tables() -> Residues:
    """The forward and the inverse roots in Montgomery form, laid out as two extended polynomials.

    In a round with G groups, the root of butterfly node n (1, then 2 and 3, and so on) of group g is at
    n * G + g, so that adjacent threads read adjacent words.
    """
    indices = np.zeros(RING_DIMENSION, np.int64)
    for group_count, end in zip(
        NTT_ROUND_GROUP_COUNTS, (*NTT_ROUND_GROUP_COUNTS[1:], RING_DIMENSION), strict=True
    ):
        groups = np.arange(group_count)
        for node in range(1, end // group_count):
            stage = node.bit_length() - 1
            indices[node * group_count + groups] = ((group_count + groups - 1) << stage) + node
    exponents = rns.BIT_REVERSAL[indices]
    roots = [
        rns.compute_roots(prime, exponents).astype(object) * _get_radix(prime) % prime for prime in PRIMES
    ]
    return rns.pack_extended_polynomials(np.stack(roots, axis=1).astype(np.int64))
