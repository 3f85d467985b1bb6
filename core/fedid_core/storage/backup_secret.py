"""Verifies that a backup was made with the party's root secret.

The test uses the data itself, so it works for backups from any release. It depends on the node's file layout:
`*.sealed` and `tiles/*` are sealed, with the relative path as associated data.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from fedid.errors import FedidError, Reason
from fedid_core import signing
from fedid_core.storage import audit
from fedid_core.storage.backup import AUDIT_LOG_FILE
from fedid_core.storage.secret import RootSecret


def verify_backup_secret(data_directory: Path, secret_path: Path) -> None:
    """Accept the secret if any one file verifies, since others may be damaged, or if there are no files."""
    has_failed = False
    for check in _list_secret_checks(data_directory, RootSecret(secret_path)):
        try:
            check()
            return
        except FedidError as error:
            if error.reason is not Reason.DATA_CORRUPT:
                raise
            has_failed = True
    if has_failed:
        message = (
            f"{secret_path} is not the secret that this backup was made with, so nothing was restored. "
            "Replace it with your copy of the party's secret."
        )
        raise FedidError(Reason.CONFIG_INVALID, message)


def read_first_audit_entry(data_directory: Path) -> bytes:
    """Return the first line of the audit log, or b"" if no authority has run in `data_directory`."""
    if not (data_directory / AUDIT_LOG_FILE).exists():
        return b""
    with (data_directory / AUDIT_LOG_FILE).open("rb") as file:
        return file.readline()


def _list_secret_checks(data_directory: Path, root_secret: RootSecret) -> Iterator[Callable[[], object]]:
    if entry := read_first_audit_entry(data_directory):
        yield partial(
            audit.verify_log, signing.get_public_key_bytes(root_secret.derive_signing_key()), [entry], None
        )
    for path in (*data_directory.glob("*.sealed"), *data_directory.glob("tiles/*")):
        yield partial(root_secret.unseal_data, path.read_bytes(), str(path.relative_to(data_directory)))
