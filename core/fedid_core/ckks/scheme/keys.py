"""An epoch's public key, and the evaluation keys that the matcher computes with."""

from pathlib import Path
from typing import Any

import numpy as np
import openfhe
from numpy.typing import ArrayLike, NDArray

from fedid.errors import FedidError, Reason
from fedid.v1.federation_pb2 import Epoch
from fedid_core.ckks.scheme import residues
from fedid_core.ckks.scheme.context import (
    CYCLOTOMIC_ORDER,
    DIGIT_COUNT,
    RING_DIMENSION,
    encode_openfhe_plaintext,
    get_crypto_context,
    get_rotation_exponent,
)
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.slot_layout import LANE_COUNT, SLOT_COUNT

ROTATION_ROW_STRIDE = 8
"""Rotations by fewer rows than this have a key each. A key is 38 MB, so longer ones are composed."""

_ROTATION_OFFSETS = {rows * LANE_COUNT for rows in range(1, ROTATION_ROW_STRIDE)} | {
    1 << i for i in range(SLOT_COUNT.bit_length() - 1)
}

# An evaluation key's ID is its automorphism's exponent, which is odd.
RELINEARIZATION_KEY_ID, CONJUGATION_KEY_ID = 0, CYCLOTOMIC_ORDER - 1
EVALUATION_KEY_IDS = [
    RELINEARIZATION_KEY_ID,
    *map(get_rotation_exponent, sorted(_ROTATION_OFFSETS)),
    CONJUGATION_KEY_ID,
]

EVALUATION_KEYS_FILE = "evaluation.bin"
"""Holds the keys in the order of EVALUATION_KEY_IDS, as 64-bit residues."""

EvaluationKeys = dict[int, NDArray[np.int64]]
"""By key ID. Each key has shape (2, digits, towers, RING_DIMENSION)."""


def serialize_key(key: Any) -> bytes:
    return bytes(openfhe.Serialize(key, openfhe.BINARY))


def deserialize_private_key(data: bytes) -> Any:
    """For the key authority, which may not import OpenFHE itself."""
    get_crypto_context()
    return openfhe.DeserializePrivateKeyString(data, openfhe.BINARY)


class PublicKey:
    def __init__(self, data: bytes) -> None:
        get_crypto_context()
        self.data = data
        self._key = openfhe.DeserializePublicKeyString(data, openfhe.BINARY)
        self.tag: str = self._key.GetKeyTag()

    def encrypt_slots(self, values: ArrayLike, level: int) -> Residues:
        return residues.from_openfhe(
            get_crypto_context().Encrypt(self._key, encode_openfhe_plaintext(values, level))
        )


def load_public_key(epoch: Epoch) -> PublicKey:
    if epoch.codec != residues.get_codec_name():
        message = (
            f"Epoch {epoch.number} was made by OpenFHE {epoch.openfhe_version} with the codec {epoch.codec}, "
            f"and this party has {residues.get_codec_name()}. Run the same fedid everywhere."
        )
        raise FedidError(Reason.FORMAT_TOO_NEW, message)
    return PublicKey(epoch.public_key)


def extract_switching_key(key: Any) -> NDArray[np.int64]:
    """Return the residues of an OpenFHE evaluation key, or of the only key in an OpenFHE key map."""
    tower_count = len(residues.get_all_moduli())
    return (
        residues.extract_polynomials(key, 2 * DIGIT_COUNT, tower_count)
        .reshape(2, DIGIT_COUNT, tower_count, RING_DIMENSION)[::-1]
        .copy()
    )


def pop_evaluation_key(key_tag: str, key_id: int) -> NDArray[np.int64]:
    """Remove the key that OpenFHE has just generated from its process-wide store, and return it."""
    context, is_relinearization_key = get_crypto_context(), key_id == RELINEARIZATION_KEY_ID
    key = extract_switching_key(
        context.GetEvalMultKeyVector(key_tag)[0]
        if is_relinearization_key
        else context.GetEvalAutomorphismKeyMap(key_tag)
    )
    openfhe.ClearEvalMultKeys()
    context.ClearEvalAutomorphismKeys()
    return key


def open_evaluation_keys(path: Path) -> EvaluationKeys:
    shape = (len(EVALUATION_KEY_IDS), 2, DIGIT_COUNT, len(residues.get_all_moduli()), RING_DIMENSION)
    return dict(zip(EVALUATION_KEY_IDS, np.asarray(np.memmap(path, np.int64, "r", shape=shape)), strict=True))
