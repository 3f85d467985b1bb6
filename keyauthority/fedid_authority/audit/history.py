"""An index of the checks in the audit log, so that an agency's checks can be listed without a full scan.

It also stores the record handle of each Verify, which the log omits because outside auditors read it.
"""

import json
import threading
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from fedid.v1.authority_pb2 import ListGalleryChecksRequest
from fedid.v1.common_pb2 import MODE_UNSPECIFIED, AuditedCheck, Operation
from fedid_authority.audit.log import AuditLog
from fedid_authority.storage.database import open_database
from fedid_authority.storage.ledger import Ledger
from fedid_core import wire
from fedid_core.rules.schema import Mode

FORMAT = 2
"""Format 2 has rechecks, which have no mode, and the index `by_id`. Format 1 needs no conversion."""
_PAGE_SIZE = 10_000
_CHECK_COLUMNS = "time, number, id, others, operation, mode, purpose"
# A check has one row for its caller (made = 1), and one for each target agency (made = 0).
_SCHEMA = """
CREATE TABLE IF NOT EXISTS checks (
    agency TEXT, made INTEGER, time INTEGER, number INTEGER, id TEXT, others TEXT, operation TEXT, mode TEXT,
    purpose TEXT, handle BLOB, PRIMARY KEY (agency, made, time, number)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_record ON checks (agency, handle, time, number) WHERE handle IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_id ON checks (id);
CREATE TABLE IF NOT EXISTS unanswered (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS progress AS SELECT 0 AS log_bytes;
"""


class CheckHistory:
    def __init__(self, path: Path, audit_log: AuditLog, ledger: Ledger) -> None:
        self._audit_log, self._ledger, self._lock = audit_log, ledger, threading.Lock()
        self._db = open_database(path, FORMAT, _SCHEMA)

    def index_new_entries(self) -> None:
        """This must run before the ledger deletes a check, because the handle is read from the ledger."""
        with self._lock:
            (indexed_bytes,) = self._db.execute("SELECT log_bytes FROM progress").fetchone()
            lines = self._audit_log.read_lines_from(indexed_bytes)
            while page := list(islice(lines, _PAGE_SIZE)):
                indexed_bytes += sum(map(len, page))
                with self._db:
                    for line in page:
                        self._index_entry(line)
                    self._db.execute("UPDATE progress SET log_bytes = ?", [indexed_bytes])

    def _index_entry(self, line: bytes) -> None:
        entry = json.loads(line)
        if entry["event"] != "check":
            return
        # Index each check once, because a second row would reveal that its batch was inconclusive.
        if self._db.execute("SELECT 1 FROM unanswered WHERE id = ?", [entry["id"]]).fetchone():
            return
        if entry["outcome"] != "answered":
            self._db.execute("INSERT INTO unanswered VALUES (?)", [entry["id"]])
        handle = self._ledger.get_handle(entry["id"]) if entry["operation"] == "verify" else None
        target_rows = [(target, False, entry["caller"], handle) for target in entry["targets"]]
        rows = [(entry["caller"], True, " ".join(entry["targets"]), None), *target_rows]
        self._db.executemany(
            """INSERT INTO checks VALUES
               (:agency, :made, :time, :number, :id, :others, :operation, :mode, :purpose, :handle)""",
            [entry | dict(zip(("agency", "made", "others", "handle"), row, strict=True)) for row in rows],
        )

    def find_check(self, check_id: str) -> AuditedCheck | None:
        """Return the check as its caller lists it."""
        self.index_new_entries()
        query = f"SELECT agency, {_CHECK_COLUMNS} FROM checks WHERE id = ? AND made"
        with self._lock:
            row = self._db.execute(query, [check_id]).fetchone()
        return _build_audited_check(row[0], True, row[1:]) if row else None

    def find_handle(self, check_id: str) -> bytes | None:
        """Return the handle of the record that an indexed Verify named."""
        with self._lock:
            row = self._db.execute("SELECT max(handle) FROM checks WHERE id = ?", [check_id]).fetchone()
        return row[0] or None

    def list_checks(self, agency: str, request: ListGalleryChecksRequest) -> Iterator[AuditedCheck]:
        """Read one page at a time, so that a slow consumer does not hold the lock."""
        self.index_new_entries()
        check_filter, cursor = request.filter, (request.since, 0)
        filters = {
            "handle = ?": request.handle,
            "time < ?": check_filter.until,
            "operation = ?": check_filter.operation and wire.get_operation_name(check_filter.operation),
            "purpose = ?": check_filter.purpose,
            "instr(' ' || others || ' ', ' ' || ? || ' ')": check_filter.agency,
        }
        active_filters = {"agency = ?": agency, "made = ?": check_filter.made} | {
            sql: value for sql, value in filters.items() if value
        }
        query = f"""SELECT {_CHECK_COLUMNS}
                    FROM checks {"INDEXED BY by_record" if request.handle else ""}
                    WHERE {" AND ".join(active_filters)} AND (time, number) > (?, ?)
                    ORDER BY time, number LIMIT {_PAGE_SIZE}"""
        while True:
            with self._lock:
                rows = self._db.execute(query, [*active_filters.values(), *cursor]).fetchall()
            yield from (_build_audited_check(agency, check_filter.made, row) for row in rows)
            if len(rows) < _PAGE_SIZE:
                return
            cursor = rows[-1][:2]


def _build_audited_check(agency: str, is_caller: bool, row: tuple[Any, ...]) -> AuditedCheck:
    """`row` has `_CHECK_COLUMNS`, from the row that belongs to `agency`."""
    time, _, check_id, others, operation, mode, purpose = row
    return AuditedCheck(
        receipt_id=check_id,
        decided_at=time,
        caller=agency if is_caller else others,
        agencies=others.split() if is_caller else [],
        operation=Operation.Value(f"OPERATION_{operation.upper()}"),
        mode=wire.encode_mode(Mode(mode)) if mode else MODE_UNSPECIFIED,
        purpose=purpose,
    )
