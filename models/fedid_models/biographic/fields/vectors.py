"""Hashes sets of weighted features to pseudo-random vectors, called codes, and lays out vector segments.

The inner product of two codes approximates the cosine of their features, with noise of about 1/sqrt(length).
"""

import hashlib
import math
from collections.abc import Iterable

import numpy as np

from fedid_core.comparator import Floats
from fedid_models.normalization.features import WeightedFeatures


def hash_features(features: WeightedFeatures, length: int) -> Floats:
    """Return the unit-norm sum of the features' codes, or zeros if `features` is empty.

    SHAKE makes the codes the same on every machine.
    """
    if not features:
        return np.zeros(length)
    byte_count = -(-length // 8)
    stream = b"".join(hashlib.shake_128(key.encode()).digest(byte_count) for key in features)
    bits = np.unpackbits(np.frombuffer(stream, dtype=np.uint8).reshape(-1, byte_count), axis=1, count=length)
    return normalize_vector(np.fromiter(features.values(), dtype=np.float64) @ (2.0 * bits - 1))


def mix_codes(weighted_codes: Iterable[tuple[float, Floats]], length: int) -> Floats:
    """Return a unit-norm code to whose similarity each input contributes by its weight, or zeros if none."""
    return normalize_vector(
        sum((math.sqrt(weight) * code for weight, code in weighted_codes), np.zeros(length))
    )


def normalize_vector(vector: Floats) -> Floats:
    return vector / max(math.sqrt(vector @ vector), 1e-9)


def hash_to_bucket(key: str, bucket_count: int) -> int:
    return int.from_bytes(hashlib.shake_128(key.encode()).digest(4), "big") % bucket_count


def encode_one_hot(index: int | None, length: int) -> Floats:
    """Return zeros if `index` is None."""
    vector = np.zeros(length)
    if index is not None:
        vector[index] = 1
    return vector


class VectorLayout:
    """Divides a vector into named, contiguous segments."""

    def __init__(self, **lengths: int) -> None:
        self.segment_lengths = lengths
        ends = np.cumsum(list(lengths.values()))
        self._slices = {
            name: slice(end - lengths[name], end) for name, end in zip(lengths, ends, strict=True)
        }
        self.size = int(ends[-1])

    def get_segment(self, vector: Floats, name: str) -> Floats:
        return vector[self._slices[name]]

    def build_vector(self, **segments: Floats | float) -> Floats:
        """Segments that are omitted from `segments` are zero."""
        vector = np.zeros(self.size)
        for name, part in segments.items():
            vector[self._slices[name]] = part
        return vector
