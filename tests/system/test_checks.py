"""Enrollment, Search, Verify and Identify from end to end, at three agencies."""

import json
from functools import partial

import pytest

from fedid import EnrollOutcome, Mode, Person, Reason, Record, Reference
from fedid_cli.demo import sample_people
from tests.support.federation import wait_until
from tests.support.people import (
    ANN,
    BEN,
    BIOGRAPHIC_OPTIONS,
    CAI,
    assert_raises_reason,
    delete_records,
    enroll_people,
    generate_people,
    list_matches,
    search_matches,
)

GENUINE, IMPOSTOR = (
    sample_people.build_person(3),
    sample_people.build_person(3, face_number=sample_people.NONMATED_FACE),
)


@pytest.fixture
def bank(federation):
    with federation.create_client("bank") as client:
        yield client


@pytest.mark.parametrize(
    "mode",
    ["score", *(pytest.param(mode, marks=pytest.mark.slow) for mode in ("feature", "face", "biographic"))],
)
def test_every_mode_and_operation(federation, bank, mode):
    enroll_people(federation, "dmv", d3=sample_people.build_record(3).person)
    result = bank.search(GENUINE, purpose="kyc", mode=mode)
    assert result.match and result.mode == Mode.Value(f"MODE_{mode.upper()}")
    # The impostor has the record's name and address, but a different face.
    assert bank.search(IMPOSTOR, purpose="kyc", mode=mode).match == (mode == "biographic")
    claims = [("d3", GENUINE), ("d3", IMPOSTOR)]
    assert list_matches(federation, "dmv", claims, mode=mode) == [True, mode == "biographic"]


def test_a_check_covers_only_the_record_or_the_agencies_that_it_names(federation, bank):
    enroll_people(federation, "dmv", **{"D-1": ANN, "D-2": BEN})
    assert list_matches(federation, "dmv", [(" d-1", ANN), ("D-2", ANN), ("D-9", ANN)]) == [
        True,
        False,
        False,
    ]
    assert not bank.verify(ANN, agency="passport", id="D-1", **BIOGRAPHIC_OPTIONS)
    assert not search_matches(federation, ANN, "passport", "bank")


def test_enrolment_is_an_upsert_and_a_delete_is_final(federation):
    with federation.create_client("dmv") as dmv:
        outcomes = [dmv.enroll(Record(id="1", person=person)) for person in (ANN, ANN, BEN)]
        assert [EnrollOutcome.Name(o).rpartition("_")[2] for o in outcomes] == [
            "CREATED",
            "UNCHANGED",
            "UPDATED",
        ]
        assert list_matches(federation, "dmv", [("1", ANN), ("1", BEN)]) == [False, True]
        assert dmv.delete(["1", "2"]) == [True, False]
        assert not federation.get_status().problems
        assert not search_matches(federation, BEN)


@pytest.mark.slow
def test_the_last_record_with_a_repeated_id_in_a_stream_is_stored(federation):
    enroll_people(federation, "dmv", x=ANN)
    with federation.create_client("dmv") as dmv:
        list(dmv.bulk_enroll([Record(id="x", person=BEN), Record(id="x", person=ANN)]))
    assert list_matches(federation, "dmv", [("x", ANN)]) == [True]


@pytest.mark.slow
def test_a_stream_of_photos_is_answered_in_order(federation):
    photos = [sample_people.read_photo(face, sample_people.PORTRAIT_PHOTO) for face in range(1, 11)]
    photos[4] = b"not a photo"
    rows = [Record(id=str(n), person=Person(name=ANN.name, photo=photo)) for n, photo in enumerate(photos)]
    with federation.create_client("dmv") as dmv:
        answers = [(response.id, response.error.reason) for response in dmv.bulk_enroll(rows)]
        assert answers == [(str(n), "PHOTO_UNREADABLE" if n == 4 else "") for n in range(10)]
        result = dmv.identify(Person(name=ANN.name, photo=photos[6]), purpose="kyc", mode="face")
        assert dmv.resolve(result.references) == ["6"]


@pytest.mark.slow
def test_identify_and_resolve_across_tiles_and_reused_lanes(federation):
    people = {f"n{number}": person for number, person in enumerate(generate_people(300, seed=1))}
    enroll_people(federation, "dmv", **people, first=ANN)
    delete_records(federation, "dmv", "n7")
    enroll_people(federation, "dmv", second=ANN)
    with federation.create_client("dmv") as dmv, federation.create_client("bank") as bank:
        references = dmv.identify(ANN, **BIOGRAPHIC_OPTIONS).references
        assert sorted(dmv.resolve(references)) == ["first", "second"]
        assert not dmv.identify(people["n7"], **BIOGRAPHIC_OPTIONS)
        dmv.delete(["first"])
        assert sorted(dmv.resolve(references)) == ["", "second"]
        with assert_raises_reason(Reason.POLICY_DENIED):
            bank.resolve(references)
        with assert_raises_reason(Reason.POLICY_DENIED):
            bank.identify(ANN, agencies=["dmv"], **BIOGRAPHIC_OPTIONS)
        assert bank.resolve([Reference(agency="bank", token=references[0].token)]) == [""]


@pytest.mark.slow
def test_skipped_records_are_never_reported_as_no_match(federation, bank):
    enroll_people(federation, "dmv", with_photo=sample_people.build_record(3).person, without=ANN)
    assert bank.search(GENUINE, purpose="kyc")
    with assert_raises_reason(Reason.SEARCH_INCOMPLETE):
        bank.search(IMPOSTOR, purpose="kyc")
    assert not bank.search(IMPOSTOR, purpose="kyc", photos_only=True)
    with_face = Person(
        name=ANN.name, address=ANN.address, date_of_birth=ANN.date_of_birth, photo=GENUINE.photo
    )
    assert not bank.verify(with_face, agency="dmv", id="without", purpose="kyc")


def test_bad_input_is_an_error_and_changes_nothing(federation, bank):
    before = federation.get_status()
    for person, reason in [
        (Person(name="Ann Pham", photo=b"not a photo"), Reason.PHOTO_UNREADABLE),
        (Person(name=" ", photo=GENUINE.photo), Reason.FIELD_MISSING),
        (Person(name="a" * 501, photo=GENUINE.photo), Reason.LIMIT_EXCEEDED),
    ]:
        with assert_raises_reason(reason):
            bank.enroll(Record(id="1", person=person))
        with assert_raises_reason(reason):
            bank.search(person, purpose="kyc")
    with assert_raises_reason(Reason.PHOTO_REQUIRED):
        bank.search(ANN, purpose="kyc")
    with assert_raises_reason(Reason.UNKNOWN_AGENCY):
        bank.search(ANN, agencies=["library"], **BIOGRAPHIC_OPTIONS)
    with assert_raises_reason(Reason.UNKNOWN_AGENCY):
        bank.verify(ANN, agency="library", id="1", **BIOGRAPHIC_OPTIONS)
    with assert_raises_reason(Reason.POLICY_DENIED):
        bank.search(ANN, purpose="curiosity", mode="biographic")
    assert federation.get_status().agencies == before.agencies


@pytest.mark.slow
def test_quotas_idempotency_and_consent(federation):
    enroll_people(federation, "dmv", q=CAI)
    policy = federation.policy_path.read_text().replace("consent_required = false", "consent_required = true")
    federation.policy_path.write_text(policy + "[agency_quotas.passport]\nverifies_of_one_record = 2\n")
    options = {"agency": "dmv", "id": "q", "consent_reference": "form 7", **BIOGRAPHIC_OPTIONS}
    with federation.create_client("passport") as passport:
        with assert_raises_reason(Reason.CONSENT_REQUIRED):
            passport.verify(CAI, agency="dmv", id="q", **BIOGRAPHIC_OPTIONS)
        first = passport.verify(CAI, idempotency_key="once", **options)
        assert passport.verify(CAI, idempotency_key="once", **options) == first
        with assert_raises_reason(Reason.IDEMPOTENCY_KEY_REUSED):
            passport.verify(BEN, idempotency_key="once", **options)
        assert passport.verify(CAI, **options)
        federation.kill_parties("authority")
        federation.restart_stopped_parties()
        with assert_raises_reason(Reason.QUOTA_EXCEEDED):
            passport.verify(CAI, **options)
        assert passport.verify(CAI, idempotency_key="once", **options) == first
        assert not passport.verify(CAI, **options | {"id": "another"})
        federation.policy_path.write_text(policy + "[agency_quotas.passport]\nchecks = 1\n")
        with assert_raises_reason(Reason.QUOTA_EXCEEDED):
            passport.verify(CAI, **options | {"id": "a third"})


@pytest.mark.slow
def test_a_check_that_could_match_nobody_asks_for_more_details(federation, bank):
    enroll_people(federation, "dmv", a=Person(name=ANN.name))
    name_alone = Person(name=ANN.name)
    for check in (bank.search, bank.identify, partial(bank.verify, agency="dmv", id="a")):
        with assert_raises_reason(Reason.DETAILS_INSUFFICIENT) as raised:
            check(name_alone, **BIOGRAPHIC_OPTIONS)
        assert "birth date" in raised.value.message
    answers = bank.reconcile(
        [Record(id="1", person=person) for person in (BEN, name_alone, CAI)], **BIOGRAPHIC_OPTIONS
    )
    assert [answer.error and answer.error.reason for answer in answers] == [
        None,
        Reason.DETAILS_INSUFFICIENT,
        None,
    ]


@pytest.mark.slow
def test_face_mode_needs_no_name_and_everything_else_does(federation, bank):
    enroll_people(federation, "dmv", d3=sample_people.build_record(3).person)
    nameless = Person(photo=GENUINE.photo)
    assert bank.search(nameless, purpose="kyc", mode="face")
    with assert_raises_reason(Reason.FIELD_MISSING):
        bank.search(nameless, purpose="kyc")
    with assert_raises_reason(Reason.FIELD_MISSING):
        bank.enroll(Record(id="1", person=nameless))


def test_the_request_id_is_propagated_to_every_partys_log(federation):
    search_matches(federation, ANN)
    logs = {
        party: (federation.directory / party / "log.jsonl").read_text() for party in ("matcher", "authority")
    }
    request_id = json.loads(next(line for line in logs["matcher"].splitlines()[::-1] if '"Match"' in line))[
        "request_id"
    ]
    assert logs["authority"].count(request_id) >= 2
    assert wait_until(lambda: request_id in (federation.directory / "bank/log.jsonl").read_text(), 5)
