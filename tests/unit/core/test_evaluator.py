"""Each operation of the evaluator must be bit-identical to OpenFHE's."""

import subprocess
import sys
from functools import reduce

import numpy as np
import pytest

from fedid_core.ckks.arithmetic.evaluator import Evaluator
from fedid_core.ckks.backends import get_backend
from fedid_core.ckks.scheme import keys, residues
from fedid_core.ckks.scheme.context import (
    CYCLOTOMIC_ORDER,
    RING_DIMENSION,
    TOWER_COUNT,
    encode_openfhe_plaintext,
    get_crypto_context,
    get_rotation_exponent,
)
from fedid_core.ckks.scheme.residues import from_openfhe
from fedid_core.slot_layout import LANE_COUNT, ROW_COUNT, SLOT_COUNT

STEPS = [1, 768]
# These cover three digits (full and partial), two digits, one digit, and the last level that can be rescaled.
LEVELS = [0, 1, 5, 6, 12, 13, 18]


class SharedKeys:
    """One key set, loaded both in OpenFHE's store and in an `Evaluator`."""

    def __init__(self):
        context = get_crypto_context()
        self._keys = context.KeyGen()
        secret, tag = self._keys.secretKey, self._keys.secretKey.GetKeyTag()
        context.EvalMultKeyGen(secret)
        switching_keys = {
            keys.RELINEARIZATION_KEY_ID: keys.extract_switching_key(context.GetEvalMultKeyVector(tag)[0])
        }
        for exponent in (*map(get_rotation_exponent, STEPS), keys.CONJUGATION_KEY_ID):
            switching_keys[exponent] = keys.extract_switching_key(
                context.EvalAutomorphismKeyGen(secret, [exponent])
            )
        self.evaluator, self.automorphisms = (
            Evaluator(switching_keys, get_backend("cpu")),
            context.GetEvalAutomorphismKeyMap(tag),
        )

    def encrypt_random(self, count, level):
        values = np.random.default_rng(level).normal(size=(count, SLOT_COUNT))
        return [
            get_crypto_context().Encrypt(self._keys.publicKey, encode_openfhe_plaintext(row, level))
            for row in values
        ]


@pytest.fixture(scope="module")
def shared_keys():
    return SharedKeys()


def from_plaintext(plaintext, ciphertext):
    context = get_crypto_context()
    return from_openfhe(context.EvalAdd(context.EvalSub(ciphertext, ciphertext), plaintext))[:1]


@pytest.mark.parametrize("level", LEVELS)
def test_each_operation_is_bit_equal(shared_keys, level):
    context, (a, b) = get_crypto_context(), shared_keys.encrypt_random(2, level)
    x, y, plaintext = (
        from_openfhe(a),
        from_openfhe(b),
        encode_openfhe_plaintext(np.linspace(-1, 1, SLOT_COUNT), level),
    )
    product, hoisted = context.EvalMult(a, b), context.EvalFastRotationPrecompute(a)
    cases = {
        "add": (shared_keys.evaluator.add_ciphertexts(x, y), context.EvalAdd(a, b)),
        "subtract": (shared_keys.evaluator.subtract_ciphertexts(x, y), context.EvalSub(a, b)),
        "subtract a constant": (shared_keys.evaluator.subtract_constant(x, 1.37), context.EvalSub(a, 1.37)),
        "subtract a negative constant": (
            shared_keys.evaluator.subtract_constant(x, -0.8),
            context.EvalSub(a, -0.8),
        ),
        "multiply by a plaintext": (
            shared_keys.evaluator.sum_products([[(x, from_plaintext(plaintext, a))]])[0],
            context.EvalMult(a, plaintext),
        ),
        "multiply": (shared_keys.evaluator.multiply_ciphertexts(x, y), product),
        "rescale": (
            shared_keys.evaluator.rescale_ciphertext(from_openfhe(product)),
            context.Compress(product, TOWER_COUNT - level - 1),
        ),
        "multiply and rescale": (
            shared_keys.evaluator.multiply_ciphertexts(x, y, rescale=True),
            context.Compress(product, TOWER_COUNT - level - 1),
        ),
        "rotate": (shared_keys.evaluator.rotate_slots(x, STEPS[0]), context.EvalRotate(a, STEPS[0])),
        "hoisted": (
            shared_keys.evaluator.rotate_slots_hoisted(x, STEPS)[1],
            context.EvalFastRotation(a, STEPS[1], CYCLOTOMIC_ORDER, hoisted),
        ),
        "conjugate": (
            shared_keys.evaluator.conjugate_slots(x),
            context.EvalAutomorphism(a, keys.CONJUGATION_KEY_ID, shared_keys.automorphisms),
        ),
    }
    assert [
        name
        for name, (actual, expected) in cases.items()
        if not np.array_equal(actual, from_openfhe(expected))
    ] == []


def test_the_largest_residues_do_not_overflow(shared_keys):
    """A residue of -1 in every position is the largest possible input to each sum and transform."""
    (a,) = shared_keys.encrypt_random(1, 0)
    x = residues.pack_words(
        np.broadcast_to(residues.get_ciphertext_moduli()[:, None] - 1, (2, TOWER_COUNT, RING_DIMENSION))
    )
    a = residues.to_openfhe(x, a.GetKeyTag())
    assert np.array_equal(
        shared_keys.evaluator.rotate_slots(x, STEPS[0]),
        from_openfhe(get_crypto_context().EvalRotate(a, STEPS[0])),
    )
    counts = (1, 127, 256)
    for count, actual in zip(
        counts, shared_keys.evaluator.sum_products([[(x, x)] * n for n in counts]), strict=True
    ):
        assert (residues.unpack_words(actual) == count * np.array([1, 2, 1])[:, None, None]).all()


def test_inner_products_are_bit_equal(shared_keys):
    context, left, right = (
        get_crypto_context(),
        shared_keys.encrypt_random(6, 1),
        shared_keys.encrypt_random(3, 1),
    )
    expected = [reduce(context.EvalAdd, map(context.EvalMultNoRelin, left[i : i + 3], right)) for i in (0, 3)]
    sums = [
        [tuple(map(from_openfhe, factors)) for factors in zip(left[i : i + 3], right, strict=True)]
        for i in (0, 3)
    ]
    assert np.array_equal(shared_keys.evaluator.sum_products(sums), list(map(from_openfhe, expected)))


@pytest.mark.parametrize("level", [0, 5])
def test_plaintext_encoding_is_bit_equal(shared_keys, level):
    (a,) = shared_keys.encrypt_random(1, level)
    values = np.random.default_rng(0).uniform(-9, 9, (ROW_COUNT, LANE_COUNT))
    assert np.array_equal(
        shared_keys.evaluator.encode_plaintext(values, level),
        from_plaintext(encode_openfhe_plaintext(values, level), a),
    )
    wrapped_mask = np.tile(np.isin(np.arange(LANE_COUNT), [254, 255, 0]), ROW_COUNT)
    assert np.array_equal(
        shared_keys.evaluator.encode_lane_mask(-2, 3, level),
        from_plaintext(encode_openfhe_plaintext(wrapped_mask, level), a),
    )


@pytest.mark.slow
def test_the_kernels_are_bit_equal_with_avx2_too():
    haswell_script = f"""
import pytest, sys
from llvmlite import binding
binding.get_host_cpu_name, binding.get_host_cpu_features = lambda: "haswell", binding.FeatureMap
sys.exit(pytest.main(["-q", "--noconftest", {__file__!r}]))"""
    assert subprocess.run([sys.executable, "-c", haswell_script]).returncode == 0
