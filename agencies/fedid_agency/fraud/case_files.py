"""The files that hold the node's cases.

    cases.sealed   the format's version and the `CaseFileHeader`
    cases.sqlite   one sealed row per case, so that a write's cost doesn't depend on the number of cases

In formats 1 and 2, cases.sealed held the cases too. They are moved to the database when it is opened.
"""

import json
import os
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import json_format

from fedid.formats import check_format
from fedid.v1 import agency_pb2 as pb
from fedid_agency.fraud.case_record import CaseRecord
from fedid_core.storage import files
from fedid_core.storage.secret import RootSecret

FORMAT_VERSION = 3
_HEADER_FILE_NAME = "cases.sealed"
_PADDING_BYTES = 256
# Deleting the rollback journal is the commit, and only EXTRA syncs the directory after that.
_SCHEMA = """
PRAGMA synchronous = EXTRA;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS cases (number INTEGER PRIMARY KEY, sealed BLOB NOT NULL);
"""


@dataclass(frozen=True, repr=False)
class CaseFileHeader:
    last_scan: tuple[str, int] = ("", 0)
    """The digest of the last complete scan's conditions, and the gallery version that it scanned."""
    retained_keys: frozenset[str] = frozenset()
    """Records that a recovery or a migration dropped. Their cases stay until the id is deleted."""


class CaseFiles:
    """Not thread-safe."""

    def __init__(self, data_directory: Path, root_secret: RootSecret) -> None:
        self._header_path, self._root_secret = data_directory / _HEADER_FILE_NAME, root_secret
        document: dict[str, Any] = {"format": 0, "scanned": ("", 0)}
        if self._header_path.exists():
            document = json.loads(root_secret.unseal_data(self._header_path.read_bytes(), _HEADER_FILE_NAME))
            check_format(document["format"], FORMAT_VERSION, "The file of cases")
        self.header = CaseFileHeader(tuple(document["scanned"]), frozenset(document.get("retained_keys", ())))

        files.create_directory(data_directory)
        (database_path := data_directory / "cases.sqlite").touch(mode=0o600)
        self._database = sqlite3.connect(database_path, check_same_thread=False)
        self._database.executescript(_SCHEMA)
        if document["format"] < FORMAT_VERSION:
            # The header is replaced last, so an interrupted conversion is repeated.
            self.write_records(
                CaseRecord(json_format.ParseDict(case, pb.Case()), tuple(keys), deduplication_key)
                for case, keys, deduplication_key in document.get("pages", ())
            )
            self.write_header(self.header)

    def write_header(self, header: CaseFileHeader) -> None:
        document = {
            "format": FORMAT_VERSION,
            "scanned": header.last_scan,
            "retained_keys": sorted(header.retained_keys),
        }
        sealed = self._root_secret.seal_data(json.dumps(document).encode(), _HEADER_FILE_NAME)
        files.write_file(self._header_path, sealed)
        self.header = header

    def read_records(self) -> list[CaseRecord]:
        """Return the cases by number. Raise DATA_CORRUPT if a row is damaged, moved or follows a gap."""
        rows = self._database.execute("SELECT sealed FROM cases WHERE number > 0 ORDER BY number").fetchall()
        return [self._unseal_record(number, sealed) for number, (sealed,) in enumerate(rows, 1)]

    def write_records(self, records: Iterable[CaseRecord]) -> None:
        """Store `records` atomically. Row 0 gets random bytes, so the disk is written even for no records."""
        rows = [(record.case.number, self._seal_record(record)) for record in records]
        with self._database:
            self._database.executemany(
                "REPLACE INTO cases VALUES (?, ?)", [(0, os.urandom(_PADDING_BYTES)), *rows]
            )

    def _seal_record(self, record: CaseRecord) -> bytes:
        fields = [record.record_keys, record.deduplication_key, record.gallery_version, record.unflagged_keys]
        data = json.dumps(fields).encode() + b"\n" + record.case.SerializeToString()
        return self._root_secret.seal_data(data, f"case {record.case.number}")

    def _unseal_record(self, number: int, sealed: bytes) -> CaseRecord:
        fields, _, case = self._root_secret.unseal_data(sealed, f"case {number}").partition(b"\n")
        record_keys, deduplication_key, gallery_version, unflagged_keys = json.loads(fields)
        return CaseRecord(
            pb.Case.FromString(case),
            tuple(record_keys),
            deduplication_key,
            gallery_version,
            tuple(unflagged_keys),
        )
