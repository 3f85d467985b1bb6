"""Validation of request fields, before any work is done on them."""

from fedid.errors import FedidError, Reason
from fedid.person_input import PersonInput
from fedid.person_parser import NAME_FIELDS


def check_count(count: int, field_name: str, max_count: int) -> None:
    if count > max_count:
        message = f"Send at most {max_count:,} {field_name} at a time. This request has {count:,}."
        raise FedidError(Reason.LIMIT_EXCEEDED, message, field_name)


def require_name(person: PersonInput) -> None:
    if not any(getattr(person, field).strip() for field in NAME_FIELDS):
        raise FedidError(Reason.FIELD_MISSING, "The name is empty. Give a name or a document.", "name")
