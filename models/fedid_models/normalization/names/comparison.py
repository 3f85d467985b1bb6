"""Compares two plaintext names, such as a typed one and a document's, to find a contradiction."""

from difflib import SequenceMatcher

from fedid.person_input import PersonInput
from fedid_models.normalization.names.lexicon import get_entry, is_in_lexicon
from fedid_models.normalization.names.parser import ParsedName, parse_name
from fedid_models.normalization.names.phonetics import compute_name_key
from fedid_models.normalization.text_repair import repair_person

# "De la Cruz" and "DELACRUZ" are one name, so up to this many adjacent words are also compared as one.
_MAX_JOINED_WORDS = 4
# One wrong letter in five is a typo, unless both words are listed names, such as Maria and Marta.
_MIN_TYPO_SIMILARITY = 0.8


def are_names_compatible(typed: PersonInput, printed: PersonInput) -> bool:
    """Return whether one name is the other, perhaps with words left out, and both of its parts agree.

    Order, titles, spelling variants, typos, initials, nicknames and truncation make no difference.
    """
    typed_name, printed_name = parse_name(repair_person(typed)), parse_name(printed)
    typed_words, printed_words = _split_words(typed_name.parts), _split_words(printed_name.parts)
    if not (typed_words and printed_words):
        return True
    if len({typed_name.generation, printed_name.generation} - {""}) > 1:
        return False
    pairs = [
        (typed_span, printed_span, len(printed_text) == 1)
        for typed_span, typed_text in _list_spans(typed_words)
        for printed_span, printed_text in _list_spans(printed_words)
        if typed_text == printed_text
        or (
            len(typed_span) == len(printed_span) == 1
            and _are_words_compatible(typed_text, printed_text, printed_name)
        )
    ]
    typed_matches = {index for span, _, _ in pairs for index in span}
    printed_matches = {index for _, span, _ in pairs for index in span}
    if len(typed_matches) < len(typed_words) and len(printed_matches) < len(printed_words):
        return False
    # An initial agrees with too many words, so it counts as a part's agreement only if it is the first word.
    agreeing_indices = {
        index
        for typed_span, printed_span, is_printed_initial in pairs
        for index in printed_span
        if index == 0 or not (is_printed_initial or len(typed_words[typed_span[0]]) == 1)
    }
    family_start = len(_split_words(printed_name.parts[:-1]))
    required_parts = [
        indices
        for indices, is_typed in (
            (range(family_start), typed.name.strip() or typed.given_name.strip()),
            (range(family_start, len(printed_words)), typed.name.strip() or typed.family_name.strip()),
        )
        if indices and is_typed
    ]
    return all(agreeing_indices.intersection(indices) for indices in required_parts)


def _split_words(parts: list[list[str]]) -> list[str]:
    return [word for part in parts for compound in part for word in compound.split("-")]


def _list_spans(words: list[str]) -> list[tuple[range, str]]:
    """Return the indices and the concatenation of every run of adjacent words."""
    return [
        (range(start, end), "".join(words[start:end]))
        for start in range(len(words))
        for end in range(start + 1, min(start + _MAX_JOINED_WORDS, len(words)) + 1)
    ]


def _are_words_compatible(typed: str, printed: str, printed_name: ParsedName) -> bool:
    if min(len(typed), len(printed)) == 1:
        return typed[0] == printed[0]
    if printed in printed_name.truncated_words and typed.startswith(printed):
        return True
    if typed in get_entry(printed).formal_names.split(",") or printed in get_entry(typed).formal_names.split(
        ","
    ):
        return True
    if _list_spelling_keys(typed) & _list_spelling_keys(printed):
        return True
    if is_in_lexicon(typed) and is_in_lexicon(printed):
        return False
    return SequenceMatcher(None, typed, printed).ratio() >= _MIN_TYPO_SIMILARITY


def _list_spelling_keys(word: str) -> set[str]:
    entry = get_entry(word)
    return {compute_name_key(name) for name in (word, entry.canonical_given, entry.canonical_family) if name}
