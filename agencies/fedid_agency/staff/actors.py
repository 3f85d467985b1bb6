"""The actor of a call: a staff member, a person whom a client acts for, or the agency's client itself."""

import unicodedata
from dataclasses import dataclass
from urllib.parse import unquote

from fedid import identifiers
from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb

ACTOR_HEADER, ROLES_HEADER = "fedid-actor", "fedid-roles"
MAX_NAME_CHARACTERS = 200

_ROLES_BY_NAME = {
    name.removeprefix("STAFF_ROLE_").lower(): role for name, role in pb.StaffRole.items() if role
}
# Zero-width joiners are part of the spelling of Persian and Indic names.
_JOINERS = dict.fromkeys(map(ord, "\u200c\u200d"))


@dataclass(frozen=True, repr=False)
class Actor:
    name: str
    roles: frozenset[pb.StaffRole.ValueType] = frozenset()
    has_full_rights: bool = False
    """True only for the agency's client certificate, when it acts for nobody."""

    @classmethod
    def from_client(cls, agency: str) -> "Actor":
        return cls(f"client/{agency}", has_full_rights=True)

    @classmethod
    def from_headers(cls, encoded_name: str, role_names: str) -> "Actor":
        try:
            name = unquote(encoded_name.encode("ascii"), errors="strict")
        except UnicodeError:
            message = f"The header {ACTOR_HEADER} must be percent-encoded UTF-8."
            raise FedidError(Reason.FIELD_INVALID, message, ACTOR_HEADER) from None
        requested_roles = {role_name.strip().lower() for role_name in role_names.split(",")} - {""}
        if requested_roles - _ROLES_BY_NAME.keys():
            message = f"The header {ROLES_HEADER} may list only {', '.join(_ROLES_BY_NAME)}."
            raise FedidError(Reason.FIELD_INVALID, message, ROLES_HEADER)
        return cls(
            validate_actor_name(name, ACTOR_HEADER),
            frozenset(_ROLES_BY_NAME[role_name] for role_name in requested_roles),
        )

    @property
    def is_named(self) -> bool:
        return not self.has_full_rights

    def has_name(self, name: str) -> bool:
        return compute_name_key(name) == compute_name_key(self.name)


def compute_name_key(name: str) -> str:
    """Return the form in which names are compared: without regard to case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).translate(_JOINERS).casefold().split())


def validate_actor_name(text: str, field_name: str) -> str:
    """Return `text` with normalized spacing and Unicode form, or raise if it can't name a person."""
    identifiers.check_length(text, field_name, MAX_NAME_CHARACTERS)
    name = " ".join(unicodedata.normalize("NFC", text).split())
    if not compute_name_key(name):
        raise FedidError(Reason.FIELD_MISSING, "The person's name is empty.", field_name)
    if not name.translate(_JOINERS).isprintable():
        raise FedidError(Reason.FIELD_INVALID, "The name has a control or invisible character.", field_name)
    if compute_name_key(name).startswith(("client/", "node/")):
        message = "Names that start with client/ or node/ are reserved for the agency's systems."
        raise FedidError(Reason.FIELD_INVALID, message, field_name)
    return name


def format_role_names(roles: frozenset[pb.StaffRole.ValueType]) -> str:
    return " or ".join(name for name, role in _ROLES_BY_NAME.items() if role in roles)
