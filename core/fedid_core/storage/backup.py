"""Backs up a party's data directory while the party runs, and restores it.

A party never modifies a file in place, except for SQLite databases and appends to the audit log. If all files
are opened while none is created or removed, they are therefore a crash-consistent snapshot. An incomplete
backup consists only of open descriptors and unnamed files, so a killed backup retains no data that the party
erases later.
"""

import filecmp
import glob
import io
import os
import resource
import shutil
import sqlite3
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO

from fedid.errors import FedidError, Reason
from fedid.formats import check_format
from fedid_core.storage import files

RESTORED_MARKER = "RESTORED"
AUDIT_LOG_FILE = "audit.jsonl"
STAFF_DIRECTORY, REPLACED_STAFF_DIRECTORY = "staff", "staff.replaced"
CONFIGURATION_DIRECTORY = "configuration"
"""The directory of an archive for the files that belong outside the data directory."""

_FORMAT = 2
_FORMAT_FILE = "BACKUP_FORMAT"
"""An archive without this file has format 1, and no `CONFIGURATION_DIRECTORY`."""

_EXCLUDED_DIRECTORIES = ("index", "lost+found")
_MAX_SNAPSHOT_ATTEMPTS = 100


def _list_inodes(directory: Path) -> dict[Path, int]:
    paths = (path.relative_to(directory) for path in directory.rglob("*"))
    return {
        # Heartbeats replace this file every second, and any version of it is acceptable.
        path: 0 if path.name == "federation.pb" else (directory / path).stat().st_ino
        for path in paths
        if files.PARTIAL_SUFFIX not in str(path)
        and not set(path.parts) & set(_EXCLUDED_DIRECTORIES)
        and not path.name.endswith(("-journal", "-wal", "-shm"))
        and (directory / path).is_file()
    }


def _open_file_snapshot(path: Path) -> IO[bytes]:
    if path.suffix != ".sqlite":
        return path.open("rb")
    # SQLite opens the copy by name. With the journal off, the name can be unlinked afterwards.
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=files.PARTIAL_SUFFIX) as temporary_file:
        file, copy = Path(temporary_file.name).open("rb"), sqlite3.connect(temporary_file.name)  # noqa: SIM115
        copy.execute("PRAGMA journal_mode = OFF")
    with closing(sqlite3.connect(path)) as source, closing(copy):
        source.backup(copy)
    return file


def _take_snapshot(directory: Path, exit_stack: ExitStack) -> dict[Path, IO[bytes]] | None:
    try:
        inodes = _list_inodes(directory)
        snapshot = {path: exit_stack.enter_context(_open_file_snapshot(directory / path)) for path in inodes}
        return snapshot if _list_inodes(directory) == inodes else None
    except FileNotFoundError:
        return None


@contextmanager
def _create_archive(path: Path) -> Iterator[IO[bytes]]:
    with files.replace_file(path) as temporary_path:
        try:
            descriptor, is_unnamed = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o600), True
        except OSError:  # NFS does not support O_TMPFILE.
            descriptor, is_unnamed = os.open(temporary_path, os.O_CREAT | os.O_WRONLY, 0o600), False
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
            if is_unnamed:  # Passing src_dir_fd makes Python call linkat with AT_SYMLINK_FOLLOW.
                os.link(f"/proc/self/fd/{descriptor}", temporary_path, src_dir_fd=descriptor)


def create_backup(
    data_directory: Path, archive: Path, configuration_files: Mapping[str, Path] | None = None
) -> None:
    """`configuration_files` maps names under `CONFIGURATION_DIRECTORY` to additional files to archive."""
    if not (data_directory / "FORMAT").exists():
        raise FedidError(Reason.CONFIG_INVALID, f"{data_directory} holds no party's data yet.")
    extra_members = {
        f"{CONFIGURATION_DIRECTORY}/{name}": path.read_bytes()
        for name, path in (configuration_files or {}).items()
    }
    extra_members[_FORMAT_FILE] = f"{_FORMAT}\n".encode()
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    for _ in range(_MAX_SNAPSHOT_ATTEMPTS):
        with ExitStack() as exit_stack:
            if snapshot := _take_snapshot(data_directory, exit_stack):
                with _create_archive(archive) as file, tarfile.open(fileobj=file, mode="w") as tar:
                    for path, content in snapshot.items():
                        tar.addfile(tar.gettarinfo(arcname=str(path), fileobj=content), content)
                    for name, data in extra_members.items():
                        member = tarfile.TarInfo(name)
                        member.size, member.mtime = len(data), int(time.time())
                        tar.addfile(member, io.BytesIO(data))
                return
        time.sleep(0.1)
    message = f"The party's files changed during all {_MAX_SNAPSHOT_ATTEMPTS} attempts. Try again later."
    raise FedidError(Reason.OVERLOADED, message)


def restore_backup(
    archive: Path,
    data_directory: Path,
    owner: str,
    prepare: Callable[[Path], object] = lambda staging_directory: None,
) -> None:
    """Replace the data with the archive's. `prepare` gets the extracted files first, and raises to abort."""
    with files.lock_directory(data_directory):
        staging_directory = data_directory / f"restoring{files.PARTIAL_SUFFIX}"
        files.remove_path(staging_directory)
        try:
            _extract_archive(archive, staging_directory, owner)
            prepare(staging_directory)
            _replace_data(data_directory, staging_directory)
        finally:
            files.remove_path(staging_directory)
    remove_pre_restore_copies(data_directory)


def _extract_archive(archive: Path, output_directory: Path, owner: str) -> None:
    try:
        with tarfile.open(archive) as tar:
            tar.extractall(output_directory, filter="data")
            # tarfile does not detect an archive that is truncated between two members.
            tar.fileobj.seek(tar.offset)
            if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError
        files.check_format_marker((output_directory / "FORMAT").read_text(), owner, str(archive))
        if (format_path := output_directory / _FORMAT_FILE).exists():
            check_format(int(format_path.read_text()), _FORMAT, str(archive))
    except (tarfile.TarError, FileNotFoundError, EOFError, ValueError):
        raise FedidError(Reason.FILE_UNREADABLE, f"{archive} is not a whole fedid backup.") from None


def _replace_data(data_directory: Path, staging_directory: Path) -> None:
    """Until the last rename, FORMAT names an invalid owner, so no party can start on a partial restore."""
    for name in (CONFIGURATION_DIRECTORY, _FORMAT_FILE):
        files.remove_path(staging_directory / name)
    (staging_directory / RESTORED_MARKER).touch()
    _preserve_audit_log(data_directory, staging_directory)
    _preserve_staff_directory(data_directory, staging_directory)
    for path in staging_directory.rglob("*"):
        files.fsync_path(path)
    marker = data_directory / "FORMAT"
    files.write_file(marker, f"{files.DIRECTORY_FORMAT} an unfinished restore\n".encode())
    for path in set(data_directory.iterdir()) - {staging_directory, marker, data_directory / "lost+found"}:
        files.remove_path(path)
    for path in set(staging_directory.iterdir()) - {staging_directory / marker.name}:
        path.rename(data_directory / path.name)
    files.fsync_path(data_directory)
    (staging_directory / marker.name).rename(marker)
    files.fsync_path(data_directory)


def remove_pre_restore_copies(data_directory: Path) -> None:
    """Remove the copies of replaced data that earlier releases left. They hold deleted records and keys."""
    if not (data_directory / "FORMAT").exists():
        return
    for path in data_directory.parent.glob(f"{glob.escape(data_directory.name)}.before-restore-*"):
        if path.name.rpartition("-")[2].isdigit():
            _preserve_audit_log(path, data_directory)
            files.remove_path(path)


def _preserve_audit_log(old_directory: Path, new_directory: Path) -> None:
    """Copy the log, which has no personal data or keys and may be the only record since the backup."""
    old_log, new_log = old_directory / AUDIT_LOG_FILE, new_directory / AUDIT_LOG_FILE
    if old_log.exists() and not (new_log.exists() and filecmp.cmp(old_log, new_log, shallow=False)):
        with files.replace_file(
            old_directory.with_name(f"audit-{files.hash_file(old_log).hex()[:12]}.jsonl")
        ) as temporary_path:
            shutil.copy(old_log, temporary_path)


def _preserve_staff_directory(old_directory: Path, new_directory: Path) -> None:
    """Copy a node's current staff registry and activity log, which it prefers to the archive's at startup."""
    files.remove_path(new_directory / REPLACED_STAFF_DIRECTORY)
    # If the node has not started since an earlier restore, its STAFF_DIRECTORY is that archive's.
    name = REPLACED_STAFF_DIRECTORY if (old_directory / RESTORED_MARKER).exists() else STAFF_DIRECTORY
    if (old_directory / name).is_dir():
        shutil.copytree(old_directory / name, new_directory / REPLACED_STAFF_DIRECTORY)
