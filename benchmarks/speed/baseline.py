"""The method of HyDia (Martin et al., PoPETs 2025), on fedid's OpenFHE version, with its gallery in memory.

It uses one diagonal and one hoisted rotation per dimension, one relinearization per block, a degree-59
Chebyshev step function, Cheon, Kim and Kim's f4, and a slot sum. It decrypts the number of matches. It gets
the same cores as fedid: a thread for each independent ciphertext, and OpenMP otherwise.

Its vectors have as many dimensions as fedid's default rule reads. A diagonal's period must divide the slot
count, so each vector is split into three parts of 128 dimensions, whose inner products add up to one score.
"""

import ctypes
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, reduce
from typing import Any

import numpy as np

from benchmarks.speed import allocator
from fedid_core.comparator import Floats
from fedid_core.concurrency import CORE_COUNT
from fedid_core.slot_layout import SLOT_COUNT

import openfhe  # isort: skip  (after fedid_core, which sets up OpenMP for both)

PART_COUNT, DIAGONAL_PERIOD = 3, 128
THRESHOLD = 0.44
_F4 = [c / 128 for c in (0, 315, 0, -420, 0, 378, 0, -180, 0, 35)]


class HydiaBaseline:
    def __init__(self) -> None:
        allocator.configure_allocator()
        parameters = openfhe.CCParamsCKKSRNS()
        parameters.SetSecurityLevel(openfhe.HEStd_128_classic)
        parameters.SetScalingTechnique(openfhe.FIXEDMANUAL)
        parameters.SetMultiplicativeDepth(11)
        parameters.SetScalingModSize(45)
        self._crypto_context = cc = openfhe.GenCryptoContext(parameters)
        for feature in (openfhe.PKE, openfhe.KEYSWITCH, openfhe.LEVELEDSHE, openfhe.ADVANCEDSHE):
            cc.Enable(feature)
        assert cc.GetRingDimension() == 2 * SLOT_COUNT
        self._keys = cc.KeyGen()
        cc.EvalMultKeyGen(self._keys.secretKey)
        self._sum_rotations = [1 << bit for bit in range(SLOT_COUNT.bit_length() - 1)]
        cc.EvalRotateKeyGen(self._keys.secretKey, sorted({*range(1, DIAGONAL_PERIOD), *self._sum_rotations}))
        self._step_coefficients = openfhe.EvalChebyshevCoefficients(
            lambda x: 1.0 if x > THRESHOLD else -1.0, -1, 1, 59
        )
        # These threads occupy every core, so OpenFHE must not parallelize their work any further.
        self._executor = ThreadPoolExecutor(
            CORE_COUNT, initializer=ctypes.CDLL("libgomp.so.1").omp_set_max_active_levels, initargs=(0,)
        )
        self._random = np.random.default_rng(0)
        self._blocks: list[list[Any]] = []
        self._enrolled_vector = np.zeros((PART_COUNT, DIAGONAL_PERIOD))

    def _encrypt_vector(self, values: Floats) -> Any:
        return self._crypto_context.Encrypt(
            self._keys.publicKey, self._crypto_context.MakeCKKSPackedPlaintext(values.tolist())
        )

    def _draw_unit_vectors(self, count: int) -> Floats:
        vectors = self._random.normal(size=(count, PART_COUNT * DIAGONAL_PERIOD))
        return np.reshape(
            vectors / np.linalg.norm(vectors, axis=1, keepdims=True), (count, PART_COUNT, DIAGONAL_PERIOD)
        )

    def _create_block(self) -> list[Any]:
        records, slots = self._draw_unit_vectors(SLOT_COUNT), np.arange(SLOT_COUNT)
        if not self._blocks:
            self._enrolled_vector = records[0].copy()
        diagonals = (
            records[slots, part, (slots + k) % DIAGONAL_PERIOD]
            for part, k in np.ndindex(PART_COUNT, DIAGONAL_PERIOD)
        )
        return list(self._executor.map(self._encrypt_vector, diagonals))

    def fill_gallery(self, record_count: int) -> None:
        """Add blocks until they hold `record_count` records.

        A block's search time doesn't depend on how full it is. Each takes 2.4 GB, so the second block is
        reused for all later ones.
        """
        while len(self._blocks) * SLOT_COUNT < record_count:
            self._blocks.append(self._blocks[1] if self._blocks[1:] else self._create_block())

    def _compare_scores(self, products: list[Any]) -> Any:
        cc = self._crypto_context
        scores = cc.Rescale(cc.Relinearize(reduce(cc.EvalAdd, products)))
        return cc.EvalAdd(
            cc.EvalPoly(cc.EvalChebyshevSeries(scores, self._step_coefficients, -1, 1), _F4), 1.0
        )

    def time_search(self, is_genuine: bool) -> float:
        """Return the seconds from the encrypted probe to the decrypted count, and check the count."""
        cc = self._crypto_context
        (nonmated_vector,) = self._draw_unit_vectors(1)
        probe = 0.8 * self._enrolled_vector + 0.6 * nonmated_vector if is_genuine else nonmated_vector
        parts = [self._encrypt_vector(np.resize(part, SLOT_COUNT)) for part in probe]
        started = time.perf_counter()
        hoisted = list(map(cc.EvalFastRotationPrecompute, parts))

        def compute_products(first: int) -> list[Any]:
            """Accumulate one thread's share of the dimensions, for every block."""
            sums: list[Any] = []
            for dimension in range(first, PART_COUNT * DIAGONAL_PERIOD, CORE_COUNT):
                part, k = divmod(dimension, DIAGONAL_PERIOD)
                rotated = (
                    cc.EvalFastRotation(parts[part], k, 4 * SLOT_COUNT, hoisted[part]) if k else parts[part]
                )
                for number, block in enumerate(self._blocks):
                    product = cc.EvalMultNoRelin(block[dimension], rotated)
                    if number < len(sums):
                        cc.EvalAddInPlace(sums[number], product)
                    else:
                        sums.append(product)
            return sums

        by_block = list(map(list, zip(*self._executor.map(compute_products, range(CORE_COUNT)), strict=True)))
        map_blocks = self._executor.map if len(by_block) >= CORE_COUNT else map
        total = reduce(cc.EvalAdd, map_blocks(self._compare_scores, by_block))
        for step in self._sum_rotations:
            total = cc.EvalAdd(total, cc.EvalRotate(total, step))
        count = cc.Decrypt(total, self._keys.secretKey).GetRealPackedValue()[0] / 2
        seconds = time.perf_counter() - started
        if abs(count - is_genuine) > 0.4:
            raise RuntimeError(
                f"The baseline counted {count:.2f} matches, but {int(is_genuine)} were expected"
            )
        return seconds


# The baseline runs in its own process, so that its memory can be measured separately.
_get_baseline = cache(HydiaBaseline)


def fill_gallery(record_count: int) -> None:
    _get_baseline().fill_gallery(record_count)


def time_search(is_genuine: bool) -> float:
    return _get_baseline().time_search(is_genuine)


def get_peak_memory_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
