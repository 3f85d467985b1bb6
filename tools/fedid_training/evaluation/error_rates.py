"""Error rates at a bundle's own thresholds. A mated pair with a rejected row counts as a miss."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedid_core.rules.conditions import Condition
from fedid_core.rules.schema import MatchCriteria, ModeRule
from fedid_training.calibration.objectives import DetailsPairKind
from fedid_training.encoded_dataset import (
    EncodedDataset,
    IndexArray,
    ScoreTable,
    combine_scores,
    iterate_probe_chunks,
)
from fedid_training.evaluation.rate_estimate import RateEstimate
from fedid_training.plaintext_reference import (
    SEARCH_DECISION_THRESHOLD,
    BoolArray,
    compute_search_indicators,
    simulate_verify,
)

ClaimScores = Mapping[DetailsPairKind, tuple[EncodedDataset, ScoreTable]]
"""For each kind of claim, the records that it was generated for and its scores against them."""

CLAIM_KIND_BY_RATE_NAME = {
    "false_name_fmr": DetailsPairKind.FALSE_NAME,
    "false_family_name_fmr": DetailsPairKind.NEW_FAMILY_NAME,
    "false_given_name_fmr": DetailsPairKind.FALSE_GIVEN_NAME,
    "given_name_alone_fmr": DetailsPairKind.GIVEN_NAME_ALONE,
    "false_birth_date_fmr": DetailsPairKind.FALSE_BIRTH_DATE,
    "birth_date_slip_fmr": DetailsPairKind.BIRTH_DATE_TYPO,
}


class ErrorCounter:
    """Counts errors and trials, by the rate's name and by the probe's person."""

    def __init__(self) -> None:
        self._batches_by_rate_name: dict[str, list[list[NDArray[np.generic]]]] = defaultdict(list)

    def add_trials(
        self, name: str, errors: ArrayLike, trials: ArrayLike, person_ids: NDArray[np.str_]
    ) -> None:
        self._batches_by_rate_name[name].append(
            [np.broadcast_to(values, person_ids.shape) for values in (errors, trials, person_ids)]
        )

    def add_pair_trials(
        self, name: str, errors: BoolArray, trials: BoolArray, person_ids: NDArray[np.str_]
    ) -> None:
        """Add matrices of pairs. Each row of `errors` and `trials` belongs to one probe."""
        self.add_trials(name, (errors & trials).sum(axis=1), trials.sum(axis=1), person_ids)

    def __contains__(self, name: str) -> bool:
        return name in self._batches_by_rate_name

    def compute_rates(self) -> dict[str, RateEstimate]:
        """Return the rates that have at least one trial."""
        totals = {
            name: [np.concatenate(column) for column in zip(*batches, strict=True)]
            for name, batches in self._batches_by_rate_name.items()
        }
        return {
            name: RateEstimate.from_trials(*columns) for name, columns in totals.items() if columns[1].any()
        }


@dataclass(frozen=True, repr=False)
class FailureToAcquireCounts:
    """For each probe, usable or not, the number of its mated pairs and of those with a rejected row."""

    person_ids: NDArray[np.str_]
    total_pair_counts: IndexArray
    failed_pair_counts: IndexArray

    @classmethod
    def from_datasets(cls, gallery: EncodedDataset, probes: EncodedDataset) -> "FailureToAcquireCounts":
        usable_counts, rejected_counts = Counter(gallery.ids), Counter(gallery.rejected_ids)
        person_ids = np.append(probes.ids, probes.rejected_ids)
        total_pair_counts = np.array(
            [usable_counts[id_] + rejected_counts[id_] for id_ in person_ids], np.intp
        )
        usable_pair_counts = np.array(
            [usable_counts[id_] for id_ in probes.ids] + [0] * len(probes.rejected_entries), np.intp
        )
        return cls(person_ids, total_pair_counts, total_pair_counts - usable_pair_counts)

    @property
    def has_no_usable_pair(self) -> BoolArray:
        """The mask of probes whose mated pairs all have a rejected row."""
        return np.asarray((self.failed_pair_counts > 0) & (self.failed_pair_counts == self.total_pair_counts))


def compute_error_rates(
    rule: ModeRule,
    gallery: EncodedDataset,
    probes: EncodedDataset,
    claims: ClaimScores,
    include_search: bool = True,
) -> dict[str, RateEstimate]:
    """Return the rates by name. Search and review rates are omitted if `rule` has no such condition."""
    is_searchable = include_search and bool(rule.search) and len(gallery) <= rule.search[-1].up_to
    tier = rule.get_tier(len(gallery)) if is_searchable else None
    score_names = {
        name
        for criteria in (rule.verify, tier)
        if criteria
        for condition in (criteria.match, criteria.review)
        if condition
        for name in condition.score_names
    }
    counter, copied_details_scores = ErrorCounter(), gallery.score_copied_details()
    for probe_chunk, is_mated in iterate_probe_chunks(probes, gallery):
        face_scores = probe_chunk.faces.score_all_pairs(gallery.faces, score_names)
        scores = combine_scores(
            face_scores, probe_chunk.details.score_all_pairs(gallery.details, score_names)
        )
        outcomes = [
            *_iterate_verify_errors(
                rule.verify, scores, combine_scores(face_scores, copied_details_scores), is_mated
            )
        ]
        for name, errors, trials in [
            *outcomes,
            *(_iterate_search_errors(tier, scores, is_mated) if tier else ()),
        ]:
            counter.add_pair_trials(name, errors, trials, probe_chunk.ids)

    failures = FailureToAcquireCounts.from_datasets(gallery, probes)
    counter.add_trials(
        "refused", failures.failed_pair_counts, failures.total_pair_counts, failures.person_ids
    )
    for rate_name, missed in (
        ("verify_fnmr", failures.failed_pair_counts),
        ("search_fnir", failures.has_no_usable_pair),
    ):
        for name in filter(counter.__contains__, (rate_name, f"{rate_name}_with_review")):
            counter.add_trials(name, missed, missed, failures.person_ids)
    for name, kind in CLAIM_KIND_BY_RATE_NAME.items():
        if kind in claims:
            records, details = claims[kind]
            # The enrolled photo is used, so that face misses don't lower the rate of accepted false claims.
            scores = combine_scores(records.faces.score_rowwise(records.faces), details)
            counter.add_trials(name, simulate_verify(rule.verify.match, scores), 1, records.ids)
    return counter.compute_rates()


def _iterate_verify_errors(
    criteria: MatchCriteria, scores: ScoreTable, stolen_details_scores: ScoreTable, is_mated: BoolArray
) -> Iterator[tuple[str, BoolArray, BoolArray]]:
    accepted, stolen_details_accepted = (
        simulate_verify(criteria.match, scores),
        simulate_verify(criteria.match, stolen_details_scores),
    )
    yield "verify_fnmr", ~accepted, is_mated
    yield "verify_fmr", accepted, ~is_mated
    yield "stolen_details_fmr", stolen_details_accepted, ~is_mated
    if criteria.review:
        reviewed = simulate_verify(criteria.review, scores) & ~accepted
        yield "verify_fnmr_with_review", ~accepted & ~reviewed, is_mated
        yield "verify_review_rate", reviewed, ~is_mated
        yield (
            "stolen_details_review_rate",
            simulate_verify(criteria.review, stolen_details_scores) & ~stolen_details_accepted,
            ~is_mated,
        )


def _iterate_search_errors(
    criteria: MatchCriteria, scores: ScoreTable, is_mated: BoolArray
) -> Iterator[tuple[str, BoolArray, BoolArray]]:
    def simulate_searches(condition: Condition) -> list[BoolArray]:
        """Return each probe's decision against only its mated records, and against only the other records."""
        indicators = compute_search_indicators(condition, scores)
        return [
            (indicators * mask).sum(axis=1, keepdims=True) >= SEARCH_DECISION_THRESHOLD
            for mask in (is_mated, ~is_mated)
        ]

    is_enrolled, all_probes = (
        np.asarray(is_mated.any(axis=1, keepdims=True)),
        np.ones((len(is_mated), 1), bool),
    )
    is_true_match, is_false_match = simulate_searches(criteria.match)
    yield "search_fnir", ~is_true_match, is_enrolled
    yield "search_fpir", is_false_match, all_probes
    if criteria.review:
        reviewed, falsely_reviewed = simulate_searches(criteria.review)
        yield "search_fnir_with_review", ~is_true_match & ~reviewed, is_enrolled
        yield "search_review_rate", falsely_reviewed & ~is_false_match, all_probes
