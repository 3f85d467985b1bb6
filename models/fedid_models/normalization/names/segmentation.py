"""Joins and splits the words of a name, so that the result does not depend on how it was spaced."""

import re
from dataclasses import dataclass
from typing import Literal

from fedid_models.normalization.names.lexicon import get_entry, is_in_lexicon

_NAME_PARTICLE = re.compile("al|el|ul|ben|d[aeiou]|d[ao]s|de[lnr]|della|l[aeo]|l[ao]s|st|te[nr]|v[ao]n|zu")
_CONJUNCTION = re.compile("y|e")
_ATTACHED_PREFIX = re.compile("ma?c|abd(?:[aeou]l)?|abu|fitz")
CHILD_OF_TOKEN = "childof"
"""The token that replaces s/o, d/o and similar markers."""
_CHILD_OF_PATTERN = re.compile(f"bin|binti?|binte|bte?|bti|ibn|{CHILD_OF_TOKEN}")
# In India these follow the given name so often that they distinguish nobody.
_GENERIC_SECOND_NAME = re.compile("kumari?|devi|singh|kaur|lal|bai")
# A word with a lower count than this may be half of another.
_RARE_WORD_COUNT = 10
# The minimum product of a given name's and a family name's counts for a word to be split into the two.
_MIN_SPLIT_COUNT_PRODUCT = 100
_MAX_SPLIT_WORD_LENGTH = 40


@dataclass(frozen=True, repr=False)
class RoleAssignment:
    """One way to divide the words of a name into given names and family names."""

    given: tuple[str, ...]
    family: tuple[str, ...]
    log_odds: float
    primary_position: Literal["first", "last", "any"] = "first"
    """The position in `given` of the name that the person normally uses."""
    father_name: str = ""
    """The father's given name, from a patronymic."""


def is_name_prefix(word: str) -> bool:
    """Return whether `word` may be the first part of one name, as in Van Horn and Abdul Aziz."""
    return bool(_NAME_PARTICLE.fullmatch(word) or _ATTACHED_PREFIX.fullmatch(word))


def segment_words(words: list[str], is_full_name: bool) -> list[str]:
    """Join "de la Cruz", "Abdul Aziz" and "Jos hua" into one word each, and split "Smith-Jones" into two.

    If `is_full_name` is true, at least two words remain, because the Al of "Al Smith" is a given name.
    """
    pieces = [piece for word in words for piece in word.split("-")]
    result: list[str] = []
    for index, piece in reversed(list(enumerate(pieces))):
        can_join = result and (not is_full_name or index + len(result) > 1)
        if can_join and (
            joined := _join_words(piece, result[0], is_first=index == 0, is_full_name=is_full_name)
        ):
            result[0] = joined
        else:
            result.insert(0, piece)
    return result


def _join_words(piece: str, next_word: str, is_first: bool, is_full_name: bool) -> str:
    """Return the joined word, or "" for separate names. A particle, often omitted, keeps its space."""
    concatenated = piece + next_word.replace(" ", "")
    if len(next_word) > 1:
        if _ATTACHED_PREFIX.fullmatch(piece) or (piece == "o" and is_in_lexicon(concatenated)):
            return concatenated
        if _CONJUNCTION.fullmatch(piece) and not is_first:
            return next_word
        if _NAME_PARTICLE.fullmatch(piece):
            if (
                get_entry(concatenated).given > get_entry(concatenated).family + get_entry(next_word).family
            ):  # La Toya.
                return concatenated
            # In "Ben John Smith", Ben is a given name.
            if not (is_full_name and is_first and get_entry(piece).given and get_entry(next_word).given):
                return piece + next_word if " " in next_word else f"{piece} {next_word}"
    return concatenated if _is_split_word(piece, next_word) else ""


def _is_split_word(first: str, second: str) -> bool:
    """Return whether `first` and `second` are more likely one word with a stray space in it."""

    def get_total_count(word: str) -> int:
        return get_entry(word).given + get_entry(word).family

    if len(first) == len(second) == 1:  # Two initials.
        return False
    if len(first) == 1 or len(second) == 1:  # A real initial is next to a complete name.
        return get_total_count(first + second) > get_total_count(max(first, second, key=len))
    return (
        get_total_count(first + second) > 0
        and min(get_total_count(first), get_total_count(second)) < _RARE_WORD_COUNT
    )


def split_concatenated_name(word: str) -> list[str]:
    """Split a word such as "deniseholloway" into a given name and a family name, or else return `[word]`."""
    if is_in_lexicon(word) or len(word) > _MAX_SPLIT_WORD_LENGTH:
        return [word]
    counts = {
        (word[:index], word[index:]): get_entry(word[:index]).given * get_entry(word[index:]).family
        for index in range(3, len(word) - 2)
    }
    best = max(counts, key=counts.__getitem__, default=None)
    return list(best) if best and counts[best] > _MIN_SPLIT_COUNT_PRODUCT else [word]


def find_father_name(parts: list[list[str]]) -> tuple[str, ...]:
    """Return the name after s/o or bin for `NameRoles.second_names`, unless a distinctive one precedes it."""
    words = [word for part in parts for word in part]
    index = next(
        (index for index in range(1, len(words) - 1) if _CHILD_OF_PATTERN.fullmatch(words[index])), 0
    )
    # A father's name that ends the name is compared as the family name instead.
    if not 0 < index < len(words) - 2 or not all(map(_GENERIC_SECOND_NAME.fullmatch, words[1:index])):
        return ()
    father = words[index + 1].rpartition(" ")[2]
    # Arabic names are also written without bin, and the father's is then read as a second given name.
    return () if len(father) == 1 else (father, father) if words[index] == CHILD_OF_TOKEN else (father,)


def split_at_parent_name(parts: list[list[str]]) -> list[list[str]]:
    """In "Faizal bin Osman", the parent's name serves as the family name."""
    first = parts[0]
    if index := next(
        (index for index in range(1, len(first) - 1) if _CHILD_OF_PATTERN.fullmatch(first[index])), 0
    ):
        parts = [first[:index], [word for words in (first[index:], *parts[1:]) for word in words]]
    return [[word for word in words if not _CHILD_OF_PATTERN.fullmatch(word)] or words for words in parts]
