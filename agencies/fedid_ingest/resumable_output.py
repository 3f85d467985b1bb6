"""A CSV file of results that is written beside a journal, from which an interrupted run resumes."""

import csv
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol, TypeVar

from fedid import FedidError, Reason
from fedid.formats import check_format
from fedid_ingest.output_files import open_owner_only, require_writable_path


class _Journal(Protocol):
    def close(self) -> None: ...


_JournalT = TypeVar("_JournalT", bound=_Journal)


def connect_journal(path: Path, schema: str, format_version: int) -> sqlite3.Connection:
    """Open or create a journal, and lock it until the connection is closed."""
    path.touch(mode=0o600)
    connection = sqlite3.connect(path, timeout=0)
    try:
        try:
            connection.executescript(f"PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; {schema}")
        except sqlite3.Error:
            message = f"Another command is using {path}, or it is damaged. Wait, or choose another --out."
            raise FedidError(Reason.FILE_UNREADABLE, message) from None
        check_format(connection.execute("PRAGMA user_version").fetchone()[0], format_version, str(path))
        with connection:
            connection.execute(f"PRAGMA user_version = {format_version}")
    except BaseException:
        connection.close()  # Releases the exclusive lock.
        raise
    return connection


@contextmanager
def open_resumable_output(
    output_path: Path,
    source_path: Path,
    headings: Sequence[str],
    open_journal: Callable[[Path], _JournalT],
    journal_suffix: str,
) -> Iterator[tuple[_JournalT, Callable[[Mapping[str, object]], None]]]:
    """Yield the journal and a function that writes a row. The journal is deleted if the block completes."""
    require_writable_path(output_path, "--out")
    journal_path = output_path.with_name(output_path.name + journal_suffix)
    # Never overwrite a finished file: its receipts cannot be fetched again, and new results may differ.
    if output_path.exists() and (not journal_path.exists() or output_path.samefile(source_path)):
        raise FedidError(
            Reason.FIELD_INVALID, f"{output_path} already exists. Choose another file with --out."
        )
    with (
        closing(open_journal(journal_path)) as journal,
        open(output_path, "w", encoding="utf-8", newline="", buffering=1, opener=open_owner_only) as file,
    ):
        writer = csv.DictWriter(file, headings)
        writer.writeheader()
        yield journal, writer.writerow
        os.fsync(file.fileno())
    journal_path.unlink()
