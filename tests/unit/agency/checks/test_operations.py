"""Each kind of check through the node, against the simulator."""

from fedid import Record
from fedid_cli.demo import sample_people
from tests.support.people import ANN, BEN, BIOGRAPHIC_OPTIONS, delete_records, enroll_people, search_matches


def test_search_verify_and_identify_match_only_enrolled_records(simulator):
    enroll_people(
        simulator, "dmv", a=sample_people.build_record(3).person, b=sample_people.build_record(5).person
    )
    own_face, other_face = (
        sample_people.build_person(3, photo_kind=sample_people.STANDING_PHOTO),
        sample_people.build_person(3, face_number=sample_people.NONMATED_FACE),
    )
    with simulator.create_client("dmv") as dmv:
        for person, expected_ids in ((own_face, ["a"]), (other_face, [])):
            assert dmv.search(person, purpose="kyc").match == bool(expected_ids)
            assert dmv.verify(person, agency="dmv", id="a", purpose="kyc").match == bool(expected_ids)
            assert dmv.resolve(dmv.identify(person, purpose="kyc").references) == expected_ids
        assert not dmv.verify(own_face, agency="dmv", id="unknown", purpose="kyc")


def test_a_deleted_record_no_longer_matches(simulator):
    enroll_people(simulator, "dmv", a=ANN, b=BEN)
    delete_records(simulator, "dmv", "a")
    assert [search_matches(simulator, person) for person in (ANN, BEN)] == [False, True]


def test_reconcile_excludes_the_own_record_unless_include_own_record_is_set(simulator):
    enroll_people(simulator, "dmv", a=ANN)
    rows = [Record(id="a", person=ANN), Record(id="b", person=BEN)]
    with simulator.create_client("dmv") as dmv:
        for is_included in (False, True):
            answers = dmv.reconcile(
                rows, agencies=["dmv"], include_own_record=is_included, **BIOGRAPHIC_OPTIONS
            )
            assert [answer.result.match for answer in answers] == [is_included, False]
