"""Federations that earlier releases created and used must start on this code with no manual step.

The first release's federation is then migrated to sface. MIGRATION_KILLS=20 runs the long form.
"""

import csv
import json
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from fedid import FedidError, Reason, Record
from fedid.v1.common_pb2 import Receipt
from fedid_authority.policy.config_loader import read_policy
from fedid_cli.demo import sample_people
from fedid_core.pki import party_files
from fedid_core.storage import files
from fedid_models.bundles.bundle import Bundle
from tests.support.backups import restore_party
from tests.support.cli_runner import run_fedid
from tests.support.federation import ProcessFederation, wait_until
from tests.support.gallery_model import TRANSIENT_REASONS, GalleryModel
from tests.support.people import BIOGRAPHIC_OPTIONS, assert_raises_reason, generate_people, list_matches
from tests.support.releases import FIRST_RELEASE, SECOND_RELEASE, run_git

pytestmark = pytest.mark.slow

KILL_COUNT = int(os.environ.get("MIGRATION_KILLS", 3))
LOAD_INTERVAL_SECONDS = 0.5 if KILL_COUNT > 3 else 15
"""Each user's pause between calls. Continuous load makes the migration several times slower."""
PACKAGES = ("protos", "core", "keyauthority", "services", "agencies", "models", "cli")
OPERATOR_OPTIONS = ("--as", "operator")

# The dmv has two tiles, and most of its records have no photo.
EXPORTS = {
    "dmv": [
        *map(sample_people.build_record, (3, 5, 7)),
        *(Record(id=f"T{n}", person=p) for n, p in enumerate(generate_people(260, 9))),
    ],
    "bank": [sample_people.build_record(4)],
}
OMITTED_ID = "P-3002"
VERIFY_OPTIONS = {"agency": "dmv", "id": "D-1003", "purpose": "kyc"}
CLAIMS = [
    (sample_people.build_person(3), True),
    (sample_people.build_person(3, name="Dana Moss"), False),
    (sample_people.build_person(3, name="Katherine Moss"), False),
    (sample_people.build_person(3, date_of_birth="1971-11-02"), False),
    (sample_people.build_person(3, face_number=sample_people.NONMATED_FACE), False),
]
RECHECK_GRANT = """
[[allow]]
callers = ["bank"]
targets = ["dmv"]
operations = ["recheck"]
modes = ["score"]
purposes = ["kyc"]
"""
IMPOSTOR = Record(id="D-1003", person=sample_people.build_person(3, face_number=sample_people.NONMATED_FACE))


def write_export(path, records):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "name", "address", "dob", "photo"])
        for record in records:
            person, photo = record.person, f"{record.id}.jpg" if record.person.photo else ""
            writer.writerow([record.id, person.name, person.address, person.date_of_birth, photo])
            if photo:
                path.with_name(photo).write_bytes(person.photo)


def run_release_driver(directory, *arguments):
    path = os.pathsep.join(str(directory / package) for package in PACKAGES)
    script = shutil.copy(Path(__file__).with_name("release_driver.py"), directory)
    subprocess.run(
        [sys.executable, script, *arguments], cwd=directory, env=os.environ | {"PYTHONPATH": path}, check=True
    )


@contextmanager
def create_released_federation(directory, release, model):
    """Yield a stopped federation that `release` created. Its keys take gigabytes, and are deleted on exit."""
    subprocess.run(["tar", "-x"], input=run_git("archive", release, *PACKAGES), cwd=directory, check=True)
    for agency, records in EXPORTS.items():
        write_export(directory / f"{agency}.csv", records)
    (directory / "selfie.jpg").write_bytes(CLAIMS[0][0].photo)
    (directory / "stranger.jpg").write_bytes(CLAIMS[-1][0].photo)
    try:
        run_release_driver(directory, "make", model)
        assert list(directory.glob("fed/dmv/data.before-restore-*"))
        with ProcessFederation(directory / "fed") as federation:
            yield federation
    finally:
        (directory / "authority.tar").unlink(missing_ok=True)
        for epochs_directory in directory.glob("fed/*/data*/epochs"):
            shutil.rmtree(epochs_directory)


@pytest.fixture
def upgraded(tmp_path):
    with create_released_federation(tmp_path, FIRST_RELEASE, "resnet") as federation:
        restore_party(federation, "dmv", tmp_path / "dmv.tar")
        federation.restart_stopped_parties()
        yield federation


def assert_claims_are_answered(federation):
    claims = [("D-1003", person) for person, _ in CLAIMS]
    assert list_matches(federation, "dmv", claims, mode="score") == [expected for _, expected in CLAIMS]


def assert_data_is_intact(federation):
    """Assert that all records and checks are intact, and that a false family name doesn't verify.

    The earlier release accepted that name for the same record.
    """
    with federation.create_client("dmv") as dmv, federation.create_client("bank") as bank:
        assert {record.id for record in dmv.list_records()} == {record.id for record in EXPORTS["dmv"]}
        assert len(list(dmv.list_checks(0))) == 2
        assert bank.search(sample_people.build_person(3), purpose="kyc")
        assert_claims_are_answered(federation)
        with assert_raises_reason(Reason.FACE_CHANGED):
            dmv.enroll(IMPOSTOR)
    assert not list(federation.directory.glob("*/data.before-restore-*"))


def assert_a_released_record_takes_a_status(federation):
    with federation.create_client("dmv") as dmv, federation.create_client("bank") as bank:
        result = bank.verify(CLAIMS[0][0], agency="dmv", document_number="d 1003", purpose="kyc")
        assert result.match
        dmv.update_status("D-1003", status="deceased")
        assert [row.record_status for row in bank.recheck([result], purpose="kyc")] == ["deceased"]
        dmv.update_status("D-1003", status="valid")


def verify_released_evidence(federation, directory):
    """Check the release's idempotency key and audit checkpoint, and return the report on its receipt."""
    with federation.create_client("bank") as bank:
        repeated = bank.search(sample_people.build_person(3), purpose="kyc", idempotency_key="before")
    assert repeated.receipt_id == (directory / "receipt-id").read_text()
    key, log = ("--key", federation.directory / "authority.pub"), directory / "new.jsonl"
    assert run_fedid("audit", "export", log, "--as", federation.directory / "operator").exit_code == 0
    result = run_fedid("audit", "verify", log, *key, "--checkpoint", directory / "old.jsonl.checkpoint")
    assert result.exit_code == 0, result.stderr
    return run_fedid("receipt", "verify", directory / "answer.json", *key, "--json").json


def test_the_second_releases_data_is_intact_and_its_custom_rules_are_upgraded(tmp_path):
    with create_released_federation(tmp_path, SECOND_RELEASE, "sface") as federation:
        # The authority moves to a new host, which has the starter policy.
        expected_policy = read_policy(federation.policy_path)
        shutil.rmtree(federation.directory / "authority/data")
        federation.policy_path.write_bytes(
            party_files.render_policy(party_files.STARTER_POLICY_TEMPLATE, federation.agencies)
        )
        restore_party(federation, "authority", tmp_path / "authority.tar")
        assert read_policy(federation.policy_path) == expected_policy
        federation.restart_stopped_parties()
        assert_data_is_intact(federation)
        assert verify_released_evidence(federation, tmp_path)["match"]
        run_release_driver(tmp_path, "call")
        policy = federation.policy_path.read_text()
        federation.policy_path.write_text(policy + RECHECK_GRANT)
        assert_a_released_record_takes_a_status(federation)

        path = federation.directory / "bundle/rules.json"
        custom = json.loads(path.read_text())
        custom["modes"]["score"]["search"].pop()
        files.write_file(path, json.dumps(custom).encode())
        (problem,) = federation.get_status().problems
        with federation.create_client("bank") as bank:
            assert bank.search(sample_people.build_person(3), purpose="kyc")
            with assert_raises_reason(Reason.RULE_MISSING) as raised:
                bank.verify(CLAIMS[0][0], **VERIFY_OPTIONS)
            assert "fedid rules upgrade" in problem and "fedid rules upgrade" in raised.value.message
            assert run_fedid("rules", "upgrade", path).exit_code == 0 and not federation.get_status().problems
            assert wait_until(lambda: bank.verify(CLAIMS[0][0], **VERIFY_OPTIONS))
            assert not bank.verify(sample_people.build_person(3, name="Katherine Moss"), **VERIFY_OPTIONS)


class ClaimVerifier:
    """Verifies true and false claims against one record with a photo. The results must never change."""

    def __init__(self, federation):
        self.client, self.operation_counts = federation.create_client("bank", timeout=60), Counter()

    def run_random_operation(self):
        person, expected = CLAIMS[self.operation_counts["verify with a photo"] % len(CLAIMS)]
        try:
            assert self.client.verify(person, **VERIFY_OPTIONS).match == expected
            self.operation_counts["verify with a photo"] += 1
        except FedidError as error:
            assert error.reason in TRANSIENT_REASONS, error
            self.operation_counts["failed"] += 1


@contextmanager
def run_background_load(users):
    stop_event = threading.Event()

    def run_operations(user):
        user.run_random_operation()
        while not stop_event.wait(LOAD_INTERVAL_SECONDS):
            user.run_random_operation()

    with ThreadPoolExecutor(len(users)) as pool:
        workers = [pool.submit(run_operations, user) for user in users]
        try:
            yield
        finally:
            stop_event.set()
        for worker in workers:
            worker.result()


class PartyKiller:
    def __init__(self, federation):
        self.federation, self.rng, self.kill_counts = federation, random.Random(0), Counter()

    def kill_during(self, job, *first_parties, kill_count=1):
        """Kill and restart `kill_count` parties while `job` is retried until it succeeds."""
        federation = self.federation
        target_parties = [*first_parties, *self.rng.choices(federation.parties, k=kill_count)][:kill_count]
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(wait_until, job, 300)
            for party in target_parties:
                time.sleep(self.rng.uniform(0.3, 2))
                federation.kill_parties(party)
                federation.start_parties([party])
                federation.wait_until_ready()
                self.kill_counts[party] += 1
            future.result()


def build_cli_condition(federation, *arguments):
    return lambda: federation.run_cli(*arguments).returncode == 0


def count_missing_records(federation):
    agencies = json.loads(federation.run_cli("status", ".", "--json").stdout)["agencies"]
    return {name: agency_status["records_missing"] for name, agency_status in agencies.items()}


def run_migration(federation, directory, killer):
    """Migrate, with a third of the kills after the start, a third in enrollment and a third in activation."""
    third = KILL_COUNT // 3
    killer.kill_during(
        build_cli_condition(federation, "enroll", "--as", "bank", "../bank.csv"),
        "authority",
        kill_count=third,
    )
    if KILL_COUNT > 3:
        wait_until(build_cli_condition(federation, "keys", "rotate", *OPERATOR_OPTIONS, "--no-wait"))
    export, parts = (
        [record for record in EXPORTS["dmv"] if record.id != OMITTED_ID],
        max(1, KILL_COUNT - 2 * third),
    )
    for part in range(parts):
        write_export(directory / "part.csv", export[part::parts])
        target_parties = ["dmv"] if part == 0 else []
        killer.kill_during(
            build_cli_condition(federation, "enroll", "--as", "dmv", "../part.csv"), *target_parties
        )

    federation.restart_stopped_parties()
    wait_until(lambda: count_missing_records(federation) == {"dmv": 1, "bank": 0})
    assert federation.run_cli("migrate", "missing", "--as", "dmv").stdout == f"{OMITTED_ID}\n"
    wait_until(
        lambda: "--drop-missing 1" in federation.run_cli("migrate", "activate", *OPERATOR_OPTIONS).stderr
    )
    with federation.create_client("bank") as bank:
        assert bank.verify(
            sample_people.build_person(7, photo_kind=sample_people.STANDING_PHOTO),
            agency="dmv",
            id=OMITTED_ID,
            purpose="kyc",
        )
    activate = ("migrate", "activate", *OPERATOR_OPTIONS, "--drop-missing", 1)
    killer.kill_during(
        build_cli_condition(federation, *activate), "matcher", "dmv", "authority", kill_count=third
    )


def test_the_first_releases_data_is_intact_and_migrates_under_load_and_kills(upgraded, tmp_path):
    assert_data_is_intact(upgraded)
    dmv, bank = upgraded.create_client("dmv"), upgraded.create_client("bank")
    cases = list(dmv.list_cases())

    assert upgraded.run_cli("migrate", "start", "sface", *OPERATOR_OPTIONS).returncode == 0
    models = [GalleryModel(upgraded, agency, seed) for seed, agency in enumerate(upgraded.agencies)]
    for model in models:  # In the short form, the random load may enroll no record.
        model.enroll_record("id0", model.candidates["id0"][0])
    users, killer = [*models, ClaimVerifier(upgraded)], PartyKiller(upgraded)
    with run_background_load(users):
        run_migration(upgraded, tmp_path, killer)
    upgraded.restart_stopped_parties()
    counts = sum((user.operation_counts for user in users), Counter())
    print(f"Kills: {dict(killer.kill_counts)}. Calls: {dict(counts)}")
    assert killer.kill_counts.total() == KILL_COUNT and counts["verify with a photo"]

    # Only the record that the operator agreed to drop is lost.
    assert_claims_are_answered(upgraded)
    priya = bank.verify(
        sample_people.build_person(4, photo_kind=sample_people.STANDING_PHOTO),
        agency="bank",
        id="B-2001",
        purpose="kyc",
    )
    assert (
        priya
        and Receipt.FromString(priya.receipt.payload).rules_digest
        == Bundle.from_name_or_path("sface").rules.digest
    )
    assert bank.search(EXPORTS["dmv"][-1].person, **BIOGRAPHIC_OPTIONS)
    assert not bank.verify(
        sample_people.build_person(7, photo_kind=sample_people.STANDING_PHOTO),
        agency="dmv",
        id=OMITTED_ID,
        purpose="kyc",
    )
    for model in models:
        store = upgraded.load_store(model.agency)
        ids = {store.get_metadata(location).id for location in store.location_by_key.values()}
        assert ids - model.possible_values.keys() == {record.id for record in EXPORTS[model.agency]} - {
            OMITTED_ID
        }
        assert {digest for tile in store.encoded_lanes.values() for digest in tile} == {
            Bundle.from_name_or_path("sface").digest
        }
        for id_, possible in model.possible_values.items():
            assert (id_ in ids) in {person is not None for person in possible}
        model.verify_all_candidates()
    # Only the new epoch remains, at the authority and at the matcher.
    wait_until(lambda: len(list(upgraded.directory.glob("*/data/epochs/*"))) == 2)
    with assert_raises_reason(Reason.FACE_CHANGED):
        dmv.enroll(IMPOSTOR)
    assert list(dmv.list_cases()) == cases and len(cases) == 1
    run_release_driver(tmp_path, "call")
    receipt = verify_released_evidence(upgraded, tmp_path)
    assert receipt["match"] and receipt["binds"].startswith("nobody")
