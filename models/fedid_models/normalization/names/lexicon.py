"""Looks up a word in the name lexicon: its role, its frequency, and the names that it may represent.

A count is about the number of bearers among 400,000 people, most of them in English-speaking countries.
"""

import bisect
import math
import string
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fedid_models.normalization.names.phonetics import (
    compute_name_key,
    is_syllable,
    normalize_east_asian,
    normalize_east_asian_family,
)

NAMES_PATH = Path(__file__).with_name("names.tsv")
SYLLABLES_PATH = Path(__file__).with_name("syllables.tsv")
SCRIPTS_PATH = Path(__file__).with_name("scripts.tsv")

# The count of an unlisted name, and the minimum count of a name that has nicknames.
_UNKNOWN_NAME_COUNT = 0.5
_RARE_FORMAL_NAME_COUNT = 30
# The weight of a candidate name of which the word is a nickname or a typo.
_NICKNAME_RATE = 0.2
_TYPO_RATE = 0.05
_LEXICON_TYPO_RATE = 0.004
# Siblings' names often differ in only the first or the last letter, where typos are rare.
_EDGE_TYPO_FACTOR = 0.3
# A word with at least this count is never corrected as a typo.
_TYPO_CORRECTION_COUNT_LIMIT = 60
_MAX_CANDIDATES = 8
_MIN_CANDIDATE_WEIGHT = 0.03
# Weights are counts raised to this power, so that a nickname also matches its less common formal names.
_COUNT_EXPONENT = 0.75
# Added to a word's given and family counts, so that a rare word is weak evidence of its role.
_ROLE_SMOOTHING = 1.2
# Added to the given count of a nickname, since lists of given names leave nicknames out.
_NICKNAME_PSEUDOCOUNT = 9
_ENDING_LENGTH = 3
# Converts a syllable's frequency, in parts per 10,000, to a count.
_SYLLABLE_COUNT_SCALE = 0.5


class LexiconEntry(NamedTuple):
    given: int = 0
    family: int = 0
    sex: str = ""
    """`f` or `m`, if nearly all bearers of the given name are."""
    canonical_given: str = ""
    canonical_family: str = ""
    """The most common spelling of the name in that role, or empty if this is that spelling."""
    formal_names: str = ""
    """The comma-separated names for which this is a nickname."""


def _read_rows(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()[1:]]


@cache
def _load_entries() -> dict[str, LexiconEntry]:
    return {
        name: LexiconEntry(int(given), int(family), *rest)
        for name, given, family, *rest in _read_rows(NAMES_PATH)
    }


@cache
def _load_syllable_counts() -> dict[str, tuple[int, int]]:
    return {syllable: (int(given), int(family)) for syllable, given, family in _read_rows(SYLLABLES_PATH)}


@cache
def _load_romanizations() -> dict[str, str]:
    return {row[0]: row[1] for row in _read_rows(SCRIPTS_PATH)}


def romanize_word(word: str) -> str:
    """Return the usual spelling of a listed Arabic, Persian, Hebrew or Japanese name, or else `word`."""
    return _load_romanizations().get(word, word)


@cache
def _count_endings() -> tuple[Counter[str], Counter[str]]:
    """Count the given names, and the family names, that have each ending."""
    entries = _load_entries().items()
    given = Counter(name[-_ENDING_LENGTH:] for name, entry in entries if entry.given > entry.family)
    return given, Counter(name[-_ENDING_LENGTH:] for name, entry in entries if entry.given < entry.family)


_EMPTY_ENTRY = LexiconEntry()


def get_entry(word: str) -> LexiconEntry:
    return _load_entries().get(word, _EMPTY_ENTRY)


def list_entries() -> list[tuple[str, LexiconEntry]]:
    return list(_load_entries().items())


def count_family_endings(word: str) -> int:
    """Return the number of listed family names with the same ending as `word`."""
    return _count_endings()[1][word[-_ENDING_LENGTH:]]


def is_in_lexicon(word: str) -> bool:
    return word in _load_entries()


def is_unambiguous_given_name(word: str) -> bool:
    """Return whether `word` is a listed given name that is seldom a family name."""
    return get_entry(word).given > 5 * get_entry(word).family


@cache
def list_names() -> list[str]:
    """Return the lexicon's names in alphabetical order."""
    return sorted(_load_entries())


def _list_completions(prefix: str) -> list[str]:
    names = list_names()
    return names[bisect.bisect_left(names, prefix) : bisect.bisect_left(names, f"{prefix}~")]


def get_syllable_counts(word: str) -> tuple[float, float]:
    """Return the counts of `word` as a syllable of a Chinese or Korean given name, and as a family name."""
    if not is_syllable(word):
        return 0, 0
    given_count = _load_syllable_counts().get(normalize_east_asian(word), (0, 0))[0]
    family_count = max(
        _load_syllable_counts().get(normalize_east_asian_family(spelling), (0, 0))[1]
        for spelling in (word, get_entry(word).canonical_family)
    )
    # Jen normalizes to the same syllable as Chen, but is listed only as a given name.
    is_possible = get_entry(word).family or not is_in_lexicon(word)
    return _SYLLABLE_COUNT_SCALE * given_count, _SYLLABLE_COUNT_SCALE * family_count * bool(is_possible)


def _generate_typos(word: str) -> set[str]:
    """Return every variant of `word` with one letter deleted, inserted, replaced or transposed."""
    splits = [(word[:index], word[index:]) for index in range(len(word) + 1)]
    typos = {head + tail[1:] for head, tail in splits}
    typos.update(head + tail[1::-1] + tail[2:] for head, tail in splits)
    contexts = [(head, rest) for head, tail in splits for rest in (tail, tail[1:])]
    return typos.union([head + letter + rest for head, rest in contexts for letter in string.ascii_lowercase])


class NameWord:
    """One word of a name, with the lexicon names of which it may be a typo or a prefix."""

    def __init__(self, text: str, is_prefix: bool = False) -> None:
        self.text = text
        self._spelling_weights = {text: 1.0}
        entry = get_entry(text)
        if is_prefix and len(text) > 1:
            self._spelling_weights |= dict.fromkeys(_list_completions(text), 1.0)
        elif 3 <= len(text) <= 20 and entry.given + entry.family < _TYPO_CORRECTION_COUNT_LIMIT:
            rate = _LEXICON_TYPO_RATE if is_in_lexicon(text) else _TYPO_RATE
            for name in sorted(_load_entries().keys() & _generate_typos(text) - {text}):
                if {entry.sex, get_entry(name).sex} != {"f", "m"}:
                    is_edge_typo = name[1:] == text[1:] or name[:-1] == text[:-1]
                    has_same_key = not is_in_lexicon(text) and compute_name_key(name) == compute_name_key(
                        text
                    )
                    self._spelling_weights[name] = (
                        1.0 if has_same_key else rate * (_EDGE_TYPO_FACTOR if is_edge_typo else 1)
                    )

    def has_lexicon_spelling(self) -> bool:
        return any(map(is_in_lexicon, self._spelling_weights))

    def estimate_role_counts(self) -> tuple[float, float]:
        """Return the word's count as a given name, and as a family name."""
        entries = [(get_entry(name), rate) for name, rate in self._spelling_weights.items()]
        given = sum(
            rate * (entry.given + _NICKNAME_PSEUDOCOUNT * bool(entry.formal_names)) for entry, rate in entries
        )
        family = sum(rate * entry.family for entry, rate in entries)
        given_syllable_count, family_syllable_count = get_syllable_counts(self.text)
        return given + given_syllable_count / 3, family + family_syllable_count

    def compute_given_log_odds(self) -> float:
        """Return the log odds of a given name over a family name. For a rare word, its ending decides."""
        given, family = self.estimate_role_counts()
        given_ending_count, family_ending_count = (
            counts[self.text[-_ENDING_LENGTH:]] + 4 for counts in _count_endings()
        )
        prior = 2 * _ROLE_SMOOTHING / (given_ending_count + family_ending_count)
        return math.log((given + prior * given_ending_count) / (family + prior * family_ending_count))

    def count_given_candidates(self) -> dict[str, float]:
        """Return the canonical given names that the word may represent, each with a count of bearers."""
        counts: dict[str, float] = defaultdict(float)
        for spelling, rate in self._spelling_weights.items():
            name = get_entry(spelling).canonical_given or spelling
            counts[name] += rate * (get_entry(spelling).given + _UNKNOWN_NAME_COUNT)
            # Scale by the spelling's relative frequency, so that a rare one is not overcounted as a nickname.
            rate *= (get_entry(spelling).given + _UNKNOWN_NAME_COUNT) / (
                get_entry(name).given + _UNKNOWN_NAME_COUNT
            )
            for formal_name in filter(None, get_entry(name).formal_names.split(",")):
                bearer_count = get_entry(formal_name).given + _RARE_FORMAL_NAME_COUNT
                counts[get_entry(formal_name).canonical_given or formal_name] += (
                    rate * _NICKNAME_RATE * bearer_count
                )
        for formal_name in filter(None, get_entry(self.text).formal_names.split(",")):
            bearer_count = get_entry(formal_name).given + _RARE_FORMAL_NAME_COUNT
            counts.setdefault(
                get_entry(formal_name).canonical_given or formal_name, _NICKNAME_RATE * bearer_count
            )
        return counts

    def count_family_candidates(self) -> dict[str, float]:
        """Return the word and the listed family names of which it may be a typo, with counts of bearers."""
        return {
            name: rate * (get_entry(name).family + 10 * get_syllable_counts(name)[1] + _UNKNOWN_NAME_COUNT)
            for name, rate in self._spelling_weights.items()
            if name == self.text or get_entry(name).family
        }


def compute_candidate_weights(counts: dict[str, float]) -> dict[str, float]:
    """Return the most likely candidates in `counts`, with weights that sum to about 1."""
    top_names = sorted(counts, key=lambda name: (-counts[name], name))[:_MAX_CANDIDATES]
    weights = {name: counts[name] ** _COUNT_EXPONENT for name in top_names}
    total = sum(weights.values())
    return {
        name: weight / total for name, weight in weights.items() if weight > _MIN_CANDIDATE_WEIGHT * total
    }
