"""Times the node's activity log at a given size: `python -m benchmarks.speed.activity_log [ENTRY_COUNT]`."""

import os
import statistics
import sys
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fedid.v1.agency_pb2 import ActivityEntry, ListActivityRequest
from fedid_agency.staff.activity_log import ActivityLog
from fedid_agency.staff.activity_store import LOG_FILE, ActivityStore
from fedid_core.storage.secret import RootSecret

_ENTRIES_PER_COMMIT = 10_000


def build_entry(index: int) -> ActivityEntry:
    return ActivityEntry(
        actor=f"Clerk {index % 50}", method="Verify", receipt_id=uuid.uuid4().hex, purpose="kyc"
    )


def print_median_time(label: str, function: Callable[[], object]) -> None:
    durations = []
    for _ in range(101):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    print(f"{label}: {statistics.median(durations) * 1000:.2f} ms")


def run_benchmark(entry_count: int, directory: Path) -> None:
    (directory / "secret").write_text(os.urandom(32).hex())
    store = ActivityStore(directory, RootSecret(directory / "secret"))
    for start in range(0, entry_count, _ENTRIES_PER_COMMIT):
        indexes = range(start, min(start + _ENTRIES_PER_COMMIT, entry_count))
        store.commit_entries(list(map(build_entry, indexes)), store.head)
    store.flush_commits()
    print(f"{entry_count:,} entries: {(directory / LOG_FILE).stat().st_size / 1e6:.0f} MB")
    log = ActivityLog(store)
    print_median_time("Logging a check", lambda: log.append_entry(build_entry(0)))
    for label, request in {
        "The newest page": ListActivityRequest(),
        "The oldest page": ListActivityRequest(page_token="100"),
        "A page of one actor": ListActivityRequest(actor="Clerk 7"),
        "A filter that matches nothing": ListActivityRequest(actor="Clerk 7", method="Delete"),
    }.items():
        print_median_time(label, partial(log.list_entries, request))


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        run_benchmark(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, Path(temporary_directory))
