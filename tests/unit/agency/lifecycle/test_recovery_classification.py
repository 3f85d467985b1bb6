"""Which records a restored node keeps, given the matcher's copy of the gallery."""

import pytest

from fedid.v1.federation_pb2 import GalleryState, Lane, Manifest
from fedid_agency.lifecycle.recovery import GalleryReplica, classify_records
from fedid_core import wire


def build_replica(revisions, **tiles):
    """Each letter in `tiles` is a record, and its uppercase form is a changed version of that record."""
    lanes = {
        int(name[1:]): [Lane(handle=letter.lower().encode(), reference=letter) for letter in letters]
        for name, letters in tiles.items()
    }
    return GalleryReplica(Manifest(revisions=revisions), lanes)


RESTORED = build_replica({0: "old", 1: "old"}, t0="ab", t1="cd")
LATER = {0: "old", 1: "new"}
# Inputs: the matcher's replica, and the authority's revisions and record count.
# Expected: the retained, unconfirmed and missing records, and the count of unidentified ones.
CASES = {
    "a deletion and an addition": (build_replica(LATER, t0="ab", t1="ce"), LATER, 4, "abc", "", "e", 0),
    "a change": (build_replica(LATER, t0="ab", t1="cD"), LATER, 4, "abc", "", "d", 0),
    "a tile that was emptied": (build_replica({0: "old"}, t0="ab"), {0: "old"}, 2, "ab", "", "", 0),
    "an untouched tile is lost": (build_replica(LATER, t1="cde"), LATER, 5, "abcd", "", "e", 0),
    "the changed tile is lost": (build_replica(LATER, t0="ab"), LATER, 5, "abcd", "cd", "", 1),
    "the matcher has nothing": (build_replica({}), LATER, 6, "abcd", "abcd", "", 2),
    "the matcher is older too": (build_replica({0: "older"}, t0="a"), LATER, 4, "abcd", "abcd", "", 0),
    "the gallery was emptied": (build_replica({}), {}, 0, "", "", "", 0),
}


@pytest.mark.parametrize(
    (
        "matcher_replica",
        "revisions",
        "record_count",
        "retained",
        "unconfirmed",
        "missing",
        "unidentified_count",
    ),
    CASES.values(),
    ids=CASES,
)
def test_only_evidence_drops_a_record(
    matcher_replica, revisions, record_count, retained, unconfirmed, missing, unidentified_count
):
    authority_state = GalleryState(
        digest=wire.compute_manifest_digest(Manifest(revisions=revisions)), records=record_count
    )
    handles, recovery_state = classify_records(RESTORED, matcher_replica, authority_state)
    actual = [
        b"".join(sorted(handle_set)).decode()
        for handle_set in (handles, recovery_state.unconfirmed_handles, recovery_state.missing_handles)
    ]
    assert (*actual, recovery_state.unidentified_count) == (
        retained,
        unconfirmed,
        missing,
        unidentified_count,
    )
    # Without full evidence, only the id checksum can show that the gallery is complete again.
    remaining = recovery_state.apply_writes(
        [*recovery_state.unconfirmed_handles, *recovery_state.missing_handles],
        [b"x", b"y"][:unidentified_count],
    )
    assert bool(remaining) == bool(unconfirmed or unidentified_count)
