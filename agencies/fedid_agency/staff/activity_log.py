"""The node's log of who did what. It holds no details of a checked person, no record id and no answer."""

import threading
import time
import uuid
from dataclasses import replace
from datetime import datetime, timedelta, timezone

from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid_agency import paging
from fedid_agency.staff.activity_store import INDEXED_FIELDS, ActivityStore

_CHECK_METHODS = ("Verify", "Search", "Identify", "Reconcile")
_DAILY_COUNT_DAYS = 30
_FLUSH_INTERVAL_SECONDS = 1.0
# The verifier works in short steps, so that it never holds the lock for more than a few milliseconds.
_ENTRIES_PER_VERIFICATION_STEP = 250
_VERIFICATION_STEP_INTERVAL_SECONDS = 0.1
_VERIFICATION_PASS_INTERVAL_SECONDS = 3600.0


def _list_recent_dates() -> list[str]:
    today = datetime.fromtimestamp(time.time(), timezone.utc).date()
    return [(today - timedelta(days=age)).isoformat() for age in reversed(range(_DAILY_COUNT_DAYS))]


class ActivityLog:
    def __init__(self, store: ActivityStore) -> None:
        self._store, self._lock = store, threading.Lock()
        self._verified_count = 0
        self.tampering_error: FedidError | None = None
        """The first inconsistency that was found since the node started."""
        if store.head.pending_entries:
            entries = [
                pb.ActivityEntry.FromString(bytes.fromhex(text))
                for text in store.head.pending_entries.values()
            ]
            store.commit_entries(entries, replace(store.head, pending_entries={}))

    def begin_write(self, entry: pb.ActivityEntry) -> str:
        """Durably store `entry` before its write starts, and return the id to pass to `append_entry`.

        If the node stops first, the next start appends the entry with the error INTERRUPTED.
        """
        pending_id, pending_entry = uuid.uuid4().hex, pb.ActivityEntry()
        pending_entry.CopyFrom(entry)
        pending_entry.time, pending_entry.error = int(time.time()), "INTERRUPTED"
        with self._lock:
            head = self._store.head
            pending_entries = head.pending_entries | {pending_id: pending_entry.SerializeToString().hex()}
            self._store.commit_entries([], replace(head, pending_entries=pending_entries))
            self._store.flush_commits()
        return pending_id

    def append_entry(self, entry: pb.ActivityEntry, pending_id: str = "") -> None:
        with self._lock:
            entry.time, head = int(time.time()), self._store.head
            pending_entries = {key: text for key, text in head.pending_entries.items() if key != pending_id}
            counts = head.check_counts_by_date
            # A retry with an idempotency key returns the same receipt, and is not a further check.
            if entry.receipt_id and entry.method in _CHECK_METHODS and not self._find_check(entry.receipt_id):
                today = datetime.fromtimestamp(entry.time, timezone.utc).date().isoformat()
                counts = dict(
                    sorted((counts | {today: counts.get(today, 0) + 1}).items())[-_DAILY_COUNT_DAYS:]
                )
            self._store.commit_entries(
                [entry], replace(head, pending_entries=pending_entries, check_counts_by_date=counts)
            )

    def _find_check(self, receipt_id: str) -> pb.ActivityEntry | None:
        """Return the receipt's first entry. A damaged one must not fail a check, so it counts as absent."""
        try:
            entries = self._store.find_entries(
                {"receipt_id": receipt_id}, self._store.head.entry_count, 1, oldest_first=True
            )
        except FedidError as error:
            self.tampering_error = self.tampering_error or error
            return None
        return entries[0] if entries else None

    def find_check_actor(self, receipt_id: str) -> str:
        """Return who made the check, or an empty string if the log has no intact entry for it."""
        with self._lock:
            entry = self._find_check(receipt_id)
        return entry.actor if entry else ""

    def list_entries(self, request: pb.ListActivityRequest) -> pb.ListActivityResponse:
        page_size = paging.validate_page_size(request.page_size) or paging.DEFAULT_PAGE_SIZE
        filters = {name: text for name in INDEXED_FIELDS if (text := getattr(request, name).strip())}
        self.verify_next_entries()
        with self._lock:
            head = self._store.head
            last_number = head.entry_count
            if request.page_token:
                last_number = min(last_number, paging.parse_token_number(request.page_token))
            if filters:
                entries = self._store.find_entries(filters, last_number, page_size + 1)
            else:
                entries = self._store.read_range(max(1, last_number - page_size), last_number)
        return pb.ListActivityResponse(
            entries=entries[:page_size],
            next_page_token=str(entries[page_size].number) if len(entries) > page_size else "",
            daily_counts=[
                pb.ListActivityResponse.DailyCount(date=date, checks=head.check_counts_by_date.get(date, 0))
                for date in _list_recent_dates()
            ],
        )

    def verify_next_entries(self) -> float:
        """Run one step of a pass over the whole log, which finds changes outside the pages that are read."""
        with self._lock:
            entry_count = self._store.head.entry_count
            last_number = min(self._verified_count + _ENTRIES_PER_VERIFICATION_STEP, entry_count)
            if self.tampering_error is None:
                try:
                    self._store.read_range(self._verified_count + 1, last_number)
                except FedidError as error:
                    self.tampering_error = error
            if self.tampering_error:
                raise FedidError(Reason.LOG_TAMPERED, self.tampering_error.message)
            if last_number < entry_count:
                self._verified_count = last_number
                return _VERIFICATION_STEP_INTERVAL_SECONDS
            self._verified_count = 0
            return _VERIFICATION_PASS_INTERVAL_SECONDS

    def flush_entries(self) -> float:
        with self._lock:
            self._store.flush_commits()
        return _FLUSH_INTERVAL_SECONDS

    def verify_all_entries(self) -> None:
        while self.verify_next_entries() == _VERIFICATION_STEP_INTERVAL_SECONDS:
            pass

    def close_store(self) -> None:
        with self._lock:
            self._store.close()
