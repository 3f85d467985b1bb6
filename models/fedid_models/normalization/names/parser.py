"""Parses a name into lower-case ASCII words, without its titles, suffixes and placeholders."""

import re
import unicodedata
from dataclasses import dataclass, field
from itertools import product

from fedid.person_input import PersonInput
from fedid_models.normalization.indic_transliteration import transliterate_indic
from fedid_models.normalization.names.affixes import NAME_BY_ABBREVIATION, parse_affixes
from fedid_models.normalization.names.lexicon import (
    NameWord,
    compute_candidate_weights,
    get_entry,
    is_in_lexicon,
    romanize_word,
)
from fedid_models.normalization.names.phonetics import list_syllable_pairs
from fedid_models.normalization.names.segmentation import CHILD_OF_TOKEN
from fedid_models.normalization.transliteration import UNSPACED_CJK_NAME, to_ascii

MAX_NAME_WORDS = 10
"""A longer name is truncated to this many words, half from each end."""

GENERATION_SUFFIXES = ("sr", "jr", "iii", "iv")

# Placeholders for a person who has only one name, or no middle name.
_NO_NAME_PLACEHOLDER = re.compile(
    r"\b(?:[fl]nu|n[fl]n|nm[ni]|no ?(?:first|given|middle|last|family|sur) ?name|no ?name(?: given)?|xxx+)\b"
)
# Placeholders for a name that exists but is unknown or withheld.
_WITHHELD_PLACEHOLDER = re.compile(
    r"\b(?:unk|unkn|unknown|unidentified|unnamed|anonymous|redacted|withheld|confidential|refused|declined"
    r"|undefined|deleted|tb[acd]|n/[ak]|n\.a\.|desconocid[oa]|inconnue?|unbekannt"
    r"|not (?:known|given|provided|available|applicable|stated|recorded|disclosed)"
    r"|(?:baby|twin) [a-d]|infant)(?![a-z])"
)
# Some of these are real names, so they are placeholders only if nothing else is written.
_AMBIGUOUS_PLACEHOLDER = re.compile(
    "null|none|nil|na|nan|nn|test|dummy|sample|blank|missing|void|deceased|occupant|resident|current|name"
    "|first|last|given|family|firstname|lastname|surname|patient|customer|user|person|baby|boy|girl|male"
    "|female|asdf|x+"
)
_GIVEN_NAME_PLACEHOLDER = re.compile("null|none")

# The letters that OCR misreads as each digit, the likeliest first.
_OCR_LETTERS_BY_DIGIT = {"0": "o", "1": "il", "2": "z", "5": "s", "6": "g", "8": "b"}
_MAX_OCR_DIGITS = 4
# A passport writes Ä, Ö, Ü and Å as AE, OE, UE and AA, where transliteration drops the diacritic.
_EXPANDED_VOWEL = re.compile("(?<=[aou])(?<![aeq]u)e|(?<=a)a")
# A truncated given name with at most this many letters is compared as an initial, unless one of its
# completions has at least this weight.
_MAX_INITIAL_LENGTH = 4
_MIN_COMPLETION_WEIGHT = 0.4


@dataclass(repr=False)
class ParsedName:
    parts: list[list[str]] = field(default_factory=list)
    """The given names and then the family names, if the input separates them. Otherwise a single list."""
    sex: str = ""
    """The sex that a title implies: "f", "m" or empty."""
    generation: str = ""
    is_withheld: bool = False
    """Whether a placeholder replaces part of the name."""
    refers_to_relative: bool = False
    """Whether any given name in `parts` is someone else's, as in "Baby of Ann Pham"."""
    birth_family_name: list[str] = field(default_factory=list)
    truncated_words: frozenset[str] = frozenset()
    """The words of `parts` that may be only the start of a name."""


def parse_name(person: PersonInput) -> ParsedName:
    stripped = parse_affixes(person)
    name = ParsedName(
        sex=stripped.sex, generation=stripped.generation, refers_to_relative=stripped.refers_to_relative
    )
    texts = stripped.texts
    if len(texts) == 1 and (unspaced := UNSPACED_CJK_NAME.fullmatch(texts[0])):
        texts = [unspaced[2], unspaced[1]]
    parts = [_tokenize_name(text, name) for text in texts]
    if person.name and not (person.given_name and person.family_name):
        parts = [words for words in parts if words] or [[]]
    all_words = [word for words in parts for word in words]
    if all(map(_AMBIGUOUS_PLACEHOLDER.fullmatch, all_words)) or all(len(word) == 1 for word in all_words):
        return ParsedName()
    # If there is only one part, its last word is the family name.
    given_end = len(parts[0]) - (len(parts) == 1)
    given_words = [word for word in parts[0][:given_end] if not _GIVEN_NAME_PLACEHOLDER.fullmatch(word)]
    if len(all_words) > 2 or len(parts) > 1:
        parts[0][:given_end] = given_words
    name.parts = [
        _limit_word_count([NAME_BY_ABBREVIATION.get(word, word) for word in words]) for words in parts
    ]
    name.birth_family_name = _limit_word_count(_tokenize_name(stripped.birth_family_name, name))
    _mark_truncated_words(
        name, [word for text in person.truncated_words for word in _tokenize_name(text, name)]
    )
    return name


def _tokenize_name(text: str, name: ParsedName) -> list[str]:
    # Symbols transliterate to their names, so they are removed first.
    if not text.isascii():
        text = "".join(" " if unicodedata.category(character) == "So" else character for character in text)
        text = re.sub(r"\w+", lambda match: romanize_word(match[0]), transliterate_indic(text))
    text = re.sub(r"\b\d(?:st|nd|rd|th)\b", "", to_ascii(text))
    text = re.sub(r"[a-z]*\d[a-z\d]*", lambda match: _replace_digits(match[0]), text)
    text = re.sub(r"(?<=[nu])xx", "", text)  # Passports may write Ñ as NXX, and Ü as UXX.
    text = re.sub(r"\b(?:[sda]/[olp]|(?:son|daughter) of)\b", f" {CHILD_OF_TOKEN} ", text)
    text = re.sub(r"\b(?:w/o|wife of)\b", " bin ", text)  # A husband's name also serves as the family name.
    text = re.sub(r"\bma(?:\.\s*|\s+)(?=([a-z]+))", _expand_maria_abbreviation, text)
    text, withheld_count = _WITHHELD_PLACEHOLDER.subn(" ", " ".join(text.replace("_", " ").split()))
    name.is_withheld |= bool(withheld_count)
    text = re.sub("[a-z]+", lambda match: _contract_vowels(match[0]), _NO_NAME_PLACEHOLDER.sub(" ", text))
    return re.findall("[a-z]+(?:-[a-z]+)*", text)


def _replace_digits(word: str) -> str:
    """Replace each digit with the letter that OCR misread, or remove it as a typo."""
    letters = re.sub(r"\d", "", word)
    if len(word) - len(letters) > min(len(letters), _MAX_OCR_DIGITS):
        return letters
    options = [_OCR_LETTERS_BY_DIGIT.get(symbol) or [symbol.strip("3479")] for symbol in word]
    candidates = ["".join(symbols) for symbols in product(*options)]
    # Systems add a number to the end of a name to make it unique.
    candidates.insert(0 if word.startswith(letters) else len(candidates), letters)
    return max(candidates, key=lambda candidate: get_entry(candidate).given + get_entry(candidate).family)


def _contract_vowels(word: str) -> str:
    """Convert a passport's "oezguer" to "ozgur". A listed name, or a typo of one, is unchanged."""
    contracted = _EXPANDED_VOWEL.sub("", word)
    if contracted == word or is_in_lexicon(word):
        return word
    return contracted if is_in_lexicon(contracted) or not NameWord(word).has_lexicon_spelling() else word


def _mark_truncated_words(name: ParsedName, truncated_words: list[str]) -> None:
    # Before the last word, a listed name is far more often complete than a prefix of another name.
    name.truncated_words = frozenset(
        word for word in truncated_words if word == truncated_words[-1] or not is_in_lexicon(word)
    )
    given = name.parts[0]
    if (
        len(name.parts) == 2
        and given
        and given[0] in name.truncated_words
        and len(given[0]) <= _MAX_INITIAL_LENGTH
    ):
        completions = compute_candidate_weights(NameWord(given[0], is_prefix=True).count_given_candidates())
        if max(completions.values()) < _MIN_COMPLETION_WEIGHT:
            given[0] = given[0][0]


def _expand_maria_abbreviation(match: re.Match[str]) -> str:
    """Ma is short for María before another Spanish woman's name, and otherwise a Chinese family name."""
    next_word = match[1]
    is_female_name = (
        get_entry(next_word).sex == "f" and len(next_word) > 4 and not list_syllable_pairs(next_word)
    )
    return "maria " if "." in match[0] or is_female_name or next_word in ("de", "del") else match[0]


def _limit_word_count(words: list[str]) -> list[str]:
    return (
        words
        if len(words) <= MAX_NAME_WORDS
        else words[: MAX_NAME_WORDS // 2] + words[-MAX_NAME_WORDS // 2 :]
    )
