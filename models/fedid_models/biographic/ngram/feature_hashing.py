"""Hashes sets of weighted features to pseudo-random complex vectors, called codes.

The similarity of two codes is the real part of their inner product. It approximates the cosine of their
features, with noise of about 1/sqrt(126). Adding codes averages their similarities. Multiplying them
elementwise multiplies their similarities, which acts as a logical AND.
"""

import hashlib
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from fedid_core.rules.schema import DIMENSIONS

ComplexCode = NDArray[np.complex128]

CODE_LENGTH = (DIMENSIONS - 2) // 2
"""The encoder reserves two real coordinates for its penalties."""

# The circle is divided into an odd number of steps, so that no two phases are opposite and cancel.
_PHASES = np.exp(2j * np.pi * np.arange(256) / 257)


def hash_field_features(field: str, features: Mapping[str, float]) -> ComplexCode:
    """Return the unit-norm sum of the features' codes. SHAKE makes them the same on every machine."""
    stream = b"".join(hashlib.shake_128(f"{field} {key}".encode()).digest(CODE_LENGTH) for key in features)
    codes = _PHASES[np.frombuffer(stream, dtype=np.uint8).reshape(-1, CODE_LENGTH)]
    total = (np.fromiter(features.values(), dtype=np.float64)[:, None] * codes).sum(axis=0)
    # Compressing the magnitudes stops a few elements from dominating a product and making it noisy.
    return normalize_code(total / np.sqrt(np.abs(total)))


def normalize_code(code: ComplexCode) -> ComplexCode:
    return code / np.linalg.norm(code)
