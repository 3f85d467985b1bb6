"""Extra probes of an n-gram template, with which Verify tests the name and the birth date separately.

The template is a sum of nearly orthogonal terms, so a probe made of some terms scores only those terms.
"""

import math
from dataclasses import replace

import numpy as np

from fedid.person_input import PersonInput
from fedid_core.comparator import Floats
from fedid_core.rules.schema import DIMENSIONS, FAMILY_NAME_SCORE, ScoreDefinition
from fedid_models.biographic.ngram import NgramEncoder, features
from fedid_models.biographic.ngram.feature_hashing import hash_field_features
from fedid_models.biographic.ngram.names import estimate_name_orders, normalize_name
from fedid_models.bundles.heads import l2_normalize

BIRTH_CONFLICT_SCORE = "birth_conflict"
_CODE_SLICE = slice(DIMENSIONS - 2)

# These follow from the n-gram encoder's term weights: the maximum norm of a record's code, and the last
# coordinate of a record that has a birth date.
_MAX_CODE_NORM = math.sqrt(1 / 1.19)
_HAS_DATE_COORDINATE = math.sqrt(0.12 / 1.19)
# The birth date's terms score 0.67 when every field agrees, and less if the name has a nickname or a typo.
_DATE_AGREEMENT_SCORE = 0.6
# The amplitude of the product of both names in a record that has every field.
_NAME_PRODUCT_AMPLITUDE = math.sqrt(0.23 / 1.19)

CLAIM_SCORES = {
    # Always 0. It exists because stored rules of format 2 declare it, although their Verify is refused.
    "name": ScoreDefinition(plane="biographic", range=(-_MAX_CODE_NORM, _MAX_CODE_NORM)),
    BIRTH_CONFLICT_SCORE: ScoreDefinition(
        plane="biographic", range=(-_MAX_CODE_NORM - _DATE_AGREEMENT_SCORE, _MAX_CODE_NORM)
    ),
    FAMILY_NAME_SCORE: ScoreDefinition(plane="biographic", range=(-_MAX_CODE_NORM, _MAX_CODE_NORM)),
}
"""`BIRTH_CONFLICT_SCORE` is about 0 if the dates agree or one is missing, and else `-_DATE_AGREEMENT_SCORE`.

The record contains the family name only as a product with the given name, so `FAMILY_NAME_SCORE` tests both.
It is about 0.44 if both agree, and 0 if either differs or the claimed name is a single word.
"""


def encode_claim_probes(person: PersonInput, record_template: Floats) -> dict[str, Floats]:
    """Return a probe for each of `CLAIM_SCORES`. `record_template` is the template of `person`."""
    name_product, conflict = np.zeros(DIMENSIONS), np.zeros(DIMENSIONS)
    name_product[_CODE_SLICE] = _encode_name_product(person, record_template[_CODE_SLICE])
    if record_template[-1]:
        undated, _ = NgramEncoder().encode_person(replace(person, date_of_birth=""))
        conflict[_CODE_SLICE] = _orthogonalize_code(record_template[_CODE_SLICE], undated[_CODE_SLICE])
        conflict[-1] = -_DATE_AGREEMENT_SCORE / _HAS_DATE_COORDINATE
    return {"name": np.zeros(DIMENSIONS), FAMILY_NAME_SCORE: name_product, BIRTH_CONFLICT_SCORE: conflict}


def _encode_name_product(person: PersonInput, record_code: Floats) -> Floats:
    """Return the product of both names' codes, orthogonal to the sum of the record's other terms."""
    words = normalize_name(person.name.strip() or f"{person.given_name} {person.family_name}")
    if len(words) == 1:
        return np.zeros_like(record_code)
    products = [
        math.sqrt(probability)
        * (
            hash_field_features("given", features.extract_given_name_features(name))
            * hash_field_features("family", features.extract_family_name_features(name))
        )
        for name, probability in estimate_name_orders(words).items()
    ]
    has_other_terms = person.address.strip() or person.date_of_birth.strip()
    name_product = l2_normalize(np.sum(products, axis=0).view(np.float64))
    return (
        _orthogonalize_code(name_product, record_code - _NAME_PRODUCT_AMPLITUDE * name_product)
        if has_other_terms
        else name_product
    )


def _orthogonalize_code(code: Floats, component: Floats) -> Floats:
    direction = l2_normalize(component)
    return l2_normalize(code - (code @ direction) * direction)
