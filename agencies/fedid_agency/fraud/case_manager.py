"""The node's operations on cases, which its API calls."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from fedid.v1 import agency_pb2 as pb
from fedid.v1.common_pb2 import OPERATION_IDENTIFY, OUTCOME_REVIEW, Receipt
from fedid_agency.federation.client import FederationClient
from fedid_agency.fraud import case_decisions, case_listing
from fedid_agency.fraud.case_exchange import CaseExchange
from fedid_agency.fraud.case_record import SCANNED_KINDS, build_case_record, join_references
from fedid_agency.fraud.case_store import CaseStore
from fedid_agency.gallery.store import GalleryStore
from fedid_agency.gallery.synchronizer import GallerySynchronizer
from fedid_core import limits

_READ_LOCK_TIMEOUT_SECONDS = 0.25


class CaseManager:
    """A decision is stored before its fraud flags, which `run_maintenance` sets if that write failed."""

    def __init__(
        self,
        federation: FederationClient,
        synchronizer: GallerySynchronizer,
        case_store: CaseStore,
        set_fraud_flags: Callable[[Mapping[str, bool]], None],
    ) -> None:
        """`set_fraud_flags` commits the flags that differ from the gallery's, by record key."""
        self._synchronizer, self._case_store = synchronizer, case_store
        self._exchange = CaseExchange(federation, case_store)
        self._set_fraud_flags = set_fraud_flags
        self._last_applied_flags: tuple[int, Mapping[str, bool]] = -1, {}
        """A gallery version, and the flags that it is known to have."""

    def list_cases(self, request: pb.ListCasesRequest) -> Iterator[pb.ListCasesResponse]:
        self._fetch_new_cases()
        return case_listing.build_list_responses(self._case_store.list_records(), request)

    def get_case(self, case_number: int) -> pb.Case:
        self._fetch_new_cases()
        return self._case_store.get_record(case_number).case

    def _fetch_new_cases(self) -> None:
        """Store waiting leads and messages, unless that would mean waiting for a long write."""
        if self._synchronizer.lock.acquire(timeout=_READ_LOCK_TIMEOUT_SECONDS):
            try:
                self._store_pending_messages()
            finally:
                self._synchronizer.lock.release()

    def _store_pending_messages(self) -> None:
        synchronizer = self._synchronizer
        with synchronizer.lock_synchronized_store() as store:
            if messages := synchronizer.pending_case_messages:
                self._exchange.store_messages(messages, store)
            synchronizer.stored_case_message_ids = [message.id for message in messages]
            synchronizer.pending_case_messages = []

    def close_case(self, request: pb.CloseCaseRequest, actor_name: str) -> pb.Case:
        """`actor_name` is empty for a full-rights certificate that names nobody."""
        with self._synchronizer.lock_synchronized_store() as store:
            with self._case_store.lock:
                previous = self._case_store.get_record(request.number)
                record = case_decisions.decide_case(previous, request, actor_name, int(time.time()))
                if record.case.closed and not previous.case.closed and record.case.kind in SCANNED_KINDS:
                    references = join_references(map(store.find_metadata, record.record_keys))
                    record = replace(record, deduplication_key=references)
                self._case_store.save_records([record])
            if record.fraud_keys:
                self._apply_fraud_flags(store)
        return record.case

    def reopen_case(self, case_number: int) -> pb.Case:
        with self._synchronizer.lock_synchronized_store() as store:
            with self._case_store.lock:
                record = case_decisions.reopen_case(self._case_store.get_record(case_number))
                self._case_store.save_records([record])
            if record.unflagged_keys:
                self._apply_fraud_flags(store)
        return record.case

    def _apply_fraud_flags(self, store: GalleryStore) -> None:
        self._set_fraud_flags(self._case_store.compute_fraud_flags())
        if not store.has_staged_manifest():  # An interrupted write could still set a flag that was removed.
            self._case_store.mark_fraud_flags_applied()
        self._last_applied_flags = store.state.version, self._case_store.compute_fraud_flags()

    def dispute_check(self, request: pb.DisputeCheckRequest, actor: str) -> pb.Case:
        return self._exchange.send_dispute(request, actor)

    def reply_to_case(self, request: pb.ReplyToCaseRequest) -> pb.Case:
        self._fetch_new_cases()
        return self._exchange.send_reply(request)

    def record_check(self, answer: pb.Answer, case_reference: str, actor: str) -> None:
        """Open a case for a review or for a lead at another agency, and set `answer.case_number`.

        Every check that could have opened a case makes the same durable write, and nothing is logged, so
        neither a duration nor a disk error in the logs and metrics depends on the outcome.
        """
        receipt = Receipt.FromString(answer.receipt.payload)
        asked_agencies = set(receipt.gallery_versions)
        may_send_lead = receipt.operation == OPERATION_IDENTIFY and bool(asked_agencies - {receipt.caller})
        if not receipt.HasField("review") and not may_send_lead:
            return
        owners = {reference.agency for reference in receipt.references} - {receipt.caller}
        kind = pb.CASE_KIND_LEAD_SENT if owners else pb.CASE_KIND_REVIEW
        check = pb.CaseCheck(
            receipt_id=receipt.id,
            operation=receipt.operation,
            mode=receipt.mode,
            purpose=receipt.purpose,
            agencies=sorted(owners or asked_agencies),
            findings=receipt.findings if receipt.HasField("findings") else None,
            case_reference=case_reference.strip(),
            actor=actor,
        )
        with self._case_store.lock:
            record = self._case_store.find_record(kind, receipt.id) or build_case_record(kind, (), receipt.id)
            if not record.case.check.actor:  # The case is new, or a reply opened it before this retry.
                record = record.replace_case_fields(check=check)
            opens_case = bool(owners) or answer.outcome == OUTCOME_REVIEW
            for case in self._case_store.save_records([record] if opens_case else []):
                answer.case_number = case.number

    def record_reconciled_checks(
        self,
        requests: Iterable[pb.ReconcileRequest],
        reconcile_records: Callable[[Iterator[pb.ReconcileRequest]], Iterator[pb.ReconcileResponse]],
        actor: str,
    ) -> Iterator[pb.ReconcileResponse]:
        """Yield the responses of `reconcile_records`, one per request, passing answers to `record_check`."""
        case_references: deque[str] = deque()

        def note_case_reference(request: pb.ReconcileRequest) -> pb.ReconcileRequest:
            case_references.append(request.options.case_reference)
            return request

        for response in reconcile_records(map(note_case_reference, requests)):
            case_reference = case_references.popleft()
            if response.HasField("answer"):
                self.record_check(response.answer, case_reference, actor)
            yield response

    def run_maintenance(self) -> float:
        """Store the messages that a heartbeat delivered, and make the gallery's fraud flags match the cases.

        The flags are compared after every write, since a record that a recovery dropped returns without one.
        """
        synchronizer = self._synchronizer
        if synchronizer.pending_case_messages and not synchronizer.is_stale:
            self._store_pending_messages()
        flags = self._case_store.compute_fraud_flags()
        is_applied = self._last_applied_flags == (synchronizer.store.state.version, flags)
        if flags and not is_applied and not synchronizer.is_stale:
            with synchronizer.lock_synchronized_store() as store:
                self._apply_fraud_flags(store)
        return limits.RETRY_INTERVAL_SECONDS
