"""Assembles a name and an address from their parts."""

import re

from fedid.person_input import PersonInput
from fedid_ingest.tables.fields.extraction import RowFields


def score_full_name_evidence(fields: RowFields) -> int:
    """Score a row that has a "Name" and exactly one of a given name and a family name.

    Return 1 if "Name" holds the full name, -1 if it holds the other part, and 0 if the row does not tell.
    """
    name, given, family = fields["name"], fields["given_name"], fields["family_name"]
    if not name or bool(given) == bool(family):
        return 0
    part_words, name_words = _get_word_set(given or family), _get_word_set(name)
    return 0 if part_words == name_words else 1 if part_words < name_words else -1


def assemble_name(fields: RowFields, has_full_names: bool) -> PersonInput:
    """`has_full_names` describes the whole column. It distinguishes William William from a single name."""
    name, given, suffix = fields["name"], fields["given_name"], fields["suffix"]
    family = _join_nonempty(" ", fields["family_name"], fields["family_name2"])
    if name and not (given and family):
        part_words = _get_word_set(given or fields["family_name"] or family)
        if (
            part_words < _get_word_set(name)
            or not part_words
            or (has_full_names and part_words == _get_word_set(name))
        ):
            missing_parts = (
                text
                for text in (fields["family_name2"], suffix)
                if not _get_word_set(text) <= _get_word_set(name)
            )
            return PersonInput(
                name=_join_nonempty(" ", _insert_middle_name(name, fields["middle_name"]), *missing_parts)
            )
        # Beside "Surname" or "Vorname", a column headed "Name" holds the other part.
        given, family = given or name, family or name
    if not (given or family):
        return PersonInput()
    return PersonInput(
        given_name=_join_nonempty(" ", given, fields["middle_name"]),
        family_name=_join_nonempty(" ", family, suffix),
    )


def assemble_address(fields: RowFields) -> str:
    street, line = fields["street"], fields["address"]
    # Some exports hold the whole address beside its parts.
    if street and _get_word_set(_join_nonempty(" ", street, fields["city"], fields["zip"])) <= _get_word_set(
        line
    ):
        return line
    # Two columns headed "Address" may be copies.
    second_line = "" if fields["address2"] == (line or street) else fields["address2"]
    first_line, *lines = [text for text in (street, line, second_line, fields["address3"]) if text] or [""]
    first_line = _join_nonempty(" ", fields["house_number"], _assemble_street(first_line, fields))
    region = _join_nonempty(" ", fields["state"], fields["zip"])
    return _join_nonempty(", ", first_line, *lines, fields["unit"], fields["city"], region)


def _insert_middle_name(full_name: str, middle_name: str) -> str:
    """Insert `middle_name`, unless `full_name` already contains it or its initial."""
    if not middle_name:
        return full_name
    first_word, *other_words = full_name.split()
    initials = {
        word[0] for word in _get_word_set(" ".join(other_words if "," in full_name else other_words[:-1]))
    }
    if _get_word_set(middle_name) <= _get_word_set(full_name) or middle_name[0].casefold() in initials:
        return full_name
    return (
        _join_nonempty(" ", full_name, middle_name)
        if "," in full_name
        else _join_nonempty(" ", first_word, middle_name, *other_words)
    )


def _assemble_street(street: str, fields: RowFields) -> str:
    """Add the parts that `street` lacks. In "N Street" and "Court Street", the first word is the name."""
    words = re.findall(r"[\w/]+", street.casefold())
    prefixes, suffixes = (
        [fields[part] for part in parts if fields[part].casefold().rstrip(".") not in existing_words]
        for parts, existing_words in (
            (("house_suffix", "street_prefix"), words[:-1]),
            (("street_type", "street_direction"), words[1:]),
        )
    )
    number, _, street_name = street.partition(" ")
    if number.isdecimal() and not fields["house_number"]:
        return _join_nonempty(" ", number, *prefixes, street_name, *suffixes)
    return street and _join_nonempty(" ", *prefixes, street, *suffixes)


def _get_word_set(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _join_nonempty(separator: str, *parts: str) -> str:
    return separator.join(part for part in parts if part)
