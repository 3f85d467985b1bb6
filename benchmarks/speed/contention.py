"""Times the bank's Verify calls on an idle federation, and during another agency's searches and updates."""

import statistics
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

from benchmarks.speed.federation import BenchmarkFederation, Measurements, time_call
from fedid import Record
from fedid_core.slot_layout import LANE_COUNT

_VERIFY_COUNT = 45
_SEARCHES_IN_FLIGHT = 2


def _repeat_until_stopped(call: Callable[[], object], stop_event: threading.Event) -> int:
    """Repeat `call` until `stop_event` is set, and return the number of calls."""
    call_count = 0
    while not stop_event.is_set():
        time_call(call, True)
        call_count += 1
    return call_count


def measure_contention(federation: BenchmarkFederation) -> Measurements:
    stop = threading.Event()
    # Each update changes a different tile, so the index is always out of date.
    ids = federation.list_record_ids("passport")
    updates = (
        Record(id=str(ids[n % len(ids)]), person=federation.customer_probe)
        for n in count(step=LANE_COUNT + 1)
    )
    with (
        federation.create_client("bank") as bank,
        federation.create_client("passport") as passport,
        ThreadPoolExecutor() as executor,
    ):
        verify = partial(bank.verify, federation.genuine_probe, agency="dmv", id="0", purpose="kyc")
        search = partial(passport.search, federation.genuine_probe, purpose="kyc")
        idle = statistics.median(time_call(verify, True) for _ in range(_VERIFY_COUNT // 3))
        search_futures = [
            executor.submit(_repeat_until_stopped, search, stop) for _ in range(_SEARCHES_IN_FLIGHT)
        ]
        update_future = executor.submit(
            _repeat_until_stopped, lambda: passport.enroll(next(updates), allow_face_change=True), stop
        )
        try:
            stop.wait(2)
            busy = [time_call(verify, True) for _ in range(_VERIFY_COUNT)]
        finally:
            stop.set()
    return {
        "Verify under load: median, times idle": statistics.median(busy) / idle,
        "Verify under load: worst, times idle": max(busy) / idle,
        "Searches meanwhile": sum(future.result() for future in search_futures),
        "Updates meanwhile": update_future.result(),
    }
