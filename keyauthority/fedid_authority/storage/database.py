"""Opens the authority's versioned SQLite databases."""

import sqlite3
from pathlib import Path

from fedid.formats import check_format


def open_database(path: Path, version: int, schema: str) -> sqlite3.Connection:
    """Refuse a database with a later `version`, and run `schema`, which must be idempotent."""
    db = sqlite3.connect(path, check_same_thread=False)
    check_format(db.execute("PRAGMA user_version").fetchone()[0], version, str(path))
    # Deleting the rollback journal is the commit, and only EXTRA syncs the directory after that.
    db.executescript(f"PRAGMA synchronous = EXTRA; PRAGMA user_version = {version}; {schema}")
    return db
