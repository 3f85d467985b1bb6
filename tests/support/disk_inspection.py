"""Samples byte strings from the parties' files, and searches the files for them."""

import mmap

from fedid_core.ckks.scheme.keys import EVALUATION_KEYS_FILE
from fedid_core.storage.secret import RootSecret


def find_files_containing(directory, *byte_strings):
    """Return the files that contain any of `byte_strings`. Evaluation keys predate all records: skip them."""
    paths = []
    for path in directory.rglob("*"):
        try:
            if path.name != EVALUATION_KEYS_FILE:
                with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                    if any(data.find(byte_string) >= 0 for byte_string in byte_strings):
                        paths.append(path)
        except (IsADirectoryError, FileNotFoundError, ValueError):
            continue
    return paths


def read_middle_bytes(path):
    data = path.read_bytes()
    return data[len(data) // 2 :][:48]


def sample_secret_key(federation):
    (path,) = federation.directory.glob("authority/data/epochs/*/secret.sealed")
    key = RootSecret(federation.directory / "authority/secret").unseal_data(
        path.read_bytes(), f"secret key {path.parent.name}"
    )
    return key[len(key) // 2 :][:48], read_middle_bytes(path)
