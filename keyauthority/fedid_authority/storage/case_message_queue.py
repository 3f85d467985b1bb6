"""Stores disputes and replies until their recipients acknowledge them."""

import threading
import time
from collections.abc import Iterable
from pathlib import Path

from fedid.v1.authority_pb2 import CaseMessage
from fedid.v1.common_pb2 import CASE_REPLY_UNSPECIFIED, CaseReply
from fedid_authority.storage.database import open_database
from fedid_core import limits

FORMAT = 1
_MAX_MESSAGES_PER_HEARTBEAT = 1000
# A dispute has no `reply`. `message` is NULL once it is delivered, and the row stays to detect a repeat.
_SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS messages (
    id TEXT UNIQUE, receipt_id TEXT, sender TEXT, recipient TEXT, reply INTEGER, sent_at INTEGER, message BLOB
);
CREATE INDEX IF NOT EXISTS by_receipt ON messages (receipt_id);
CREATE INDEX IF NOT EXISTS pending ON messages (recipient) WHERE message IS NOT NULL;
CREATE INDEX IF NOT EXISTS replies ON messages (sent_at) WHERE reply IS NOT NULL;
"""


class CaseMessageQueue:
    def __init__(self, path: Path) -> None:
        self._lock = threading.RLock()
        self._db = open_database(path, FORMAT, _SCHEMA)

    def has_dispute(self, receipt_id: str) -> bool:
        query = "SELECT 1 FROM messages WHERE receipt_id = ? AND reply IS NULL"
        with self._lock:
            return self._db.execute(query, [receipt_id]).fetchone() is not None

    def add_message(
        self,
        sender: str,
        recipient: str,
        message: CaseMessage,
        reply: CaseReply.ValueType = CASE_REPLY_UNSPECIFIED,
    ) -> None:
        """Do nothing if the sender's latest message of this kind about this receipt has the same `reply`."""
        query = """SELECT reply FROM messages WHERE receipt_id = ? AND sender = ? AND (reply IS NULL) = ?
                   ORDER BY rowid DESC"""
        stored_reply = reply or None
        with self._lock, self._db:
            if self._db.execute(query, (message.receipt_id, sender, not reply)).fetchone() != (stored_reply,):
                row = message.id, message.receipt_id, sender, recipient, stored_reply, int(time.time())
                self._db.execute(
                    "INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?)", (*row, message.SerializeToString())
                )

    def poll_messages(self, recipient: str, acknowledged_ids: Iterable[str]) -> list[CaseMessage]:
        """Erase the acknowledged messages, and return the next pending ones in the order they were sent."""
        query = (
            "SELECT message FROM messages WHERE recipient = ? AND message IS NOT NULL ORDER BY rowid LIMIT ?"
        )
        with self._lock, self._db:
            self._db.executemany(
                "UPDATE messages SET message = NULL WHERE id = ? AND recipient = ? AND message IS NOT NULL",
                [(message_id, recipient) for message_id in acknowledged_ids],
            )
            rows = self._db.execute(query, (recipient, _MAX_MESSAGES_PER_HEARTBEAT)).fetchall()
        return [CaseMessage.FromString(message) for (message,) in rows]

    def delete_expired_replies(self) -> None:
        """A dispute's row is never deleted, because its reply may come at any time."""
        query = "DELETE FROM messages WHERE reply IS NOT NULL AND sent_at < ? AND message IS NULL"
        with self._lock, self._db:
            self._db.execute(query, [time.time() - limits.IDEMPOTENCY_TTL_SECONDS])
