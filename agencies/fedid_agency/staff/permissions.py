"""The table of RPCs by role. docs/staff.md repeats it."""

from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid.v1.common_pb2 import MODE_ALIAS, MODE_IMPOSTOR, Mode
from fedid_agency.staff.actors import Actor, format_role_names

_CLERK, _REGISTRAR = pb.STAFF_ROLE_CLERK, pb.STAFF_ROLE_REGISTRAR
_INVESTIGATOR, _AUDITOR = pb.STAFF_ROLE_INVESTIGATOR, pb.STAFF_ROLE_AUDITOR

_UNRESTRICTED_METHODS = ("GetStatus", "GetCaller")
_ROLES_BY_METHOD: dict[str, frozenset[pb.StaffRole.ValueType]] = {
    method: frozenset(roles)
    for methods, roles in (
        (
            ("Verify", "Search", "Identify", "Reconcile", "Recheck", "DisputeCheck"),
            (_CLERK, _REGISTRAR, _INVESTIGATOR),
        ),
        (("Resolve",), (_CLERK, _REGISTRAR, _INVESTIGATOR, _AUDITOR)),
        (("Enroll", "BulkEnroll", "Delete"), (_REGISTRAR,)),
        (("ListRecords",), (_REGISTRAR, _INVESTIGATOR, _AUDITOR)),
        (("FindDuplicates", "CloseCase", "ReopenCase", "ReplyToCase"), (_INVESTIGATOR,)),
        (("ListCases", "GetCase", "ListChecks", "ListActivity"), (_INVESTIGATOR, _AUDITOR)),
        (("ListStaff",), (_AUDITOR,)),
    )
    for method in methods
}
"""An RPC that is not listed needs full rights."""
_FRAUD_MODES = (MODE_ALIAS, MODE_IMPOSTOR)


def is_method_allowed(actor: Actor, method: str) -> bool:
    return (
        actor.has_full_rights
        or method in _UNRESTRICTED_METHODS
        or not actor.roles.isdisjoint(_ROLES_BY_METHOD.get(method, ()))
    )


def check_method_allowed(actor: Actor, method: str) -> None:
    if is_method_allowed(actor, method):
        return
    roles = _ROLES_BY_METHOD.get(method)
    requirement = f"the role {format_role_names(roles)}" if roles else "the agency's client certificate"
    raise FedidError(Reason.ROLE_DENIED, f"You may not call {method}: it needs {requirement}.")


def check_mode_allowed(actor: Actor, mode: Mode.ValueType) -> None:
    if mode in _FRAUD_MODES and not (actor.has_full_rights or _INVESTIGATOR in actor.roles):
        raise FedidError(
            Reason.ROLE_DENIED, "The modes alias and impostor need the role investigator.", "mode"
        )
