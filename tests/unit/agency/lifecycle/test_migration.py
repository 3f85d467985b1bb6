"""Migrations from sface to resnet."""

import io

import pytest
from PIL import Image

from fedid import EnrollOutcome, FedidError, Person, Reason, Record
from fedid_agency.encoding.bundle_registry import BundleRegistry
from fedid_authority.trust.snapshot import get_node_identity
from fedid_cli.demo import sample_people
from fedid_core import limits
from fedid_models.bundles.bundle import Bundle
from tests.support.federation import wait_until
from tests.support.people import ANN, BEN, CAI, assert_raises_reason, enroll_people, search_matches

OLD_ENCODER, NEW_ENCODER = (Bundle.from_name_or_path(name).digest for name in ("sface", "resnet"))


def run_migrate(simulator, *arguments):
    result = simulator.run_cli("migrate", *arguments, as_party="operator")
    assert result.exit_code == 0, result.stderr
    return result


def count_templates(simulator):
    return dict(simulator.authority.registry.get_gallery("dmv").records_by_encoder)


def count_epoch_directories(simulator):
    return len(list(simulator.directory.glob("*/data/epochs/*")))


@pytest.fixture
def migrating(simulator):
    """The dmv has the records ann and ben, and only ann has the new templates."""
    enroll_people(simulator, "dmv", ann=ANN, ben=BEN)
    run_migrate(simulator, "start", "resnet")
    simulator.advance_clock(3)
    enroll_people(simulator, "dmv", ann=ANN)
    return simulator


def approve_while_blocked(simulator):
    """Approve dropping one record just before the bank's node times out, which blocks the activation."""
    simulator.kill_parties("bank")
    last_heartbeat_age = (
        simulator.authority.take_snapshot().heartbeat_records[get_node_identity("bank")].age_seconds
    )
    simulator.advance_clock(limits.OFFLINE_TIMEOUT_SECONDS - last_heartbeat_age - 0.001)
    run_migrate(simulator, "activate", "--drop-missing", 1, "--no-wait")
    simulator.clock.now += 0.002


def test_writes_go_to_both_bundles_and_abandoning_erases_the_new_templates(simulator):
    image = Image.open(io.BytesIO(sample_people.read_photo(3, sample_people.PORTRAIT_PHOTO)))
    png = io.BytesIO()
    image.thumbnail((90, 90))
    image.save(png, "PNG")
    too_small_for_resnet = Person(name="Katherine Lindqvist", photo=png.getvalue())
    enroll_people(simulator, "dmv", ann=ANN, ben=BEN, small=too_small_for_resnet)
    run_migrate(simulator, "start", "resnet")
    records = [Record(id="ann", person=ANN), Record(id="cai", person=CAI)]
    records.append(Record(id="small", person=too_small_for_resnet))
    with simulator.create_client("dmv") as dmv:
        assert [response.migrated for response in dmv.bulk_enroll(records[:1], dry_run=True)] == [True]
        assert count_templates(simulator) == {OLD_ENCODER: 3}
        assert [response.migrated for response in dmv.bulk_enroll(records)] == [True, False, False]
        with assert_raises_reason(Reason.FACE_TOO_SMALL) as refusal:
            dmv.enroll(Record(id="another", person=too_small_for_resnet))
        assert "migrating to" in refusal.value.message
        assert [record.id for record in dmv.list_records() if record.awaits_migration] == ["ben", "small"]
    assert count_templates(simulator) == {OLD_ENCODER: 4, NEW_ENCODER: 2}
    wait_until(lambda: count_epoch_directories(simulator) == 4)
    run_migrate(simulator, "abandon")
    assert count_templates(simulator) == {OLD_ENCODER: 4} and search_matches(simulator, BEN)
    wait_until(lambda: count_epoch_directories(simulator) == 2)


def test_an_activation_drops_only_the_confirmed_count(migrating):
    refusal = migrating.run_cli("migrate", "activate", as_party="operator")
    assert refusal.exit_code == 2 and "--drop-missing 1" in refusal.stderr
    run_migrate(migrating, "activate", "--drop-missing", 1)
    assert migrating.list_record_ids("dmv") == {"ann"} and count_templates(migrating) == {NEW_ENCODER: 1}
    assert [search_matches(migrating, person) for person in (ANN, BEN)] == [True, False]
    assert not migrating.get_status().problems


def test_an_approval_without_an_activation_deletes_nothing(migrating):
    approve_while_blocked(migrating)
    migrating.advance_clock(4)
    assert migrating.get_status().migrating_to and migrating.list_record_ids("dmv") == {"ann", "ben"}
    run_migrate(migrating, "abandon")
    migrating.restart_stopped_parties()
    assert search_matches(migrating, BEN)


def test_a_record_that_lacks_templates_since_the_approval_blocks_the_activation(migrating, monkeypatch):
    approve_while_blocked(migrating)
    enroll_people(migrating, "dmv", ben=BEN)
    with monkeypatch.context() as patch:
        patch.setattr(BundleRegistry, "load_migration_pool", lambda *_: None)
        enroll_people(migrating, "dmv", cai=CAI)
    migrating.start_parties()
    migrating.advance_clock(4)
    assert "The activation of resnet is waiting for dmv." in migrating.get_status().problems
    enroll_people(migrating, "dmv", cai=CAI)
    wait_until(lambda: migrating.get_status().migrated_to)
    assert migrating.list_record_ids("dmv") == {"ann", "ben", "cai"}


def test_between_the_activation_and_the_drop_no_answer_is_false_and_no_write_is_lost(migrating):
    run_migrate(migrating, "activate", "--drop-missing", 1, "--no-wait")
    migrating.kill_parties("dmv")
    wait_until(lambda: migrating.get_status().migrated_to)
    migrating.advance_clock(2)
    with assert_raises_reason(Reason.GALLERY_STALE):
        search_matches(migrating, ANN)
    migrating.start_parties()
    with migrating.create_client("dmv") as dmv:
        assert dmv.enroll(Record(id="ben", person=BEN)) == EnrollOutcome.ENROLL_OUTCOME_UPDATED
    migrating.restart_stopped_parties()
    assert [search_matches(migrating, person) for person in (ANN, BEN)] == [True, True]


def test_a_dropped_record_keeps_its_cases(simulator):
    enroll_people(simulator, "dmv", ann=ANN, again=ANN)
    simulator.run_cli("duplicates", as_party="dmv")
    run_migrate(simulator, "start", "resnet")
    simulator.advance_clock(3)
    run_migrate(simulator, "activate", "--drop-missing", 2)
    with simulator.create_client("dmv") as dmv:
        assert simulator.list_record_ids("dmv") == set()
        assert [case.ids for case in dmv.list_cases()] == [["again", "ann"]]
        dmv.delete(["again"])
        assert not dmv.get_case(1).ids


@pytest.mark.parametrize("party", ["authority", "matcher", "dmv"])
@pytest.mark.parametrize("delay_seconds", [0, 1.2])
def test_an_activation_resumes_after_a_kill(migrating, party, delay_seconds):
    run_migrate(migrating, "activate", "--drop-missing", 1, "--no-wait")
    migrating.advance_clock(delay_seconds)
    migrating.kill_parties(party)
    migrating.start_parties()
    for _ in range(4):
        migrating.advance_clock(0.3)
        try:
            assert search_matches(migrating, ANN)
        except FedidError as error:
            assert error.retryable
    migrating.restart_stopped_parties()
    assert migrating.get_status().migrated_to == "resnet" and count_templates(migrating) == {NEW_ENCODER: 1}
