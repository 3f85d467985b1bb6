"""Reads a photo file. The node validates its content."""

from pathlib import Path

from fedid.errors import FedidError, Reason
from fedid_core.limits import MAX_PHOTO_BYTES


def read_photo(path: Path) -> bytes:
    """Error messages omit `path`, because photo files are often named after people."""
    try:
        if not path.is_file():
            raise _build_unreadable_error("There is no photo file at that path.")
        if path.stat().st_size > MAX_PHOTO_BYTES:
            message = f"The photo is over {MAX_PHOTO_BYTES >> 20} MiB. Scale it down."
            raise FedidError(Reason.LIMIT_EXCEEDED, message, "photo")
        photo = path.read_bytes()
    except OSError as error:
        raise _build_unreadable_error(f"Can't read the photo file: {error.strerror}.") from None
    # In a request, empty bytes would mean that the person has no photo.
    if not photo:
        raise _build_unreadable_error("The photo file is empty.")
    return photo


def _build_unreadable_error(message: str) -> FedidError:
    return FedidError(Reason.PHOTO_UNREADABLE, message, "photo")
