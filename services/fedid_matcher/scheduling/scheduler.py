"""Scheduling jobs on the cores. Single Verifies have their own queue, so none waits behind a long job."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from fedid.errors import FedidError, Reason
from fedid_core import concurrency
from fedid_core.monitoring import metrics

MAINTENANCE_OWNER = ""
"""The matcher's periodic tasks are scheduled under this name, like one more agency."""

_IDLE_SECONDS = 1.0


class FairQueue:
    """Runs one job at a time. The next job is that of the agency that was scheduled least recently."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._pending_jobs: dict[object, str] = {}
        self._last_scheduled: dict[str, int] = {}
        self._sequence_number, self._is_busy = 0, False

    def _select_next_job(self) -> object:
        return min(self._pending_jobs, key=lambda job: self._last_scheduled.get(self._pending_jobs[job], 0))

    @contextmanager
    def acquire_lock(self, agency: str) -> Iterator[None]:
        job = object()
        with self._condition:
            self._pending_jobs[job] = agency
            self._condition.wait_for(lambda: not self._is_busy and self._select_next_job() is job)
            self._sequence_number, self._is_busy = self._sequence_number + 1, True
            self._last_scheduled[self._pending_jobs.pop(job)] = self._sequence_number
        try:
            with concurrency.reserve_core():
                yield
        finally:
            with self._condition:
                self._is_busy = False
                self._condition.notify_all()


class CheckScheduler:
    def __init__(self, max_check_count: int) -> None:
        self.verify_queue, self.long_job_queue = FairQueue(), FairQueue()
        self._max_check_count, self._last_check_time = max_check_count, 0.0
        self._check_counts: Counter[str] = Counter()
        self._lock = threading.Lock()
        metrics.QUEUE_LENGTH.set_function(lambda: self._check_counts.total())

    @contextmanager
    def reserve_capacity(self, agency: str) -> Iterator[None]:
        """A check enters this before its probe is read, so that `max_check_count` also bounds memory.

        Each agency may use an eighth of the limit even when the queue is full, so none can starve the others.
        """
        with self._lock:
            is_full = self._check_counts.total() >= self._max_check_count
            if is_full and self._check_counts[agency] >= max(1, self._max_check_count // 8):
                raise FedidError(
                    Reason.OVERLOADED,
                    f"The matcher's queue is full (queue_limit is {self._max_check_count}). "
                    "Try again shortly.",
                )
            self._check_counts = self._check_counts + Counter([agency])
        try:
            yield
        finally:
            with self._lock:
                self._check_counts = self._check_counts - Counter([agency])
                self._last_check_time = time.monotonic()

    @property
    def is_idle(self) -> bool:
        return not self._check_counts and time.monotonic() - self._last_check_time > _IDLE_SECONDS
