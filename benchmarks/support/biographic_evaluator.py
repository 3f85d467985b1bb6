"""Computes the results of a bundle's `biographic` mode at its own thresholds, in plaintext."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.support.households import PersonPairs
from fedid.errors import FedidError
from fedid.person_input import PersonInput
from fedid_core.comparator import Floats
from fedid_core.rules.conditions import Condition
from fedid_core.rules.schema import DIMENSIONS, MatchCriteria, Mode
from fedid_models.bundles.bundle import Bundle
from fedid_models.encoding.templates import PersonEncoding
from fedid_training import plaintext_reference

_PROBE_CHUNK_SIZE = 250


@dataclass(frozen=True)
class PairOutcomes:
    match: plaintext_reference.BoolArray
    match_or_review: plaintext_reference.BoolArray


@dataclass(frozen=True)
class SearchOutcomes:
    """Search results for probes in which probe i is mated with record i."""

    mated: PairOutcomes
    """Whether the mated record matches."""
    nonmated: PairOutcomes
    """The result when the mated record is excluded from the gallery."""
    is_rank_one: plaintext_reference.BoolArray
    """Whether the mate outranks every other record."""


class BiographicEvaluator:
    """Scores people with one bundle. A person whom the encoder rejects scores 0, and counts as a miss."""

    def __init__(self, bundle_name: str) -> None:
        self.bundle = Bundle.from_name_or_path(bundle_name)
        self.rule = self.bundle.rules.modes[Mode.BIOGRAPHIC]
        self._encoding_cache: dict[PersonInput, PersonEncoding] = {}

    def compute_scores(self, pairs: PersonPairs) -> dict[str, Floats]:
        records, probes = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        return {
            name: (self._stack_record_vectors(records, name) * self._stack_probe_vectors(probes, name)).sum(
                axis=1
            )
            for name in self.bundle.rules.scores
        }

    def evaluate_pairs(self, pairs: PersonPairs, criteria: MatchCriteria) -> PairOutcomes:
        scores = self.compute_scores(pairs)
        match = plaintext_reference.simulate_verify(criteria.match, scores)
        return PairOutcomes(
            match,
            match | plaintext_reference.simulate_verify(criteria.review, scores)
            if criteria.review
            else match,
        )

    def evaluate_searches(
        self, gallery: Sequence[PersonInput], probes: Sequence[PersonInput]
    ) -> SearchOutcomes:
        tier = self.rule.get_tier(len(gallery))
        conditions: list[Condition] = [tier.match, tier.review or tier.match]
        names = set(self.rule.ranking).union(*(condition.score_names for condition in conditions))
        records = {name: self._stack_record_vectors(gallery, name) for name in names}
        mated, nonmated = np.zeros((2, 2, len(probes)), dtype=bool)
        is_rank_one = np.zeros(len(probes), dtype=bool)
        for start in range(0, len(probes), _PROBE_CHUNK_SIZE):
            chunk = probes[start : start + _PROBE_CHUNK_SIZE]
            scores = {name: self._stack_probe_vectors(chunk, name) @ records[name].T for name in names}
            rows, mate_indexes = np.arange(len(chunk)), start + np.arange(len(chunk))
            for condition_index, condition in enumerate(conditions):
                indicators = plaintext_reference.compute_search_indicators(condition, scores)
                mated[condition_index, mate_indexes] = (
                    indicators[rows, mate_indexes] >= plaintext_reference.SEARCH_DECISION_THRESHOLD
                )
                nonmated[condition_index, mate_indexes] = (
                    indicators.sum(axis=1) - indicators[rows, mate_indexes]
                    >= plaintext_reference.SEARCH_DECISION_THRESHOLD
                )
            ranking = np.sum([weight * scores[name] for name, weight in self.rule.ranking.items()], axis=0)
            is_rank_one[mate_indexes] = (ranking >= ranking[rows, mate_indexes][:, None]).sum(axis=1) == 1
        return SearchOutcomes(
            PairOutcomes(mated[0], mated.any(axis=0)),
            PairOutcomes(nonmated[0], nonmated.any(axis=0)),
            is_rank_one,
        )

    def _encode_person(self, person: PersonInput) -> PersonEncoding:
        if person not in self._encoding_cache:
            try:
                self._encoding_cache[person] = self.bundle.scheme.encode_details(person, None)
            except FedidError:
                self._encoding_cache[person] = PersonEncoding({}, {})
        return self._encoding_cache[person]

    def _stack_record_vectors(self, people: Sequence[PersonInput], score_name: str) -> Floats:
        plane = self.bundle.rules.scores[score_name].plane
        return np.array(
            [self._encode_person(person).record.get(plane, np.zeros(DIMENSIONS)) for person in people]
        )

    def _stack_probe_vectors(self, people: Sequence[PersonInput], score_name: str) -> Floats:
        return np.array(
            [self._encode_person(person).probe.get(score_name, np.zeros(DIMENSIONS)) for person in people]
        )


def format_rate(flags: plaintext_reference.BoolArray, digits: int = 1) -> str:
    return f"{np.mean(flags):.{digits}%}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(cells), "|")
    print()
