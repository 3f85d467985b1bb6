"""The order in which the matcher schedules jobs."""

import threading

from fedid_matcher.scheduling.scheduler import CheckScheduler, FairQueue
from tests.support.federation import wait_until


def test_agencies_are_scheduled_round_robin():
    queue, order, threads = FairQueue(), [], []

    def run_job(agency, job_number):
        with queue.acquire_lock(agency):
            order.append(f"{agency}{job_number}")

    with queue.acquire_lock("bank"):
        for arguments in [("bank", 1), ("bank", 2), ("bank", 3), ("dmv", 1), ("dmv", 2), ("passport", 1)]:
            threads.append(threading.Thread(target=run_job, args=arguments))
            threads[-1].start()
            wait_until(lambda: len(queue._pending_jobs) == len(threads))
    for thread in threads:
        thread.join()
    assert order == ["dmv1", "passport1", "bank1", "dmv2", "bank2", "bank3"]


def test_verify_runs_during_a_long_job():
    scheduler, done = CheckScheduler(8), threading.Event()

    def run_verify():
        with scheduler.verify_queue.acquire_lock("dmv"):
            done.set()

    with scheduler.long_job_queue.acquire_lock("bank"):
        threading.Thread(target=run_verify, daemon=True).start()
        assert done.wait(30)
