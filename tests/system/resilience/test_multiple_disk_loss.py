"""Two parties lose their disks at once.

`tests/unit/agency/lifecycle/test_recovery.py` covers the other combinations.
"""

import shutil

import pytest

from fedid import Reason
from tests.support.backups import back_up_party, restore_party
from tests.support.federation import wait_until
from tests.support.people import (
    ANN,
    BEN,
    CAI,
    DEE,
    assert_raises_reason,
    delete_records,
    enroll_people,
    list_matches,
    search_matches,
)

pytestmark = pytest.mark.slow


def test_a_restored_node_and_a_lost_matcher_give_no_false_answer(federation, tmp_path):
    enroll_people(federation, "dmv", a=ANN, b=BEN)
    enroll_people(federation, "passport", d=DEE)
    back_up_party(federation, "dmv", tmp_path / "dmv.tar")
    delete_records(federation, "dmv", "b")
    enroll_people(federation, "dmv", c=CAI)

    federation.stop_parties({"dmv", "matcher"})
    restore_party(federation, "dmv", tmp_path / "dmv.tar")
    shutil.rmtree(federation.directory / "matcher/data")
    federation.start_parties(["matcher", "dmv"])
    federation.wait_until_ready()
    wait_until(lambda: search_matches(federation, DEE, "passport"))

    with federation.create_client("dmv") as dmv:
        assert set(wait_until(dmv.recover).unconfirmed_ids) == {"a", "b"}
        with assert_raises_reason(Reason.GALLERY_STALE):
            search_matches(federation, CAI, "dmv", timeout=10)
        enroll_people(federation, "dmv", a=ANN, c=CAI)
        dmv.delete(["b"])
    wait_until(lambda: not federation.get_status().problems)
    assert list_matches(federation, "dmv", [("a", ANN), ("b", BEN), ("c", CAI)]) == [True, False, True]
