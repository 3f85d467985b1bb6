"""The paper's scheme, used by `resnet` and `clip`: one vector for the face and one for all the details."""

from fedid.dates import parse_full_date
from fedid.person_input import PersonInput
from fedid_core.comparator import Floats
from fedid_core.rules.schema import PersonField, Plane, ScoreDefinition
from fedid_models.biographic.ngram import NgramEncoder
from fedid_models.bundles.heads import TrainedHeads
from fedid_models.encoding.templates import PersonEncoding
from fedid_models.normalization.names.affixes import remove_affixes
from fedid_models.normalization.text_repair import repair_person
from fedid_models.schemes import claim_probes
from fedid_models.schemes.interface import FACE_SCORE

# The fused template concatenates the face and text templates, so its two planes are copies of them.
_FACE_PLANES = (FACE_SCORE, "fused_first")
TEXT_PLANES = ("biographic", "fused_second")

# CLIP gives two equal names without other details a perfect score. Scaling such a vector down prevents the
# missing fields from counting as agreement.
_NAME_ONLY_SCALE = 0.7


class SingleVectorScheme:
    planes: tuple[Plane, ...] = (FACE_SCORE, "biographic", "fused_first", "fused_second")

    def __init__(self, heads: TrainedHeads) -> None:
        self._heads = heads
        text_range = (-1.0, 1.0) if heads.text else NgramEncoder.SCORE_RANGE
        self.scores = {
            plane: ScoreDefinition(
                plane=plane, range=heads.face_score_range if plane in _FACE_PLANES else text_range
            )
            for plane in self.planes
        } | ({} if heads.text else claim_probes.CLAIM_SCORES)
        self.details_ranking_weights = {"biographic": 1.0}
        self.has_claim_scores = not heads.text

    def encode_face(self, features: Floats) -> PersonEncoding:
        records, probes = self._heads.compute_face_templates(features[None])
        return PersonEncoding(dict.fromkeys(_FACE_PLANES, records[0]), dict.fromkeys(_FACE_PLANES, probes[0]))

    def encode_details(self, person: PersonInput, features: Floats | None) -> PersonEncoding:
        person = remove_affixes(repair_person(person))
        if self._heads.text and features is not None:
            is_name_only = not (person.address.strip() or person.date_of_birth.strip())
            record = probe = self._heads.text(features[None])[0] * (_NAME_ONLY_SCALE if is_name_only else 1)
            probes_by_claim = {}
        else:
            record, probe = NgramEncoder().encode_person(person)
            probes_by_claim = claim_probes.encode_claim_probes(person, record)
        optional_fields = {
            PersonField.BIRTH_DATE: parse_full_date(person.date_of_birth),
            PersonField.ADDRESS: person.address.strip(),
        }
        missing_fields = frozenset(field for field, value in optional_fields.items() if not value)
        return PersonEncoding(
            dict.fromkeys(TEXT_PLANES, record),
            dict.fromkeys(TEXT_PLANES, probe) | probes_by_claim,
            missing_fields,
        )
