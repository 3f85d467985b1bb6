"""A private copy of an input file, so that every pass over it reads the same bytes."""

import os
import tempfile
import weakref
from contextlib import ExitStack
from pathlib import Path
from shutil import copyfileobj

from fedid.errors import FedidError, Reason


class FileSnapshot:
    """The copy has no directory entry, so no personal data outlives the process, even if it is killed."""

    def __init__(self, source_path: Path) -> None:
        self.source_name = source_path.name
        if not source_path.is_file():
            raise FedidError(Reason.FILE_UNREADABLE, f"There is no file at {source_path}.")
        with ExitStack() as stack:
            try:
                self._source_file = stack.enter_context(source_path.open("rb"))
            except PermissionError:
                message = f"You have no permission to read {source_path}."
                raise FedidError(Reason.FILE_UNREADABLE, message) from None
            self._source_version = self._get_source_version()
            try:
                copy = stack.enter_context(tempfile.TemporaryFile(buffering=0))
                with open(copy.fileno(), "wb", closefd=False) as writer:
                    copyfileobj(self._source_file, writer)
            except OSError as error:
                message = (
                    f"Can't copy {self.source_name} to the temporary directory: {error.strerror}. "
                    "Set TMPDIR to a directory with space for it."
                )
                raise FedidError(Reason.FILE_UNREADABLE, message) from None
            if self.is_source_modified():
                message = f"{self.source_name} was modified while it was read. Wait until it is complete."
                raise FedidError(Reason.FILE_UNREADABLE, message)
            weakref.finalize(self, stack.pop_all().close)
        # Each open() of this path has its own file offset.
        self.path = Path(f"/proc/self/fd/{copy.fileno()}")

    def is_source_modified(self) -> bool:
        """True if the source's inode was written to. Renaming another file to its path does not count."""
        return self._get_source_version() != self._source_version

    def ends_with_newline(self) -> bool:
        with self.path.open("rb") as file:
            # UTF-16 and UTF-32 pad the newline with NUL bytes.
            file.seek(max(0, self.path.stat().st_size - 4))
            return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))

    def _get_source_version(self) -> tuple[int, int]:
        status = os.fstat(self._source_file.fileno())
        return status.st_size, status.st_mtime_ns
