"""Stores every authorized recheck, to enforce its quota and the single use of its ticket."""

import threading
import time
from pathlib import Path

from fedid.v1.federation_pb2 import RecheckTicket
from fedid_authority.storage.database import open_database
from fedid_authority.storage.ledger import QUOTA_WINDOW_SECONDS
from fedid_authority.trust.recheck import RecheckEntry

FORMAT = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS rechecks (
    id TEXT PRIMARY KEY, caller TEXT, issued_at INTEGER, expires_at INTEGER, receipt_count INTEGER,
    targets TEXT, result_digest BLOB, decided_at INTEGER
);
CREATE INDEX IF NOT EXISTS by_caller ON rechecks (caller, issued_at);
"""


class RecheckLedger:
    """Hold `lock` across a read and the write that depends on it."""

    def __init__(self, path: Path) -> None:
        self.lock = threading.RLock()
        self._db = open_database(path, FORMAT, _SCHEMA)

    def count_recent_receipts(self, caller: str) -> int:
        """Tickets that expired unused revealed nothing, and are not counted."""
        query = """SELECT total(receipt_count) FROM rechecks
                   WHERE caller = ? AND issued_at > ? AND (decided_at IS NOT NULL OR expires_at > ?)"""
        now = time.time()
        with self.lock:
            return int(self._db.execute(query, (caller, now - QUOTA_WINDOW_SECONDS, now)).fetchone()[0])

    def find_entry(self, ticket_id: str) -> RecheckEntry | None:
        query = "SELECT targets, receipt_count, result_digest, decided_at FROM rechecks WHERE id = ?"
        with self.lock:
            row = self._db.execute(query, [ticket_id]).fetchone()
        return RecheckEntry(row[0].split(), *row[1:]) if row else None

    def store_entry(self, ticket: RecheckTicket, entry: RecheckEntry) -> None:
        ticket_fields = ticket.id, ticket.caller, int(time.time()), ticket.expires_at
        entry_fields = entry.receipt_count, " ".join(entry.targets), entry.result_digest, entry.decided_at
        with self.lock, self._db:
            self._db.execute(
                "REPLACE INTO rechecks VALUES (?, ?, ?, ?, ?, ?, ?, ?)", ticket_fields + entry_fields
            )

    def delete_expired_entries(self) -> None:
        with self.lock, self._db:
            self._db.execute("DELETE FROM rechecks WHERE issued_at < ?", [time.time() - QUOTA_WINDOW_SECONDS])
