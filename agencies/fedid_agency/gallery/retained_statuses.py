"""The statuses of records that a recovery or a migration dropped, until their ids are enrolled or deleted.

Without them, enrolling such a record again would clear its fraud flag, and any status that the export omits.
"""

from collections.abc import Iterable
from pathlib import Path

from fedid_agency.gallery import status_format
from fedid_agency.gallery.status_format import StoredStatus
from fedid_core.storage import files
from fedid_core.storage.secret import RootSecret

_FILE_NAME = "retained_statuses.sealed"


class RetainedStatusFile:
    """Not thread-safe. An entry is ignored while a record with its handle is enrolled."""

    def __init__(self, data_directory: Path, root_secret: RootSecret) -> None:
        self._path, self._root_secret = data_directory / _FILE_NAME, root_secret
        self.statuses_by_handle: dict[bytes, StoredStatus] = {}
        if self._path.exists():
            data = root_secret.unseal_data(self._path.read_bytes(), _FILE_NAME)
            self.statuses_by_handle = {
                status.handle: status for _, status in status_format.parse_statuses(data, _FILE_NAME)
            }

    def add_statuses(self, statuses: Iterable[StoredStatus]) -> None:
        """Call this before the commit that drops the records."""
        self._save_statuses(self.statuses_by_handle | {status.handle: status for status in statuses})

    def remove_statuses(self, handles: Iterable[bytes]) -> None:
        if self.statuses_by_handle and (removed_handles := self.statuses_by_handle.keys() & set(handles)):
            self._save_statuses(
                {
                    handle: status
                    for handle, status in self.statuses_by_handle.items()
                    if handle not in removed_handles
                }
            )

    def _save_statuses(self, statuses_by_handle: dict[bytes, StoredStatus]) -> None:
        if statuses_by_handle:
            data = status_format.serialize_statuses(statuses_by_handle.values())
            files.write_file(self._path, self._root_secret.seal_data(data, _FILE_NAME))
        else:
            files.remove_path(self._path)
        self.statuses_by_handle = statuses_by_handle
