"""Stores every authorized check and its outcome, to enforce quotas, single-use tickets and idempotency."""

import sqlite3
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from fedid.v1.authority_pb2 import Lead
from fedid.v1.common_pb2 import Receipt, Signed
from fedid.v1.federation_pb2 import Ticket
from fedid_authority.trust.ledger_entry import BATCH_INCONCLUSIVE, LedgerEntry, QuotaUsage
from fedid_core import limits

_MAX_LEADS_PER_HEARTBEAT = 1000
QUOTA_WINDOW_SECONDS = 24 * 3600
# Deleting the rollback journal is the commit, and only EXTRA syncs the directory after that.
_SCHEMA = """
PRAGMA synchronous = EXTRA;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS checks (
    id TEXT PRIMARY KEY, caller TEXT, idempotency_key BLOB, request BLOB, handle BLOB, key_tag TEXT,
    issued_at INTEGER, expires_at INTEGER, receipt BLOB, refusal TEXT, UNIQUE (caller, idempotency_key)
);
CREATE INDEX IF NOT EXISTS by_time ON checks (issued_at);
CREATE INDEX IF NOT EXISTS by_caller ON checks (caller, issued_at, handle);
CREATE INDEX IF NOT EXISTS by_record ON checks (caller, handle, issued_at) WHERE handle IS NOT NULL;
CREATE INDEX IF NOT EXISTS unanswered ON checks (caller, issued_at) WHERE receipt IS NULL;
CREATE TABLE IF NOT EXISTS leads (
    agency TEXT, receipt_id TEXT, token TEXT, caller TEXT, purpose TEXT, mode INTEGER,
    PRIMARY KEY (agency, receipt_id, token)
);
"""


class Ledger:
    """Hold `lock` across a read and the write that depends on it."""

    def __init__(self, path: Path) -> None:
        self.lock = threading.RLock()
        self._db = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
        self._db.executescript(_SCHEMA)

    def _find_entry(self, where_clause: str, *values: object) -> LedgerEntry | None:
        with self.lock:
            query = f"SELECT id, request, receipt, refusal FROM checks WHERE {where_clause}"
            row = self._db.execute(query, values).fetchone()
        return LedgerEntry(*row) if row else None

    def find_entry_by_id(self, check_id: str) -> LedgerEntry | None:
        return self._find_entry("id = ?", check_id)

    def find_entry_by_key(self, caller: str, idempotency_key: bytes) -> LedgerEntry | None:
        return self._find_entry("caller = ? AND idempotency_key = ?", caller, idempotency_key)

    def get_handle(self, check_id: str) -> bytes | None:
        with self.lock:
            row = self._db.execute("SELECT handle FROM checks WHERE id = ?", [check_id]).fetchone()
        return row[0] if row else None

    def has_open_tickets(self, key_tag: str) -> bool:
        condition = "key_tag = ? AND expires_at > ? AND receipt IS NULL AND (refusal IS NULL OR refusal = ?)"
        return self._find_entry(condition, key_tag, time.time(), BATCH_INCONCLUSIVE) is not None

    def get_usage(self, caller: str, check_id: str = "", handle: bytes = b"") -> QuotaUsage:
        with self.lock:
            record_verify_count = self.count_checks(caller, check_id, handle) if handle else 0
            return QuotaUsage(self.count_checks(caller, check_id), record_verify_count)

    def count_checks(self, caller: str, check_id: str, handle: bytes = b"") -> int:
        """Count recent checks, except `check_id` and tickets that expired unused, which revealed nothing.

        With `handle`, count only the Verifies of that record.
        """
        now = time.time()
        query = "SELECT count(*) FROM checks WHERE caller = :caller AND issued_at > :since"
        query += " AND handle = :handle" if handle else ""
        # Subtracting the excluded rows lets both counts use an index. Scanning a day's rows would be slow.
        exclusion_clause = "AND receipt IS NULL AND (id = :id OR refusal IS NULL AND expires_at <= :now)"
        values = {
            "handle": handle,
            "caller": caller,
            "id": check_id,
            "now": now,
            "since": now - QUOTA_WINDOW_SECONDS,
        }
        with self.lock:
            (total_count,) = self._db.execute(query, values).fetchone()
            (excluded_count,) = self._db.execute(f"{query} {exclusion_clause}", values).fetchone()
        return int(total_count - excluded_count)

    def store_ticket(self, ticket: Ticket, idempotency_key: bytes, request_digest: bytes) -> None:
        """A Verify by document number has no record handle until `store_outcome`, which a retry keeps."""
        with self.lock:
            handle = self.get_handle(ticket.id) if ticket.is_document_handle else ticket.handle or None
            row = (ticket.id, ticket.caller, idempotency_key or None, request_digest, handle)
            self._db.execute(
                """REPLACE INTO checks
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, (SELECT refusal FROM checks WHERE id = ?))""",
                (*row, ticket.thresholds.key_tag, int(time.time()), ticket.expires_at, ticket.id),
            )

    def store_outcome(self, entry: LedgerEntry) -> None:
        """Store the outcome, and atomically queue a lead for each other agency that an Identify matched."""
        receipt = Receipt.FromString(Signed.FromString(entry.receipt or b"").payload)
        check_fields = receipt.caller, receipt.purpose, receipt.mode
        leads = [
            (reference.agency, receipt.id, reference.token, *check_fields)
            for reference in receipt.references
            if reference.agency != receipt.caller
        ]
        with self.lock, self._db:
            self._db.execute("BEGIN")
            query = "UPDATE checks SET receipt = ?, refusal = ?, handle = coalesce(?, handle) WHERE id = ?"
            self._db.execute(query, (entry.receipt, entry.refusal, entry.record_handle, entry.id))
            self._db.executemany("INSERT OR IGNORE INTO leads VALUES (?, ?, ?, ?, ?, ?)", leads)

    def poll_leads(self, agency: str, acknowledged_leads: Iterable[Lead]) -> list[Lead]:
        """Delete `acknowledged_leads`, and return the next pending leads for `agency`."""
        fields = ("receipt_id", "token", "caller", "purpose", "mode")
        with self.lock, self._db:
            self._db.execute("BEGIN")
            self._db.executemany(
                "DELETE FROM leads WHERE agency = ? AND receipt_id = ? AND token = ?",
                [(agency, lead.receipt_id, lead.token) for lead in acknowledged_leads],
            )
            query = f"SELECT {', '.join(fields)} FROM leads WHERE agency = ? LIMIT {_MAX_LEADS_PER_HEARTBEAT}"
            return [Lead(**dict(zip(fields, row, strict=True))) for row in self._db.execute(query, [agency])]

    def delete_expired_entries(self) -> None:
        with self.lock:
            cutoff_time = time.time() - limits.IDEMPOTENCY_TTL_SECONDS
            self._db.execute("DELETE FROM checks WHERE issued_at < ?", (cutoff_time,))
