"""Conversion of a `Person` message to a `PersonInput`. Nodes and receipt verification must agree on it."""

from contextlib import suppress

from fedid.documents import parse_document
from fedid.errors import FedidError
from fedid.identifiers import check_length
from fedid.person_input import PARSER_VERSION, PersonInput
from fedid.v1.agency_pb2 import Person

NAME_FIELDS = ("name", "given_name", "family_name")
_TEXT_FIELDS = (*NAME_FIELDS, "address", "date_of_birth")


def parse_person(person: Person, parser_version: int = PARSER_VERSION) -> PersonInput:
    """Check the lengths of the fields, and fill the empty ones from `person.document`.

    The text is not repaired here, because a receipt commits to it as it was sent.
    """
    fields = {field: check_length(getattr(person, field), field) for field in _TEXT_FIELDS}
    truncated_words: tuple[str, ...] = ()
    if person.document.strip():
        has_name = any(fields[field].strip() for field in NAME_FIELDS)
        document = parse_document(person.document, parser_version)
        truncated_words = () if has_name else document.truncated_words
        for field in _TEXT_FIELDS:
            if not (has_name if field in NAME_FIELDS else fields[field].strip()):
                fields[field] = getattr(document, field)
    return PersonInput(**fields, photo=person.photo, truncated_words=truncated_words)


def parse_person_all_versions(person: Person) -> list[PersonInput]:
    """Parse `person` with every parser version, newest first. A receipt commits to one of the results."""
    results = [parse_person(person)]
    for parser_version in range(PARSER_VERSION - 1, 0, -1):
        with suppress(FedidError):  # That version rejected the document, so it issued no receipt for it.
            results.append(parse_person(person, parser_version))
    return results
