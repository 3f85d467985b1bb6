"""Repairs encoding damage in a name or an address, and rejects text whose damage can't be repaired."""

import re
from dataclasses import replace

from fedid.errors import FedidError, Reason
from fedid.person_input import PersonInput
from fedid_models.normalization.letter_restoration import LOST_LETTERS, restore_word
from fedid_models.normalization.mojibake import fix_encoding

MAX_LOST_RUNS = 16
"""The maximum number of runs of `?` or U+FFFD in one field. It bounds the cost of restoring them."""

_TEXT_FIELDS = ("name", "given_name", "family_name", "address")

_WORD_PATTERN = re.compile(r"(?:[^\W\d_]|[?\ufffd])+")
# One undecoded letter in a word that is otherwise intact counts as a lost letter.
_UNDECODED_LETTER = re.compile(
    r"(?<=[\u0370-\u04ff])[ÐÑÎÏ]\??|[ÐÑÎÏ]\??(?=[\u0370-\u04ff])|[ÄÅ][ŸŽžŠš]|[√≈][^\0-~]"
)
_SYMBOL_CHARACTERS = "\x80-\x9f¡-©«¬®-³µ¶¸¹¼-¿€‚ƒ„†‡ˆ‰‹˜™"  # noqa: RUF001
# Patterns of the damage that ftfy leaves unrepaired, keyed by the cause that the error message reports.
_UNREPAIRABLE_PATTERNS = {
    "is UTF-8 that was decoded as another encoding": re.compile(
        f"[ÂÃÄÅÎÏÐÑØÙ×][{_SYMBOL_CHARACTERS}]|â€|Ã[„…]|(?:[–—][^\\0-~]){{2}}|ã[©¡³±§£¼¶¤]"  # noqa: RUF001
        "|Ã(?:[A-Z][a-z]| [a-z])(?<!ÃO[a-z])"
    ),
    # No language has a word of only accented letters, but Windows-1251 or -1253 decoded as Latin-1 does.
    "is Cyrillic, Greek or another script that was decoded as Latin-1": re.compile(r"(?<!\w)[À-ÿ]{4,}(?!\w)"),
    "has an escape sequence in place of a letter": re.compile(
        r"&#?\w+;(?=\w)|&#\w+;|\\u[0-9a-fA-F]{4}|(?:(?:\\x|[%=])[C-Fc-f][0-9A-Fa-f](?:\\x|[%=])[89ABab]\w)"
    ),
}
_LOST_LETTERS_CAUSE = "has lost too many letters, which were replaced with ? or U+FFFD"


def repair_person(person: PersonInput) -> PersonInput:
    """Raises FIELD_INVALID, naming the field and the cause, for damage that can't be repaired."""
    name, given_name, family_name, address = (
        _repair_text(getattr(person, field), field) for field in _TEXT_FIELDS
    )
    return replace(person, name=name, given_name=given_name, family_name=family_name, address=address)


def _repair_text(text: str, field: str) -> str:
    text = _UNDECODED_LETTER.sub("\ufffd", fix_encoding(text))
    for cause, pattern in _UNREPAIRABLE_PATTERNS.items():
        if pattern.search(text):
            raise _build_error(field, cause)
    run_count = len(LOST_LETTERS.findall(text))
    if run_count > MAX_LOST_RUNS:
        raise _build_error(field, _LOST_LETTERS_CAUSE)
    if not run_count:
        return text
    return _restore_address(text) if field == "address" else _restore_name(text, field)


def _restore_name(text: str, field: str) -> str:
    def restore_match(match: re.Match[str]) -> str:
        # A question mark by itself is a placeholder, or an initial, and neither is compared.
        if len(match[0]) == 1 or not LOST_LETTERS.search(match[0]):
            return match[0]
        if word := restore_word(match[0], text):
            return word
        raise _build_error(field, _LOST_LETTERS_CAUSE)

    return _WORD_PATTERN.sub(restore_match, text)


def _restore_address(text: str) -> str:
    """An address has redundant words, so it is rejected only if it lost most of its letters."""
    lost_count = sum(map(len, LOST_LETTERS.findall(text)))
    # Question marks alone are a placeholder for a missing address.
    if any(map(str.isalnum, text)) and lost_count > sum(map(str.isalpha, text)):
        raise _build_error("address", _LOST_LETTERS_CAUSE)
    return _WORD_PATTERN.sub(
        lambda match: (LOST_LETTERS.search(match[0]) and restore_word(match[0], text)) or match[0], text
    )


def _build_error(field: str, cause: str) -> FedidError:
    message = f"The {field} {cause}, and can't be repaired. Export it again from its source as UTF-8."
    return FedidError(Reason.FIELD_INVALID, message, field)
