"""Encoding public masks and weights as plaintexts. A test checks that the encoding equals OpenFHE's.

A check's masks depend on its scope, so they can't be precomputed. OpenFHE's encoder is too slow for that,
because it exposes residues only through serialization.
"""

from collections.abc import Callable, Hashable
from functools import cache, lru_cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fedid_core.ckks.arithmetic import basis_conversion
from fedid_core.ckks.backends.interface import Backend, Polynomials
from fedid_core.ckks.scheme import residues
from fedid_core.ckks.scheme.context import (
    CYCLOTOMIC_ORDER,
    RING_DIMENSION,
    get_rotation_exponent,
    get_scaling_factor,
)
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.slot_layout import LANE_COUNT, ROW_COUNT, SLOT_COUNT

# Slot j is the polynomial's value at the root of unity to the power 5^j, which is 4 * _FFT_INDICES[j] + 1.
_FFT_INDICES = np.array([get_rotation_exponent(slot) // 4 for slot in range(SLOT_COUNT)])
_TWIST_FACTORS = np.exp(-2j * np.pi * np.arange(SLOT_COUNT) / CYCLOTOMIC_ORDER) / SLOT_COUNT
# Makes every coefficient positive, so that it can be split into unsigned words.
_COEFFICIENT_OFFSET = 1 << 62


class PlaintextKey(Hashable, Protocol):
    """A compact description of a plaintext's values, under which its encoding is cached."""

    def compute_values(self) -> ArrayLike: ...


def encode_values(backend: Backend[Any], values: ArrayLike, level: int) -> Polynomials:
    """`values` must broadcast to (ROW_COUNT, LANE_COUNT). The FFT runs on the host, so all devices agree."""
    permuted = np.empty(SLOT_COUNT, complex)
    permuted[_FFT_INDICES] = np.broadcast_to(values, (ROW_COUNT, LANE_COUNT)).ravel()
    halves = np.fft.fft(permuted) * _TWIST_FACTORS * get_scaling_factor(level)
    coefficients = np.rint(np.concatenate([halves.real, halves.imag])).astype(np.int64) + _COEFFICIENT_OFFSET
    limbs = backend.to_device(np.array([[coefficients >> 32, coefficients]]).astype(np.uint32))
    out: Polynomials = backend.allocate_array(1, residues.get_ciphertext_shape(level)[1])
    basis_conversion.evaluate_expansion(
        backend,
        basis_conversion.LimbExpansion(limbs, (1 << 32, 1), -_COEFFICIENT_OFFSET),
        basis_conversion.get_basis(out),
        out,
    )
    return out


@cache
def get_cached_encoder(backend: Backend[Any]) -> Callable[[PlaintextKey, int], Polynomials]:
    """Return `encode_values` behind an LRU cache, since searches of the same galleries use the same masks."""
    return lru_cache(backend.plaintext_cache_size)(
        lambda key, level: encode_values(backend, key.compute_values(), level)
    )


@lru_cache(maxsize=4 * LANE_COUNT)
def encode_lane_runs(
    backend: Backend[Any], first_lane: int, lane_count: int, level: int, value: float
) -> Residues:
    """Encode `value` in `lane_count` lanes of each row. Return one word per run of ROW_COUNT equal words."""
    values = value * ((np.arange(LANE_COUNT) - first_lane) % LANE_COUNT < lane_count)
    return backend.to_host(encode_values(backend, values, level))[..., :RING_DIMENSION:ROW_COUNT].copy()
