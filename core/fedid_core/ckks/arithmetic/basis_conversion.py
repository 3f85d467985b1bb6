"""Basis conversion and division of RNS polynomials, as OpenFHE does them, on any back end."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fedid_core.ckks.backends.interface import Backend, Polynomials, TowerConstants
from fedid_core.ckks.scheme.context import RING_DIMENSION, TOWER_COUNT
from fedid_core.ckks.scheme.rns import (
    DIGIT_TOWER_COUNT,
    EXTENDED_ROW_COUNT,
    FIRST_ROWS,
    PRIMES,
    SPECIAL_BASIS,
    Basis,
    get_row_slice,
)


class LimbExpansion(NamedTuple):
    """The coefficients of polynomials, each as `offset` plus the weighted sum of its rows of `limbs`."""

    limbs: Polynomials
    weights: tuple[int, ...]
    offset: int = 0


def get_basis(polynomials: Polynomials) -> Basis:
    """Return the tower indices of `polynomials`, which must not have special towers."""
    return tuple(range(polynomials.shape[1] - 1))


def allocate_extended(backend: Backend[Any], part_count: int, *operands: Polynomials) -> Polynomials:
    """The result has one spare row after the special towers, which `divide_and_rescale` uses."""
    polynomials: Polynomials = backend.allocate_array(part_count, EXTENDED_ROW_COUNT + 1, *operands)
    return polynomials


@cache
def _compute_modulus(basis: Basis) -> int:
    return math.prod(PRIMES[tower] for tower in basis)


@cache
def _compute_limb_weights(source: Basis) -> tuple[int, ...]:
    cofactors = ((_compute_modulus(source) // PRIMES[tower], PRIMES[tower] >> 32) for tower in source)
    return tuple(
        cofactor << shift for cofactor, is_wide in cofactors for shift in ((32, 0) if is_wide else (0,))
    )


@cache
def _compute_expansion_constants(sources: tuple[Basis, ...], offset: int) -> TowerConstants:
    moduli = ((_compute_modulus(source), PRIMES[tower]) for source in sources for tower in source)
    values = [[pow(RING_DIMENSION * modulus // prime, -1, prime), offset] for modulus, prime in moduli]
    return TowerConstants(sum(sources, ()), np.array(values))


@cache
def _compute_quotient_constants(
    weights: tuple[int, ...], offset: int, target: Basis, divisor: Basis
) -> TowerConstants:
    def compute_row(prime: int) -> list[int]:
        reciprocal = pow(_compute_modulus(divisor), -1, prime) if divisor else 0
        return [reciprocal, *(value * (-reciprocal or 1) % prime for value in (offset, *weights))]

    return TowerConstants(target, np.array([compute_row(PRIMES[tower]) for tower in target]))


@cache
def compute_key_constants(tower_count: int) -> TowerConstants:
    """For `Backend.multiply_key`: the factor is the product of the special primes."""
    basis = SPECIAL_BASIS + tuple(range(tower_count))
    return TowerConstants(
        basis, np.array([[_compute_modulus(SPECIAL_BASIS) % PRIMES[tower], 0] for tower in basis])
    )


def _expand_polynomials(
    backend: Backend[Any],
    polynomials: Polynomials,
    sources: tuple[Basis, ...],
    limbs: Polynomials,
    *,
    is_centered: bool = False,
) -> list[LimbExpansion]:
    """Reconstruct the coefficients modulo each source basis, writing to its rows of `limbs`.

    The error is a small multiple of the source's modulus. With one prime there is no error, and `is_centered`
    centers the coefficients on 0.
    """
    half = PRIMES[sources[0][0]] // 2 if is_centered else 0
    backend.to_coefficients(_compute_expansion_constants(sources, half), polynomials, limbs)
    return [
        LimbExpansion(limbs[:, get_row_slice(source)], _compute_limb_weights(source), -half)
        for source in sources
    ]


def _write_quotient(
    backend: Backend[Any],
    dividend: Polynomials,
    remainder: LimbExpansion,
    divisor: Basis,
    target: Basis,
    out: Polynomials,
) -> None:
    """Write (dividend - remainder) / divisor to the `target` towers, or `remainder` if `divisor` is empty."""
    row_count = min(dividend.shape[1], out.shape[1])
    if FIRST_ROWS[max(target) + 1] > row_count:
        raise ValueError(f"tower {max(target)} lies outside polynomials of {row_count} rows")
    constants = _compute_quotient_constants(remainder.weights, remainder.offset, target, divisor)
    backend.from_coefficients(constants, remainder.limbs, dividend, out)


def evaluate_expansion(
    backend: Backend[Any], expansion: LimbExpansion, target: Basis, out: Polynomials
) -> None:
    """Write the NTT of `expansion` to the `target` towers of `out`."""
    _write_quotient(backend, out, expansion, (), target, out)


def decompose_polynomial(backend: Backend[Any], polynomial: Polynomials) -> Polynomials:
    """Extend each digit of `polynomial` to all other towers. A digit's own towers are left unwritten."""
    basis = get_basis(polynomial)
    sources = tuple(basis[start : start + DIGIT_TOWER_COUNT] for start in basis[::DIGIT_TOWER_COUNT])
    digits = allocate_extended(backend, len(sources), polynomial)
    expansions = _expand_polynomials(backend, polynomial, sources, allocate_extended(backend, 1, polynomial))
    for digit, (source, expansion) in enumerate(zip(sources, expansions, strict=True)):
        # The special towers take longest, so they are scheduled first.
        target = SPECIAL_BASIS + basis[: source[0]] + basis[source[-1] + 1 :]
        evaluate_expansion(backend, expansion, target, digits[digit : digit + 1])
    return digits


def divide_by_towers(
    backend: Backend[Any], polynomials: Polynomials, divisor: Basis, tower_count: int
) -> Polynomials:
    """Divide by the primes of `divisor`, and keep the first `tower_count` towers."""
    limbs = allocate_extended(backend, len(polynomials), polynomials)
    (remainder,) = _expand_polynomials(backend, polynomials, (divisor,), limbs, is_centered=len(divisor) == 1)
    out: Polynomials = backend.allocate_array(len(polynomials), tower_count + 1, polynomials)
    _write_quotient(backend, polynomials, remainder, divisor, get_basis(out), out)
    return out


def divide_and_rescale(backend: Backend[Any], polynomials: Polynomials, tower_count: int) -> Polynomials:
    """Divide by the special primes and then by the tower after the first `tower_count`, in one division."""
    limbs, last_basis = allocate_extended(backend, len(polynomials), polynomials), (tower_count,)
    (remainder,) = _expand_polynomials(backend, polynomials, (SPECIAL_BASIS,), limbs)
    _write_quotient(backend, polynomials, remainder, SPECIAL_BASIS, last_basis, limbs)
    # The last tower's limb is written to the spare row, directly after the limbs of the special towers.
    shifted = limbs[:, EXTENDED_ROW_COUNT - FIRST_ROWS[tower_count] :]
    (last_remainder,) = _expand_polynomials(backend, limbs, (last_basis,), shifted, is_centered=True)
    special_modulus = _compute_modulus(SPECIAL_BASIS)
    combined = LimbExpansion(
        limbs[:, FIRST_ROWS[TOWER_COUNT] :],
        (*remainder.weights, special_modulus),
        last_remainder.offset * special_modulus,
    )
    out: Polynomials = backend.allocate_array(len(polynomials), tower_count + 1, polynomials)
    _write_quotient(backend, polynomials, combined, SPECIAL_BASIS + last_basis, get_basis(out), out)
    return out
