"""Chooses, validates and opens the paths of output files."""

import os
import re
from pathlib import Path

from fedid.errors import FedidError, Reason


def derive_output_path(source_path: Path, label: str) -> Path:
    """Return a path such as people.rejects.csv beside the source.

    If that directory is read-only, the path is in the working directory.
    """
    directory = source_path.parent if os.access(source_path.parent, os.W_OK) else Path()
    stem = re.sub(rf"\.{label}(-\d+)?$", "", source_path.stem)
    return directory / f"{stem}.{label}.csv"


def require_writable_path(path: Path, option_name: str) -> None:
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise FedidError(
            Reason.FIELD_INVALID, f"Can't write a file at {path}. Choose another with {option_name}."
        )


def open_owner_only(path: str, flags: int) -> int:
    """An `opener` for open() that creates the file with mode 0600, because it will hold personal data."""
    return os.open(path, flags, 0o600)
