"""A cache of pretrained encoders' outputs, so that training, calibration and evaluation embed inputs once."""

import hashlib
import sqlite3
import threading
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fedid.errors import FedidError, Reason
from fedid_core.comparator import Floats


class FeatureCache:
    """A SQLite cache, in memory if `path` is None. The file has unencrypted features, so its mode is 0600."""

    def __init__(self, path: Path | None = None) -> None:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)
        self._lock = threading.Lock()
        try:
            self._database = sqlite3.connect(path or ":memory:", check_same_thread=False)
            self._database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, vector BLOB)")
        except sqlite3.Error as error:
            message = f"{path} can't be used as a cache: {error}. Give --cache a new file."
            raise FedidError(Reason.FILE_UNREADABLE, message, "cache") from None

    @staticmethod
    def compute_key(encoder_version: str, content: bytes) -> bytes:
        return hashlib.sha256(encoder_version.encode() + b"\0" + content).digest()

    def get_vector(self, key: bytes) -> Floats | None:
        with self._lock:
            row = self._database.execute("SELECT vector FROM features WHERE key = ?", (key,)).fetchone()
        return np.frombuffer(row[0]) if row else None

    def put_vectors(self, vectors: Mapping[bytes, Floats]) -> None:
        rows = [(key, vector.tobytes()) for key, vector in vectors.items()]
        with self._lock, self._database:
            self._database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", rows)
