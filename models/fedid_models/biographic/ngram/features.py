"""Extracts weighted features from each normalized field. Similarity is the cosine of two feature sets."""

import datetime
import math
import re
from collections.abc import Iterable

from fedid_models.biographic.ngram.lexicon import find_given_name_candidates, is_in_lexicon
from fedid_models.biographic.ngram.names import NameParts
from fedid_models.normalization.addresses import is_common_address_word
from fedid_models.normalization.features import (
    WeightedFeatures,
    extract_letter_pairs,
    mix_features,
    weight_uniformly,
)

_PHONETIC_REPLACEMENTS = {"ph": "f", "ck": "k", "ch": "k", "c": "k", "y": "i", "z": "s", "ie": "i", "ey": "i"}
_PHONETIC_PATTERN = re.compile("|".join(_PHONETIC_REPLACEMENTS))

# Fractions of a given name's similarity.
_INITIAL_WEIGHT = 0.15
_LEXICON_WORD_WEIGHT = 0.65

_MIDDLE_NAME_WEIGHT = 0.15

_COMMON_WORD_WEIGHT = 0.15
_ADDRESS_DECAY = 0.7
_FULL_ADDRESS_WORD_COUNT = 3


def _compute_phonetic_key(word: str) -> str:
    """Return a key that spelling variants share, such as Sara and Sarah, or Philip and Fillip."""
    return re.sub(
        r"(.)\1+|(?<=[aeiou])h$",
        r"\1",
        _PHONETIC_PATTERN.sub(lambda match: _PHONETIC_REPLACEMENTS[match[0]], word),
    )


def extract_given_name_features(name: NameParts) -> WeightedFeatures:
    word = name.given
    initial = {f"initial {word[0]}": 1.0}
    if len(word) == 1:
        return initial
    parts = []
    for candidate, weight in find_given_name_candidates(word, *name.middle[:1]).items():
        # A lexicon name is rarely a typo, so Maria and Marcia score lower than their letters suggest.
        whole_word_weight = _LEXICON_WORD_WEIGHT * is_in_lexicon(candidate)
        phonetic_key = _compute_phonetic_key(candidate)
        parts += [
            (weight * whole_word_weight, {f"whole {phonetic_key}": 1.0}),
            (weight * (1 - whole_word_weight), extract_letter_pairs(phonetic_key)),
        ]
    return mix_features([(_INITIAL_WEIGHT, initial), (1 - _INITIAL_WEIGHT, mix_features(parts))])


def extract_family_name_features(name: NameParts) -> WeightedFeatures:
    """Include middle names, because a middle name is often the first half of a compound family name."""
    middle = [
        (_MIDDLE_NAME_WEIGHT, extract_letter_pairs(_compute_phonetic_key(word)))
        for word in name.middle
        if len(word) > 1
    ]
    return mix_features([(1.0, extract_letter_pairs(_compute_phonetic_key(name.family))), *middle])


def extract_birth_date_features(date: datetime.date) -> WeightedFeatures:
    # The century is dropped, so that a two-digit year gives the same template whenever it is parsed.
    year, month, day = date.year % 100, date.month, date.day
    weights = {
        f"either order {year} {min(month, day)} {max(month, day)}": 0.6,
        f"month {year} {month}": 0.15,
        f"day {year} {day}": 0.15,
        f"birthday {month} {day}": 0.1,
    }
    return {feature: math.sqrt(weight) for feature, weight in weights.items()}


def extract_address_features(words: Iterable[str]) -> WeightedFeatures:
    """Weight earlier words more, because they identify the building and later words only the town."""
    parts, rank = [], 0
    for word in dict.fromkeys(words):
        parts.append((_get_word_weight(word) * _ADDRESS_DECAY**rank, _extract_address_word_features(word)))
        rank += not is_common_address_word(word)
    return mix_features(parts)


def compute_address_strength(words: Iterable[str]) -> float:
    """Return the evidence weight of the address, from 0 to 1. A town or a state alone is weak evidence."""
    return min(1.0, sum(map(_get_word_weight, dict.fromkeys(words))) / _FULL_ADDRESS_WORD_COUNT)


def _get_word_weight(word: str) -> float:
    return _COMMON_WORD_WEIGHT if is_common_address_word(word) else 1.0


def _extract_address_word_features(word: str) -> WeightedFeatures:
    if word.isdigit():
        keys = [f"number {word}", f"digits {''.join(sorted(word))}"]
    else:
        keys = sorted({word[start : start + 3] for start in range(max(1, len(word) - 2))})
    return weight_uniformly(keys)
