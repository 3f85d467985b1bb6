"""Assigns roles in Chinese, Korean and Vietnamese names, whose words are syllables in either order."""

import math
import re

from fedid_models.normalization.names.lexicon import get_entry, get_syllable_counts, is_in_lexicon
from fedid_models.normalization.names.phonetics import is_syllable, list_syllable_pairs
from fedid_models.normalization.names.segmentation import RoleAssignment

# The log odds in favour of the family name coming first, and against the two fields being swapped.
_FAMILY_FIRST_LOG_ODDS = 0.7
_SWAPPED_FIELDS_PENALTY = 5.0
# A name with at least this count is treated as Western, unless it is also a listed syllable.
_MIN_WESTERN_GIVEN_COUNT, _MIN_WESTERN_FAMILY_COUNT = 100, 10
_TYPICAL_SYLLABLE_COUNT = 50
_MAX_SYLLABLE_LENGTH = 6

# In descending order of frequency.
_VIETNAMESE_FAMILY_NAMES = (
    "nguyen", "tran", "le", "pham", "hoang", "huynh", "phan", "vu", "vo", "dang", "bui", "do", "ho", "ngo",
    "duong", "ly", "truong", "dinh", "trinh", "luu", "doan", "luong", "dao", "cao", "lam", "vuong", "phung",
    "mai", "ta",
)  # fmt: skip
_AMBIGUOUS_FAMILY_NAMES = ("do", "ho", "cao", "lam")
_AMBIGUOUS_GIVEN_NAMES = ("van", "mai", "kim", "lan", "an", "dan", "tam")
_VIETNAMESE_WORD = re.compile(
    "(?:ngh?|[cgknpt]h|tr|qu|gi|[bcdghklmnpstvx])?(?!y?eo.)[aeiouy]{1,3}(?:n[gh]?|ch|[cmpt])?"
)


def _may_be_typo(word: str) -> bool:
    return len(word) <= _MAX_SYLLABLE_LENGTH and not is_in_lexicon(word)


def list_vietnamese_assignments(parts: list[list[str]]) -> list[RoleAssignment]:
    """In Vietnamese order the primary given name is last. In any other order its position is unknown."""
    words = [piece for words in parts for word in words for piece in word.split("-")]
    family_indices = [index for index in (0, len(words) - 1) if words[index] in _VIETNAMESE_FAMILY_NAMES]
    if (
        not family_indices
        or not _are_vietnamese_words(words)
        or _is_more_likely_east_asian(parts, [words[index] for index in family_indices])
    ):
        return []
    assignments = []
    for index in family_indices:
        other_words, is_native_order = words[:index] + words[index + 1 :], index == 0 and len(parts) == 1
        # Thi and Van indicate only the sex. After Thi, or as the last word, Van is a woman's given name.
        marker = "thi" if "thi" in other_words else "van"
        given = [word for word in other_words[:-1] if word != marker]
        given += other_words[-1:] if is_native_order or other_words[-1] != marker or not given else []
        log_odds = -math.log(1 + _VIETNAMESE_FAMILY_NAMES.index(words[index]))
        if index == 0:
            log_odds += _FAMILY_FIRST_LOG_ODDS if is_native_order else -_SWAPPED_FIELDS_PENALTY
            log_odds += _SWAPPED_FIELDS_PENALTY * (len(words) > 2 and words[1] == marker)
        assignments.append(
            RoleAssignment(tuple(given), (words[index],), log_odds, "last" if is_native_order else "any")
        )
    return assignments


def _are_vietnamese_words(words: list[str]) -> bool:
    unrecognized_words = [word for word in words if not _VIETNAMESE_WORD.fullmatch(word)]
    western_words = [
        word
        for word in words
        if get_entry(word).given >= _MIN_WESTERN_GIVEN_COUNT and word not in _AMBIGUOUS_GIVEN_NAMES
    ]
    return (
        len(words) > 1
        and len(unrecognized_words) <= 1
        and all(map(_may_be_typo, unrecognized_words))
        and not western_words
    )


def _is_more_likely_east_asian(parts: list[list[str]], family_names: list[str]) -> bool:
    min_count = (
        0
        if all(family in _AMBIGUOUS_FAMILY_NAMES for family in family_names)
        else 2 * _TYPICAL_SYLLABLE_COUNT
    )
    east_asian_families = [assignment.family[0] for assignment in list_east_asian_assignments(parts)]
    return any(
        get_syllable_counts(candidate)[1] >= min_count
        for candidate in east_asian_families
        if not min_count or candidate not in family_names
    )


def list_east_asian_assignments(parts: list[list[str]]) -> list[RoleAssignment]:
    """A Chinese or Korean given name is one word, whether it is written Do Hyun, Do-hyun or Dohyun."""
    if len(parts) == 2:
        options = [(parts[0], parts[1], 0.0), (parts[1], parts[0], -_SWAPPED_FIELDS_PENALTY)]
    else:
        (words,) = parts
        options = [(words[:-1], words[-1:], 0.0), (words[1:], words[:1], _FAMILY_FIRST_LOG_ODDS)]
    assignments = []
    for given, (family, *extra_family_words), prior in options:
        pieces = "-".join(given).split("-")
        if (
            given
            and not extra_family_words
            and is_syllable(family)
            and (frequency := _estimate_name_frequency(pieces, family))
        ):
            assignments.append(RoleAssignment(("".join(pieces),), (family,), prior + math.log(frequency)))
    return assignments


def _estimate_name_frequency(given_pieces: list[str], family_name: str) -> float:
    """Return the relative frequency of this Chinese or Korean name, or 0 if it cannot be one."""
    if len(given_pieces) > 2 or any(map(_is_western_name, given_pieces)):
        return 0
    family_count = get_syllable_counts(family_name)[1]
    non_syllables = [piece for piece in given_pieces if not is_syllable(piece)]
    # With a common Chinese or Korean family name, one of two given syllables may contain a typo.
    is_typo = (
        len(non_syllables) < len(given_pieces)
        and family_count > _TYPICAL_SYLLABLE_COUNT
        and all(map(_may_be_typo, non_syllables))
    )
    segmentations: list[tuple[str, ...]] = [tuple(given_pieces)] if not non_syllables or is_typo else []
    if len(given_pieces) == 1 and get_entry(given_pieces[0]).family < _MIN_WESTERN_FAMILY_COUNT:
        segmentations += list_syllable_pairs(given_pieces[0])
    best = 0.0
    for syllables in segmentations:
        counts = [get_syllable_counts(syllable)[0] for syllable in syllables]
        # Many other words are spelt like syllables, so at least two of these three signals are required.
        if (
            bool(family_count)
            + (len(given_pieces) == 2)
            + (all(counts) or bool(family_count and any(counts)))
            >= 2
        ):
            best = max(best, math.prod((count + 3) / _TYPICAL_SYLLABLE_COUNT for count in counts))
    return best * (family_count + get_entry(family_name).family / 10 + 1)


def _is_western_name(word: str) -> bool:
    is_common = get_entry(word).given >= _MIN_WESTERN_GIVEN_COUNT or get_entry(word).formal_names
    return bool(is_common) and not any(get_syllable_counts(word))
