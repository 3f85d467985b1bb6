"""Restarts, outages, restores, data corruption and key rotation, with real processes.

tests/unit/agency/lifecycle/test_recovery.py has the combinations of lost and restored parties.
"""

import errno
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from fedid import Reason, Record
from fedid_core import signing
from fedid_core.ckks.circuits import packing
from fedid_core.monitoring.logs import as_fedid_error
from fedid_training.harness.circuit import get_ephemeral_keys
from tests.support.backups import back_up_party, restore_party
from tests.support.cli_runner import run_fedid
from tests.support.disk_inspection import find_files_containing, read_middle_bytes, sample_secret_key
from tests.support.federation import wait_until
from tests.support.people import (
    ANN,
    BEN,
    BIOGRAPHIC_OPTIONS,
    CAI,
    DEE,
    assert_raises_reason,
    delete_records,
    enroll_people,
    generate_people,
    list_matches,
    search_matches,
)

pytestmark = pytest.mark.slow


def check_people(federation):
    """Return whether ANN and BEN verify as the dmv's records "a" and "b", and whether a Search finds CAI."""
    return [*list_matches(federation, "dmv", [("a", ANN), ("b", BEN)]), search_matches(federation, CAI)]


def test_every_party_restarts_and_gives_the_same_answers(federation):
    enroll_people(federation, "dmv", a=ANN, b=BEN)
    enroll_people(federation, "passport", c=CAI)
    delete_records(federation, "dmv", "b")
    federation.stop_parties()
    federation.restart_stopped_parties()
    assert check_people(federation) == [True, False, True]


def assert_calls_fail(federation):
    """Assert that each call fails. A write that took effect later would change `check_people`'s result."""
    with federation.create_client("dmv", timeout=2) as dmv:
        for call in (
            lambda: dmv.search(ANN, **BIOGRAPHIC_OPTIONS),
            lambda: dmv.enroll(Record(id="b", person=BEN)),
            lambda: dmv.delete(["a"]),
        ):
            with assert_raises_reason(Reason.PARTY_UNAVAILABLE, Reason.TIMED_OUT):
                call()


def test_a_matcher_that_is_down_and_then_stale_refuses_until_it_is_refilled(federation, tmp_path):
    enroll_people(federation, "dmv", a=ANN, b=BEN)
    back_up_party(federation, "matcher", tmp_path / "backup.tar")
    delete_records(federation, "dmv", "b")
    enroll_people(federation, "dmv", c=CAI)
    federation.kill_parties("matcher")
    assert_calls_fail(federation)

    federation.kill_parties("dmv")
    restore_party(federation, "matcher", tmp_path / "backup.tar")
    federation.start_parties(["matcher"])
    federation.wait_until_ready()
    with assert_raises_reason(Reason.GALLERY_STALE, Reason.TIMED_OUT):
        search_matches(federation, BEN, "dmv", timeout=7)
    assert "The gallery of dmv can't be searched" in " ".join(federation.get_status().problems)
    federation.restart_stopped_parties()
    assert check_people(federation) == [True, False, True]


def test_a_restored_node_recovers_and_keeps_the_records_of_a_tile_that_the_matcher_lost(federation, tmp_path):
    others = {f"n{index}": person for index, person in enumerate(generate_people(258, seed=1))}
    enroll_people(federation, "dmv", a=ANN, b=BEN, **others)
    back_up_party(federation, "dmv", tmp_path / "backup.tar")
    enroll_people(federation, "dmv", c=CAI)
    delete_records(federation, "dmv", "b")
    restore_party(federation, "dmv", tmp_path / "backup.tar")
    federation.start_parties(["dmv"])
    federation.wait_until_ready()
    assert list_matches(federation, "dmv", [("b", BEN), ("c", CAI)]) == [False, True]
    wait_until(lambda: "fedid recover" in " ".join(federation.get_status().problems))
    with federation.create_client("dmv") as dmv, assert_raises_reason(Reason.NODE_BEHIND):
        dmv.enroll(Record(id="b", person=BEN))

    federation.kill_parties("matcher")
    for path in federation.directory.glob("matcher/data/epochs/*/fused/dmv.1.*"):
        path.unlink()
    federation.start_parties(["matcher"])
    federation.wait_until_ready()
    with federation.create_client("dmv") as dmv:
        recovered = wait_until(dmv.recover)
    assert (recovered.dropped, recovered.missing) == (1, 1)
    assert set(recovered.unconfirmed_ids) == set(list(others)[254:])
    assert federation.list_record_ids("dmv") == {"a", *others}
    wait_until(lambda: "(1 missing, 4 unconfirmed)" in " ".join(federation.get_status().problems))
    enroll_people(federation, "dmv", c=CAI, **others)
    wait_until(lambda: not federation.get_status().problems)
    claims = [("a", ANN), ("b", BEN), ("c", CAI), ("n257", others["n257"])]
    assert list_matches(federation, "dmv", claims) == [True, False, True, True]


def test_a_restored_authority_recovers_writes_and_revocations_from_its_peers(federation, tmp_path):
    enroll_people(federation, "dmv", a=ANN, b=BEN)
    starter_policy = federation.policy_path.read_text()
    federation.policy_path.write_text(starter_policy.replace('"deduplication"', '"loans"'))
    back_up_party(federation, "authority", tmp_path / "backup.tar")
    delete_records(federation, "dmv", "b")
    operator = ("--as", federation.directory / "operator")
    assert run_fedid("revoke", "passport", *operator).exit_code == 0
    try:
        wait_until(lambda: b"passport" in (federation.directory / "matcher/data/federation.pb").read_bytes())
        federation.kill_parties("authority")
        assert_calls_fail(federation)

        shutil.rmtree(federation.directory / "authority/data")
        federation.policy_path.write_text(starter_policy)
        restore_party(federation, "authority", tmp_path / "backup.tar")
        federation.restart_stopped_parties()
        with assert_raises_reason(Reason.AGENCY_REVOKED):
            search_matches(federation, ANN, caller="passport")
        with federation.create_client("bank") as bank, assert_raises_reason(Reason.POLICY_DENIED):
            bank.search(ANN, **BIOGRAPHIC_OPTIONS | {"purpose": "deduplication"})
        enroll_people(federation, "dmv", c=CAI)
        assert check_people(federation) == [True, False, True]
    finally:
        run_fedid("reinstate", "passport", *operator)
    events = {
        json.loads(line)["event"] for line in (federation.directory / "authority/data/audit.jsonl").open()
    }
    assert {"entries_lost", "state_recalled", "gallery_recalled"} <= events


def wait_for_tile_file(federation, agency):
    pattern = f"matcher/data/epochs/*/biographic/{agency}.*.duckdb"
    wait_until(lambda: len(list(federation.directory.glob(pattern))) == 1)
    return next(federation.directory.glob(pattern))


def test_a_tile_corrupted_on_disk_is_uploaded_again(federation):
    enroll_people(federation, "dmv", a=ANN)
    path = wait_for_tile_file(federation, "dmv")
    path.write_bytes(path.read_bytes().replace(read_middle_bytes(path), bytes(48)))
    assert search_matches(federation, ANN, "dmv")
    assert "damaged_tile" in (federation.directory / "matcher/log.jsonl").read_text()


def test_a_tile_under_a_foreign_key_quarantines_its_agency_alone(federation):
    # The restart resets the minimum interval between two integrity checks of one agency.
    federation.kill_parties("authority")
    federation.restart_stopped_parties()
    enroll_people(federation, "dmv", a=ANN)
    enroll_people(federation, "passport", c=CAI)
    federation.kill_parties("passport")
    foreign = packing.encrypt_tile(get_ephemeral_keys()[1], {}, ["biographic_name"]).tobytes()
    with duckdb.connect(wait_for_tile_file(federation, "passport")) as db:
        db.execute("UPDATE ciphertexts SET data = ?, sha256 = ?", [foreign, signing.compute_digest(foreign)])
    shutil.rmtree(next(federation.directory.glob("matcher/data/epochs/*")) / "index", ignore_errors=True)
    federation.kill_parties("matcher")
    federation.start_parties(["matcher"])
    federation.wait_until_ready()

    with assert_raises_reason(Reason.INCONCLUSIVE):
        search_matches(federation, DEE)
    wait_until(lambda: "passport is quarantined" in " ".join(federation.get_status().problems))
    with assert_raises_reason(Reason.GALLERY_QUARANTINED):
        search_matches(federation, DEE)
    assert search_matches(federation, ANN, "dmv", "bank")
    federation.restart_stopped_parties()
    assert check_people(federation) == [True, False, True]


def test_a_rotation_waits_for_an_offline_node_survives_a_crash_and_erases_the_old_epoch(federation):
    enroll_people(federation, "dmv", a=ANN, b=BEN)
    enroll_people(federation, "passport", c=CAI)
    old_tile, old_key, before = (
        read_middle_bytes(wait_for_tile_file(federation, "passport")),
        sample_secret_key(federation),
        federation.get_status(),
    )
    federation.kill_parties("passport")
    assert federation.run_cli("keys", "rotate", "--as", "operator", "--no-wait").returncode == 0
    delete_records(federation, "dmv", "b")
    prepared = federation.get_status().prepared_epoch
    expected_problem = f"Epoch {prepared} is waiting for passport."
    wait_until(lambda: expected_problem in federation.get_status().problems)
    assert federation.get_status().active_epoch == before.active_epoch

    federation.kill_parties("authority")
    with ThreadPoolExecutor(1) as pool:
        restart = pool.submit(federation.restart_stopped_parties)
        wait_until(federation.get_status)
        while not restart.done() or federation.get_status().retiring_epoch:
            assert list_matches(federation, "dmv", [("a", ANN), ("b", BEN)]) == [True, False]
            time.sleep(3)
        restart.result()
    assert federation.get_status().active_epoch == prepared > before.active_epoch
    wait_until(lambda: len(list(federation.directory.glob("*/data/epochs/*"))) == 2)
    assert find_files_containing(federation.directory, old_tile, *old_key) == []
    assert check_people(federation) == [True, False, True]


def test_enospc_is_reported_as_disk_full():
    with pytest.raises(OSError) as raised, open("/dev/full", "wb", buffering=0) as full:  # noqa: PTH123
        full.write(b"tile")
    assert raised.value.errno == errno.ENOSPC
    assert as_fedid_error(raised.value).reason is Reason.DISK_FULL


# Only fedid's modules see the skewed time. gRPC's Python code must agree with its C core, which doesn't.
CLOCK_SKEW_SCRIPT = """
import sys, time
real = time.time
time.time = lambda: real() + 660 * sys._getframe(1).f_globals["__name__"].startswith("fedid")
"""


def test_a_skewed_clock_is_named_in_the_error_and_in_the_status(federation, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(CLOCK_SKEW_SCRIPT)
    federation.kill_parties("matcher")
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
        federation.start_parties(["matcher"])
    try:
        federation.wait_until_ready()
        with assert_raises_reason(Reason.CLOCK_SKEW) as raised:
            search_matches(federation, ANN)
        skew = "The clock of the matcher is 660 seconds ahead"
        assert skew in raised.value.message and skew in federation.run_cli("status", ".").stdout
    finally:
        federation.kill_parties("matcher")
