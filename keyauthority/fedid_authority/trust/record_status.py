"""Applies a record's status to the receipt of a Verify."""

from collections.abc import Sequence
from datetime import date, datetime, timezone
from typing import NamedTuple, Protocol

from fedid.errors import FedidError, Reason
from fedid.v1.common_pb2 import RECORD_STATUS_VALID, RECORD_STATUS_WITHHELD, Receipt
from fedid.v1.federation_pb2 import MatchResult, Ticket
from fedid_core import wire
from fedid_core.status.entries import StatusEntry
from fedid_core.status.envelopes import EnvelopeItem


class RecheckTarget(NamedTuple):
    """The plaintext of a receipt's `recheck_token`."""

    handle: bytes
    subject_id: bytes


class StatusCipher(Protocol):
    decoy_entry: bytes

    def open_envelope(self, ticket_id: str, envelope: bytes) -> list[EnvelopeItem]: ...

    def decrypt_entries(self, encrypted_entries: Sequence[bytes]) -> list[StatusEntry]: ...

    def seal_recheck_token(self, receipt_id: str, target: RecheckTarget) -> bytes: ...

    def open_recheck_token(self, receipt_id: str, token: bytes) -> RecheckTarget: ...


def get_utc_date(timestamp: float) -> date:
    return datetime.fromtimestamp(timestamp, timezone.utc).date()


def open_verify_envelope(
    cipher: StatusCipher, ticket: Ticket, result: MatchResult, ticket_index: int
) -> EnvelopeItem:
    """`ticket_index` is the ticket's index in `result.ticket_digests`. The entry stays encrypted."""
    if len(result.status_envelopes) != len(result.ticket_digests):
        message = "The matcher's result has no record status. The operator must upgrade the matcher."
        raise FedidError(Reason.PARTY_UNAVAILABLE, message)
    (item,) = cipher.open_envelope(ticket.id, result.status_envelopes[ticket_index])
    return item


def apply_record_status(cipher: StatusCipher, receipt: Receipt, record: EnvelopeItem) -> None:
    """Change a match with a record that isn't valid into a review or a non-match, and add the token.

    A match in a fraud mode is a lead about someone else, so it neither depends on the status nor shows it.
    The decoy is decrypted in place of a withheld entry, so that both take the same time.
    """
    is_same_person = receipt.match and not wire.decode_mode(receipt.mode).is_lead
    (entry,) = cipher.decrypt_entries([record.encrypted_entry if is_same_person else cipher.decoy_entry])
    status = entry.get_status_on(get_utc_date(receipt.decided_at))
    is_blocked = is_same_person and status != RECORD_STATUS_VALID
    receipt.match = receipt.match and not is_blocked
    if receipt.HasField("review"):
        receipt.review = receipt.review or is_blocked
    if receipt.HasField("findings"):
        receipt.findings.record_status = status if is_same_person else RECORD_STATUS_WITHHELD
    receipt.recheck_token = cipher.seal_recheck_token(
        receipt.id, RecheckTarget(record.handle, entry.subject_id)
    )


def shows_same_person(receipt: Receipt) -> bool:
    """Return whether a Verify's receipt tells its holder that the person is the record's."""
    shows_status = receipt.HasField("findings") and receipt.findings.record_status != RECORD_STATUS_WITHHELD
    return shows_status or (receipt.match and not wire.decode_mode(receipt.mode).is_lead)
