"""Encodes the name plane: a record vector, and a probe vector for each score that reads it.

The constants were fitted on FEBRL 2 and 3 and on identities from benchmarks/support/naming_traditions.py.
"""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fedid.person_input import PersonInput
from fedid_core.comparator import Floats, Interval
from fedid_models.biographic.fields.vectors import (
    VectorLayout,
    encode_one_hot,
    hash_features,
    hash_to_bucket,
    mix_codes,
)
from fedid_models.normalization.features import extract_letter_pairs, mix_features
from fedid_models.normalization.names.lexicon import (
    compute_candidate_weights,
    get_entry,
    get_syllable_counts,
    is_in_lexicon,
)
from fedid_models.normalization.names.parser import GENERATION_SUFFIXES, ParsedName, parse_name
from fedid_models.normalization.names.phonetics import (
    compute_name_key,
    compute_phonetic_key,
    extract_skeleton,
    is_syllable,
    list_syllable_pairs,
    normalize_east_asian,
    normalize_east_asian_family,
)
from fedid_models.normalization.names.roles import NameRoles, infer_name_roles

NAME_LAYOUT = VectorLayout(
    given=60,
    family=42,
    second_name=16,
    sex=2,
    generation=4,
    present=1,
    full_given_name=1,
    initial=1,
    given_unknown=1,
)

_GIVEN_CODE_LENGTH, _FAMILY_CODE_LENGTH = (
    NAME_LAYOUT.segment_lengths["given"],
    NAME_LAYOUT.segment_lengths["family"],
)

# Fractions of a given name's similarity. A lexicon name is rarely a typo, so the whole word weighs more.
_INITIAL_WEIGHT = 0.12
_SKELETON_WEIGHT = 0.1
_LEXICON_WORD_WEIGHT = 0.4
_MULTISYLLABLE_WORD_WEIGHT = 0.4
_MONOSYLLABLE_WORD_WEIGHT = 0.6
# The count of a given name parsed as Chinese or Korean syllables, keyed by `NameRoles.is_east_asian`.
_EAST_ASIAN_CANDIDATE_COUNTS = {True: 60.0, False: 0.3}
_VIETNAMESE_CANDIDATE_COUNT = 200.0
# The prefix of a candidate that is compared as syllables.
_SYLLABLE_MARKER = "~"
# Abdul Rahman and Abdul Karim are "servant of" two different names, so only what follows Abdul counts.
_ABDUL_COMPOUND = re.compile(r"abd(?:[aeiou]l(?=...)|[aeiou]([nrstz])(?=\1)|[aeiou]|)(?P<name>[a-z]{3,})")

# Fractions of a family name's similarity. The syllable weight is additional, and matches Lee, Li and Yi.
_FAMILY_SKELETON_WEIGHT = 0.15
_FAMILY_SYLLABLE_WEIGHT = 2.0

# An initial, or a family name alone, cannot reach a full given name's similarity, so it gets a bonus.
_INITIAL_BONUS = 0.3
_UNKNOWN_GIVEN_BONUS = 0.72

# Subtracted from `given_name` when both sides have the attribute and the values differ.
_SECOND_NAME_PENALTY = 0.7
_GENERATION_PENALTY = 0.6
_SEX_PENALTY = 0.5
# Mrs Hugh Tolliver is Hugh's wife, but Mr Kelly Tolliver is a man with an unusual name.
_TITLE_WEIGHTS = {"f": 1.25, "m": 0.9}
# A word gives no evidence of sex if a candidate with more than this weight is also used by the other sex.
_SEX_AMBIGUITY_THRESHOLD = 0.2

_GIVEN_NAME_WEIGHT = 0.68
"""The given name's weight in `name`. A changed family name scores this much, and a sibling the remainder."""

_GIVEN_EVIDENCE_WEIGHT = 0.42
"""The given name's weight in `name_evidence`. Unrelated people share given names more than family names."""

# The evidence weight of a matching name, from the most common names to the rarest.
_MIN_STRENGTH, _MAX_STRENGTH = 0.85, 1.0
_COMMON_COUNT_PRODUCT, _RARE_COUNT_PRODUCT = 1e7, 1e4

_MAX_TOTAL_PENALTY = _SECOND_NAME_PENALTY + _GENERATION_PENALTY + _SEX_PENALTY * _TITLE_WEIGHTS["f"]
NAME_SCORE_RANGES: dict[str, Interval] = {
    "name": (-1.0, 1 + _GIVEN_NAME_WEIGHT * _INITIAL_BONUS),
    "given_name": (-1 - _MAX_TOTAL_PENALTY, 1 + _UNKNOWN_GIVEN_BONUS),
    "name_evidence": (-1.0, 1 + _GIVEN_EVIDENCE_WEIGHT * _INITIAL_BONUS),
    "name_known": (0.0, 1.0),
}


@dataclass(frozen=True, repr=False)
class NameVectors:
    record: Floats
    probe: dict[str, Floats]
    roles: NameRoles
    given_codes: dict[str, Floats]
    family_codes: dict[str, Floats]
    """The codes of the words in `roles.given_weights` and in `roles.family_weights`."""


def encode_name(person: PersonInput) -> NameVectors:
    parsed_name = parse_name(person)
    roles = infer_name_roles(parsed_name)
    candidates_by_word = {word: _find_given_candidates(word, roles) for word in roles.given_weights}
    given_codes = {word: _encode_given_candidates(candidates_by_word[word]) for word in roles.given_weights}
    family_codes = {word: encode_family_word(word) for word in roles.family_weights}
    given = mix_codes(
        ((weight, given_codes[word]) for word, weight in roles.given_weights.items()), _GIVEN_CODE_LENGTH
    )
    family = mix_codes(
        ((weight, family_codes[word]) for word, weight in roles.family_weights.items()), _FAMILY_CODE_LENGTH
    )
    second_name = _encode_second_name(roles)
    sex = _encode_sex(parsed_name, roles, candidates_by_word)
    generation = encode_one_hot(
        GENERATION_SUFFIXES.index(parsed_name.generation) if parsed_name.generation else None, 4
    )

    # At most one of these three indicators is set, which keeps the bonuses within the score ranges.
    initial = (
        1.0
        if roles.given_weights and all(len(word) == 1 for word in _select_likely_words(roles.given_weights))
        else 0.0
    )
    given_unknown = roles.given_unknown_probability * (1 - initial)
    full_given_name = 1 - initial if roles.given_weights and not roles.is_mononym else 0.0
    record = NAME_LAYOUT.build_vector(
        given=given,
        family=family,
        second_name=second_name,
        sex=sex,
        generation=generation,
        present=1 if roles.family_weights else 0.5,
        full_given_name=full_given_name,
        initial=initial,
        given_unknown=given_unknown,
    )

    given_probe = NAME_LAYOUT.build_vector(
        given=given, full_given_name=_INITIAL_BONUS * initial, initial=_INITIAL_BONUS * full_given_name
    )
    family_probe = NAME_LAYOUT.build_vector(family=family)
    # A record's `second_name` segment sums to its probability, so the inner product with this vector is the
    # probability that both sides have a second name, times the fraction of buckets that differ.
    second_name_mismatch = roles.second_name_probability * (second_name == 0)
    adjustments = NAME_LAYOUT.build_vector(
        second_name=-_SECOND_NAME_PENALTY * second_name_mismatch,
        sex=-_SEX_PENALTY * sex[::-1],
        generation=-_GENERATION_PENALTY * (generation.sum() - generation),
        full_given_name=_UNKNOWN_GIVEN_BONUS * given_unknown,
        given_unknown=_UNKNOWN_GIVEN_BONUS * full_given_name,
    )
    probe = {
        "name": _GIVEN_NAME_WEIGHT * given_probe + (1 - _GIVEN_NAME_WEIGHT) * family_probe,
        "given_name": given_probe + adjustments,
        "name_evidence": _compute_name_strength(roles)
        * (_GIVEN_EVIDENCE_WEIGHT * given_probe + (1 - _GIVEN_EVIDENCE_WEIGHT) * family_probe),
        "name_known": NAME_LAYOUT.build_vector(present=1),
    }
    return NameVectors(record, probe, roles, given_codes, family_codes)


def encode_given_word(word: str, name_roles: NameRoles) -> Floats:
    return _encode_given_candidates(_find_given_candidates(word, name_roles))


def _select_likely_words(word_weights: dict[str, float]) -> list[str]:
    return [word for word, weight in word_weights.items() if weight > 0.3] or list(word_weights)


def _find_given_candidates(word: str, name_roles: NameRoles) -> dict[str, float]:
    word = word.rpartition(" ")[2]
    if len(word) == 1:
        return {word: 1.0}
    if compound := _ABDUL_COMPOUND.fullmatch(word):
        return {compound["name"]: 1.0}
    counts = name_roles.get_word(word).count_given_candidates()
    if name_roles.is_vietnamese:
        counts[_SYLLABLE_MARKER + word] = _VIETNAMESE_CANDIDATE_COUNT
    elif (
        is_syllable(word)
        or list_syllable_pairs(word)
        or (name_roles.is_east_asian and not is_in_lexicon(word))
    ):
        counts[_SYLLABLE_MARKER + normalize_east_asian(word)] = _EAST_ASIAN_CANDIDATE_COUNTS[
            name_roles.is_east_asian
        ]
    return compute_candidate_weights(counts)


def _encode_given_candidates(candidates: dict[str, float]) -> Floats:
    # A name outside the lexicon may identify one person, so it is not cached.
    codes = [
        (_encode_cached_candidate if is_in_lexicon(word) else encode_given_candidate)(word)
        for word in candidates
    ]
    return mix_codes(zip(candidates.values(), codes, strict=True), _GIVEN_CODE_LENGTH)


def encode_given_candidate(candidate: str) -> Floats:
    word = candidate.removeprefix(_SYLLABLE_MARKER)
    initial = {f"initial {word[0]}": 1.0}
    if len(candidate) == 1:
        return hash_features(initial, _GIVEN_CODE_LENGTH)
    if word == candidate:
        whole_word_weight, key, spelling = (
            _LEXICON_WORD_WEIGHT * bool(get_entry(word).given),
            compute_name_key(word),
            compute_phonetic_key(word),
        )
    else:
        whole_word_weight = (
            _MONOSYLLABLE_WORD_WEIGHT
            if len(re.findall("[aeiouy]+", word)) == 1
            else _MULTISYLLABLE_WORD_WEIGHT
        )
        key = spelling = word
    parts = [
        (_INITIAL_WEIGHT, initial),
        (_SKELETON_WEIGHT, {f"skeleton {extract_skeleton(word)}": 1.0}),
        (whole_word_weight, {f"whole {key}": 1.0}),
        (1 - _INITIAL_WEIGHT - _SKELETON_WEIGHT - whole_word_weight, extract_letter_pairs(spelling)),
    ]
    return hash_features(mix_features(parts), _GIVEN_CODE_LENGTH)


_encode_cached_candidate = lru_cache(maxsize=8192)(encode_given_candidate)


def encode_family_word(word: str) -> Floats:
    parts = []
    # "De la Cruz" is also written Delacruz, and Cruz.
    for form in dict.fromkeys((word.replace(" ", ""), word.rpartition(" ")[2])):
        canonical = get_entry(form).canonical_family or form
        parts.append((1 - _FAMILY_SKELETON_WEIGHT, extract_letter_pairs(compute_phonetic_key(canonical))))
        parts.append((_FAMILY_SKELETON_WEIGHT, {f"skeleton {extract_skeleton(canonical)}": 1.0}))
        if get_syllable_counts(form)[1]:
            parts.append((_FAMILY_SYLLABLE_WEIGHT, {f"syllable {normalize_east_asian_family(form)}": 1.0}))
    return hash_features(mix_features(parts), _FAMILY_CODE_LENGTH)


def _encode_second_name(name_roles: NameRoles) -> Floats:
    """Hash two features of the second name into buckets. A typo or a variant usually preserves one."""
    keys = []
    for word in name_roles.second_names:
        counts = (
            name_roles.get_word(word).count_given_candidates()
            if len(name_roles.second_names) == 1
            else {word: 1.0}
        )
        keys.append(compute_name_key(max(counts, key=counts.__getitem__)))
    if len(keys) == 1:
        keys = [
            f"start {keys[0][:2]}",
            f"skeleton {extract_skeleton(keys[0] or name_roles.second_names[0])[1:]}",
        ]
    vector = np.zeros(NAME_LAYOUT.segment_lengths["second_name"])
    for key in keys:
        vector[hash_to_bucket(key, len(vector))] += name_roles.second_name_probability / len(keys)
    return vector


def _encode_sex(
    parsed_name: ParsedName, name_roles: NameRoles, candidates_by_word: dict[str, dict[str, float]]
) -> Floats:
    """Return the confidence that the person is female, and male. At most one of the two is positive."""
    if parsed_name.sex:
        return _TITLE_WEIGHTS[parsed_name.sex] * encode_one_hot("fm".index(parsed_name.sex), 2)
    if not name_roles.given_weights or name_roles.is_vietnamese:
        return np.zeros(2)
    primary_word = max(name_roles.given_weights, key=lambda word: name_roles.given_weights[word])
    sexes = {
        get_entry(candidate).sex
        for candidate, weight in candidates_by_word[primary_word].items()
        if weight > _SEX_AMBIGUITY_THRESHOLD
    }
    is_confident = (
        len(sexes) == 1
        and "" not in sexes
        and name_roles.given_weights[primary_word] > 0.6
        and name_roles.given_unknown_probability < 0.5
    )
    return encode_one_hot("fm".index(sexes.pop()) if is_confident else None, 2)


def _compute_name_strength(name_roles: NameRoles) -> float:
    """Return the evidence weight of the name, which is lower for a common name."""
    if not name_roles.given_weights:
        return _MIN_STRENGTH
    given, family = (
        max(words, key=words.__getitem__) for words in (name_roles.given_weights, name_roles.family_weights)
    )
    if family == "doe" and given in ("john", "jane"):
        return _MIN_STRENGTH / 2
    # The lexicon undercounts Chinese and Korean family names, which are among the most common.
    family_count = get_entry(family).family + 10 * get_syllable_counts(family)[1]
    count_product = (get_entry(given).given + 10) * (family_count + 10)
    commonness = math.log(count_product / _RARE_COUNT_PRODUCT) / math.log(
        _COMMON_COUNT_PRODUCT / _RARE_COUNT_PRODUCT
    )
    return _MAX_STRENGTH - (_MAX_STRENGTH - _MIN_STRENGTH) * min(1.0, max(0.0, commonness))
