"""Removing a record's photo, and giving that record a photo again."""

import pytest

from fedid import CaseKind, EnrollOutcome, Person, Reason, Record
from fedid_cli.demo import sample_people
from tests.support.people import BEN, assert_raises_reason, enroll_people

WITH_PHOTO = Record(id="a", person=sample_people.build_record(3).person)
WITHOUT_PHOTO = Record(id="a", person=Person(name="Katherine Lindqvist", date_of_birth="1984-03-19"))
WITH_OTHER_FACE = Record(
    id="a", person=sample_people.build_person(3, face_number=sample_people.NONMATED_FACE)
)


@pytest.fixture
def dmv(simulator):
    with simulator.create_client("dmv") as client:
        client.enroll(WITH_PHOTO)
        yield client


def list_cases(client):
    return [(case.kind, case.ids) for case in client.list_cases()]


@pytest.mark.parametrize("options", [{}, {"dry_run": True}, {"allow_face_change": True}])
def test_a_photo_is_not_removed_without_confirmation(dmv, options):
    with assert_raises_reason(Reason.REMOVALS_UNCONFIRMED) as refusal:
        dmv.enroll(WITHOUT_PHOTO, **options)
    assert refusal.value.field == "photo"
    rejected, accepted = dmv.bulk_enroll([WITHOUT_PHOTO, Record(id="b", person=BEN)], **options)
    assert (rejected.error.reason, rejected.photo_removed) == ("REMOVALS_UNCONFIRMED", False)
    assert accepted.outcome == EnrollOutcome.ENROLL_OUTCOME_CREATED
    assert next(dmv.list_records()).has_photo and list_cases(dmv) == []


def test_a_face_after_a_removal_opens_one_case(simulator, dmv):
    (response,) = dmv.bulk_enroll([WITHOUT_PHOTO], allow_photo_removal=True)
    assert response.photo_removed and not next(dmv.list_records()).has_photo
    enroll_people(simulator, "dmv", a=BEN)
    simulator.kill_parties("dmv")
    simulator.restart_stopped_parties()
    dmv.enroll(WITH_OTHER_FACE, dry_run=True)
    assert list_cases(dmv) == []
    simulator.fail_next_call("CommitGallery")
    with assert_raises_reason(Reason.PARTY_UNAVAILABLE):
        dmv.enroll(WITH_OTHER_FACE)
    dmv.enroll(WITH_OTHER_FACE)
    enroll_people(
        simulator,
        "dmv",
        a=sample_people.build_person(3, face_number=sample_people.NONMATED_FACE, address=BEN.address),
    )
    assert list_cases(dmv) == [(CaseKind.CASE_KIND_PHOTO_REPLACED, ["a"])]


def test_a_first_photo_and_an_allowed_face_change_open_no_case(simulator, dmv):
    enroll_people(simulator, "dmv", b=BEN)
    enroll_people(simulator, "dmv", b=sample_people.build_record(5).person)
    dmv.enroll(WITHOUT_PHOTO, allow_photo_removal=True)
    dmv.enroll(WITH_OTHER_FACE, allow_face_change=True)
    assert list_cases(dmv) == []
