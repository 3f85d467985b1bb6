"""Crash-safe file writes, directory locks and the data directory's FORMAT marker."""

import fcntl
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedid.errors import FedidError, Reason
from fedid.formats import check_format

DIRECTORY_FORMAT = 1
PARTIAL_SUFFIX = ".partial"


def fsync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def create_directory(directory: Path) -> None:
    if not directory.is_dir():
        create_directory(directory.parent)
        directory.mkdir(mode=0o700, exist_ok=True)
        fsync_path(directory.parent)


@contextmanager
def replace_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, then atomically and durably rename it to `path`."""
    create_directory(path.parent)
    temporary_path = path.with_name(f"{path.name}.{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield temporary_path
        fsync_path(temporary_path)
        temporary_path.replace(path)
        fsync_path(path.parent)
    finally:
        temporary_path.unlink(missing_ok=True)
        # DuckDB leaves its write-ahead log behind after a failed write.
        temporary_path.with_name(f"{temporary_path.name}.wal").unlink(missing_ok=True)


def write_file(path: Path, data: bytes) -> None:
    with replace_file(path) as temporary_path:
        temporary_path.touch(mode=0o600)
        temporary_path.write_bytes(data)


def hash_file(path: Path) -> bytes:
    hasher = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            hasher.update(chunk)
    return hasher.digest()


def remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    create_directory(directory)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FedidError(
                Reason.CONFIG_INVALID, f"A running party uses {directory}. Stop it first."
            ) from None
        yield
    finally:
        os.close(descriptor)


def check_format_marker(marker: str, owner: str, source: str) -> None:
    """Check the version and the owner in `marker`, the text of a data directory's FORMAT file."""
    version, _, actual_owner = marker.strip().partition(" ")
    check_format(int(version), DIRECTORY_FORMAT, source)
    if actual_owner != owner:
        raise FedidError(Reason.CONFIG_INVALID, f"{source} belongs to {actual_owner}, not to {owner}.")


@contextmanager
def lock_data_directory(directory: Path, owner: str) -> Iterator[None]:
    """Lock a party's data directory for this process, and remove the partial files that a crash left."""
    with lock_directory(directory):
        marker = directory / "FORMAT"
        if marker.exists():
            check_format_marker(marker.read_text(), owner, str(directory))
        else:
            write_file(marker, f"{DIRECTORY_FORMAT} {owner}\n".encode())
        for partial_path in list(directory.rglob(f"*{PARTIAL_SUFFIX}*")):
            remove_path(partial_path)
        yield
