"""A ciphertext as a plain array of residues: the form that is sent, stored and computed on.

An array of shape (parts, towers + 1, RING_DIMENSION) holds 32-bit words. The first modulus has 38 bits, so
its residues take rows 0 (high word) and 1 (low word), and tower i takes row i + 1. That is half of OpenFHE's
serialized size, and dropping levels is a slice.

OpenFHE's parser can crash on a damaged ciphertext, and trusts its scale and level. It is therefore only given
a zero ciphertext that this process serialized itself, overwritten with residues that are in range.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import openfhe
from numpy.typing import NDArray

from fedid.errors import FedidError, Reason
from fedid_core.ckks.scheme.context import (
    CYCLOTOMIC_ORDER,
    DIGIT_COUNT,
    RING_DIMENSION,
    TOWER_COUNT,
    get_crypto_context,
    get_scaling_factor,
)

Residues = NDArray[np.uint32]

_VECTOR_BYTES = 8 * RING_DIMENSION
_LENGTH_PREFIX = RING_DIMENSION.to_bytes(8, "little")


def _read_uint64(data: bytes, offset: int) -> int:
    return int.from_bytes(data[offset : offset + 8], "little")


def _find_candidate_offsets(data: bytes, start: int) -> Iterator[int]:
    """OpenFHE writes each tower as its length, its residues and its modulus."""
    while (start := data.find(_LENGTH_PREFIX, start)) >= 0:
        yield start + 8
        start += 1


@cache
def _generate_samples() -> tuple[Any, tuple[int, ...]]:
    """Return a ciphertext whose residues are all 0, and a switching key's moduli, from a temporary key."""
    context = get_crypto_context()
    key_pair = context.KeyGen()
    ciphertext = context.Encrypt(key_pair.publicKey, context.MakeCKKSPackedPlaintext([0j]))
    data = openfhe.Serialize(context.KeySwitchGen(key_pair.secretKey, key_pair.secretKey), openfhe.BINARY)
    # A residue can equal the length prefix by chance, but only a modulus recurs in every polynomial.
    words = Counter(_read_uint64(data, start + _VECTOR_BYTES) for start in _find_candidate_offsets(data, 0))
    primes = tuple(
        word
        for word, count in words.items()
        if count >= 2 * DIGIT_COUNT and word % CYCLOTOMIC_ORDER == 1 < word
    )
    if len(primes) <= TOWER_COUNT or max(primes[1:TOWER_COUNT]) >= 1 << 32:
        raise RuntimeError(
            f"OpenFHE serialized a key in an unknown layout: found the moduli {primes}, expected more than "
            f"{TOWER_COUNT}, with those of towers 1 to {TOWER_COUNT - 1} below 2^32"
        )
    return context.EvalSub(ciphertext, ciphertext), primes


def get_all_moduli() -> tuple[int, ...]:
    """Return a ciphertext's primes, followed by the special primes of key switching."""
    return _generate_samples()[1]


def get_ciphertext_moduli() -> NDArray[np.int64]:
    return np.array(get_all_moduli()[:TOWER_COUNT])


def get_codec_name() -> str:
    """Identify this word layout and these moduli. Residues are meaningless under any others."""
    return "residues32/1/" + hashlib.sha256(np.array(get_all_moduli()).tobytes()).hexdigest()[:16]


def _find_tower_offsets(data: bytes, primes: Sequence[int]) -> list[int]:
    offsets, start = [], 0
    for prime in primes:
        offsets.append(
            next(
                offset
                for offset in _find_candidate_offsets(data, start)
                if _read_uint64(data, offset + _VECTOR_BYTES) == prime
            )
        )
        start = offsets[-1] + _VECTOR_BYTES
    return offsets


def _view_tower(data: bytes | bytearray, offset: int) -> NDArray[np.int64]:
    return np.frombuffer(data, np.int64, RING_DIMENSION, offset)


def extract_polynomials(openfhe_object: Any, polynomial_count: int, tower_count: int) -> NDArray[np.int64]:
    """Return the polynomials of an OpenFHE ciphertext or key, each of shape (tower_count, RING_DIMENSION)."""
    data = openfhe.Serialize(openfhe_object, openfhe.BINARY)
    vectors = [
        _view_tower(data, offset)
        for offset in _find_tower_offsets(data, get_all_moduli()[:tower_count] * polynomial_count)
    ]
    return np.stack(vectors).reshape(polynomial_count, tower_count, RING_DIMENSION)


def from_openfhe(ciphertext: Any) -> Residues:
    return pack_words(
        extract_polynomials(
            ciphertext, ciphertext.NumberCiphertextElements(), TOWER_COUNT - ciphertext.GetLevel()
        )
    )


@cache
def _get_zero_ciphertext(level: int) -> Any:
    zero = get_crypto_context().Compress(_generate_samples()[0], TOWER_COUNT - level)
    zero.SetLevel(level)
    zero.SetScalingFactor(get_scaling_factor(level))
    return zero


def to_openfhe(residues: Residues, key_tag: str) -> Any:
    """The level follows from the shape, and the scale from the level."""
    parts = unpack_words(residues)
    serialized_zero = openfhe.Serialize(_get_zero_ciphertext(TOWER_COUNT - parts.shape[1]), openfhe.BINARY)
    data, offsets = (
        bytearray(serialized_zero),
        _find_tower_offsets(serialized_zero, get_all_moduli()[: parts.shape[1]] * 2),
    )
    for offset, tower in zip(offsets, parts.reshape(-1, RING_DIMENSION), strict=True):
        _view_tower(data, offset)[:] = tower
    ciphertext = openfhe.DeserializeCiphertextString(bytes(data), openfhe.BINARY)
    ciphertext.SetKeyTag(key_tag)
    return ciphertext


def get_ciphertext_shape(level: int) -> tuple[int, int, int]:
    return 2, TOWER_COUNT - level + 1, RING_DIMENSION


def get_ciphertext_size(level: int) -> int:
    return 4 * int(np.prod(get_ciphertext_shape(level)))


def pack_words(parts: NDArray[np.int64]) -> Residues:
    out = np.empty((len(parts), parts.shape[1] + 1, RING_DIMENSION), np.uint32)
    out[:, 0], out[:, 1:] = parts[:, 0] >> 32, parts
    return out


def unpack_words(residues: Residues) -> NDArray[np.int64]:
    parts = np.asarray(residues[:, 1:], np.int64)
    parts[:, 0] |= residues[:, 0].astype(np.int64) << 32
    return parts


def parse_ciphertexts(data: bytes | memoryview, level: int, ciphertext_count: int = 1) -> Residues:
    """Validate and parse ciphertexts from another party. The result's first axis has `ciphertext_count`."""
    if len(data) != (expected_size := ciphertext_count * get_ciphertext_size(level)):
        raise FedidError(
            Reason.CIPHERTEXT_INVALID,
            f"The ciphertext data has {len(data)} bytes, but {ciphertext_count} ciphertext(s) "
            f"at level {level} must have {expected_size}.",
        )
    residues = np.frombuffer(data, np.uint32).reshape(ciphertext_count, *get_ciphertext_shape(level))
    primes = get_ciphertext_moduli()[: TOWER_COUNT - level]
    for ciphertext in residues:
        first = unpack_words(ciphertext[:, :2])
        if first.min() < 0 or first.max() >= primes[0] or (ciphertext[:, 2:].max(axis=2) >= primes[1:]).any():
            raise FedidError(Reason.CIPHERTEXT_INVALID, "A ciphertext holds a residue that is out of range.")
    return residues
