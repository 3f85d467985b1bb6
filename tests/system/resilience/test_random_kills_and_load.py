"""Random kills and concurrent clients. Results are compared with an in-memory model of the galleries.

The defaults are the short forms of these tests. docs/contributing.md has the settings for the long forms.
"""

import os
import random
import threading
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tomli

from fedid import FedidError, Reason
from tests.support.federation import wait_until
from tests.support.gallery_model import PEOPLE, GalleryModel
from tests.support.people import BIOGRAPHIC_OPTIONS, enroll_people

KILL_COUNT = int(os.environ.get("FAULT_KILLS", 3))
LOAD_SECONDS = int(os.environ.get("LOAD_SECONDS", 20))

pytestmark = pytest.mark.slow


def test_random_kills_lose_no_write_and_change_no_answer(federation):
    federation.policy_path.write_text(
        federation.policy_path.read_text().replace("record = 100", "record = 100000")
    )
    models = [GalleryModel(federation, agency, seed) for seed, agency in enumerate(federation.agencies)]
    rng, stop_event, first_epoch = random.Random(0), threading.Event(), federation.get_status().active_epoch

    def run_operations(model):
        while not stop_event.is_set():
            model.run_random_operation()

    with ThreadPoolExecutor(len(models)) as pool:
        workers = [pool.submit(run_operations, model) for model in models]
        try:
            for kill_index in range(KILL_COUNT):
                if kill_index % 25 == 2:
                    wait_until(
                        lambda: (
                            federation.run_cli("keys", "rotate", "--as", "operator", "--no-wait").returncode
                            == 0
                        )
                    )
                time.sleep(rng.uniform(0, 2.5))
                party = rng.choice(federation.parties)
                federation.kill_parties(party)
                federation.start_parties([party])
                federation.wait_until_ready()
                if any(worker.done() for worker in workers):
                    break
        finally:
            stop_event.set()
        for worker in workers:
            worker.result()

    federation.restart_stopped_parties()
    wait_until(lambda: federation.get_status().active_epoch > first_epoch)
    wait_until(lambda: not federation.get_status().retiring_epoch)
    for model in models:
        model.verify_all_candidates()
    counts = sum((model.operation_counts for model in models), Counter())
    print(f"{KILL_COUNT} kills: {dict(counts)}")
    assert counts["enroll_record"] and counts["verify_record"] + counts["search_gallery"]


def read_memory_megabytes(pid):
    """Return the anonymous resident memory of `pid`, which the kernel can't reclaim."""
    line = next(
        line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("RssAnon")
    )
    return int(line.split()[1]) / 1024


def test_twenty_clients_get_correct_results_while_health_checks_respond(federation):
    for number, agency in enumerate(federation.agencies):
        enroll_people(federation, agency, **{f"id{n}": PEOPLE[n] for n in range(number, 12, 3)})
    settings = [
        tomli.loads((federation.directory / party / "config.toml").read_text())
        for party in federation.parties
    ]
    deadline, memory_samples = time.monotonic() + LOAD_SECONDS, []

    def check_person(client, number, is_search):
        if is_search:
            return client.search(PEOPLE[number], **BIOGRAPHIC_OPTIONS).match
        agency = federation.agencies[number % 3]
        return client.verify(PEOPLE[number], agency=agency, id=f"id{number % 12}", **BIOGRAPHIC_OPTIONS).match

    def run_client(seed):
        """Run checks until the deadline. A tenth of the clients search, and the others verify."""
        rng, counts = random.Random(seed), Counter()
        while time.monotonic() < deadline:
            number = rng.randrange(len(PEOPLE))
            try:
                with federation.create_client(federation.agencies[seed % 3]) as client:
                    assert check_person(client, number, is_search=seed % 10 == 0) == (number < 12)
                counts["answered"] += 1
            except FedidError as error:
                assert error.reason is Reason.OVERLOADED
                counts["refused"] += 1
        return counts

    with ThreadPoolExecutor(20) as pool:
        clients = pool.map(run_client, range(20))
        while time.monotonic() < deadline:
            for party_settings in settings:
                assert (
                    urllib.request.urlopen(
                        f"http://{party_settings['health_listen']}/readyz", timeout=3
                    ).status
                    == 200
                )
            memory_samples.append(sum(map(read_memory_megabytes, federation.pids.values())))
            time.sleep(0.5)
        counts = sum(clients, Counter())
    third_quarter_peak, last_quarter_peak = (
        max(memory_samples[len(memory_samples) * n // 4 : len(memory_samples) * (n + 1) // 4]) for n in (2, 3)
    )
    print(f"{dict(counts)}; peak MB in quarters 3 and 4: {third_quarter_peak:.0f}, {last_quarter_peak:.0f}")
    assert counts["answered"] >= 20 and last_quarter_peak < 1.1 * third_quarter_peak
