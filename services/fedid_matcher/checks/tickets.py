"""Validating the tickets of a request, and rejecting their reuse."""

import threading
import time
from collections.abc import Sequence

from fedid.errors import FedidError, Reason
from fedid.signatures import verify_message
from fedid.v1.common_pb2 import Signed
from fedid.v1.federation_pb2 import RecheckTicket, Ticket
from fedid_core import wire
from fedid_core.slot_layout import LANE_COUNT
from fedid_core.transport.authority_client import AuthorityClient


def verify_tickets(
    membership: AuthorityClient, caller: str, signed_tickets: Sequence[Signed]
) -> list[Ticket]:
    """Verify one ticket, or a batch's tickets, which share a probe and circuit but not a batch index."""
    if not 0 < len(signed_tickets) <= LANE_COUNT:
        raise FedidError(
            Reason.TICKET_INVALID,
            f"A request needs 1 to {LANE_COUNT} tickets, one for each person, but has {len(signed_tickets)}.",
        )
    tickets = [verify_message(membership.authority_key, signed, Ticket) for signed in signed_tickets]
    for ticket in tickets:
        _check_caller_and_expiry(membership, caller, ticket)
    is_same_batch = all(_get_batch_key(ticket) == _get_batch_key(tickets[0]) for ticket in tickets)
    if not is_same_batch or len({ticket.seat for ticket in tickets}) < len(tickets):
        raise FedidError(
            Reason.TICKET_INVALID,
            "The tickets of a batch must have the same probe, thresholds and galleries, "
            "and distinct batch indices.",
        )
    return tickets


def verify_recheck_ticket(membership: AuthorityClient, caller: str, signed_ticket: Signed) -> RecheckTicket:
    ticket = verify_message(membership.authority_key, signed_ticket, RecheckTicket)
    _check_caller_and_expiry(membership, caller, ticket)
    return ticket


def _check_caller_and_expiry(
    membership: AuthorityClient, caller: str, ticket: Ticket | RecheckTicket
) -> None:
    if ticket.caller != caller:
        raise FedidError(Reason.TICKET_INVALID, "The ticket was issued to another agency.")
    if ticket.expires_at <= time.time():
        if skew := wire.describe_clock_skew("the matcher", membership.clock_skew_seconds):
            raise FedidError(Reason.CLOCK_SKEW, f"The ticket looks expired. {skew}")
        raise FedidError(Reason.TICKET_INVALID, "The ticket has expired. Run the check again.")


def _get_batch_key(ticket: Ticket) -> object:
    """The circuit is omitted, because `ticket.thresholds` determines it."""
    return ticket.thresholds, ticket.probe_digest, set(ticket.gallery_versions), wire.is_batched(ticket)


class UsedTickets:
    def __init__(self) -> None:
        self._expiry_times: dict[bytes, int] = {}
        self._lock = threading.Lock()

    def consume_tickets(self, digests: Sequence[bytes], expires_at: int) -> None:
        with self._lock:
            now = time.time()
            self._expiry_times = {
                digest: expiry for digest, expiry in self._expiry_times.items() if expiry >= now
            }
            if any(digest in self._expiry_times for digest in digests):
                raise FedidError(Reason.TICKET_INVALID, "The ticket has been used.")
            self._expiry_times |= dict.fromkeys(digests, expires_at)
