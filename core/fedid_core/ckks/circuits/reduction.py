"""Reducing match indicators to result bits, with noise that hides the scores.

`fedid_core.decoding` generates the noise, and decodes the decrypted bits.
"""

import secrets
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fedid.v1.common_pb2 import OPERATION_SEARCH
from fedid_core import decoding
from fedid_core.ckks.arithmetic.evaluator import Ciphertext, Evaluator
from fedid_core.ckks.circuits import comparison_circuit
from fedid_core.ckks.scheme.context import MULTIPLICATIVE_DEPTH
from fedid_core.ckks.scheme.keys import PublicKey
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.comparator import PER_RECORD_COMPARATOR, SEARCH_COMPARATOR, Comparator
from fedid_core.concurrency import parallel_map
from fedid_core.decoding import RandomSource, Slots
from fedid_core.slot_layout import LANE_COUNT, SEARCH_BATCH_SIZE, SLOT_COUNT

_NoiseSampler = Callable[[RandomSource], Slots]

_SEARCH_NOISE_SAMPLERS: dict[int, _NoiseSampler] = {
    batch_size: partial(decoding.generate_search_noise, batch_size=batch_size)
    for batch_size in (1, SEARCH_BATCH_SIZE)
}
_MAX_PREPARED_NOISE_COUNT = 4
_noise_executor = ThreadPoolExecutor(1, "noise")


@dataclass(frozen=True)
class ResultReducer:
    public_key: PublicKey
    evaluator: Evaluator
    _prepared_noise: dict[_NoiseSampler, deque[Future[Residues]]] = field(
        default_factory=lambda: defaultdict(deque)
    )

    def reduce_outputs(
        self, query: comparison_circuit.EncryptedQuery, indicators_by_output: Sequence[Sequence[Residues]]
    ) -> Residues:
        """Return the ciphertexts of a result, concatenated in the order of the circuit's outputs."""
        if query.operation == OPERATION_SEARCH:
            return np.concatenate(
                [
                    self.reduce_search(sums, SEARCH_BATCH_SIZE if query.is_batched else 1)
                    for sums in indicators_by_output
                ]
            )
        return np.concatenate([self.reduce_per_record(indicators) for indicators in indicators_by_output])

    def reduce_search(self, row_sums: Sequence[Residues], batch_size: int = 1) -> Residues:
        """Reduce the workers' row sums to the result bit, and to a guard computed from twice their total."""
        evaluator = self.evaluator
        indicator_sum = evaluator.sum_slots(
            evaluator.add_ciphertexts(*self._load_indicators(SEARCH_COMPARATOR, row_sums)),
            batch_size,
            LANE_COUNT,
        )
        return self._reduce_indicators(
            SEARCH_COMPARATOR,
            [indicator_sum, evaluator.add_ciphertexts(indicator_sum, indicator_sum)],
            _SEARCH_NOISE_SAMPLERS[batch_size],
        )

    def reduce_per_record(self, indicators: Sequence[Residues]) -> Residues:
        """For each ciphertext of match indicators, return a ciphertext with one bit in every slot."""
        return self._reduce_indicators(
            PER_RECORD_COMPARATOR,
            self._load_indicators(PER_RECORD_COMPARATOR, indicators),
            decoding.generate_slot_noise,
        )

    def _load_indicators(self, comparator: Comparator, indicators: Sequence[Residues]) -> list[Ciphertext]:
        """If there are no `indicators`, return an encrypted 0 with the level and scale of an indicator."""
        load = self.evaluator.backend.to_device
        if indicators:
            return list(map(load, indicators))
        zero = load(
            self.public_key.encrypt_slots(
                np.zeros(SLOT_COUNT), MULTIPLICATIVE_DEPTH - len(comparator.reduction_centers) - 1
            )
        )
        return [self.evaluator.multiply_ciphertexts(zero, zero)]

    def _reduce_indicators(
        self, comparator: Comparator, indicators: list[Ciphertext], sample_noise: _NoiseSampler
    ) -> Residues:
        evaluator, backend = self.evaluator, self.evaluator.backend

        def reduce_indicator(indicator: Ciphertext) -> Ciphertext:
            return comparison_circuit.iterate_squaring(
                evaluator, evaluator.rescale_ciphertext(indicator), comparator.reduction_centers
            )

        bits = backend.map_batched(lambda indicator: indicator, reduce_indicator, indicators)
        offsets = map(backend.to_device, self._pop_noise(sample_noise, len(bits)))
        return np.stack(
            [backend.to_host(evaluator.add_ciphertexts(*pair)) for pair in zip(bits, offsets, strict=True)]
        )

    def _pop_noise(self, sample_noise: _NoiseSampler, ciphertext_count: int) -> list[Residues]:
        """Each ciphertext is used once. Replacements are encrypted in the background, and take 10 ms each."""
        prepared = self._prepared_noise[sample_noise]

        def encrypt_noise() -> Residues:
            return self.public_key.encrypt_slots(sample_noise(secrets.token_bytes), MULTIPLICATIVE_DEPTH)

        def pop_ciphertext(_index: int) -> Residues:
            try:
                return prepared.popleft().result()
            except IndexError:
                return encrypt_noise()

        ciphertexts = parallel_map(pop_ciphertext, range(ciphertext_count))
        missing_count = min(ciphertext_count, _MAX_PREPARED_NOISE_COUNT) - len(prepared)
        prepared.extend([_noise_executor.submit(encrypt_noise) for _ in range(missing_count)])
        return ciphertexts
