"""Encodes a name, a birth date and an address as two record vectors, and one probe vector per score."""

import hashlib
from dataclasses import dataclass
from typing import ClassVar

from fedid.dates import parse_birth_date
from fedid.person_input import PersonInput
from fedid_core.comparator import Interval
from fedid_core.rules.schema import DIMENSIONS, PersonField, ScoreDefinition, Templates
from fedid_models.biographic.fields import birth_date, claimed_name, name
from fedid_models.biographic.fields.address import parse_address
from fedid_models.biographic.fields.address_evidence import MAX_PROBE_NORM, encode_address_evidence
from fedid_models.biographic.fields.vectors import VectorLayout, hash_features
from fedid_models.normalization.names.lexicon import NAMES_PATH, SCRIPTS_PATH, SYLLABLES_PATH
from fedid_models.normalization.text_repair import repair_person

NAME_PLANE, DETAILS_PLANE = "biographic_name", "biographic_details"

_LEXICON_HASH = hashlib.sha256(
    b"".join(table.read_bytes() for table in (NAMES_PATH, SCRIPTS_PATH, SYLLABLES_PATH))
)

_DETAILS_LAYOUT = VectorLayout(
    birth=birth_date.DATE_LAYOUT.size, address=DIMENSIONS - birth_date.DATE_LAYOUT.size - 1, address_known=1
)

_ADDRESS_WEIGHT = 0.5
"""The weight of the address in `details_evidence`. The birth date has the remainder."""

_DETAILS_SCORE_RANGES: dict[str, Interval] = {
    "birth_date": (0.0, 1.0),
    "birth_date_near": (0.0, 1.0),
    "birth_date_known": (0.0, 1.0),
    "address": (-1.0, 1.0),
    "address_known": (0.0, 1.0),
    "details_evidence": (-_ADDRESS_WEIGHT, 1.0),
    "weighted_details": (-_ADDRESS_WEIGHT * MAX_PROBE_NORM, 1 + _ADDRESS_WEIGHT * (MAX_PROBE_NORM - 1)),
}


@dataclass(frozen=True, repr=False)
class FieldTemplates:
    record: Templates
    """Keyed by plane name."""
    probe: Templates
    """Keyed by score name."""
    missing_fields: frozenset[PersonField]
    """The fields that are blank or contain only a placeholder."""


class FieldEncoder:
    """Stateless, so thread-safe. docs/biographic.md gives the meaning and the levels of each score."""

    VERSION = f"fields-2-{_LEXICON_HASH.hexdigest()[:12]}"
    """Increment the number when any template changes. The golden test detects every such change."""

    PLANES = (NAME_PLANE, DETAILS_PLANE)

    SCORES: ClassVar[dict[str, ScoreDefinition]] = {
        score: ScoreDefinition(plane=plane, range=limits)
        for plane, ranges in (
            (NAME_PLANE, name.NAME_SCORE_RANGES | claimed_name.CLAIMED_NAME_SCORE_RANGES),
            (DETAILS_PLANE, _DETAILS_SCORE_RANGES),
        )
        for score, limits in ranges.items()
    }

    def encode_person(self, person: PersonInput) -> FieldTemplates:
        """Raises a FedidError only for unrepairable text, or an impossible or ambiguous birth date."""
        person = repair_person(person)
        date, address = parse_birth_date(person.date_of_birth), parse_address(person.address)
        name_vectors, date_vectors = name.encode_name(person), birth_date.encode_birth_date(date)
        address_code = hash_features(address.features, _DETAILS_LAYOUT.segment_lengths["address"])
        details = _DETAILS_LAYOUT.build_vector(
            birth=date_vectors.record, address=address_code, address_known=1 if address.features else 0.5
        )
        probe = {
            **name_vectors.probe,
            **claimed_name.encode_claimed_name(name_vectors),
            "birth_date": _DETAILS_LAYOUT.build_vector(birth=date_vectors.exact_probe),
            "birth_date_near": _DETAILS_LAYOUT.build_vector(birth=date_vectors.near_probe),
            "birth_date_known": _DETAILS_LAYOUT.build_vector(birth=date_vectors.known_probe),
            "address": _DETAILS_LAYOUT.build_vector(address=address_code),
            "address_known": _DETAILS_LAYOUT.build_vector(address_known=1),
            "details_evidence": _DETAILS_LAYOUT.build_vector(
                birth=(1 - _ADDRESS_WEIGHT) * date_vectors.evidence_probe,
                address=_ADDRESS_WEIGHT * address.strength * address_code,
            ),
            "weighted_details": _DETAILS_LAYOUT.build_vector(
                birth=(1 - _ADDRESS_WEIGHT)
                * (date_vectors.evidence_probe + date_vectors.placeholder_correction),
                address=_ADDRESS_WEIGHT * encode_address_evidence(address, address_code),
            ),
        }
        parsed_fields = {
            PersonField.NAME: name_vectors.roles.family_weights,
            PersonField.GIVEN_NAME: name_vectors.roles.given_weights,
            PersonField.FAMILY_NAME: name_vectors.roles.family_weights,
            PersonField.BIRTH_DATE: date,
            PersonField.ADDRESS: address.features,
        }
        missing_fields = frozenset(field for field, value in parsed_fields.items() if not value)
        return FieldTemplates(
            {NAME_PLANE: name_vectors.record, DETAILS_PLANE: details}, probe, missing_fields
        )
