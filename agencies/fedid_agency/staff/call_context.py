"""The call that this thread is serving, for code that is several layers below the RPC handler."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from fedid_agency.staff.actors import Actor


@dataclass(frozen=True, repr=False)
class CallContext:
    actor: Actor
    log_receipt: Callable[[str, str], None]


current_call: ContextVar[CallContext] = ContextVar("current_call")
"""A worker thread of a call must run in a copy of the handler's context."""


def get_current_actor() -> Actor:
    return current_call.get().actor


def log_receipt(receipt_id: str, purpose: str) -> None:
    """Record in the activity log that the current actor made the check with this receipt."""
    current_call.get().log_receipt(receipt_id, purpose)
