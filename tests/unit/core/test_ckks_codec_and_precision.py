"""The serialization of ciphertexts and the precision of scores, with the production CKKS parameters."""

import numpy as np
import pytest

from fedid import FedidError, Reason
from fedid_core.ckks.scheme import residues
from fedid_core.ckks.scheme.context import RING_DIMENSION
from fedid_core.rules.schema import DIMENSIONS
from fedid_core.slot_layout import SLOT_COUNT
from fedid_training.harness.circuit import compute_encrypted_scores, get_ephemeral_keys
from tests.support.scored_gallery import PLANES, RULES


def test_codec_name_matches_stored_galleries():
    assert (RING_DIMENSION, residues.get_codec_name()) == (32768, "residues32/1/05e94922459a89a3")


@pytest.mark.parametrize("level", [0, 5, 19])
def test_ciphertext_serialization_round_trips(level):
    secret_key, public_key = get_ephemeral_keys()
    values = np.linspace(-1, 1, SLOT_COUNT)
    (parsed,) = residues.parse_ciphertexts(public_key.encrypt_slots(values, level).tobytes(), level)
    assert np.array_equal(residues.from_openfhe(residues.to_openfhe(parsed, public_key.tag)), parsed)
    assert abs(secret_key.decrypt_slots(parsed) - values).max() < 1e-3


@pytest.mark.parametrize("row", [0, 2, 15])
def test_out_of_range_residue_is_rejected(row):
    damaged = get_ephemeral_keys()[1].encrypt_slots([0], 5)
    damaged[1, row, 77] = 0xFFFFFFFF
    with pytest.raises(FedidError) as raised:
        residues.parse_ciphertexts(damaged.tobytes(), 5)
    assert raised.value.reason is Reason.CIPHERTEXT_INVALID


def test_scores_are_precise_in_every_lane():
    """The noise of rotations is concentrated in lane 0."""
    vectors = np.random.default_rng(0).normal(size=(300, DIMENSIONS)) / DIMENSIONS**0.5
    people = [dict.fromkeys(PLANES, vector) for vector in vectors]
    for scores in compute_encrypted_scores(RULES, people, people[:1]).values():
        assert abs(scores - vectors[:1] @ vectors.T).max() < 5e-4
