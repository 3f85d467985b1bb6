"""The clients' methods for staff and the activity log."""

from collections.abc import Iterable
from typing import Literal

from fedid.client.calls import PagedCall, RpcCall, to_string_list
from fedid.enums import parse_enum
from fedid.v1 import agency_pb2 as pb

RoleName = Literal["clerk", "registrar", "investigator", "auditor"]

_ACTIVITY_PAGE_SIZE = 1000


def add_staff(name: str, *, roles: Iterable[str], certificate_request: bytes) -> RpcCall[pb.AddStaffResponse]:
    """Add a staff member, and get a certificate for the key in the PEM `certificate_request`.

    `fedid.staff.create_staff_directory` also generates the key and writes the files.
    """
    request = pb.AddStaffRequest(
        name=name,
        roles=[parse_enum(pb.StaffRole, role, "role") for role in to_string_list(roles)],
        certificate_request=certificate_request,
    )
    return RpcCall("AddStaff", request, lambda response: response)


def list_staff() -> RpcCall[list[pb.StaffMember]]:
    """Return the staff, by name."""
    return RpcCall("ListStaff", pb.ListStaffRequest(), lambda response: list(response.members))


def remove_staff(name: str) -> RpcCall[None]:
    """Remove a staff member. Their certificate stops working at once, also on open connections."""
    return RpcCall("RemoveStaff", pb.RemoveStaffRequest(name=name), lambda _: None)


def get_caller() -> RpcCall[pb.GetCallerResponse]:
    """Return this client's name and roles at the node, and the RPCs that it may call."""
    return RpcCall("GetCaller", pb.GetCallerRequest(), lambda response: response)


def list_activity(*, actor: str = "", method: str = "", receipt_id: str = "") -> PagedCall[pb.ActivityEntry]:
    """Yield the entries of the node's log of who did what, newest first. `method` is an RPC's name."""
    request = pb.ListActivityRequest(
        page_size=_ACTIVITY_PAGE_SIZE, actor=actor, method=method, receipt_id=receipt_id
    )
    return PagedCall("ListActivity", request, lambda response: response.entries)


def list_activity_page(
    *, actor: str = "", method: str = "", receipt_id: str = "", page_size: int = 100, page_token: str = ""
) -> RpcCall[pb.ListActivityResponse]:
    """Return one page of `list_activity`, with its `next_page_token` and the last 30 `daily_counts`."""
    request = pb.ListActivityRequest(
        page_size=page_size, page_token=page_token, actor=actor, method=method, receipt_id=receipt_id
    )
    return RpcCall("ListActivity", request, lambda response: response)
