"""Running independent work on several threads. The kernels, OpenFHE and ONNX Runtime release the GIL."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import TypeVar

# By default, OpenMP's threads spin for milliseconds between tasks. When another process needs a core, that
# makes each step ten times slower. An OpenMP runtime reads this variable once, when it is loaded.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_AVAILABLE_CORE_COUNT = len(os.sched_getaffinity(0))
CORE_COUNT = min(_AVAILABLE_CORE_COUNT, int(os.environ.get("OMP_NUM_THREADS") or _AVAILABLE_CORE_COUNT))


class _CoreCounter:
    """Counts the running jobs and pool workers, so that no more threads compute than there are cores."""

    def __init__(self) -> None:
        self._job_count, self._worker_count, self._lock = 0, 0, threading.Lock()

    @property
    def idle_count(self) -> int:
        return CORE_COUNT - max(self._job_count, 1) - self._worker_count

    def try_acquire_core(self) -> bool:
        with self._lock:
            is_acquired = self.idle_count > 0
            self._worker_count += is_acquired
        return is_acquired

    def adjust_counts(self, *, job_delta: int = 0, worker_delta: int = 0) -> None:
        with self._lock:
            self._job_count += job_delta
            self._worker_count += worker_delta


_core_counter, _thread_state = _CoreCounter(), threading.local()
# A thread that waits for its workers releases its core, so the pool has more threads than there are cores.
_executor = ThreadPoolExecutor(8 * CORE_COUNT, "parallel", lambda: setattr(_thread_state, "is_worker", True))
_POLL_INTERVAL_SECONDS = 0.002


@contextmanager
def reserve_core() -> Iterator[None]:
    """Reserve one core for a top-level job. The workers of other jobs pause to free that core."""
    _core_counter.adjust_counts(job_delta=1)
    try:
        yield
    finally:
        _core_counter.adjust_counts(job_delta=-1)


def count_idle_cores() -> int:
    """If the cores are oversubscribed and this thread is a pool worker, it first blocks until one is free."""
    if _core_counter.idle_count < 0 and hasattr(_thread_state, "is_worker"):
        _core_counter.adjust_counts(worker_delta=-1)
        while not _core_counter.try_acquire_core():
            time.sleep(_POLL_INTERVAL_SECONDS)
    return _core_counter.idle_count


def parallel_map(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Map `function` over `items`, in this thread and on any core that becomes idle. Calls may nest."""
    pending_items = deque(enumerate(items))
    results: dict[int, _Result] = {}
    futures: list[Future[None]] = []

    def pop_items() -> Iterator[tuple[int, _Item]]:
        with suppress(IndexError):
            while True:
                yield pending_items.popleft()

    def run_worker() -> None:
        for index, item in pop_items():
            results[index] = function(item)

    try:
        for index, item in pop_items():
            while (
                len(pending_items) > sum(not future.done() for future in futures)
                and _core_counter.try_acquire_core()
            ):
                futures.append(_executor.submit(run_worker))
                futures[-1].add_done_callback(lambda _: _core_counter.adjust_counts(worker_delta=-1))
            results[index] = function(item)
    finally:
        pending_items.clear()
        if started_futures := [future for future in futures if not future.cancel()]:
            _core_counter.adjust_counts(worker_delta=-1)  # This thread releases its core while it waits.
            wait(started_futures)
            _core_counter.adjust_counts(worker_delta=1)
    for future in started_futures:
        future.result()
    return [results[index] for index in range(len(results))]
