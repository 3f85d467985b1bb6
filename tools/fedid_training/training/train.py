"""`fedid train`: fits the heads and the min-max ranges for the chosen frozen encoders."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from fedid.errors import FedidError, Reason
from fedid.person_input import PersonInput
from fedid_core.comparator import Floats
from fedid_core.rules.conditions import Term
from fedid_core.rules.schema import DIMENSIONS
from fedid_models.biographic.ngram import NgramEncoder
from fedid_models.bundles.heads import FACE_DIMENSIONS, QualityScaler, TrainedHeads, l2_normalize
from fedid_models.bundles.manifest import BackboneSpec, BundleManifest
from fedid_models.encoding.features import (
    BackboneFeatures,
    FeatureExtractor,
    call_or_return_error,
    is_photo_only,
)
from fedid_models.schemes.interface import FACE_SCORE, create_scheme
from fedid_training.encoded_dataset import DatasetEntry, TemplateMatrices, iterate_row_slices, process_entries
from fedid_training.feature_cache import FeatureCache
from fedid_training.progress import ProgressTracker, ignore_progress
from fedid_training.training.linear import LabelArray, fit_density_normalizer, fit_linear_discriminant
from fedid_training.training.presets import TrainingPreset

MIN_PERSON_COUNT = 5
_MAX_ROWS_FOR_RANGES = 10_000

# Each pair is (shrinkage, whitening). A face recognizer's feature space needs little change. In CLIP's, the
# style of an unfamiliar studio lies along the weak directions, so whitening makes all its portraits similar.
_RECOGNIZER_LDA_PARAMETERS = (10.0, 0.0)
_CENTERING_LDA_PARAMETERS = (1e6, 0.0)  # With SFace, any damping or whitening misses more people.
_CLIP_FACE_LDA_PARAMETERS = (1.0, -0.3)
_CLIP_TEXT_LDA_PARAMETERS = (0.01, 0.5)
_FUSED_DETAILS_LDA_PARAMETERS = (1.0, 0.5)


def train_model(
    backbones: BackboneSpec,
    entries: Sequence[DatasetEntry],
    preset: TrainingPreset,
    seed: int = 0,
    cache: FeatureCache | None = None,
    track_progress: ProgressTracker = ignore_progress,
) -> tuple[BundleManifest, TrainedHeads]:
    extractor = FeatureExtractor(backbones, Path(), cache)

    def extract_training_features(people: list[PersonInput]) -> list[BackboneFeatures | FedidError]:
        pairs = zip(people, extractor.extract_features(people), strict=True)
        return [
            call_or_return_error(lambda pair: _add_text_features(backbones, *pair), pair) for pair in pairs
        ]

    rows, rejections = process_entries(entries, extract_training_features, track_progress)
    # A photo that several records share counts once.
    photos = {
        features.face.tobytes(): (id_, features.face)
        for id_, _, features in rows
        if features.face is not None
    }
    faces, face_labels = _label_examples(list(photos.values()), "photos")
    named_rows = [(id_, person, features.text) for id_, person, features in rows if features.text is not None]
    texts, text_labels = _label_examples([(id_, text) for id_, _, text in named_rows], "records")

    settings: dict[str, float] = {}
    if backbones.text == "fields":
        heads = _fit_per_field_heads(faces, face_labels, texts, text_labels)
    else:
        lda_parameters = (
            _CLIP_FACE_LDA_PARAMETERS if backbones.face.kind == "clip" else _RECOGNIZER_LDA_PARAMETERS
        )
        face_head, text_head = (
            fit_linear_discriminant(faces, face_labels, FACE_DIMENSIONS, *lda_parameters),
            None,
        )
        settings = {"crowding": preset.crowding}
        if backbones.text == "clip":
            from fedid_training.training.contrastive import train_heads

            text_head = fit_linear_discriminant(texts, text_labels, DIMENSIONS, *_CLIP_TEXT_LDA_PARAMETERS)
            face_head, text_head = train_heads(
                (face_head, faces, face_labels), (text_head, texts, text_labels), preset, seed, track_progress
            )
            settings = asdict(preset)
        heads = TrainedHeads(
            face_head, fit_density_normalizer(face_head(faces), face_labels, preset.crowding, seed), text_head
        )

    scheme = create_scheme(backbones, heads)
    face_encodings = [scheme.encode_face(face) for face in faces[:_MAX_ROWS_FOR_RANGES]]
    details_encodings = [
        scheme.encode_details(person, text) for _, person, text in named_rows[:_MAX_ROWS_FOR_RANGES]
    ]
    counts = {
        "people": int(text_labels.max()) + 1,
        "records": len(texts),
        "people_with_photos": int(face_labels.max()) + 1,
        "photos": len(faces),
        "unusable_records": len(rejections),
    }
    manifest = BundleManifest(
        backbones=backbones,
        face_min_max=_compute_score_range(
            TemplateMatrices.from_encodings(scheme.scores, face_encodings), {FACE_SCORE: 1.0}
        ),
        text_min_max=_compute_score_range(
            TemplateMatrices.from_encodings(scheme.scores, details_encodings), scheme.details_ranking_weights
        ),
        training={**counts, **settings, "seed": seed},
    )
    return manifest, heads


def _add_text_features(
    backbones: BackboneSpec, person: PersonInput, features: BackboneFeatures | FedidError
) -> BackboneFeatures:
    """Return `features` with `text` filled in, for a text encoder that has no pretrained part."""
    if isinstance(features, FedidError):
        raise features
    if backbones.text == "clip" or is_photo_only(person):
        return features
    if backbones.text == "ngram":
        return replace(features, text=NgramEncoder().encode_person(person)[0])
    from fedid_models.schemes.per_field import concatenate_field_planes, encode_fields

    return replace(features, text=concatenate_field_planes(encode_fields(person)))


def _fit_per_field_heads(
    faces: Floats, face_labels: LabelArray, texts: Floats, text_labels: LabelArray
) -> TrainedHeads:
    """Fit no density normalizer. With SFace it adds no matches, and it widens the transition band."""
    directions, projection_size = l2_normalize(faces), DIMENSIONS // 2
    return TrainedHeads(
        fit_linear_discriminant(directions, face_labels, DIMENSIONS, *_CENTERING_LDA_PARAMETERS),
        clarity=QualityScaler(np.median(np.linalg.norm(faces, axis=1), keepdims=True)),
        fused_face=fit_linear_discriminant(
            directions, face_labels, projection_size, *_CENTERING_LDA_PARAMETERS
        ),
        fused_details=fit_linear_discriminant(
            texts, text_labels, projection_size, *_FUSED_DETAILS_LDA_PARAMETERS
        ),
    )


def _label_examples(examples: list[tuple[str, Floats]], example_kind: str) -> tuple[Floats, LabelArray]:
    _, labels, counts = np.unique([id_ for id_, _ in examples], return_inverse=True, return_counts=True)
    if (counts > 1).sum() < MIN_PERSON_COUNT:
        message = (
            f"Training needs at least {MIN_PERSON_COUNT} people who each have two usable {example_kind}, "
            f"and the table has {(counts > 1).sum()}."
        )
        raise FedidError(Reason.FIELD_INVALID, message)
    return np.array([features for _, features in examples]), labels


def _compute_score_range(templates: TemplateMatrices, weights: Mapping[str, float]) -> tuple[float, float]:
    low, high, indices = np.inf, -np.inf, np.arange(len(next(iter(templates.probes.values()))))
    for rows in iterate_row_slices(len(indices), len(indices)):
        scores = Term(weights=dict(weights), centre=0).compute_value(
            templates.select_rows(rows).score_all_pairs(templates, weights)
        )
        off_diagonal_scores = scores[indices[rows, None] != indices]
        low, high = min(low, off_diagonal_scores.min()), max(high, off_diagonal_scores.max())
    return round(float(low), 4), round(float(high), 4)
