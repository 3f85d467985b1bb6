"""A proof of erasure is signed only when no interrupted write still holds the record."""

import pytest

from fedid import Reason, Record
from fedid_core import limits
from tests.support.people import ANN, BEN, assert_raises_reason, enroll_people, search_matches


def count_tiles(simulator):
    """Return the number of the dmv's tile files at its node and at the matcher."""
    patterns = ("dmv/data/tiles/*", "matcher/data/epochs/*/tiles/dmv.*")
    return [len(list(simulator.directory.glob(pattern))) for pattern in patterns]


def interrupt_enrollment(simulator, method, is_delivered):
    simulator.fail_next_call(method, is_delivered=is_delivered)
    with simulator.create_client("dmv") as dmv, assert_raises_reason(Reason.PARTY_UNAVAILABLE):
        dmv.enroll(Record(id="a", person=ANN))


INTERRUPTIONS = pytest.mark.parametrize(
    ("method", "is_delivered"), [("CommitGallery", False), ("PutTile", True)]
)


@INTERRUPTIONS
@pytest.mark.parametrize("tile_count", [0, 1], ids=["first write", "later write"])
def test_a_delete_erases_a_staged_tile_before_its_proof(simulator, method, is_delivered, tile_count):
    if tile_count:
        enroll_people(simulator, "dmv", b=BEN)
    interrupt_enrollment(simulator, method, is_delivered)
    assert count_tiles(simulator)[1] == tile_count + 1
    counts_at_signing = []
    simulator.network.hooks["AttestErasures"] = lambda invoke: (
        counts_at_signing.extend(count_tiles(simulator)) or invoke()
    )
    with simulator.create_client("dmv") as dmv:
        assert len(dmv.erase(["a"]).erasures) == 1
    assert counts_at_signing == [tile_count, tile_count]


@INTERRUPTIONS
@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_staged_tile_is_erased_without_a_delete(simulator, method, is_delivered, is_restarted):
    interrupt_enrollment(simulator, method, is_delivered)
    if is_restarted:
        simulator.kill_parties("dmv")
    simulator.restart_stopped_parties()
    assert count_tiles(simulator) == [0, 0]


def test_a_delayed_commit_cannot_restore_an_erased_record(simulator):
    delayed_calls = []

    def raise_timeout(invoke):
        delayed_calls.append(invoke)
        raise TimeoutError

    simulator.network.hooks["CommitGallery"] = raise_timeout
    with simulator.create_client("dmv") as dmv:
        with pytest.raises(TimeoutError):
            dmv.enroll(Record(id="a", person=ANN))
        dmv.erase(["a"])
    with assert_raises_reason(Reason.GALLERY_STALE):
        delayed_calls[0]()
    assert simulator.list_record_ids("dmv") == set() and not search_matches(simulator, ANN)


def test_no_proof_is_signed_while_the_matcher_is_unreachable(simulator):
    enroll_people(simulator, "dmv", a=ANN)
    simulator.kill_parties("matcher")
    with simulator.create_client("dmv") as dmv:
        with assert_raises_reason(Reason.PARTY_UNAVAILABLE):
            dmv.erase(["a"], idempotency_key="request")
        simulator.restart_stopped_parties()
        response = dmv.erase(["a"], idempotency_key="request")
    simulator.advance_clock(1)
    assert response.deleted == [True] and len(response.erasures) == 1 and count_tiles(simulator) == [0, 0]


def test_the_matcher_erases_a_replaced_tile_during_a_long_search(simulator):
    enroll_people(simulator, "dmv", a=ANN)
    with simulator.matcher.pin_gallery("dmv"), simulator.create_client("dmv") as dmv:
        dmv.erase(["a"])
        simulator.advance_clock(1)
        assert count_tiles(simulator) == [0, 1]
        simulator.clock.now += limits.ERASURE_DEADLINE_SECONDS / 2
        simulator.advance_clock(1)
        assert count_tiles(simulator) == [0, 0]
