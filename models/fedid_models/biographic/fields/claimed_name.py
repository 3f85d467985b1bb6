"""Builds two probes of the name plane, with which Verify tests the given and family names separately.

A record whose word order is ambiguous holds each word in both roles. Each probe therefore matches its own
words in both roles, and cancels the other name's words, which would otherwise compensate for a false name.
The constants were fitted on identities from benchmarks/support/naming_traditions.py, generated with a
different seed from the benchmark's.
"""

import math
from collections.abc import Collection, Mapping
from functools import cache
from typing import Literal

import numpy as np

from fedid_core.comparator import Floats, Interval
from fedid_core.rules.schema import FAMILY_NAME_SCORE
from fedid_models.biographic.fields.name import (
    NAME_LAYOUT,
    NameVectors,
    encode_family_word,
    encode_given_candidate,
    encode_given_word,
)
from fedid_models.biographic.fields.vectors import hash_features, normalize_vector
from fedid_models.normalization.features import extract_letter_pairs, weight_uniformly
from fedid_models.normalization.names.lexicon import count_family_endings, is_in_lexicon, list_entries
from fedid_models.normalization.names.phonetics import compute_phonetic_key
from fedid_models.normalization.names.roles import NameRoles

GIVEN_NAME_SCORE = "claimed_given_name"

_NameRole = Literal["given", "family"]

# The limit of the summed norms of a probe's two codes, which bounds its score.
_MAX_GAIN = 1.5
# An initial has about a third of a name's code, so its probe is amplified, and both directions get a bonus.
_INITIAL_GAIN = 1.3
_INITIAL_BONUS = 0.17

CLAIMED_NAME_SCORE_RANGES: dict[str, Interval] = {
    GIVEN_NAME_SCORE: (-_MAX_GAIN, _MAX_GAIN + _INITIAL_BONUS),
    FAMILY_NAME_SCORE: (-_MAX_GAIN, _MAX_GAIN),
}
"""Each scores about 1 for the same name, and 0 for an unrelated one."""

# A family word with less than this fraction of the largest weight comes from an unlikely role assignment.
_MIN_FAMILY_WEIGHT_RATIO = 0.35
# A word's other role is weighted by this multiple of its amplitude there, to find a name in reversed order.
_OTHER_ROLE_GAIN = 3.0
# A record with two family names may hold the first partly as a middle name. Above these log odds of being a
# given name, a family word is therefore looked for in that role too, with this weight.
_MIN_MIDDLE_NAME_LOG_ODDS = -4.0
_MIDDLE_NAME_WEIGHT = 0.45
# The fraction of the other name's code that is projected out. At 1, "Jeon Jeongsu" would cancel itself.
_CANCELLATION_FACTOR = 0.7
_WHITENING_FACTOR = 0.6
_TYPO_CORRECTION_GAIN = 1.5
_QAF_SPELLINGS = {"g": "q", "q": "g"}

# Endings such as -ova and -son are shared by unrelated family names, so this fraction is projected out.
_ENDING_CANCELLATION_FACTOR = 0.5
_MIN_ENDING_COUNT = 100
_MIN_SUFFIXED_LENGTH = 6

# "Mary Ann" may be a whole name, or the given names of Mary Ann Holt. Above these log odds that its first and
# its last word are given names, the last must be the record's family name in full, and in that role.
_TWO_GIVEN_NAMES_LOG_ODDS = (1.0, 0.5)
_TWO_GIVEN_NAMES_GAIN = 0.7

# A single word scores at most 1 - _MONONYM_PENALTY against a record with two names, which never verifies.
_MONONYM_GAIN = 0.65
_MONONYM_PENALTY = 0.6
# The weights of the tested role and of the other role, for a word that fills both, as in Li Li.
_REPEATED_WORD_WEIGHTS = (1.15, -0.35)

# The covariance of codes is estimated from the names with at least this count, and every nth other name.
_COMMON_NAME_COUNT = 200
_SAMPLING_STEP = 50


def encode_claimed_name(name_vectors: NameVectors) -> dict[str, Floats]:
    """Return a probe vector for each score in `CLAIMED_NAME_SCORE_RANGES`."""
    roles = name_vectors.roles
    given_code, family_code = (
        NAME_LAYOUT.get_segment(name_vectors.record, role) for role in ("given", "family")
    )
    if not roles.family_weights or roles.is_mononym:
        given = NAME_LAYOUT.build_vector(given=given_code)
        family = _encode_mononym(given_code, family_code) * bool(roles.family_weights)
    elif roles.given_weights.keys() == roles.family_weights.keys() and len(roles.family_weights) == 1:
        own_weight, other_weight = _REPEATED_WORD_WEIGHTS
        given = NAME_LAYOUT.build_vector(given=own_weight * given_code, family=other_weight * family_code)
        family = NAME_LAYOUT.build_vector(given=other_weight * given_code, family=own_weight * family_code)
    else:
        given, family = _encode_both_names(name_vectors)
    return {GIVEN_NAME_SCORE: given, FAMILY_NAME_SCORE: family}


def split_words_by_role(roles: NameRoles) -> tuple[list[str], list[str]]:
    """Return the words that are probably given names and those that are probably family names."""
    max_weight = max(roles.family_weights.values())
    family_words = [
        word
        for word, weight in roles.family_weights.items()
        if weight > roles.given_weights.get(word, 0) and weight >= _MIN_FAMILY_WEIGHT_RATIO * max_weight
    ] or [max(roles.family_weights, key=roles.family_weights.__getitem__)]
    given_words = [word for word in roles.given_weights if word not in family_words]
    return given_words or list(roles.given_weights), family_words


def _encode_mononym(given_code: Floats, family_code: Floats) -> Floats:
    return NAME_LAYOUT.build_vector(
        given=_MONONYM_GAIN / 2 * given_code,
        family=_MONONYM_GAIN / 2 * family_code,
        present=1 - _MONONYM_GAIN,
        full_given_name=-_MONONYM_PENALTY,
        initial=-_MONONYM_PENALTY,
    )


def _encode_both_names(name_vectors: NameVectors) -> tuple[Floats, Floats]:
    roles = name_vectors.roles
    given_words, family_words = split_words_by_role(roles)
    given_as_given, family_as_given = (
        _sum_codes(words, roles.given_weights, name_vectors.given_codes, "given")
        for words in (given_words, family_words)
    )
    given_as_family, family_as_family = (
        _sum_codes(words, roles.family_weights, name_vectors.family_codes, "family")
        for words in (given_words, family_words)
    )
    corrected_codes = {word: _correct_family_code(word, name_vectors) for word in family_words}
    corrected_family = _sum_codes(family_words, roles.family_weights, corrected_codes, "family")

    given = NAME_LAYOUT.build_vector(given=_build_matched_filter(given_as_given, family_as_given, "given"))
    is_initial = NAME_LAYOUT.get_segment(name_vectors.record, "initial").any()
    if is_initial:
        given = _INITIAL_GAIN * given + NAME_LAYOUT.build_vector(full_given_name=_INITIAL_BONUS)
    else:
        reversed_weight = _compute_other_role_weight(given_as_family, given_as_given)
        given += NAME_LAYOUT.build_vector(
            family=reversed_weight * _build_matched_filter(given_as_family, family_as_family, "family")
        )
        given = _scale_to_own_record(given, name_vectors.record) + NAME_LAYOUT.build_vector(
            initial=_INITIAL_BONUS
        )

    family = NAME_LAYOUT.build_vector(
        family=_build_matched_filter(corrected_family, given_as_family, "family")
    )
    if _may_be_two_given_names(roles, given_words, family_words):
        return given, _TWO_GIVEN_NAMES_GAIN * _scale_to_own_record(family, name_vectors.record)
    reversed_weight = _compute_other_role_weight(family_as_given, family_as_family)
    if (
        not family_as_given.any()
        and _compute_min_given_log_odds(roles, family_words) > _MIN_MIDDLE_NAME_LOG_ODDS
    ):
        family_as_given, reversed_weight = encode_given_word(family_words[0], roles), _MIDDLE_NAME_WEIGHT
    family += NAME_LAYOUT.build_vector(
        given=reversed_weight * _build_matched_filter(family_as_given, given_as_given, "given")
    )
    return given, _scale_to_own_record(family, name_vectors.record)


def _sum_codes(
    words: Collection[str], weights: Mapping[str, float], codes: Mapping[str, Floats], role: _NameRole
) -> Floats:
    weighted_codes = (math.sqrt(weights[word]) * codes[word] for word in words if word in weights)
    return sum(weighted_codes, np.zeros(NAME_LAYOUT.segment_lengths[role]))


def _correct_family_code(word: str, name_vectors: NameVectors) -> Floats:
    """Move the word's code towards the names that it may be a typo for, and away from a common ending."""
    text = word.replace(" ", "")
    counts = name_vectors.roles.get_word(text).count_family_candidates()
    corrected = name_vectors.family_codes[word].copy()
    for candidate, count in counts.items():
        if candidate != text:
            corrected += _TYPO_CORRECTION_GAIN * count / sum(counts.values()) * encode_family_word(candidate)
    # Arabic qaf is romanized as g or q, and only lexicon names have a canonical spelling that merges the two.
    if text[0] in _QAF_SPELLINGS and not is_in_lexicon(text):
        corrected += encode_family_word(_QAF_SPELLINGS[text[0]] + text[1:])
    if len(text) >= _MIN_SUFFIXED_LENGTH and count_family_endings(text) >= _MIN_ENDING_COUNT:
        pairs = [pair for pair in extract_letter_pairs(compute_phonetic_key(text)[-3:]) if "^" not in pair]
        ending = hash_features(weight_uniformly(pairs), len(corrected))
        corrected -= _ENDING_CANCELLATION_FACTOR * (corrected @ ending) * ending
    return normalize_vector(corrected)


def _build_matched_filter(target: Floats, interference: Floats, role: _NameRole) -> Floats:
    """Return a unit-length matched filter for `target`, or zeros if `target` is zero."""
    precision = _estimate_precision_matrix(role)
    weights = precision @ target
    if interference.any():
        cancelled = precision @ interference
        weights -= _CANCELLATION_FACTOR * (weights @ interference) / (cancelled @ interference) * cancelled
    return normalize_vector(weights)


@cache
def _estimate_precision_matrix(role: _NameRole) -> Floats:
    """Return the inverse covariance of lexicon names' codes, which discounts what unrelated names share."""
    encode_word = encode_given_candidate if role == "given" else encode_family_word
    counts = [(word, count) for word, entry in list_entries() if (count := getattr(entry, role))]
    codes = np.array(
        [
            encode_word(word)
            for index, (word, count) in enumerate(counts)
            if count >= _COMMON_NAME_COUNT or index % _SAMPLING_STEP == 0
        ]
    )
    code_count, length = codes.shape
    covariance = codes.T @ codes * length / code_count
    return np.asarray(
        np.linalg.inv(_WHITENING_FACTOR * covariance + (1 - _WHITENING_FACTOR) * np.eye(length)), np.float64
    )


def _compute_other_role_weight(other_role_code: Floats, own_role_code: Floats) -> float:
    amplitude_ratio = np.linalg.norm(other_role_code) / max(float(np.linalg.norm(own_role_code)), 1e-9)
    return min(1.0, _OTHER_ROLE_GAIN * float(amplitude_ratio))


def _scale_to_own_record(probe: Floats, record: Floats) -> Floats:
    """Scale `probe` to score 1 against `record`, as far as `_MAX_GAIN` allows."""
    gain = sum(float(np.linalg.norm(NAME_LAYOUT.get_segment(probe, role))) for role in ("given", "family"))
    return probe / max(float(probe @ record), gain / _MAX_GAIN, 1e-9)


def _may_be_two_given_names(roles: NameRoles, given_words: list[str], family_words: list[str]) -> bool:
    if roles.is_east_asian or roles.is_vietnamese:
        return False
    given_odds, family_odds = _TWO_GIVEN_NAMES_LOG_ODDS
    return (
        _compute_min_given_log_odds(roles, family_words) > family_odds
        and _compute_min_given_log_odds(roles, given_words) > given_odds
    )


def _compute_min_given_log_odds(roles: NameRoles, words: list[str]) -> float:
    return min(
        (roles.get_word(word.replace(" ", "")).compute_given_log_odds() for word in words), default=-math.inf
    )
