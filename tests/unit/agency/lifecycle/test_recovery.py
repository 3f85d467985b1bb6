"""Outages and disk losses of each party and pair of parties, recovered as docs/operations.md describes."""

import itertools
import json

import pytest

from fedid import FedidError, Reason, Record
from fedid_agency.gallery.recovery_state import RecoveryState, RecoveryStateFile
from fedid_core.storage.secret import RootSecret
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
    search_matches,
)

pytestmark = pytest.mark.slow

FAILURE_SCENARIOS = [
    dict(zip(parties, failure_modes, strict=True))
    for party_count in (1, 2)
    for parties in itertools.combinations(("authority", "matcher", "dmv"), party_count)
    for failure_modes in itertools.product(("lost", "restored"), repeat=party_count)
] + [{"dmv": "restored", "passport": "lost"}]
EXPORTS = {"dmv": {"a": ANN, "c": CAI}, "passport": {"d": DEE}}


def assert_no_false_answer(federation):
    """Each check either fails with a retryable error, or is correct."""
    expected_matches = [("dmv", ANN, True), ("dmv", BEN, False), ("dmv", CAI, True), ("passport", DEE, True)]
    for agency, person, is_expected in expected_matches:
        try:
            assert search_matches(federation, person, agency) == is_expected
        except FedidError as error:
            assert error.retryable


def search_all_people(federation):
    return [search_matches(federation, person) for person in (ANN, BEN, CAI, DEE)]


def recover_gallery(federation, agency="dmv", **options):
    with federation.create_client(agency) as client:
        return wait_until(lambda: client.recover(**options))


def lose_disk_and_recover(simulator, *other_lost_parties):
    for party in ("dmv", *other_lost_parties):
        simulator.restore_party(party)
    simulator.start_parties()
    simulator.advance_clock(3)
    return recover_gallery(simulator)


def assert_checks_are_refused(simulator):
    with simulator.create_client("bank") as bank:
        for check in (
            lambda: bank.search(ANN, **BIOGRAPHIC_OPTIONS),
            lambda: bank.search(ANN, agencies=["dmv"], photos_only=True, **BIOGRAPHIC_OPTIONS),
            lambda: bank.verify(ANN, agency="dmv", id="a", **BIOGRAPHIC_OPTIONS),
        ):
            with assert_raises_reason(Reason.GALLERY_STALE) as refusal:
                check()
            assert "dmv" in refusal.value.message and "fedid recover" in refusal.value.message


@pytest.mark.parametrize(
    "failures", FAILURE_SCENARIOS, ids=lambda failures: ", ".join(map(" ".join, failures.items()))
)
def test_no_disk_loss_or_restore_causes_a_false_answer(simulator, failures):
    enroll_people(simulator, "dmv", a=ANN, b=BEN)
    enroll_people(simulator, "passport", d=DEE)
    snapshots = {
        party: simulator.back_up_party(party) for party, mode in failures.items() if mode == "restored"
    }
    delete_records(simulator, "dmv", "b")
    enroll_people(simulator, "dmv", c=CAI)

    simulator.kill_parties("dmv")
    for party in failures:
        simulator.restore_party(party, snapshots.get(party))
    # The dmv's node starts last, so the other parties must first run without it.
    for parties in ([party for party in failures if party != "dmv"], ["dmv"]):
        if parties:
            simulator.start_parties(parties)
        simulator.advance_clock(3)
        assert search_matches(simulator, ANN, "bank") is False
        assert_no_false_answer(simulator)

    for agency in sorted(EXPORTS.keys() & failures.keys()):
        unconfirmed_ids = set(recover_gallery(simulator, agency).unconfirmed_ids)
        assert simulator.get_status().problems
        if failures[agency] == "restored":
            enrolled_ids = simulator.list_record_ids("dmv")
            assert "a" in enrolled_ids and enrolled_ids - {"a"} <= unconfirmed_ids
        assert_no_false_answer(simulator)
        with simulator.create_client(agency) as client:
            client.delete(unconfirmed_ids - EXPORTS[agency].keys())
        for record_id, person in EXPORTS[agency].items():
            assert_no_false_answer(simulator)
            enroll_people(simulator, agency, **{record_id: person})
    wait_until(lambda: not simulator.get_status().problems)
    assert search_all_people(simulator) == [True, False, True, True]


def test_checks_are_refused_until_the_missing_records_are_enrolled_again(simulator):
    enroll_people(simulator, "dmv", a=ANN, b=BEN)
    enroll_people(simulator, "passport", d=DEE)
    assert lose_disk_and_recover(simulator).missing == 2
    assert_checks_are_refused(simulator)
    assert search_matches(simulator, DEE, "passport")
    enroll_people(simulator, "dmv", b=BEN)
    assert_checks_are_refused(simulator)
    enroll_people(simulator, "dmv", a=ANN)
    assert search_matches(simulator, ANN) and not simulator.get_status().problems


@pytest.mark.parametrize("is_data_lost", [False, True])
def test_checks_stay_refused_after_an_authority_restart_while_the_node_is_offline(simulator, is_data_lost):
    enroll_people(simulator, "dmv", a=ANN)
    lose_disk_and_recover(simulator)
    simulator.advance_clock(2)
    simulator.kill_parties("dmv", "authority")
    if is_data_lost:
        simulator.restore_party("authority")
    simulator.start_parties(["authority"])
    simulator.advance_clock(3)
    with assert_raises_reason(Reason.GALLERY_STALE):
        search_matches(simulator, ANN, "dmv")


def test_a_second_disk_loss_does_not_end_the_first_recovery(simulator):
    enroll_people(simulator, "dmv", a=ANN, b=BEN)
    lose_disk_and_recover(simulator)
    enroll_people(simulator, "dmv", b=BEN)
    assert lose_disk_and_recover(simulator).missing == 2
    enroll_people(simulator, "dmv", b=BEN)
    assert_checks_are_refused(simulator)


def test_unrelated_enrollments_do_not_end_a_recovery(simulator):
    enroll_people(simulator, "dmv", a=ANN)
    lose_disk_and_recover(simulator, "matcher")
    enroll_people(simulator, "dmv", b=BEN, c=CAI)
    simulator.kill_parties("dmv")
    simulator.start_parties()
    simulator.advance_clock(2)
    assert_checks_are_refused(simulator)
    assert recover_gallery(simulator, settled=True).missing == 0
    assert search_all_people(simulator) == [False, True, True, False] and not simulator.get_status().problems


def test_the_end_of_a_recovery_is_recorded_after_a_failed_call(simulator):
    enroll_people(simulator, "dmv", a=ANN)
    lose_disk_and_recover(simulator)
    simulator.fail_next_call("CommitGallery")
    recover_gallery(simulator, settled=True)
    simulator.restart_stopped_parties()
    assert search_matches(simulator, ANN) is False


def test_a_recovery_state_of_format_1_is_read(simulator):
    directory, root_secret = simulator.directory / "dmv/data", RootSecret(simulator.directory / "dmv/secret")
    (directory / "doubts.sealed").write_bytes(root_secret.seal_data(b'[["aa"], ["bb"], 0]', "doubts.sealed"))
    assert RecoveryStateFile(directory, root_secret).state == RecoveryState(
        frozenset([b"\xaa"]), frozenset([b"\xbb"])
    )


def test_a_restored_node_refuses_writes_until_it_has_recovered(simulator):
    enroll_people(simulator, "dmv", a=ANN, b=BEN)
    snapshot = simulator.back_up_party("dmv")
    delete_records(simulator, "dmv", "b")
    enroll_people(simulator, "dmv", c=CAI)
    simulator.restore_party("dmv", snapshot)
    simulator.start_parties()
    wait_until(lambda: "fedid recover" in " ".join(simulator.get_status().problems))
    assert search_all_people(simulator) == [True, False, True, False]
    with simulator.create_client("dmv") as dmv, assert_raises_reason(Reason.NODE_BEHIND):
        dmv.enroll(Record(id="b", person=BEN))
    response = recover_gallery(simulator)
    assert (response.dropped, response.missing) == (1, 1)
    assert "(1 missing, 0 unconfirmed)" in " ".join(simulator.get_status().problems)
    enroll_people(simulator, "dmv", c=CAI)
    assert search_all_people(simulator) == [True, False, True, False] and not simulator.get_status().problems


def test_recover_keeps_the_records_of_a_tile_that_the_matcher_has_lost(simulator):
    records = {f"n{index}": person for index, person in enumerate(generate_people(260, seed=1))}
    enroll_people(simulator, "dmv", **records)
    snapshot = simulator.back_up_party("dmv")
    enroll_people(simulator, "dmv", late=ANN)
    simulator.restore_party("dmv", snapshot)
    simulator.kill_parties("matcher")
    for path in simulator.directory.glob("matcher/data/epochs/*/tiles/dmv.1.*"):
        path.unlink()
    simulator.start_parties()
    simulator.advance_clock(3)
    report = simulator.run_cli("recover", "--json", as_party="dmv").json
    assert (report["dropped"], report["missing"]) == (0, 1)
    assert set(report["unconfirmed_ids"]) == set(list(records)[256:])
    assert simulator.list_record_ids("dmv") == set(records)
    enroll_people(simulator, "dmv", **records, late=ANN)
    assert search_matches(simulator, ANN) and search_matches(simulator, records["n259"])
    assert not simulator.get_status().problems


@pytest.mark.parametrize("party", ["matcher", "authority"])
def test_an_outage_is_an_error_and_changes_nothing(simulator, party):
    enroll_people(simulator, "dmv", a=ANN, c=CAI)
    simulator.kill_parties(party)
    with simulator.create_client("dmv") as dmv:
        for call in (
            lambda: dmv.search(ANN, **BIOGRAPHIC_OPTIONS),
            lambda: dmv.enroll(Record(id="b", person=BEN)),
            lambda: dmv.delete(["a"]),
        ):
            with assert_raises_reason(Reason.PARTY_UNAVAILABLE):
                call()
    simulator.restart_stopped_parties()
    assert search_all_people(simulator) == [True, False, True, False]


def test_a_restored_matcher_refuses_checks_until_the_node_has_refilled_it(simulator):
    enroll_people(simulator, "dmv", a=ANN, b=BEN)
    snapshot = simulator.back_up_party("matcher")
    delete_records(simulator, "dmv", "b")
    simulator.kill_parties("dmv")
    simulator.restore_party("matcher", snapshot)
    simulator.start_parties(["matcher"])
    simulator.advance_clock(3)
    with assert_raises_reason(Reason.GALLERY_STALE):
        search_matches(simulator, BEN, "dmv")
    simulator.restart_stopped_parties()
    assert search_all_people(simulator) == [True, False, False, False]


def test_a_restored_authority_recovers_writes_and_revocations_from_peers(simulator):
    enroll_people(simulator, "dmv", a=ANN, b=BEN)
    snapshot = simulator.back_up_party("authority")
    delete_records(simulator, "dmv", "b")
    assert simulator.run_cli("revoke", "passport", as_party="operator").exit_code == 0
    simulator.advance_clock(2)
    simulator.restore_party("authority", snapshot)
    simulator.restart_stopped_parties()
    with assert_raises_reason(Reason.AGENCY_REVOKED):
        search_matches(simulator, ANN, caller="passport")
    enroll_people(simulator, "dmv", c=CAI)
    assert search_all_people(simulator) == [True, False, True, False]
    audit_lines = (simulator.directory / "authority/data/audit.jsonl").read_text().splitlines()
    events = {json.loads(line)["event"] for line in audit_lines}
    assert {"entries_lost", "state_recalled", "gallery_recalled"} <= events


def test_a_ticket_from_before_a_recovery_gets_no_answer(simulator):
    enroll_people(simulator, "dmv", a=ANN)

    def recover_then_match(invoke):
        lose_disk_and_recover(simulator)
        return invoke()

    simulator.network.hooks["Match"] = recover_then_match
    with assert_raises_reason(Reason.GALLERY_STALE):
        search_matches(simulator, ANN, "dmv")
