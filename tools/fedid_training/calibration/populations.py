"""The score populations that a condition must accept or reject. Each is measured on first use."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedid.errors import FedidError, Reason
from fedid_core.rules.conditions import NO_PHOTO, Condition
from fedid_core.rules.schema import PersonField
from fedid_models.encoding.encoder import PersonEncoder
from fedid_models.schemes.interface import FACE_SCORE
from fedid_training.calibration.distributions import (
    ScoreDistribution,
    ScoreHistogram,
    ScorePopulation,
    compute_upper_envelope,
)
from fedid_training.calibration.nonmated_scores import estimate_nonmated_scores
from fedid_training.calibration.objectives import DetailsPairKind, FacePairKind
from fedid_training.cohorts import cluster_cohorts
from fedid_training.encoded_dataset import (
    EncodedDataset,
    ScoreTable,
    encode_details,
    find_mated_pairs,
    iterate_probe_chunks,
)
from fedid_training.progress import ProgressTracker
from fedid_training.synthetic.claims import CLAIM_GENERATORS, compute_claim_scores
from fedid_training.synthetic.identities import IdentityGenerator, RelativeKind

MIN_PERSON_COUNT = 30

_MATED_FACE_QUANTILE_COUNT = 100
_MAX_COPIED_DETAILS_COUNT = 100
_MAX_CLAIM_COUNT = 4000
# In a small table, one pair of similar family names would exceed the target, so its records are repeated.
_MIN_FAMILY_NAME_CLAIM_COUNT = 600


class PopulationEstimator:
    """Face and details scores are assumed to be independent, so any two populations can be combined."""

    def __init__(
        self,
        encoder: PersonEncoder,
        gallery: EncodedDataset,
        probes: EncodedDataset,
        family_count: int,
        track_progress: ProgressTracker,
    ) -> None:
        self._encoder, self._family_count, self._track_progress = encoder, family_count, track_progress
        all_rows = gallery + probes
        photos = all_rows.select_distinct_photos()
        if len(set(photos.ids)) < MIN_PERSON_COUNT:
            message = (
                f"Calibration needs at least {MIN_PERSON_COUNT} people with usable photos, and the tables "
                f"have {len(set(photos.ids))}. Hundreds are better."
            )
            raise FedidError(Reason.FIELD_INVALID, message)
        mated_probes, mated_records = _select_mated_pairs(PersonField.FACE, probes, gallery)
        self._mated_face_scores = mated_probes.faces.score_rowwise(mated_records.faces)
        self._enrolled_photo_scores = mated_records.faces.select_rows(slice(1)).score_rowwise(
            mated_records.faces.select_rows(slice(1))
        )
        self.nonmated_face_distribution = compute_upper_envelope(
            *(_estimate_nonmated_face_distribution(groups) for groups in ([photos], cluster_cohorts(photos)))
        )

        named_rows = all_rows.select_rows(all_rows.has_field(PersonField.NAME))
        self._distinct_people = named_rows.select_rows(np.unique(named_rows.ids, return_index=True)[1])
        mated_probes, mated_records = _select_mated_pairs(PersonField.NAME, probes, gallery)
        self._details_populations = {
            DetailsPairKind.GENUINE: ScorePopulation.from_equally_likely(
                mated_probes.details.score_rowwise(mated_records.details)
            ),
            DetailsPairKind.COPIED: ScorePopulation.from_equally_likely(
                self._distinct_people.select_rows(slice(_MAX_COPIED_DETAILS_COUNT)).score_copied_details()
            ),
        }
        self._nonmated_populations: dict[str, ScorePopulation] = {}
        self.genuine_pair_counts = {
            "faces": len(self._mated_face_scores[FACE_SCORE]),
            "details": len(mated_probes),
        }
        self.impostor_pair_counts = {
            "faces": self.nonmated_face_distribution.pair_count,
            "details": len(self._distinct_people) * (len(self._distinct_people) - 1) // 2,
        }

    def get_face_population(self, kind: FacePairKind) -> ScorePopulation:
        mated_scores = self._mated_face_scores[FACE_SCORE]
        if kind is FacePairKind.NO_PHOTO:
            return ScorePopulation.from_equally_likely({NO_PHOTO: np.ones(1)})
        if kind is FacePairKind.ENROLLED_PHOTO:
            return ScorePopulation.from_equally_likely(self._enrolled_photo_scores)
        if kind is FacePairKind.MATED:
            order = np.argsort(mated_scores)
            rows = order[
                (
                    (np.arange(_MATED_FACE_QUANTILE_COUNT) + 0.5) * len(order) / _MATED_FACE_QUANTILE_COUNT
                ).astype(int)
            ]
            return ScorePopulation.from_equally_likely(
                {name: scores[rows] for name, scores in self._mated_face_scores.items()}
            )
        # The face part of a fused template is a copy or a projection of the face template, so its score is
        # proportional to the face score.
        face_scores, probabilities = self.nonmated_face_distribution.discretize_scores()
        slopes = {
            name: scores @ mated_scores / (mated_scores @ mated_scores)
            for name, scores in self._mated_face_scores.items()
        }
        return ScorePopulation({name: slope * face_scores for name, slope in slopes.items()}, probabilities)

    def get_details_population(
        self, kind: DetailsPairKind, details_condition: Condition | None
    ) -> ScorePopulation:
        """For `NONMATED`, `details_condition` must be None or one given to `measure_nonmated_details`."""
        if kind is DetailsPairKind.NONMATED:
            return (
                self._nonmated_populations[repr(details_condition)]
                if details_condition
                else ScorePopulation({}, np.ones(1))
            )
        if kind not in self._details_populations:
            if kind in CLAIM_GENERATORS:
                min_count = _MIN_FAMILY_NAME_CLAIM_COUNT if kind is DetailsPairKind.NEW_FAMILY_NAME else 0
                rows = np.arange(np.clip(len(self._distinct_people), min_count, _MAX_CLAIM_COUNT)) % len(
                    self._distinct_people
                )
                _, scores = compute_claim_scores(
                    self._encoder, self._distinct_people.select_rows(rows), kind, self._track_progress
                )
            else:
                scores = compute_relative_scores(
                    self._encoder,
                    RelativeKind(kind.value),
                    self._family_count,
                    "calibration",
                    self._track_progress,
                )
            self._details_populations[kind] = ScorePopulation.from_equally_likely(scores)
            self.impostor_pair_counts[kind.value] = len(self._details_populations[kind].probabilities)
        return self._details_populations[kind]

    def measure_nonmated_details(self, conditions: Sequence[Condition]) -> None:
        """Estimate non-mated details scores for each condition: the worse of with and without dates."""
        distinct = {repr(condition): condition for condition in conditions}
        undated = [replace(person, date_of_birth="") for person in self._distinct_people.people]
        datasets = (self._distinct_people, encode_details(self._encoder, undated, self._track_progress))
        # Mated scores, together with scaled scores of copied details, cover the whole range of margins.
        score_definitions, scale_factors = self._encoder.scheme.scores, np.linspace(-1, 2, 601)
        mated_scores = self._details_populations[DetailsPairKind.GENUINE].scores
        representatives = {
            name: np.append(np.outer(scale_factors, copied), mated_scores[name]).clip(
                *score_definitions[name].range
            )
            for name, copied in self._details_populations[DetailsPairKind.COPIED].scores.items()
        }
        measured = estimate_nonmated_scores(
            datasets, list(distinct.values()), representatives, self._track_progress
        )
        self._nonmated_populations |= dict(zip(distinct, measured, strict=True))


def compute_relative_scores(
    encoder: PersonEncoder, kind: RelativeKind, family_count: int, seed: str, track_progress: ProgressTracker
) -> ScoreTable:
    """Return the details scores of `family_count` synthetic people, each against one relative of `kind`."""
    generator = IdentityGenerator(f"{seed} {kind.value}")
    identities = [generator.generate_identity() for _ in range(family_count)]
    records = encode_details(encoder, [identity.to_person() for identity in identities], track_progress)
    relatives = encode_details(
        encoder,
        [generator.generate_relative(kind, identity).to_person() for identity in identities],
        track_progress,
    )
    return relatives.details.score_rowwise(records.details)


def _select_mated_pairs(
    field: PersonField, probes: EncodedDataset, gallery: EncodedDataset
) -> tuple[EncodedDataset, EncodedDataset]:
    """Return the probes and records of all mated pairs in which both have `field`, aligned by row."""
    probes, gallery = (dataset.select_rows(dataset.has_field(field)) for dataset in (probes, gallery))
    probe_rows, record_rows = find_mated_pairs(probes, gallery)
    if not len(probe_rows):
        message = f"No probe with a usable {field.value} has the id of a record with one. "
        raise FedidError(Reason.FIELD_INVALID, message + "Equal ids mean one person.")
    return probes.select_rows(probe_rows), gallery.select_rows(record_rows)


def _estimate_nonmated_face_distribution(groups: Sequence[EncodedDataset]) -> ScoreDistribution:
    histogram = ScoreHistogram(groups[0].faces.score_definitions[FACE_SCORE].range)
    for group in groups:
        row_offset = 0
        for probes, is_mated in iterate_probe_chunks(group, group):
            histogram.add_scores(
                probes.faces.score_all_pairs(group.faces, [FACE_SCORE])[FACE_SCORE][
                    np.triu(~is_mated, row_offset + 1)
                ]
            )
            row_offset += len(is_mated)
    return histogram.to_distribution().extrapolate_tail()
