"""Recheck: the only path by which a status is disclosed without a new Verify. It enforces the following.

1. The policy lets the caller recheck for this purpose, at each receipt's agency and in each receipt's mode.
2. Each receipt is one that the authority signed for this caller's Verify, and shows that the person matched.
3. The caller is within its quota.
4. The matcher signed the result for this ticket, from current galleries, and the ticket has no other result.
5. A record that has passed to another person since the Verify is reported as not found.

The quota and the audit log count every receipt that the policy allows, so neither depends on an answer.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

from google.protobuf.message import DecodeError

from fedid.errors import FedidError, Reason
from fedid.formats import RECHECK_RECEIPT_FORMAT
from fedid.signatures import verify_message
from fedid.v1.authority_pb2 import AuthorizeRecheckRequest, AuthorizeRecheckResponse
from fedid.v1.common_pb2 import OPERATION_VERIFY, RECORD_STATUS_NOT_FOUND, Receipt, RecheckReceipt, Signed
from fedid.v1.federation_pb2 import RecheckResult, RecheckTicket
from fedid_authority.trust.authorize import check_gallery_searchable
from fedid_authority.trust.decide import (
    require_current_versions,
    require_ticket_in_force,
    require_valid_ticket,
)
from fedid_authority.trust.policy import RECHECK, AccessRequest
from fedid_authority.trust.record_status import StatusCipher, get_utc_date, shows_same_person
from fedid_authority.trust.snapshot import AuthoritySnapshot
from fedid_core import limits, signing, wire

_UNSIGNED_ERROR = FedidError(
    Reason.SIGNATURE_INVALID, "The receipt was modified, or this federation's authority didn't sign it."
)
_NO_MATCH_ERROR = FedidError(
    Reason.RECEIPT_NOT_RECHECKABLE, "The receipt doesn't show that the person matched. Verify them again."
)


@dataclass(frozen=True)
class RecheckEntry:
    """The ledger's record of a recheck. The last two fields are set once it is decided."""

    targets: list[str]
    receipt_count: int
    result_digest: bytes | None = None
    decided_at: int | None = None


@dataclass(frozen=True)
class RecheckPlan:
    ticket: RecheckTicket
    """It has no items if every receipt is refused."""
    entry: RecheckEntry
    refusals: list[AuthorizeRecheckResponse.Refusal]
    denied_agencies: dict[Reason, set[str]]
    """The agencies at which the policy refused a receipt, by the reason."""


def verify_receipts(authority_key: bytes, request: AuthorizeRecheckRequest) -> list[Receipt | None]:
    """Return None in place of each receipt that this authority didn't sign."""
    if len(request.receipts) > limits.MAX_RECHECK_RECEIPTS:
        message = (
            f"A recheck takes at most {limits.MAX_RECHECK_RECEIPTS:,} receipts at a time, "
            f"but got {len(request.receipts):,}."
        )
        raise FedidError(Reason.LIMIT_EXCEEDED, message, field="receipts")

    def verify_receipt(signed: Signed) -> Receipt | None:
        with suppress(FedidError, DecodeError):
            return verify_message(authority_key, signed, Receipt)
        return None

    return [verify_receipt(signed) for signed in request.receipts]


def authorize_recheck(
    snapshot: AuthoritySnapshot,
    cipher: StatusCipher,
    ticket: RecheckTicket,
    receipts: list[Receipt | None],
    recent_receipt_count: int,
) -> RecheckPlan:
    """Complete `ticket`, which has only its id, caller and purpose. `receipts` is from `verify_receipts`."""
    policy, caller = snapshot.config.policy, ticket.caller
    snapshot.require_matcher_heartbeat()
    snapshot.config.require_valid()
    policy.check_recheck_purpose(caller, ticket.purpose)

    access_errors: dict[tuple[AccessRequest, str], FedidError | None] = {}
    denied_agencies: dict[Reason, set[str]] = {}
    refusals, counted_agencies = [], []
    for index, receipt in enumerate(receipts):
        if receipt is None:
            refusals.append(_build_refusal(index, _UNSIGNED_ERROR))
            continue
        if error := _find_receipt_error(caller, receipt):
            refusals.append(_build_refusal(index, error))
            continue
        (agency,) = receipt.gallery_versions
        has_consent = bool(receipt.consent_reference)
        access = AccessRequest(caller, RECHECK, wire.decode_mode(receipt.mode), ticket.purpose, has_consent)
        if (access, agency) not in access_errors:
            access_errors[access, agency] = _find_access_error(snapshot, access, agency)
        if error := access_errors[access, agency]:
            refusals.append(_build_refusal(index, error))
            denied_agencies.setdefault(error.reason, set()).add(agency)
            continue
        counted_agencies.append(agency)
        if not shows_same_person(receipt):
            refusals.append(_build_refusal(index, _NO_MATCH_ERROR))
            continue
        handle = cipher.open_recheck_token(receipt.id, receipt.recheck_token).handle
        ticket.items.add(
            verify_receipt_id=receipt.id, agency=agency, handle=handle, recheck_token=receipt.recheck_token
        )

    if recent_receipt_count + len(counted_agencies) > (quota := policy.get_quotas(caller).rechecks):
        message = (
            f"{caller} may recheck {quota:,} receipts in 24 hours. It has used {recent_receipt_count:,}, "
            f"and asked for {len(counted_agencies):,} more."
        )
        raise FedidError(Reason.QUOTA_EXCEEDED, message)

    ticket.expires_at = int(snapshot.now) + limits.TICKET_TTL_SECONDS
    ticket.key_tag = wire.get_active_epoch(snapshot.state).key_tag
    for agency in {item.agency for item in ticket.items}:
        ticket.gallery_versions[agency] = snapshot.get_gallery(agency).version
    entry = RecheckEntry(sorted(set(counted_agencies)), len(counted_agencies))
    return RecheckPlan(ticket, entry, refusals, denied_agencies)


def _build_refusal(index: int, error: FedidError) -> AuthorizeRecheckResponse.Refusal:
    return AuthorizeRecheckResponse.Refusal(index=index, reason=error.reason.name, message=error.message)


def _find_receipt_error(caller: str, receipt: Receipt) -> FedidError | None:
    if receipt.caller != caller:
        message = "The receipt was issued to another agency."
    elif receipt.operation != OPERATION_VERIFY or wire.decode_mode(receipt.mode).is_lead:
        message = "Only the receipt of a Verify can be rechecked, and not in alias or impostor mode."
    elif not receipt.recheck_token:
        message = (
            f"The receipt has format {receipt.format}, which predates rechecks. Verify the person again."
        )
    else:
        return None
    return FedidError(Reason.RECEIPT_NOT_RECHECKABLE, message)


def _find_access_error(snapshot: AuthoritySnapshot, access: AccessRequest, agency: str) -> FedidError | None:
    """A retryable error is raised, so that the caller repeats the request instead of recording a failure."""
    try:
        snapshot.config.policy.check_access(access, [agency])
        check_gallery_searchable(snapshot, agency)
    except FedidError as error:
        if error.retryable:
            raise
        return error
    return None


def authenticate_recheck_result(
    snapshot: AuthoritySnapshot,
    authority_key: bytes,
    caller: str,
    signed_ticket: Signed,
    signed_result: Signed,
) -> tuple[RecheckTicket, RecheckResult]:
    ticket = verify_message(authority_key, signed_ticket, RecheckTicket)
    require_valid_ticket(ticket.caller == caller, "The ticket was issued to another agency.")
    result = verify_message(snapshot.require_matcher_heartbeat().result_key, signed_result, RecheckResult)
    require_valid_ticket(
        result.ticket_digest == signing.compute_digest(signed_ticket.payload),
        "The result is for another ticket.",
    )
    return ticket, result


def decide_recheck(
    snapshot: AuthoritySnapshot, ticket: RecheckTicket, result: RecheckResult, entry: RecheckEntry | None
) -> RecheckEntry:
    """Return the decided entry. It is `entry` itself if this result has been decided before."""
    entry = require_ticket_in_force(snapshot, ticket, entry)
    require_current_versions(ticket, result)
    result_digest = signing.compute_digest(result.envelope)
    if entry.decided_at is None:
        return replace(entry, result_digest=result_digest, decided_at=int(snapshot.now))
    require_valid_ticket(entry.result_digest == result_digest, "The ticket has been used.")
    return entry


def build_recheck_receipts(
    cipher: StatusCipher, ticket: RecheckTicket, result: RecheckResult, decided_at: int
) -> list[RecheckReceipt]:
    records = cipher.open_envelope(ticket.id, result.envelope)
    entries = cipher.decrypt_entries([record.encrypted_entry for record in records])
    today, receipts = get_utc_date(decided_at), []
    for item, entry in zip(ticket.items, entries, strict=True):
        target = cipher.open_recheck_token(item.verify_receipt_id, item.recheck_token)
        is_same_subject = entry.subject_id == target.subject_id
        receipts.append(
            RecheckReceipt(
                format=RECHECK_RECEIPT_FORMAT,
                id=ticket.id,
                decided_at=decided_at,
                caller=ticket.caller,
                purpose=ticket.purpose,
                verify_receipt_id=item.verify_receipt_id,
                agency=item.agency,
                record_status=entry.get_status_on(today) if is_same_subject else RECORD_STATUS_NOT_FOUND,
            )
        )
    return receipts
