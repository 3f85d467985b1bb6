"""The private temporary directory of one upload: its export, its photos and its output files."""

import fcntl
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from fedid import FedidError, Reason
from fedid_console.security import MAX_UPLOAD_BYTES

MAX_UPLOAD_FILES = 250_000
_MAX_PATH_DEPTH = 16
_DIRECTORY_PREFIX = "fedid-console-upload-"
_EXPORT_SUFFIX_CHARACTERS = 10
CHUNK_BYTES = 1 << 20


class UploadDirectory:
    """It is locked while it exists, so that `delete_abandoned_uploads` can tell that it is in use."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=_DIRECTORY_PREFIX))
        self._lock_descriptor = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self._lock_descriptor, fcntl.LOCK_EX)
        self.photo_directory = self.path / "photos"
        self.photo_directory.mkdir()
        self.export_path = self.path / "export"
        self.archive_path = self.path / "photos.zip"
        self.photo_count = self._byte_count = 0

    def create_export_file(self, file_name: str) -> BinaryIO:
        """Only the suffix of `file_name` is used, which helps to detect the format."""
        suffix = PurePosixPath(file_name).suffix[:_EXPORT_SUFFIX_CHARACTERS]
        self.export_path = self.path / f"export{suffix if suffix[1:].isalnum() else ''}"
        return self.export_path.open("xb")

    def create_photo_file(self, relative_path: str) -> BinaryIO:
        parts = PurePosixPath(relative_path.replace("\\", "/").lstrip("/")).parts
        if not 0 < len(parts) <= _MAX_PATH_DEPTH or ".." in parts or "\0" in relative_path:
            message = f'The path of a photo must have 1 to {_MAX_PATH_DEPTH} parts, and no "..".'
            raise FedidError(Reason.FIELD_INVALID, message, "photos")
        self.photo_count += 1
        if self.photo_count > MAX_UPLOAD_FILES:
            message = f"The upload has over {MAX_UPLOAD_FILES:,} photos. Use the command line for it."
            raise FedidError(Reason.LIMIT_EXCEEDED, message, "photos")
        path = self.photo_directory.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("xb")

    def write_chunk(self, file: BinaryIO, chunk: bytes) -> None:
        self._byte_count += len(chunk)
        if self._byte_count > MAX_UPLOAD_BYTES:
            message = f"The upload is over {MAX_UPLOAD_BYTES >> 30} GiB. Use the command line for it."
            raise FedidError(Reason.LIMIT_EXCEEDED, message)
        file.write(chunk)

    def finish_upload(self) -> None:
        """Extract any archive, and choose the directory in which the export's photo paths resolve."""
        if self.archive_path.exists():
            self._byte_count -= self.archive_path.stat().st_size
            self._extract_archive()
            self.archive_path.unlink()
        entries = list(self.photo_directory.iterdir())
        if len(entries) == 1 and entries[0].is_dir() and not (entries[0] / entries[0].name).exists():
            # With this link, an export may name a photo with or without the uploaded directory's name.
            self.photo_directory = entries[0]
            (entries[0] / entries[0].name).symlink_to(".")

    def _extract_archive(self) -> None:
        try:
            with zipfile.ZipFile(self.archive_path) as archive:
                for entry in archive.infolist():
                    if not (entry.is_dir() or entry.filename.startswith("__MACOSX/")):
                        with archive.open(entry) as source, self.create_photo_file(entry.filename) as file:
                            while chunk := source.read(CHUNK_BYTES):
                                self.write_chunk(file, chunk)
        # `zipfile` raises RuntimeError for an encrypted entry and for an unsupported compression method.
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
            message = "The ZIP archive can't be read. It must be complete, and have no password."
            raise FedidError(Reason.FILE_UNREADABLE, message, "photos") from None

    def delete_inputs(self) -> None:
        self.export_path.unlink()
        shutil.rmtree(self.path / "photos")

    def delete_all(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock_descriptor)


@contextmanager
def translate_storage_errors() -> Iterator[None]:
    """An `OSError`'s own text is not shown or logged, because photo files are often named after people."""
    try:
        yield
    except FileExistsError:
        raise FedidError(Reason.FIELD_INVALID, "Two of the uploaded files have the same path.") from None
    except OSError as error:
        raise FedidError(
            Reason.FILE_UNREADABLE, f"The console can't store the files: {error.strerror}."
        ) from None


def delete_abandoned_uploads() -> None:
    """Delete the uploads of consoles that were killed."""
    for path in Path(tempfile.gettempdir()).glob(f"{_DIRECTORY_PREFIX}*"):
        with suppress(OSError):  # It is locked, or it is another user's.
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                # An empty directory may be one that another console has created and not yet locked.
                if any(path.iterdir()):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(path)
            finally:
                os.close(descriptor)
