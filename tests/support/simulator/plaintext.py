"""Plaintext fakes of an epoch's keys, and the codecs of their fake ciphertexts."""

import uuid

import numpy as np

from fedid.v1.common_pb2 import OPERATION_VERIFY
from fedid.v1.federation_pb2 import Epoch
from fedid_authority.keys.keyring import EpochKeys, Keyring
from fedid_core.ckks.circuits.packing import TEMPLATE_GAIN
from fedid_core.ckks.scheme import residues
from fedid_core.ckks.scheme.context import MULTIPLICATIVE_DEPTH
from fedid_core.slot_layout import LANE_COUNT, ROW_COUNT, SLOT_COUNT, VERIFY_LANE_PERIOD
from fedid_core.storage import files


class PlaintextPublicKey:
    def __init__(self, epoch):
        self.tag = epoch.key_tag

    def encrypt_slots(self, values, level):
        return np.asarray(values, np.complex64).view(np.uint32)


def _decode_vectors(data):
    """Invert the slot packing. Return an array of shape (ciphertexts, lanes, dimensions)."""
    slots = np.frombuffer(data, np.complex64).reshape(-1, ROW_COUNT, LANE_COUNT) / TEMPLATE_GAIN
    return np.concatenate([slots.real, slots.imag], axis=1).swapaxes(1, 2)


def decode_tile(data, planes):
    return dict(zip(planes, _decode_vectors(data), strict=True))


def decode_probe(data, operation, scores):
    vectors = _decode_vectors(np.frombuffer(data, np.complex64).conj())
    if operation == OPERATION_VERIFY:
        return {name: vectors[0, VERIFY_LANE_PERIOD - index] for index, name in enumerate(reversed(scores))}
    return dict(zip(scores, vectors[:, 0], strict=True))


def encode_result(bits, comparator):
    """Return fake result ciphertexts of a valid shape, one per `SLOT_COUNT` elements of `bits`."""
    values = np.where(bits, comparator.match_value, comparator.nonmatch_value)
    values = values.astype(np.float16).reshape(-1, SLOT_COUNT)
    ciphertexts = np.zeros((len(values), *residues.get_ciphertext_shape(MULTIPLICATIVE_DEPTH)), np.uint32)
    ciphertexts[:, 0, 1, :SLOT_COUNT] = values.view(np.uint16)
    return ciphertexts


class PlaintextSecretKey:
    def decrypt_slots(self, ciphertext):
        return ciphertext[0, 1, :SLOT_COUNT].astype(np.uint16).view(np.float16).astype(complex)


class PlaintextKeyring(Keyring):
    def _load_keys(self, directory):
        epoch = Epoch.FromString((directory / "epoch.pb").read_bytes())
        return EpochKeys(epoch, PlaintextPublicKey(epoch), PlaintextSecretKey(), directory)

    def generate_keys(self, epoch_number, encoder_digest):
        epoch = Epoch(number=epoch_number, key_tag=uuid.uuid4().hex, encoder_digest=encoder_digest)
        files.write_file(self._directory / epoch.key_tag / "epoch.pb", epoch.SerializeToString())
        self._epochs[epoch.key_tag] = self._load_keys(self._directory / epoch.key_tag)
        return epoch.key_tag
