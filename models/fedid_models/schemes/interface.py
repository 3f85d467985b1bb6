"""The interface of a template scheme, which defines a bundle's planes and scores and computes their vectors.

Encoding, calibration and evaluation refer to no plane or score by name, except `FACE_SCORE`.
"""

from typing import Protocol

from fedid.person_input import PersonInput
from fedid_core.comparator import Floats
from fedid_core.rules.schema import Plane, ScoreDefinition
from fedid_models.bundles.heads import TrainedHeads
from fedid_models.bundles.manifest import BackboneSpec
from fedid_models.encoding.templates import PersonEncoding

FACE_SCORE = "biometric"
"""The name of the face's score and of its plane, which every scheme has."""


class TemplateScheme(Protocol):
    planes: tuple[Plane, ...]
    scores: dict[str, ScoreDefinition]
    details_ranking_weights: dict[str, float]
    """The weight of each score in the weighted sum that ranks people by their details."""

    def encode_face(self, features: Floats) -> PersonEncoding:
        """Return the record and probe vectors for the face model's `features`."""

    def encode_details(self, person: PersonInput, features: Floats | None) -> PersonEncoding:
        """Return the vectors for the details of `person`. `features` is CLIP's output, or else None."""


def create_scheme(backbones: BackboneSpec, heads: TrainedHeads) -> TemplateScheme:
    if backbones.text == "fields":
        from fedid_models.schemes.per_field import PerFieldScheme

        return PerFieldScheme(heads)
    from fedid_models.schemes.single_vector import SingleVectorScheme

    return SingleVectorScheme(heads)
