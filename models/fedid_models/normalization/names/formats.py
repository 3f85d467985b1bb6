"""Splits a name that is in the layout of a passport, an HL7 message or an airline booking into its fields."""

import re
import unicodedata

from fedid.person_input import PersonInput
from fedid_models.normalization.names.lexicon import get_entry, is_in_lexicon, is_unambiguous_given_name

_AIRLINE_NAME = re.compile(r"([A-Za-z][A-Za-z '-]+)(?<! [A-Za-z])/([A-Za-z][A-Za-z .'-]+)")
_AIRLINE_TITLE = re.compile("(.{2,}?)(mrs|mr|miss|mstr|ms|dr)", re.IGNORECASE)
_HTML_TAG = re.compile(r"</?[A-Za-z][^<>@]*>")
# How programs print a null value. Next to a mixed-case name, these are not the family name Null.
_NULL_LITERAL = re.compile(r"\b(?:NULL|null|None|NaN|nan)\b")


def split_name_fields(person: PersonInput) -> list[str]:
    """Return the given names and the family names, or one text in which a comma may end the family name."""
    given, family, full_name = (
        unicodedata.normalize("NFKC", _HTML_TAG.sub(" ", text).replace("ª", "a.")).strip()
        for text in (person.given_name, person.family_name, person.name)
    )
    texts = [given, family] if (given and family) or not full_name else [_convert_to_comma_format(full_name)]
    without_nulls = [_NULL_LITERAL.sub(" ", text) for text in texts]
    return without_nulls if re.search("[A-Z][a-z]", " ".join(without_nulls)) else texts


def _convert_to_comma_format(text: str) -> str:
    if "^" in text:
        # HL7's XPN is family^given^middle^suffix^prefix. Degrees and codes follow, and ~ starts an alias.
        family, given, middle, suffix, prefix, *_ = f"{text.partition('~')[0]}^^^^".split("^")
        return f"{family.partition('&')[0]}, {prefix} {given} {middle}, {suffix}"
    airline = _AIRLINE_NAME.fullmatch(text)
    # "Ann Smith/Jones" has two family names.
    if airline and not is_unambiguous_given_name(text.partition(" ")[0].lower()):
        return f"{airline[1]}, {_split_airline_given_names(airline[2])}"
    # In "Kavitha, d/o Raman" the comma doesn't follow a family name.
    text = re.sub(r",(?=\s*[sdwa]/[olp]\b)", " ", text, flags=re.IGNORECASE)
    return text.replace("<<", ",").replace("<", " ")


def _split_airline_given_names(text: str) -> str:
    """Split the given names and the title, which a booking concatenates, as in ANNMARIEMRS."""
    *names, last = text.split()
    title = ""
    if not is_in_lexicon(last.lower()) and (match := _AIRLINE_TITLE.fullmatch(last)):
        last, title = match.groups()
    word = last.lower()
    counts = {
        split_index: get_entry(word[:split_index]).given * get_entry(word[split_index:]).given
        for split_index in range(3, len(word) - 2)
    }
    if not is_in_lexicon(word) and any(counts.values()):
        split_index = max(counts, key=counts.__getitem__)
        last = f"{last[:split_index]} {last[split_index:]}"
    return " ".join((title, *names, last))
