"""The scheme of `sface` and of ONNX models: each field has its own score, and must agree separately."""

import numpy as np

from fedid.errors import FedidError, Reason
from fedid.person_input import PersonInput
from fedid_core.comparator import Floats
from fedid_core.rules.schema import Plane, ScoreDefinition
from fedid_models.biographic.fields import FieldEncoder, conditions
from fedid_models.bundles.heads import TrainedHeads, l2_normalize
from fedid_models.encoding.templates import PersonEncoding
from fedid_models.normalization.mojibake import fix_encoding
from fedid_models.schemes.interface import FACE_SCORE

FUSED_PLANE = "fused"


class PerFieldScheme:
    planes: tuple[Plane, ...] = (FACE_SCORE, *FieldEncoder.PLANES, FUSED_PLANE)

    def __init__(self, heads: TrainedHeads) -> None:
        if not (heads.fused_face and heads.fused_details):
            raise FedidError(
                Reason.CONFIG_INVALID,
                "The bundle's heads lack fused_face or fused_details, so they belong to another kind of "
                "bundle. Copy the bundle again.",
            )
        self._heads, self._fused_face_head, self._fused_details_head = (
            heads,
            heads.fused_face,
            heads.fused_details,
        )
        self.scores = {
            FACE_SCORE: ScoreDefinition(plane=FACE_SCORE, range=heads.face_score_range),
            **FieldEncoder.SCORES,
            FUSED_PLANE: ScoreDefinition(plane=FUSED_PLANE, range=(-1.0, 1.0)),
        }
        self.details_ranking_weights = conditions.DETAILS_RANKING_WEIGHTS

    def encode_face(self, features: Floats) -> PersonEncoding:
        records, probes = self._heads.compute_face_templates(features[None])
        projection = self._fused_face_head(l2_normalize(features)) / np.sqrt(2)
        fused = {FUSED_PLANE: np.append(projection, np.zeros_like(projection))}
        return PersonEncoding({FACE_SCORE: records[0], **fused}, {FACE_SCORE: probes[0], **fused})

    def encode_details(self, person: PersonInput, features: Floats | None) -> PersonEncoding:
        fields = encode_fields(person)
        projection = self._fused_details_head(concatenate_field_planes(fields)) / np.sqrt(2)
        fused = {FUSED_PLANE: np.append(np.zeros_like(projection), projection)}
        return PersonEncoding({**fields.record, **fused}, {**fields.probe, **fused}, fields.missing_fields)


def encode_fields(person: PersonInput) -> PersonEncoding:
    """Encode the details. A placeholder such as "Unknown" is a missing name, but a blank name is an error."""
    fields = FieldEncoder().encode_person(person)
    if not any(map(str.isalpha, fix_encoding(person.name + person.given_name + person.family_name))):
        raise FedidError(Reason.FIELD_MISSING, "The name has no letters. Give a name.", field="name")
    return PersonEncoding(fields.record, fields.probe, fields.missing_fields)


def concatenate_field_planes(encoding: PersonEncoding) -> Floats:
    return np.concatenate([encoding.record[plane] for plane in FieldEncoder.PLANES])
