"""Parses a name into its given, middle and family parts."""

import math
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass

from fedid.errors import FedidError, Reason
from fedid_models.biographic.ngram.lexicon import compute_given_log_odds
from fedid_models.normalization.transliteration import UNSPACED_CJK_NAME, to_ascii

_TITLE = re.compile(
    "mr|mrs|ms|miss|mx|mister|dr|doctor|prof|professor|rev|reverend|fr|sir|dame|capt|lt|sgt|rabbi"
    "|mme|mlle|sr|sra|srta|herr|frau"
)
_SUFFIX = re.compile("jr|jnr|sr|snr|iii|esq|phd")
# These can also be names or initials, so they are removed only if at least two words remain.
_TITLE_OR_NAME = re.compile("hon|col")
_SUFFIX_OR_NAME = re.compile("[a-z]|ii|iv|md|dds|dvm|cpa|rn|jd|mba|obe|mbe")
_PLACEHOLDER = re.compile("fnu|lnu|nmn|nmi|unknown")
_NAME_PARTICLE = re.compile(
    "al|el|bin|bint|ibn|da|das|de|del|della|den|der|di|dos|du|la|le|mac|mc|st|ter|v[ao]n"
)
_GIVEN_NAME_PREFIX = re.compile("abd|abdel|abdul")
_VIETNAMESE_FAMILY_NAME = re.compile("nguyen|tran|le|pham|hoang|huynh|phan|vu|vo|dang|bui|do|ho|ngo|duong|ly")
_PARENTHETICAL = re.compile(r'\([^()]*\)|"[^"]*"')

# The prior log odds that the given name comes first, before the words are looked up in the lexicon.
_GIVEN_FIRST_LOG_ODDS = 1.75
_MIN_PROBABILITY = 0.02


@dataclass(frozen=True, repr=False)
class NameParts:
    """One interpretation of a name. `given` may be an initial, and a single word fills only one role."""

    given: str
    middle: tuple[str, ...]
    family: str


def normalize_name(text: str) -> tuple[str, ...]:
    """Return lower-case ASCII words without titles and suffixes. "Pham, Ann" becomes ("ann", "pham")."""
    if unspaced := UNSPACED_CJK_NAME.fullmatch(unicodedata.normalize("NFKC", text).strip()):
        text = f"{unspaced[1]}, {unspaced[2]}"
    # Symbols transliterate to their names, so check for a letter before transliterating.
    parts = _tokenize_name(text) if any(map(str.isalpha, text)) else []
    if not parts:
        raise FedidError(Reason.FIELD_MISSING, "The name has no letters. Give a name.", field="name")
    words = [word for part in (*parts[1:], parts[0]) for word in part]
    # Source files omit middle initials too often for them to be evidence.
    words[1:-1] = [word for word in words[1:-1] if len(word) > 1]
    # Between a Vietnamese family name and given name, Van and Thi indicate only the sex.
    if _VIETNAMESE_FAMILY_NAME.fullmatch(words[0]) or _VIETNAMESE_FAMILY_NAME.fullmatch(words[-1]):
        without_sex_markers = [word for word in words if word not in ("van", "thi")]
        words = without_sex_markers if len(without_sex_markers) > 1 else words
    return _join_prefixes(words)


def estimate_name_orders(words: tuple[str, ...]) -> dict[NameParts, float]:
    """Return the given-name-first and family-name-first interpretations of `words`, with probabilities."""
    first, *rest = words
    if rest:
        log_odds = _GIVEN_FIRST_LOG_ODDS + compute_given_log_odds(first) - compute_given_log_odds(rest[-1])
        names = _build_name_parts(words), _build_name_parts((*rest, first))
    else:
        # Most terms need a given name. Without this lower bound, a family name alone would not match itself.
        log_odds = max(compute_given_log_odds(first), 0)
        names = NameParts(first.replace("-", ""), (), ""), _build_name_parts(("", first))
    given_first_probability = 1 / (1 + math.exp(-log_odds))
    probabilities: dict[NameParts, float] = defaultdict(float)
    for name, probability in zip(names, (given_first_probability, 1 - given_first_probability), strict=True):
        if probability > _MIN_PROBABILITY:
            probabilities[name] += probability
    return probabilities


def _build_name_parts(words: tuple[str, ...]) -> NameParts:
    """Split hyphens only after the given name: Jean-Luc is one name, but Smith-Jones is often shortened."""
    *middle, family = "-".join(words[1:]).split("-")
    return NameParts(words[0].replace("-", ""), tuple(middle), family)


def _tokenize_name(text: str) -> list[list[str]]:
    """Return the words of each comma-separated part, without titles, suffixes and parentheticals."""
    # A digit inside a word is a typo, not a separator.
    text = re.sub(r"\b\d(?:nd|rd|th)\b|\d", "", to_ascii(text))
    text = re.sub(r"\b(ph|m)\.d\b(?=\.?\s*(?:,|$))", r"\1d", text)
    if re.search("[a-z]", without_parentheticals := _PARENTHETICAL.sub(" ", text)):
        text = without_parentheticals
    parts = [re.findall("[a-z]+(?:-[a-z]+)*", part) for part in text.split(",")]

    def is_removable(word: str, affix_pattern: re.Pattern[str], ambiguous_pattern: re.Pattern[str]) -> bool:
        other_word_count = sum(map(len, parts)) - 1
        return bool(affix_pattern.fullmatch(word) and other_word_count) or bool(
            ambiguous_pattern.fullmatch(word) and other_word_count > 1
        )

    for words in parts:
        for word in list(filter(_PLACEHOLDER.fullmatch, words)):
            if sum(map(len, parts)) > 1:
                words.remove(word)
        # In "Dame, Ann" the first part is the family name.
        while len(words) > (words is parts[0]) and is_removable(words[0], _TITLE, _TITLE_OR_NAME):
            words.pop(0)
    for words in reversed(parts):
        # In "Garcia Lopez, J." the letter is the entire given name.
        while len("".join(words)) > 1 and is_removable(words[-1], _SUFFIX, _SUFFIX_OR_NAME):
            words.pop()
    return [words for words in parts if words]


def _join_prefixes(words: list[str]) -> tuple[str, ...]:
    """Join "de la Cruz" and "Abdul Aziz" into single words, but not "Al Smith" or "Al John Smith"."""
    for index in reversed(range(len(words) - 1)):
        is_prefix = _GIVEN_NAME_PREFIX.fullmatch(words[index]) or (
            index and _NAME_PARTICLE.fullmatch(words[index])
        )
        if is_prefix and len(words) > 2:
            words[index : index + 2] = [words[index] + words[index + 1]]
    return tuple(words)
