"""The CKKS secret key. No other module generates one or decrypts with one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedid_core.ckks.scheme import keys, residues
from fedid_core.ckks.scheme.context import get_crypto_context
from fedid_core.ckks.scheme.keys import PublicKey
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.decoding import Slots


class SecretKey:
    def __init__(self, key: Any) -> None:
        self._key = key

    @classmethod
    def generate_key_pair(cls) -> tuple["SecretKey", PublicKey]:
        pair = get_crypto_context().KeyGen()
        return cls(pair.secretKey), PublicKey(keys.serialize_key(pair.publicKey))

    def generate_evaluation_keys(self) -> Iterator[NDArray[np.int64]]:
        """Yield the keys in the order of `keys.EVALUATION_KEY_IDS`."""
        for key_id in keys.EVALUATION_KEY_IDS:
            if key_id == keys.RELINEARIZATION_KEY_ID:
                get_crypto_context().EvalMultKeyGen(self._key)
            else:
                get_crypto_context().EvalAutomorphismKeyGen(self._key, [key_id])
            yield keys.pop_evaluation_key(self._key.GetKeyTag(), key_id)

    @classmethod
    def from_bytes(cls, data: bytes) -> "SecretKey":
        return cls(keys.deserialize_private_key(data))

    def to_bytes(self) -> bytes:
        return keys.serialize_key(self._key)

    def decrypt_slots(self, ciphertext: Residues) -> Slots:
        """The result must never leave this process: it reveals the key to whoever made the ciphertext."""
        plaintext = get_crypto_context().Decrypt(
            residues.to_openfhe(ciphertext, self._key.GetKeyTag()), self._key
        )
        return np.asarray(plaintext.GetCKKSPackedValueArray())
