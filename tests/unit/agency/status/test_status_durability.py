"""Statuses and numbers across restarts, restores, rotations, migrations, upgrades and deletions."""

import pytest

from fedid import Reason
from fedid_agency.gallery import status_format
from fedid_agency.gallery.status_store import StatusStore
from fedid_agency.gallery.writer import GalleryWriter
from fedid_cli.demo import sample_people
from fedid_core import wire
from fedid_core.storage import files
from fedid_core.storage.secret import RootSecret
from tests.support.disk_inspection import find_files_containing, read_middle_bytes
from tests.support.federation import wait_until
from tests.support.people import ANN, BEN, CAI, assert_raises_reason, delete_records, enroll_people
from tests.support.record_statuses import build_record, enroll_records, recheck_results, verify_person

PEOPLE = {"a": ANN, "b": BEN, "c": CAI}
EXPECTED_STATUSES = ["valid", "deceased", "fraud"]


def confirm_fraud(simulator):
    """Confirm the case of a number that a and c share, with c as the fraudulent record."""
    enroll_records(simulator, build_record("c", numbers=["NA", "NC"]))
    with simulator.create_client("dmv") as dmv:
        (case,) = dmv.list_cases()
        dmv.close_case(case.number, decision="confirmed", by="Investigator", fraudulent_ids=["c"])
    return case.number


def change_statuses(simulator):
    enroll_records(simulator, build_record("b", date_of_death="2020-01-01", numbers=["NB"]))
    return confirm_fraud(simulator)


@pytest.fixture
def results(simulator):
    """The bank's matching Verifies of a, b and c. Only a has a number yet."""
    enroll_records(
        simulator, build_record("a", ANN, numbers=["NA"]), build_record("b", BEN), build_record("c", CAI)
    )
    return [verify_person(simulator, person, id=record_id) for record_id, person in PEOPLE.items()]


def assert_statuses_are_current(simulator, results):
    assert recheck_results(simulator, *results) == EXPECTED_STATUSES
    assert [
        verify_person(simulator, person, document_number=f"N{record_id}").record_status
        for record_id, person in PEOPLE.items()
    ] == EXPECTED_STATUSES


def assert_checks_are_refused(simulator, results):
    with assert_raises_reason(Reason.GALLERY_STALE):
        verify_person(simulator, BEN, id="b")
    with assert_raises_reason(Reason.GALLERY_STALE):
        recheck_results(simulator, *results)


def recover_node(simulator, **options):
    simulator.start_parties()
    simulator.advance_clock(3)
    with simulator.create_client("dmv") as dmv:
        return dmv.recover(**options)


def run_operator_command(simulator, *arguments):
    result = simulator.run_cli(*arguments, as_party="operator")
    assert result.exit_code == 0, result.stderr


def test_no_sync_removes_a_fraud_flag_but_reopening_its_case_does(simulator, results):
    case_number = change_statuses(simulator)
    enroll_records(simulator, build_record("c", CAI, "valid", expires="", date_of_death=""))
    assert_statuses_are_current(simulator, results)
    with simulator.create_client("dmv") as dmv:
        dmv.reopen_case(case_number)
    assert verify_person(simulator, CAI, id="c").match


def test_statuses_survive_kills_and_the_loss_or_restore_of_the_other_parties(simulator, results):
    snapshots = {party: simulator.back_up_party(party) for party in ("matcher", "authority")}
    change_statuses(simulator)
    simulator.kill_parties(*simulator.parties)
    simulator.restart_stopped_parties()
    assert_statuses_are_current(simulator, results)
    for party, snapshot in (*snapshots.items(), ("matcher", None), ("dmv", simulator.back_up_party("dmv"))):
        simulator.restore_party(party, snapshot)
        simulator.restart_stopped_parties()
        assert_statuses_are_current(simulator, results)


def test_a_restored_node_recovers_the_statuses_that_changed_since_its_backup(simulator, results):
    snapshot = simulator.back_up_party("dmv")
    change_statuses(simulator)
    simulator.restore_party("dmv", snapshot)
    simulator.start_parties()
    simulator.advance_clock(3)
    assert_statuses_are_current(simulator, results)
    response = recover_node(simulator)
    assert (response.dropped, response.missing, response.unconfirmed) == (0, 0, 0)
    simulator.advance_clock(3)
    assert_statuses_are_current(simulator, results)


def test_a_node_that_lost_its_disk_recovers_the_statuses_that_its_export_lacks(simulator, results):
    change_statuses(simulator)
    simulator.restore_party("dmv")
    assert recover_node(simulator).missing == 3
    enroll_people(simulator, "dmv", a=ANN)
    simulator.kill_parties("dmv")
    simulator.start_parties()
    simulator.advance_clock(3)
    assert_checks_are_refused(simulator, results)
    enroll_people(simulator, "dmv", **PEOPLE)
    assert_statuses_are_current(simulator, results)
    assert not (simulator.directory / "dmv/data/retained_statuses.sealed").exists()


@pytest.mark.parametrize("lost_files", ["epochs", "epochs/*/status*/*"])
def test_an_outdated_status_is_not_served_if_the_matcher_lost_its_copy(simulator, results, lost_files):
    snapshot = simulator.back_up_party("dmv")
    enroll_records(simulator, build_record("b", status="deceased"))
    simulator.restore_party("dmv", snapshot)
    simulator.kill_parties("matcher")
    paths = list(simulator.directory.glob(f"matcher/data/{lost_files}"))
    assert paths
    for path in paths:
        files.remove_path(path)
    recover_node(simulator)
    enroll_people(simulator, "dmv", **PEOPLE)
    simulator.advance_clock(3)
    assert_checks_are_refused(simulator, results)
    enroll_records(simulator, build_record("b", status="deceased"))
    simulator.restart_stopped_parties()
    assert recheck_results(simulator, *results) == ["valid", "deceased", "valid"]


def test_statuses_survive_a_rotation(simulator, results):
    change_statuses(simulator)
    key_tag = wire.get_active_epoch(simulator.authority.registry.state).key_tag
    run_operator_command(simulator, "keys", "rotate")
    assert wire.get_active_epoch(simulator.authority.registry.state).key_tag != key_tag
    simulator.restart_stopped_parties()
    assert_statuses_are_current(simulator, results)


def test_statuses_survive_a_migration_even_if_it_drops_their_records(simulator, results):
    run_operator_command(simulator, "migrate", "start", "resnet")
    simulator.advance_clock(3)
    enroll_people(simulator, "dmv", a=ANN, b=BEN)
    change_statuses(simulator)
    simulator.advance_clock(3)
    run_operator_command(simulator, "migrate", "activate", "--drop-missing", 1)
    wait_until(lambda: simulator.list_record_ids("dmv") == {"a", "b"} and not simulator.get_status().problems)
    assert recheck_results(simulator, *results) == ["valid", "deceased", "not_found"]
    enroll_people(simulator, "dmv", c=CAI)
    assert recheck_results(simulator, *results) == EXPECTED_STATUSES
    # The resnet bundle has no findings, and verifies only faces.
    enroll_people(simulator, "dmv", a=sample_people.build_record(3).person)
    assert verify_person(
        simulator, sample_people.build_person(3), document_number="NA", mode="face", findings=False
    )


def test_a_tile_without_a_status_table_gets_one_in_the_background(simulator, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(GalleryWriter, "_stage_status_tables", lambda *_: ())
        enroll_people(simulator, "dmv", **{"A-1": ANN})
    result = verify_person(simulator, ANN, id="A-1")
    assert result.record_status == "valid" and not list(simulator.directory.glob("dmv/data/statuses/*"))
    simulator.advance_clock(1)
    assert verify_person(simulator, ANN, document_number="a1").match
    assert recheck_results(simulator, result) == ["valid"]


def test_a_delete_erases_the_status_and_the_numbers(simulator, results):
    change_statuses(simulator)
    data_directory = simulator.directory / "dmv/data"
    (old_path,) = data_directory.glob("statuses/*")
    old_bytes = read_middle_bytes(old_path)
    assert len(find_files_containing(simulator.directory, old_bytes)) == 2
    delete_records(simulator, "dmv", "b", "c")
    simulator.advance_clock(1)
    assert not find_files_containing(simulator.directory, old_bytes)
    (path,) = data_directory.glob("statuses/*")
    status_store = StatusStore(data_directory, RootSecret(simulator.directory / "dmv/secret"))
    assert status_store.unseal_table(0, path.suffix[1:], path.read_bytes()).keys() == {0}
    enroll_people(simulator, "dmv", **PEOPLE)
    assert verify_person(simulator, BEN, id="b") and verify_person(simulator, CAI, id="c")
    assert not verify_person(simulator, BEN, document_number="NB")
    delete_records(simulator, "dmv", *PEOPLE)
    assert not list(data_directory.glob("statuses/*"))


def test_a_delete_erases_the_retained_status_of_a_missing_record(simulator, results):
    change_statuses(simulator)
    simulator.restore_party("dmv")
    recover_node(simulator)
    with simulator.create_client("dmv") as dmv:
        dmv.delete(list(PEOPLE))
    assert not (simulator.directory / "dmv/data/retained_statuses.sealed").exists()
    enroll_people(simulator, "dmv", b=BEN)
    assert verify_person(simulator, BEN, id="b").match


def test_a_newer_status_format_is_refused():
    with assert_raises_reason(Reason.FORMAT_TOO_NEW):
        list(status_format.parse_statuses(bytes([status_format.FORMAT_VERSION + 1]), "table"))
