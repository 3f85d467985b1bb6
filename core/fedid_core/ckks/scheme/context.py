"""The CKKS parameters, and the sizes that follow from them. They are not configurable."""

from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
import openfhe
from numpy.typing import ArrayLike

from fedid_core.comparator import SEARCH_COMPARATOR
from fedid_core.slot_layout import SLOT_COUNT

RING_DIMENSION = 2 * SLOT_COUNT
CYCLOTOMIC_ORDER = 2 * RING_DIMENSION

# One level each for the index's masks, the product and the weights, and then the deepest comparator.
MULTIPLICATIVE_DEPTH = 3 + SEARCH_COMPARATOR.depth
TOWER_COUNT = MULTIPLICATIVE_DEPTH + 1
DIGIT_COUNT = 3

OPENFHE_VERSION = metadata.version("openfhe")


@cache
def get_crypto_context() -> Any:
    parameters = openfhe.CCParamsCKKSRNS()
    parameters.SetSecurityLevel(openfhe.HEStd_128_classic)
    parameters.SetCKKSDataType(openfhe.COMPLEX)
    parameters.SetScalingTechnique(openfhe.FLEXIBLEAUTO)
    parameters.SetMultiplicativeDepth(MULTIPLICATIVE_DEPTH)
    parameters.SetScalingModSize(31)
    parameters.SetFirstModSize(38)
    parameters.SetNumLargeDigits(DIGIT_COUNT)
    context = openfhe.GenCryptoContext(parameters)
    for feature in (openfhe.PKE, openfhe.KEYSWITCH, openfhe.LEVELEDSHE, openfhe.ADVANCEDSHE):
        context.Enable(feature)
    # OpenFHE chooses the ring dimension that gives 128-bit security. One more level or bit would double it.
    if context.GetRingDimension() != RING_DIMENSION:
        raise RuntimeError(
            f"OpenFHE {OPENFHE_VERSION} chose ring dimension {context.GetRingDimension()}, "
            f"expected {RING_DIMENSION}"
        )
    # Every object that is deserialized later belongs to this context, whose tables are already computed.
    openfhe.DisablePrecomputeCRTTablesAfterDeserializaton()
    # OpenFHE fills its encoding tables on first use, without a lock.
    context.MakeCKKSPackedPlaintext([0j] * SLOT_COUNT)
    return context


@cache
def get_scaling_factor(level: int) -> float:
    return float(get_crypto_context().GetScalingFactorReal(level))


def encode_openfhe_plaintext(values: ArrayLike, level: int) -> Any:
    return get_crypto_context().MakeCKKSPackedPlaintext(np.ravel(values).astype(complex), 1, level)


def get_rotation_exponent(slot_offset: int) -> int:
    return pow(5, slot_offset, CYCLOTOMIC_ORDER)
