"""`fedid evaluate`: measures a bundle's accuracy on a gallery and its probes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedid.errors import FedidError, Reason
from fedid_core.rules.schema import MatchRules, Mode, PersonField
from fedid_models.encoding.encoder import PersonEncoder
from fedid_training.calibration.objectives import DetailsPairKind
from fedid_training.cohorts import cluster_cohorts
from fedid_training.encoded_dataset import EncodedDataset, iterate_probe_chunks
from fedid_training.evaluation.error_rates import CLAIM_KIND_BY_RATE_NAME, ClaimScores, compute_error_rates
from fedid_training.evaluation.finding_rates import FALSE_CLAIM_BY_FIELD, compute_finding_rates
from fedid_training.evaluation.ranking import RankingMetrics, compute_ranking_metrics
from fedid_training.evaluation.rate_estimate import RateEstimate
from fedid_training.plaintext_reference import BoolArray
from fedid_training.progress import ProgressTracker, ignore_progress
from fedid_training.synthetic.claims import compute_claim_scores


@dataclass(frozen=True)
class ModeEvaluation:
    record_count: int
    probe_count: int
    ranking: RankingMetrics
    error_rates: dict[str, RateEstimate]

    @property
    def rates(self) -> dict[str, RateEstimate]:
        return self.ranking.rates | self.error_rates


@dataclass(frozen=True)
class GroupEvaluation:
    person_count: int
    error_rates: dict[str, RateEstimate]
    """Verify's rates in the default mode, with non-mated pairs from within the group."""


@dataclass(frozen=True)
class BundleEvaluation:
    modes: dict[Mode, ModeEvaluation]
    findings: dict[PersonField, dict[str, RateEstimate]]
    groups: dict[str, GroupEvaluation]


def evaluate_rules(
    rules: MatchRules,
    gallery: EncodedDataset,
    probes: EncodedDataset,
    claims: ClaimScores,
    group_by_id: Mapping[str, str] | None = None,
    track_progress: ProgressTracker = ignore_progress,
) -> BundleEvaluation:
    """Evaluate each mode that has enough usable rows, the field findings, and each group.

    If `group_by_id` is None, the groups are cohorts of similar faces.
    """
    modes = {}
    for mode in track_progress([mode for mode in rules.modes if not mode.is_lead], "Scoring"):
        rule, (records, usable_probes) = (
            rules.modes[mode],
            (select_usable_rows(mode, dataset) for dataset in (gallery, probes)),
        )
        if has_mated_and_nonmated_pairs(records, usable_probes):
            score_chunks = (
                (chunk.score_all_pairs(records, rule.ranking), is_mated)
                for chunk, is_mated in iterate_probe_chunks(usable_probes, records)
            )
            errors = compute_error_rates(rule, records, usable_probes, _select_usable_claims(mode, claims))
            modes[mode] = ModeEvaluation(
                len(records),
                len(usable_probes),
                compute_ranking_metrics(rules, mode, usable_probes, score_chunks),
                errors,
            )
    if not modes:
        message = "Evaluation needs two usable records, and a usable probe with the id of one of them."
        raise FedidError(Reason.FIELD_INVALID, message)
    by_group = _evaluate_groups(rules, gallery, probes, group_by_id) if Mode.SCORE in modes else {}
    return BundleEvaluation(modes, compute_finding_rates(rules, gallery, probes, claims), by_group)


def generate_claims(
    rules: MatchRules,
    encoder: PersonEncoder,
    gallery: EncodedDataset,
    track_progress: ProgressTracker = ignore_progress,
) -> ClaimScores:
    """Generate and score the claims that `evaluate_rules` needs for `rules`."""
    named_records = gallery.select_rows(gallery.has_field(PersonField.NAME))
    graded_kinds = (DetailsPairKind.RETYPED, *FALSE_CLAIM_BY_FIELD.values()) if rules.grades else ()
    claims = {
        kind: compute_claim_scores(encoder, named_records, kind, track_progress)
        for kind in {*CLAIM_KIND_BY_RATE_NAME.values(), *graded_kinds}
    }
    return {kind: (named_records.select_rows(rows), scores) for kind, (rows, scores) in claims.items()}


def select_usable_rows(mode: Mode, dataset: EncodedDataset) -> EncodedDataset:
    return dataset.select_rows(_build_usable_mask(mode, dataset))


def has_mated_and_nonmated_pairs(gallery: EncodedDataset, probes: EncodedDataset) -> bool:
    return len(set(gallery.ids)) > 1 and bool(np.isin(probes.ids, gallery.ids).any())


def _build_usable_mask(mode: Mode, dataset: EncodedDataset) -> BoolArray:
    return np.array(
        [
            (encoding.face or not mode.needs_photo) and (encoding.details or not mode.needs_name)
            for encoding in dataset.encodings
        ],
        bool,
    )


def _select_usable_claims(mode: Mode, claims: ClaimScores) -> ClaimScores:
    usable = {}
    for kind, (records, scores) in claims.items():
        rows = _build_usable_mask(mode, records)
        usable[kind] = records.select_rows(rows), {name: values[rows] for name, values in scores.items()}
    return usable


def _evaluate_groups(
    rules: MatchRules, gallery: EncodedDataset, probes: EncodedDataset, group_by_id: Mapping[str, str] | None
) -> dict[str, GroupEvaluation]:
    gallery, probes = (select_usable_rows(Mode.SCORE, dataset) for dataset in (gallery, probes))
    if group_by_id is None:
        all_rows = gallery + probes
        first_photos = all_rows.select_rows(np.unique(all_rows.ids, return_index=True)[1])
        group_by_id = {
            id_: f"like faces {number}"
            for number, cohort in enumerate(cluster_cohorts(first_photos), 1)
            for id_ in cohort.ids
        }
    members = defaultdict(set)
    for id_, group in group_by_id.items():
        members[group].add(id_)
    rule = rules.modes[Mode.SCORE]
    return {
        group: GroupEvaluation(
            len(ids),
            compute_error_rates(
                rule, gallery.select_people(ids), probes.select_people(ids), {}, include_search=False
            ),
        )
        for group, ids in sorted(members.items())
    }
