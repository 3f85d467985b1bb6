"""Encodes a name, an address and a birth date as one 128-dimensional vector, compared by inner product.

A sum of field similarities cannot distinguish a twin, who differs in one field, from a person who moved. Most
terms are therefore products of two fields' codes, which contribute only when both fields agree. The constants
were fitted on FEBRL 1 to 3 and on identities generated with Faker. docs/biographic.md reports the accuracy.
"""

import hashlib
import math
from collections.abc import Mapping

import numpy as np

from fedid.dates import ZERO_DATES, parse_full_date
from fedid.person_input import PersonInput
from fedid_core.comparator import Floats
from fedid_models.biographic.ngram import features
from fedid_models.biographic.ngram.feature_hashing import (
    CODE_LENGTH,
    ComplexCode,
    hash_field_features,
    normalize_code,
)
from fedid_models.biographic.ngram.lexicon import LEXICON_PATH
from fedid_models.biographic.ngram.names import NameParts, estimate_name_orders, normalize_name
from fedid_models.normalization.addresses import normalize_address

# Each term's fraction of the score when every field agrees.
_TERM_WEIGHTS = {
    ("given", "family"): 0.23,
    ("given", "birth"): 0.235,
    ("given", "address"): 0.2,
    ("birth",): 0.285,
    ("family", "birth"): 0.02,
    ("given",): 0.02,
    ("family",): 0.01,
}

# A person with missing fields has fewer terms. They are scaled by this factor, up to a norm of 1.
_MAX_BOOST = 1.26

# The last two coordinates subtract a penalty for a field that both sides have, so that a mismatch scores
# below a missing value. An initial reaches only part of a given name's score, so it gets a bonus instead.
_BIRTH_DATE_PENALTY = 0.12
_GIVEN_NAME_PENALTY = 0.07
_SCORE_SCALE = 1 / (1 + _BIRTH_DATE_PENALTY + _GIVEN_NAME_PENALTY)


class NgramEncoder:
    """Stateless, so thread-safe."""

    VERSION = f"text-2-{hashlib.sha256(LEXICON_PATH.read_bytes()).hexdigest()[:12]}"
    """Increment the number when any template changes. The golden test detects every such change."""

    SCORE_RANGE = (-1.0, (1 + _GIVEN_NAME_PENALTY) * _SCORE_SCALE)
    """No vector's norm exceeds 1, the terms sum to at most `_SCORE_SCALE`, and there is only one bonus."""

    def encode_person(self, person: PersonInput) -> tuple[Floats, Floats]:
        """Return the person's record vector and probe vector."""
        words = normalize_name(person.name.strip() or f"{person.given_name} {person.family_name}")
        codes, strengths = {}, {}
        if (birth_date := parse_full_date(person.date_of_birth)) and birth_date not in ZERO_DATES:
            codes["birth"] = hash_field_features("birth", features.extract_birth_date_features(birth_date))
        if address := normalize_address(person.address):
            codes["address"] = hash_field_features("address", features.extract_address_features(address))
            strengths["address"] = features.compute_address_strength(address)

        terms = math.sqrt(_SCORE_SCALE) * _sum_terms(estimate_name_orders(words), codes, strengths).view(
            np.float64
        )
        signs = _compute_given_name_sign(words), "birth" in codes
        penalties = np.sqrt(_SCORE_SCALE * np.array([_GIVEN_NAME_PENALTY, _BIRTH_DATE_PENALTY])) * signs
        return np.concatenate([terms, penalties]), np.concatenate([terms, -penalties])


def _sum_terms(
    name_probabilities: Mapping[NameParts, float],
    non_name_codes: Mapping[str, ComplexCode],
    strengths: Mapping[str, float],
) -> ComplexCode:
    """Return the weighted sum of every term whose fields are present. Its norm is at most 1."""
    total, total_weight = np.zeros(CODE_LENGTH, dtype=np.complex128), 0.0
    # A term without a name field is the same in every interpretation of the name, so it is added once.
    for codes, probability in [
        (non_name_codes, 1.0),
        *(
            (_add_name_codes(non_name_codes, name), name_probability)
            for name, name_probability in name_probabilities.items()
        ),
    ]:
        for term, weight in _TERM_WEIGHTS.items():
            if codes.keys() >= set(term) and (
                codes is non_name_codes or not non_name_codes.keys() >= set(term)
            ):
                weight *= probability * math.prod(strengths.get(field, 1.0) for field in term)
                total += math.sqrt(weight) * normalize_code(np.prod([codes[field] for field in term], axis=0))
                total_weight += weight
    return normalize_code(total) * min(1.0, _MAX_BOOST * math.sqrt(total_weight))


def _compute_given_name_sign(words: tuple[str, ...]) -> int:
    """Return -1, 0 or 1. Equal signs give a penalty, opposite signs a bonus, and a single word neither."""
    if len(words) == 1:
        return 0
    return -1 if min(map(len, words)) == 1 else 1


def _add_name_codes(non_name_codes: Mapping[str, ComplexCode], name: NameParts) -> dict[str, ComplexCode]:
    codes = dict(non_name_codes)
    if name.given:
        codes["given"] = hash_field_features("given", features.extract_given_name_features(name))
    if name.family:
        codes["family"] = hash_field_features("family", features.extract_family_name_features(name))
    return codes
