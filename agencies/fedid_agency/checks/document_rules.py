"""Rejects a check whose document has expired, or contradicts the details that were typed beside it."""

from datetime import datetime, timezone

from fedid.dates import parse_birth_date
from fedid.documents import parse_document
from fedid.errors import FedidError, Reason
from fedid.identifiers import normalize_document_number
from fedid.person_input import PersonInput
from fedid.v1.agency_pb2 import Person
from fedid_models.normalization.names.comparison import are_names_compatible


def check_document(person: Person, document_number: str = "") -> str:
    """Check `person.document`, if any, and return `document_number`, or else the document's own number.

    The address is not compared, because people move without replacing their documents.
    """
    if not person.document.strip():
        return document_number
    document = parse_document(person.document)
    typed_name = PersonInput(name=person.name, given_name=person.given_name, family_name=person.family_name)
    if not are_names_compatible(typed_name, document):
        raise _build_conflict_error("name", "name")
    if not _are_birth_dates_compatible(person.date_of_birth, document.date_of_birth):
        raise _build_conflict_error("date of birth", "date_of_birth")
    numbers = [number for number in (document_number, document.number) if number.strip()]
    if len(set(map(normalize_document_number, numbers))) > 1:
        raise _build_conflict_error("number", "document_number")
    if document.expiry_date and document.expiry_date < datetime.now(timezone.utc).date():
        raise FedidError(
            Reason.DOCUMENT_EXPIRED, "The document has expired. Ask for a valid one.", "document"
        )
    return numbers[0] if numbers else ""


def _are_birth_dates_compatible(typed: str, printed: str) -> bool:
    """Compare the components that both dates have, without the century, which an MRZ lacks."""
    typed_date, printed_date = parse_birth_date(typed), parse_birth_date(printed)
    if not (typed_date and printed_date):
        return True
    components = (typed_date.month, printed_date.month), (typed_date.day, printed_date.day)
    return (typed_date.year - printed_date.year) % 100 == 0 and all(
        first == second for first, second in components if first and second
    )


def _build_conflict_error(label: str, field_name: str) -> FedidError:
    message = (
        f"The typed {label} contradicts the document. Check that the document is this person's, "
        f"then correct the {label}, or leave it out to use the document's."
    )
    return FedidError(Reason.DOCUMENT_CONFLICT, message, field_name)
