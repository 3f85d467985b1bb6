"""Decide: the only path by which a check's result is decrypted. It enforces all of the following.

1. The authority signed the ticket, and issued it to this caller.
2. The matcher signed the result for this ticket, which binds it to the ticket's probe, epoch and record.
3. The ciphertexts are the ones that the matcher signed.
4. The ticket is unused. A used ticket gets its first outcome again, and nothing is decrypted. Only a check
   whose batch was inconclusive may be decrypted a second time, and only outside a batch.
5. The ticket has not expired, its agencies are not revoked or recovering, and the rules have not changed.
6. Every gallery was searched at the ticket's version or later, and the thresholds cover the size searched.
7. A Verify by document number is within the quota of its record, which only the matcher's result names.
8. The decrypted values are valid bits.
9. The receipt contains only the rounded bits at this ticket's batch index, for the authorized outputs.
10. A Verify matches only a valid record, and shows the status only of a record that the person matches.

Every result takes the same code path, so that only the receipt distinguishes a match from a non-match.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fedid.errors import FedidError, Reason
from fedid.formats import RECEIPT_FORMAT
from fedid.signatures import verify_message
from fedid.v1 import common_pb2
from fedid.v1.common_pb2 import OPERATION_SEARCH, OPERATION_VERIFY, Findings, Receipt, Signed
from fedid.v1.federation_pb2 import MatchResult, RecheckResult, RecheckTicket, Ticket
from fedid_authority.trust.authorize import check_record_quota
from fedid_authority.trust.ledger_entry import BATCH_INCONCLUSIVE, LedgerEntry
from fedid_authority.trust.record_status import StatusCipher, apply_record_status, open_verify_envelope
from fedid_authority.trust.recovery import require_gallery_recovered
from fedid_authority.trust.snapshot import AuthoritySnapshot
from fedid_core import decoding, signing, wire
from fedid_core.decoding import Slots
from fedid_core.rules.plans import CheckPlan
from fedid_core.rules.schema import FieldGrade, Finding, PersonField
from fedid_core.slot_layout import LANE_COUNT, ROW_COUNT, SEARCH_BATCH_SIZE, get_batch_slot_index

_Bits = NDArray[np.bool_]
_Entry = TypeVar("_Entry")


@dataclass(frozen=True)
class VerifyInputs:
    """What the decision of a Verify needs beyond that of other checks."""

    cipher: StatusCipher
    ticket_index: int
    """The ticket's index in the result's `ticket_digests`."""
    count_record_verifies: Callable[[bytes], int]
    """Takes a record's handle, and counts the caller's other recent Verifies of it."""


@dataclass(frozen=True)
class CheckDecision:
    """The outcome of a decryption. It must be audited and stored before it is returned to the caller."""

    entry: LedgerEntry
    receipt: Receipt
    """It contains no result if `entry` has a refusal."""


def authenticate_result(
    snapshot: AuthoritySnapshot,
    authority_key: bytes,
    caller: str,
    signed_ticket: Signed,
    signed_result: Signed,
) -> tuple[Ticket, MatchResult]:
    """Run the steps that need no ciphertext, so that an unauthenticated ciphertext is never read."""
    # 1. The authority issued the ticket to this caller.
    ticket = verify_message(authority_key, signed_ticket, Ticket)
    require_valid_ticket(ticket.caller == caller, "The ticket was issued to another agency.")
    # 2. The matcher signed the result for this ticket.
    result = verify_message(snapshot.require_matcher_heartbeat().result_key, signed_result, MatchResult)
    require_valid_ticket(
        signing.compute_digest(signed_ticket.payload) in result.ticket_digests,
        "The result is for another ticket.",
    )
    return ticket, result


def decide_check(
    snapshot: AuthoritySnapshot,
    ticket: Ticket,
    result: MatchResult,
    ciphertext_digest: bytes,
    entry: LedgerEntry | None,
    decrypt_result: Callable[[], Sequence[Slots]],
    sign_receipt: Callable[[Receipt], Signed],
    verify_inputs: VerifyInputs,
) -> CheckDecision | LedgerEntry:
    """Return a new decision, or `entry` if it already has a final outcome."""
    # 3. These are the ciphertexts that the matcher signed.
    require_valid_ticket(
        ciphertext_digest == result.ciphertext_digest, "The matcher didn't sign these ciphertexts."
    )

    # 4. The ticket is unused.
    if entry and entry.has_final_outcome(wire.is_batched(ticket)):
        return entry

    # 5. The ticket has not expired, and its authorization is still valid.
    entry = require_ticket_in_force(snapshot, ticket, entry)
    thresholds = ticket.thresholds
    epoch = next(
        (live_epoch for live_epoch in snapshot.state.epochs if live_epoch.key_tag == thresholds.key_tag), None
    )
    if epoch is None or thresholds.rules_digest != snapshot.config.rules_digest:
        raise FedidError(Reason.EPOCH_CHANGED, "The keys or thresholds changed during this check. Try again.")

    # 6. The matcher searched every gallery in the ticket, and no more records than the thresholds allow.
    plan = CheckPlan.from_request(snapshot.config.rules, thresholds)
    require_current_versions(ticket, result)
    if plan.get_tier_limit(result.compared) > thresholds.up_to:
        raise _build_stale_error()

    # 7. The record is within its quota.
    record = None
    if thresholds.operation == OPERATION_VERIFY:
        record = open_verify_envelope(verify_inputs.cipher, ticket, result, verify_inputs.ticket_index)
        entry = replace(entry, record_handle=record.handle)
        if ticket.is_document_handle:
            quotas = snapshot.config.policy.get_quotas(ticket.caller)
            check_record_quota(quotas, verify_inputs.count_record_verifies(record.handle))

    # 8. The decrypted values are valid bits.
    receipt = _build_base_receipt(ticket, result, epoch.number, snapshot.now)
    if (bits := _decode_bits(ticket, result, decrypt_result())) is None:
        refusal = BATCH_INCONCLUSIVE if wire.is_batched(ticket) else Reason.INCONCLUSIVE.name
        return CheckDecision(replace(entry, refusal=refusal), receipt)

    # 9. The receipt contains only the requested outputs.
    _populate_receipt(receipt, plan, ticket, result, bits)

    # 10. The record is valid.
    if record:
        apply_record_status(verify_inputs.cipher, receipt, record)
    return CheckDecision(
        replace(entry, receipt=sign_receipt(receipt).SerializeToString(), refusal=None), receipt
    )


def require_ticket_in_force(
    snapshot: AuthoritySnapshot, ticket: Ticket | RecheckTicket, entry: _Entry | None
) -> _Entry:
    """Return `entry`, which is None if the ledger doesn't have the ticket."""
    if entry is None or ticket.expires_at < snapshot.now:
        raise FedidError(Reason.TICKET_INVALID, "The ticket has expired. Run the check again.")
    if set(ticket.gallery_versions) & set(snapshot.state.revoked):
        raise FedidError(Reason.AGENCY_REVOKED, "An agency in this check has been revoked.")
    for agency in ticket.gallery_versions:
        require_gallery_recovered(snapshot, agency)
    return entry


def require_current_versions(ticket: Ticket | RecheckTicket, result: MatchResult | RecheckResult) -> None:
    for agency, version in ticket.gallery_versions.items():
        if result.gallery_versions.get(agency, -1) < version:
            raise _build_stale_error()


def _build_stale_error() -> FedidError:
    return FedidError(Reason.GALLERY_STALE, "A gallery changed during this check. Try again.")


def require_valid_ticket(condition: bool, message: str) -> None:
    if not condition:
        raise FedidError(Reason.TICKET_INVALID, message)


def _decode_bits(ticket: Ticket, result: MatchResult, plaintexts: Sequence[Slots]) -> _Bits | None:
    """Return a row of bits per planned condition, or None if invalid. Identify has a column per slot."""
    operation, is_batched = ticket.thresholds.operation, wire.is_batched(ticket)
    if operation == OPERATION_SEARCH:
        pairs = zip(plaintexts[::2], plaintexts[1::2], strict=True)
        search_bits = [
            decoding.decode_search_bit(*pair, ticket.seat, SEARCH_BATCH_SIZE if is_batched else 1)
            for pair in pairs
        ]
        return None if None in search_bits else np.array(search_bits)[:, None]
    if (bits := decoding.decode_record_bits(np.concatenate(plaintexts))) is None:
        return None
    if operation == OPERATION_VERIFY:
        width = len(ticket.circuit.scores) if is_batched else LANE_COUNT
        return bits.reshape(ROW_COUNT, LANE_COUNT)[:, ticket.seat * width :][:, :width]
    slot_indices = [
        get_batch_slot_index(slot.position, ticket.seat) if is_batched else slot.position
        for slot in result.slots
    ]
    return bits.reshape(len(ticket.circuit.outputs), -1)[:, slot_indices]


def _populate_receipt(
    receipt: Receipt, plan: CheckPlan, ticket: Ticket, result: MatchResult, bits: _Bits
) -> None:
    rows, references = iter(bits), [slot.reference for slot in result.slots]
    matches = next(rows)
    receipt.match = bool(matches.any())
    receipt.references.extend(compress(references, matches))
    if plan.review:
        reviews = next(rows) & ~matches
        receipt.review = bool(reviews.any()) and not receipt.match
        receipt.review_references.extend(compress(references, reviews))
    if plan.findings:
        passed_grades = [grade for grade in plan.rules.grades if next(rows).any()]
        receipt.findings.CopyFrom(_build_findings(passed_grades, ticket.lacking))


def _build_findings(passed_grades: Sequence[FieldGrade], missing_fields: Sequence[str]) -> Findings:
    findings = Findings()
    for field in PersonField:
        graded = next((grade.finding for grade in passed_grades if grade.field is field), Finding.DIFFERS)
        finding = Finding.MISSING if field.value in missing_fields else graded
        setattr(findings, field.value, common_pb2.Finding.Value(f"FINDING_{finding.name}"))
    return findings


def _build_base_receipt(ticket: Ticket, result: MatchResult, epoch_number: int, now: float) -> Receipt:
    return Receipt(
        format=RECEIPT_FORMAT,
        id=ticket.id,
        decided_at=int(now),
        caller=ticket.caller,
        operation=ticket.thresholds.operation,
        mode=ticket.thresholds.mode,
        purpose=ticket.purpose,
        consent_reference=ticket.consent_reference,
        gallery_versions=result.gallery_versions,
        partial=result.partial,
        epoch=epoch_number,
        probe_digest=ticket.probe_digest,
        rules_digest=ticket.thresholds.rules_digest,
        commitments=ticket.commitments,
    )
