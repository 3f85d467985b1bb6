"""Handles rechecks: supplies the locking, storage and keys around the decisions in `trust/recheck.py`."""

import time
import uuid
from collections.abc import Iterable
from dataclasses import replace

from fedid.v1.authority_pb2 import (
    AuthorizeRecheckRequest,
    AuthorizeRecheckResponse,
    AuthorizeRequest,
    DecideRecheckRequest,
    DecideRecheckResponse,
)
from fedid.v1.common_pb2 import OPERATION_RECHECK
from fedid.v1.federation_pb2 import RecheckTicket
from fedid_authority.authority import Authority
from fedid_authority.trust import recheck
from fedid_core import signing


class RecheckHandler:
    def __init__(self, authority: Authority) -> None:
        self._authority, self._ledger = authority, authority.recheck_ledger

    def authorize_recheck(self, caller: str, request: AuthorizeRecheckRequest) -> AuthorizeRecheckResponse:
        authority = self._authority
        receipts = recheck.verify_receipts(authority.public_key, request)
        with authority.audit_refusals(caller, _build_audited_request(request)), self._ledger.lock:
            plan = recheck.authorize_recheck(
                authority.take_snapshot(),
                authority.status_keys,
                RecheckTicket(id=uuid.uuid4().hex, caller=caller, purpose=request.purpose),
                receipts,
                self._ledger.count_recent_receipts(caller),
            )
            if plan.ticket.items:
                self._ledger.store_entry(plan.ticket, plan.entry)
            elif plan.entry.receipt_count:  # No DecideRecheck will follow.
                self._record_decision(plan.ticket, replace(plan.entry, decided_at=int(time.time())))
        for reason, agencies in plan.denied_agencies.items():
            authority.record_refusal(caller, reason, _build_audited_request(request, agencies))
        return AuthorizeRecheckResponse(
            ticket=signing.sign_message(authority.signing_key, plan.ticket) if plan.ticket.items else None,
            refusals=plan.refusals,
        )

    def decide_recheck(self, caller: str, request: DecideRecheckRequest) -> DecideRecheckResponse:
        authority, snapshot = self._authority, self._authority.take_snapshot()
        ticket, result = recheck.authenticate_recheck_result(
            snapshot, authority.public_key, caller, request.ticket, request.result
        )
        with self._ledger.lock:
            stored_entry = self._ledger.find_entry(ticket.id)
            entry = recheck.decide_recheck(snapshot, ticket, result, stored_entry)
            if entry is not stored_entry:
                self._record_decision(ticket, entry)
        assert entry.decided_at is not None
        receipts = recheck.build_recheck_receipts(authority.status_keys, ticket, result, entry.decided_at)
        return DecideRecheckResponse(
            receipts=[signing.sign_message(authority.signing_key, receipt) for receipt in receipts]
        )

    def _record_decision(self, ticket: RecheckTicket, entry: recheck.RecheckEntry) -> None:
        self._authority.audit_log.record_recheck(ticket, entry.targets, entry.receipt_count)
        self._ledger.store_entry(ticket, entry)


def _build_audited_request(
    request: AuthorizeRecheckRequest, agencies: Iterable[str] = ()
) -> AuthorizeRequest:
    return AuthorizeRequest(operation=OPERATION_RECHECK, purpose=request.purpose, agencies=agencies)
