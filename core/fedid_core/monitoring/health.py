"""A party's probes of its dependencies. Heartbeats carry the results to the authority, for `fedid status`."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from fedid.errors import FedidError, Reason
from fedid.v1.authority_pb2 import HealthReport
from fedid_core import limits
from fedid_core.monitoring.logs import as_fedid_error, get_storage_errno, log
from fedid_core.transport.channel import GrpcChannel
from fedid_core.transport.identity import PartyRole

DISK_PROBE_INTERVAL_SECONDS = 2.0
REQUIRED_DISK_BYTES = {PartyRole.AUTHORITY: 1 << 20, PartyRole.NODE: 8 << 20, PartyRole.MATCHER: 48 << 20}
"""An upper bound on what one enrolment or check writes at each party."""

# Checks fail while one of these background tasks is failing. The listed reasons mean missing keys or a stale
# gallery, and are not reported because the authority detects those conditions itself.
_IGNORED_REASONS_BY_REQUIRED_TASK = {
    "heartbeat": (Reason.EPOCH_CHANGED, Reason.PARTY_UNAVAILABLE),
    "index": (Reason.EPOCH_CHANGED, Reason.GALLERY_STALE),
}


class HealthMonitor:
    def __init__(self, data_directory: Path) -> None:
        self._data_directory = data_directory
        self._matcher_channel: GrpcChannel[Any] | None = None
        self._is_matcher_reachable: bool | None = None
        """None until the first probe ends."""
        self.has_heartbeat_failed = False
        self._probe_errno = 0
        self._task_errnos: dict[str, int] = {}
        self._task_errors: dict[str, str] = {}

    def watch_matcher(self, channel: GrpcChannel[Any]) -> None:
        self._matcher_channel = channel

    def probe_matcher(self) -> float:
        if self._matcher_channel:
            is_reachable = self._matcher_channel.is_reachable(timeout=limits.OFFLINE_TIMEOUT_SECONDS)
            if is_reachable != self._is_matcher_reachable:
                log.info("matcher_reachable") if is_reachable else log.warning("matcher_unreachable")
            self._is_matcher_reachable = is_reachable
        return (
            limits.RETRY_INTERVAL_SECONDS
            if self._is_matcher_reachable is False
            else limits.HEARTBEAT_INTERVAL_SECONDS
        )

    def probe_disk(self, role: PartyRole) -> float:
        """Allocate space in a temporary file, which also tests quotas, inodes and the file-size limit."""
        try:
            with tempfile.TemporaryFile(dir=self._data_directory) as file:
                # A file-size limit applies to the end offset, and logs and databases grow by appending.
                offset = _find_largest_file_size(self._data_directory)
                os.posix_fallocate(file.fileno(), offset, REQUIRED_DISK_BYTES[role])
            if self._probe_errno:
                log.info("disk_writable")
            self._probe_errno = 0
        except OSError as error:
            if error.errno != self._probe_errno:
                log.warning("disk_not_writable", detail=error.strerror)
            self._probe_errno = error.errno or 0
        return DISK_PROBE_INTERVAL_SECONDS

    def record_task_success(self, task_name: str) -> None:
        self._task_errnos.pop(task_name, None)
        self._task_errors.pop(task_name, None)

    def record_task_failure(self, task_name: str, exception: Exception) -> FedidError:
        """Return `exception` as a FedidError. A task may need more disk space than `probe_disk` tests."""
        error = as_fedid_error(exception)
        if storage_errno := get_storage_errno(exception):
            self._task_errnos[task_name] = storage_errno
        elif (
            task_name in _IGNORED_REASONS_BY_REQUIRED_TASK
            and error.reason not in _IGNORED_REASONS_BY_REQUIRED_TASK[task_name]
            and not self.has_heartbeat_failed
        ):
            self._task_errors[task_name] = error.reason.name
        return error

    def build_report(self) -> HealthReport:
        return HealthReport(
            disk_errno=self._probe_errno or max(self._task_errnos.copy().values(), default=0),
            matcher_unreachable=self._is_matcher_reachable is False,
            heartbeat_failed=self.has_heartbeat_failed,
            task_errors=self._task_errors.copy(),
        )

    def is_healthy(self) -> bool:
        is_probe_pending = self._matcher_channel is not None and self._is_matcher_reachable is None
        return not is_probe_pending and self.build_report() == HealthReport()


def _find_largest_file_size(directory: Path) -> int:
    sizes = [0]
    for path in directory.iterdir():
        with suppress(FileNotFoundError):  # Journals and partial files are short-lived.
            sizes.append(path.stat().st_size)
    return max(sizes)
