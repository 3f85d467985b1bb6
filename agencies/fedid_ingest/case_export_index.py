"""Finds the rows of a few cases in large exports, without reading the exports for each lookup."""

import gc
import hashlib
import json
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from fedid import Case, FedidError, Reason
from fedid.identifiers import normalize_record_id
from fedid.person_input import PersonInput
from fedid_ingest import case_records
from fedid_ingest.tables import PersonTable, TableOptions, TableRow

_DEFAULT_OPTIONS = TableOptions()
_NONCE_BYTES = 12
_TEXT_FIELDS = ("name", "given_name", "family_name", "address", "date_of_birth")


class _EncryptedRowFile:
    """Rows in an unnamed temporary file, under a key that exists only in this process."""

    def __init__(self, rows: Iterable[TableRow]) -> None:
        self._cipher, self._file = AESGCM(AESGCM.generate_key(256)), tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._extents_by_hash: dict[bytes, list[tuple[int, int]]] = {}
        """By the hash of a record key: the offset and the size of each of its rows."""
        offset = 0
        for row in rows:
            with suppress(FedidError):  # A row without a valid id belongs to no case.
                key_hash = self._hash_key(normalize_record_id(row.id))
                details = [getattr(row.person, name) for name in _TEXT_FIELDS]
                data = json.dumps([row.number, row.id, row.photo_path and str(row.photo_path), details])
                # Each row has its own offset, so no nonce repeats.
                size = self._file.write(self._cipher.encrypt(_encode_nonce(offset), data.encode(), None))
                self._extents_by_hash.setdefault(key_hash, []).append((offset, size))
                offset += size
        self._file.flush()

    @staticmethod
    def _hash_key(record_key: str) -> bytes:
        return hashlib.sha256(record_key.encode(errors="surrogatepass")).digest()

    def read_rows(self, record_key: str) -> Iterator[TableRow]:
        """Yield the record's rows, with only their numbers, ids, details and photo paths."""
        for offset, size in self._extents_by_hash.get(self._hash_key(record_key), ()):
            data = self._cipher.decrypt(
                _encode_nonce(offset), os.pread(self._file.fileno(), size, offset), None
            )
            number, record_id, photo_path, details = json.loads(data)
            person = PersonInput(**dict(zip(_TEXT_FIELDS, details, strict=True)))
            yield TableRow(number, [], record_id, person, photo_path and Path(photo_path), None)


def _encode_nonce(offset: int) -> bytes:
    return offset.to_bytes(_NONCE_BYTES, "big")


def _get_file_version(path: Path) -> tuple[int, int, int]:
    try:
        status = path.stat()
    except OSError as error:
        raise FedidError(Reason.FILE_UNREADABLE, f"Can't read {path}: {error.strerror}.") from None
    return status.st_ino, status.st_size, status.st_ctime_ns


class ExportIndex:
    """Thread-safe. The index is discarded once an export is seen to have changed or to be gone."""

    def __init__(self, paths: Sequence[Path], options: TableOptions = _DEFAULT_OPTIONS) -> None:
        self._paths, self._options = paths, options
        self._lock = threading.Lock()
        self._cache: tuple[object, _EncryptedRowFile] | None = None
        """The versions of the exports, and their rows."""

    def refresh_index(self) -> None:
        """Read the exports, unless they are unchanged since the last call. A large one takes seconds."""
        self._get_row_file()

    def _get_row_file(self) -> _EncryptedRowFile:
        with self._lock:
            cache, self._cache = self._cache, None
            versions = list(map(_get_file_version, self._paths))
            if not cache or cache[0] != versions:
                tables = (PersonTable(path, self._options, require_unique_ids=False) for path in self._paths)
                cache = versions, _EncryptedRowFile(row for table in tables for row in table)
                gc.collect()  # A table's reference cycles would keep its plaintext copy of the export open.
            self._cache = cache
            return cache[1]

    def find_case_rows(self, cases: Sequence[Case]) -> dict[str, list[TableRow]]:
        """Return what `case_records.find_case_rows` returns for the exports."""
        if not (keys := case_records.list_case_keys(cases)):
            return {}
        return case_records.find_case_rows(map(self._get_row_file().read_rows, keys), cases)
