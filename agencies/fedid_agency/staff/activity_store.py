"""The activity log's storage: a hash chain of sealed entries in SQLite, and a sealed head.

- An entry is sealed under its number, together with the digest of the previous sealed entry. It therefore
  can't be read, edited, moved or removed without the root secret.
- The head holds the last entry's number and digest, which reveals a truncation.
- The indexed columns are truncated HMACs. They show which entries share an actor, but not who that is.

A commit survives a kill at once, and a power failure after `flush_commits`.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from fedid.errors import FedidError, Reason
from fedid.formats import check_format
from fedid.v1.agency_pb2 import ActivityEntry
from fedid_agency.staff.actors import compute_name_key
from fedid_core.storage import files
from fedid_core.storage.secret import RootSecret

FORMAT_VERSION = 1
LOG_FILE = "activity.sqlite"

_HEAD_NAME = "activity/head"
_DIGEST_BYTES = 32
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS head (id INTEGER PRIMARY KEY, sealed BLOB);
CREATE TABLE IF NOT EXISTS entries (number INTEGER PRIMARY KEY, actor, method, receipt_id, sealed BLOB);
CREATE INDEX IF NOT EXISTS by_actor ON entries (actor);
CREATE INDEX IF NOT EXISTS by_method ON entries (method);
CREATE INDEX IF NOT EXISTS by_actor_method ON entries (actor, method);
CREATE INDEX IF NOT EXISTS by_receipt_id ON entries (receipt_id) WHERE receipt_id IS NOT NULL;
"""
INDEXED_FIELDS = ("actor", "method", "receipt_id")
_SELECT_ROWS = "SELECT number, actor, method, receipt_id, CAST(sealed AS BLOB) FROM entries"


@dataclass(frozen=True, repr=False)
class ActivityHead:
    format: int = FORMAT_VERSION
    entry_count: int = 0
    last_digest: str = "00" * _DIGEST_BYTES
    check_counts_by_date: dict[str, int] = field(default_factory=dict)
    pending_entries: dict[str, str] = field(default_factory=dict)
    """The entries of the writes in progress, serialized in hexadecimal, by a random id."""


class ActivityStore:
    """Not thread-safe: `ActivityLog` holds a lock."""

    def __init__(self, directory: Path, root_secret: RootSecret) -> None:
        self._path, self._root_secret = directory / LOG_FILE, root_secret
        files.create_directory(directory)
        if not self._path.exists():
            self._path.touch(mode=0o600)
        with self._report_corruption():
            self._database = sqlite3.connect(self._path, check_same_thread=False)
            self._database.executescript(_SCHEMA)
            self.head = self._load_head()

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _report_corruption(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError:  # A full disk, for example.
            raise
        except sqlite3.DatabaseError:
            raise self._build_tampered_error("its database is inconsistent") from None

    def _build_tampered_error(self, cause: str) -> FedidError:
        message = (
            f"The activity log was modified or damaged: {cause}. To start a new log, stop the node and move "
            f"staff/{LOG_FILE}* out of its data directory. Keep those files as evidence."
        )
        return FedidError(Reason.LOG_TAMPERED, message)

    def _load_head(self) -> ActivityHead:
        (last_number,) = self._database.execute("SELECT coalesce(max(number), 0) FROM entries").fetchone()
        head = ActivityHead()
        for (sealed,) in self._database.execute("SELECT CAST(sealed AS BLOB) FROM head WHERE id = 0"):
            if (document := self._try_unseal(sealed, _HEAD_NAME)) is None:
                return ActivityHead(entry_count=last_number + 1)
            fields = json.loads(document)
            check_format(fields["format"], FORMAT_VERSION, "The activity log")
            head = ActivityHead(**fields)
        # Logging continues after the head was removed, edited or rolled back. Skipping one number leaves a
        # gap in the chain, so the evidence outlasts the next commit.
        return replace(head, entry_count=last_number + 1) if last_number > head.entry_count else head

    def _try_unseal(self, sealed: bytes | None, name: str) -> bytes | None:
        try:
            return self._root_secret.unseal_data(sealed or b"", name)
        except FedidError:
            return None

    def _compute_tag(self, field_name: str, text: str) -> int | None:
        if not text:
            return None
        digest = self._root_secret.compute_fingerprint(
            f"activity/{field_name}", compute_name_key(text).encode()
        )
        return int.from_bytes(digest[:8], "big", signed=True)

    def _compute_entry_tags(self, entry: ActivityEntry) -> list[int | None]:
        return [self._compute_tag(name, getattr(entry, name)) for name in INDEXED_FIELDS]

    def commit_entries(self, entries: Sequence[ActivityEntry], head: ActivityHead) -> None:
        """Append `entries`, and store `head` with the new end of the chain, in one transaction."""
        number, digest, rows = head.entry_count, bytes.fromhex(head.last_digest), []
        for entry in entries:
            number += 1
            sealed = self._root_secret.seal_data(digest + entry.SerializeToString(), f"activity/{number}")
            rows.append((number, *self._compute_entry_tags(entry), sealed))
            digest = sha256(sealed).digest()
        head = replace(head, entry_count=number, last_digest=digest.hex())
        sealed_head = self._root_secret.seal_data(json.dumps(vars(head)).encode(), _HEAD_NAME)
        with self._report_corruption(), self._database:
            self._database.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", rows)
            self._database.execute("REPLACE INTO head VALUES (0, ?)", [sealed_head])
        self.head = head

    def flush_commits(self) -> None:
        with self._report_corruption():
            self._database.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _select_rows(self, clauses: str, parameters: Sequence[object]) -> list[Any]:
        with self._report_corruption():
            return self._database.execute(f"{_SELECT_ROWS} {clauses}", parameters).fetchall()

    def _open_row(self, row: Any) -> tuple[ActivityEntry, bytes]:
        """Return the row's entry, and the digest of the entry before it."""
        number, *tags, sealed = row
        if plaintext := self._try_unseal(sealed, f"activity/{number}"):
            entry = ActivityEntry.FromString(plaintext[_DIGEST_BYTES:])
            entry.number = number
            if tags == self._compute_entry_tags(entry):
                return entry, plaintext[:_DIGEST_BYTES]
        raise self._build_tampered_error(f"entry {number} is not the one that the node wrote")

    def read_range(self, first_number: int, last_number: int) -> list[ActivityEntry]:
        """Return these entries, newest first, and verify their chain up to the next entry or the head."""
        end_number = min(last_number + 1, self.head.entry_count)
        rows = self._select_rows("WHERE number BETWEEN ? AND ?", [first_number, end_number])
        rows_by_number, entries = {row[0]: row for row in rows}, []
        expected_digest = (
            bytes.fromhex(self.head.last_digest) if end_number == self.head.entry_count else None
        )
        for number in range(end_number, first_number - 1, -1):
            if (row := rows_by_number.get(number)) is None:
                raise self._build_tampered_error(f"entry {number} is missing")
            entry, previous_digest = self._open_row(row)
            if expected_digest not in (None, sha256(row[-1]).digest()):
                raise self._build_tampered_error(f"entry {number} is from another copy of the log")
            expected_digest = previous_digest
            if number <= last_number:
                entries.append(entry)
        return entries

    def find_entries(
        self, filters: Mapping[str, str], last_number: int, max_count: int, *, oldest_first: bool = False
    ) -> list[ActivityEntry]:
        """Return entries up to `last_number` that match `filters`, which maps INDEXED_FIELDS to values."""
        index_name = "receipt_id" if "receipt_id" in filters else "_".join(sorted(filters))
        conditions = " AND ".join(f"{name} = ?" for name in filters)
        rows = self._select_rows(
            f"INDEXED BY by_{index_name} WHERE {conditions} AND number <= ? "
            f"ORDER BY number {'ASC' if oldest_first else 'DESC'} LIMIT ?",
            [*(self._compute_tag(name, text) for name, text in filters.items()), last_number, max_count],
        )
        return [self._open_row(row)[0] for row in rows]

    def is_continuation_of(self, other: "ActivityStore") -> bool:
        rows = self._select_rows("WHERE number = ?", [other.head.entry_count])
        return any(sha256(row[-1] or b"").hexdigest() == other.head.last_digest for row in rows)
