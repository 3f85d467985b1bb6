"""Looks up a word in the lexicon of common names: the names that it may represent, and its likely role."""

import csv
import math
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

LEXICON_PATH = Path(__file__).with_name("lexicon.tsv")

# Default counts, in the lexicon's units: for an unlisted name, and for one listed only as a formal name.
_UNKNOWN_NAME_COUNT = 1.0
_RARE_FORMAL_NAME_COUNT = 30
# The weight of a candidate name of which the word is a typo, a nickname or the first half.
_TYPO_RATE = 0.05
_LEXICON_TYPO_RATE = 0.008
_NICKNAME_RATE = 0.3
_SPLIT_NAME_RATE = 10
_MAX_CANDIDATES = 5
# Added to a word's given and family counts, so that a rare word is weak evidence of its role.
_ROLE_SMOOTHING = 10
_INITIAL_LOG_ODDS = 3.0


class _NgramLexiconEntry(NamedTuple):
    given_count: int = 0
    family_count: int = 0
    formal_names: tuple[str, ...] = ()


@cache
def _load_entries() -> dict[str, _NgramLexiconEntry]:
    with LEXICON_PATH.open(encoding="ascii", newline="") as table:
        return {
            row["name"]: _NgramLexiconEntry(
                int(row["given"]), int(row["family"]), tuple(filter(None, row["short_for"].split(",")))
            )
            for row in csv.DictReader(table, delimiter="\t")
        }


def _get_entry(word: str) -> _NgramLexiconEntry:
    return _load_entries().get(word, _NgramLexiconEntry())


def _generate_deletions(word: str) -> set[str]:
    """Return `word` and its one-letter deletions. Two words that differ by one typo share one of these."""
    return {word[:index] + word[index + 1 :] for index in range(len(word) + 1)}


@cache
def _build_deletion_index() -> dict[str, list[str]]:
    index = defaultdict(list)
    for name in _load_entries():
        for deletion in _generate_deletions(name):
            index[deletion].append(name)
    return dict(index)


def _find_spelling_candidates(word: str) -> dict[str, float]:
    """Return the names that `word` may be a spelling of, with their weights."""
    if len(word) < 3:
        return {word: 1.0}
    neighbors = {
        name for deletion in _generate_deletions(word) for name in _build_deletion_index().get(deletion, ())
    }
    return dict.fromkeys(sorted(neighbors), _LEXICON_TYPO_RATE if is_in_lexicon(word) else _TYPO_RATE) | {
        word: 1.0
    }


def compute_given_log_odds(word: str) -> float:
    """Return the log odds that `word` is a given name and not a family name, or 0 if it is unknown."""
    if len(word) == 1:
        return _INITIAL_LOG_ODDS
    entries = [(_get_entry(name), weight) for name, weight in _find_spelling_candidates(word).items()]
    given = sum(
        weight * (entry.given_count + _ROLE_SMOOTHING * bool(entry.formal_names)) for entry, weight in entries
    )
    family = sum(weight * entry.family_count for entry, weight in entries)
    return math.log((given + _ROLE_SMOOTHING) / (family + _ROLE_SMOOTHING))


def is_in_lexicon(word: str) -> bool:
    return word in _load_entries()


def find_given_name_candidates(word: str, next_word: str = "") -> dict[str, float]:
    """Return the given names that `word` most likely represents, with weights that sum to 1.

    `word` and `next_word` may also be one name that is written as two, such as Mary Ann.
    """
    counts: dict[str, float] = defaultdict(float)
    for name, weight in _find_spelling_candidates(word).items():
        counts[name] += weight * (_get_entry(name).given_count + _UNKNOWN_NAME_COUNT)
        for formal_name in _get_entry(name).formal_names:
            counts[formal_name] += (
                weight * _NICKNAME_RATE * (_get_entry(formal_name).given_count + _RARE_FORMAL_NAME_COUNT)
            )
    if next_word and is_in_lexicon(joined := word + next_word):
        counts[joined] += _SPLIT_NAME_RATE * (_get_entry(joined).given_count + _UNKNOWN_NAME_COUNT)
    top_names = sorted(counts, key=lambda name: (-counts[name], name))[:_MAX_CANDIDATES]
    total = sum(counts[name] for name in top_names)
    return {name: counts[name] / total for name in top_names}
