"""Encoding of a person's photo and details as the templates that a node encrypts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from fedid.errors import FedidError
from fedid.person_input import PersonInput
from fedid_core.comparator import Floats
from fedid_models.bundles.bundle import EncoderModel
from fedid_models.encoding.features import (
    BackboneFeatures,
    FeatureExtractor,
    FeatureStore,
    call_or_return_error,
    is_photo_only,
)
from fedid_models.encoding.templates import ModalityEncodings, PersonEncoding
from fedid_models.face.defect_correction import load_defect_correction
from fedid_models.schemes.interface import FACE_SCORE


class PersonEncoder:
    """Thread-safe."""

    def __init__(self, model: EncoderModel, cache: FeatureStore | None = None) -> None:
        self.scheme = model.scheme
        self._defect_correction = load_defect_correction(model)
        self._extractor = FeatureExtractor(model.manifest.backbones, model.directory, cache)

    def encode_person(self, person: PersonInput) -> PersonEncoding:
        (result,) = self.encode_people([person])
        if isinstance(result, FedidError):
            raise result
        return result

    def encode_people(self, people: Sequence[PersonInput]) -> list[PersonEncoding | FedidError]:
        return [
            result if isinstance(result, FedidError) else result.merge_modalities()
            for result in self.encode_modalities(people)
        ]

    def encode_modalities(self, people: Sequence[PersonInput]) -> list[ModalityEncodings | FedidError]:
        return [
            features
            if isinstance(features, FedidError)
            else call_or_return_error(partial(self._encode_features, person), features)
            for person, features in zip(people, self._extractor.extract_features(people), strict=True)
        ]

    def _encode_face(self, features: Floats) -> PersonEncoding:
        face = self.scheme.encode_face(features)
        if not self._defect_correction:
            return face
        probe = self._defect_correction.correct_templates(face.record[FACE_SCORE])
        return replace(face, probe={**face.probe, FACE_SCORE: probe})

    def _encode_features(self, person: PersonInput, features: BackboneFeatures) -> ModalityEncodings:
        face = None if features.face is None else self._encode_face(features.face)
        return ModalityEncodings(
            face, None if is_photo_only(person) else self.scheme.encode_details(person, features.text)
        )
