"""Enrolling statuses, and their effect on checks and rechecks."""

import pytest

from fedid import EnrollOutcome, Person, Reason, Record
from fedid.v1.common_pb2 import RECORD_STATUS_WITHHELD, Signed
from fedid_cli.demo import sample_people
from tests.support.people import (
    ANN,
    BEN,
    assert_raises_reason,
    delete_records,
    enroll_people,
    generate_people,
)
from tests.support.record_statuses import (
    build_record,
    enroll_records,
    format_utc_date,
    list_lifecycle_steps,
    recheck_results,
    verify_person,
)

CREATED, UPDATED, UNCHANGED = (
    EnrollOutcome.Value(f"ENROLL_OUTCOME_{name}") for name in ("CREATED", "UPDATED", "UNCHANGED")
)
ENROLLED = sample_people.build_record(3).person
OTHER_FACE = sample_people.build_person(3, face_number=sample_people.NONMATED_FACE)


def remove_photo(person, **overrides):
    fields = {"name": person.name, "address": person.address, "date_of_birth": person.date_of_birth}
    return Person(**fields | overrides)


def list_tile_revisions(simulator):
    return sorted(path.name for path in simulator.directory.glob("matcher/data/epochs/*/tiles/dmv.*"))


def get_gallery_version(simulator):
    return simulator.authority.registry.get_gallery("dmv").version


def test_a_record_goes_from_valid_to_deleted(simulator):
    enroll_records(simulator, build_record("key-1", ENROLLED, numbers=["S87457446"]))
    person, alias = (
        sample_people.build_person(3),
        sample_people.build_person(3, name=BEN.name, address=BEN.address, date_of_birth=BEN.date_of_birth),
    )
    first_result = verify_person(simulator, person, id="key-1", mode="score", findings=False)
    with simulator.create_client("dmv") as dmv, simulator.create_client("bank") as bank:
        for changes, expected_status in list_lifecycle_steps(simulator.clock.now):
            assert dmv.update_status("key-1", **changes) == UPDATED if changes else dmv.delete(["key-1"])
            exists, is_valid = changes is not None, expected_status == "valid"
            for target in ({"id": "key-1"}, {"document_number": "s874-57-446"}):
                result = verify_person(simulator, person, mode="score", review=True, **target)
                assert result.outcome == ("match" if is_valid else "review" if exists else "no_match")
                assert result.record_status == (expected_status if exists else "withheld")
                assert result.findings["face"] == ("agrees" if exists else "differs")
                assert type(result).from_receipt(result.receipt) == result
                plain_result = verify_person(simulator, person, mode="score", findings=False, **target)
                assert plain_result.outcome == ("match" if is_valid else "no_match")
            assert bank.search(person, purpose="kyc").match == exists
            assert dmv.identify(alias, purpose="fraud", mode="alias").match == exists
            assert recheck_results(simulator, first_result) == [expected_status]


def test_a_stranger_gets_the_same_answer_for_any_record(simulator):
    enroll_records(
        simulator,
        build_record("a", ENROLLED, numbers=["N1"]),
        build_record("b", ENROLLED, "deceased", numbers=["N2"]),
    )
    stranger = sample_people.build_person(
        3,
        face_number=sample_people.NONMATED_FACE,
        name=BEN.name,
        address=BEN.address,
        date_of_birth=BEN.date_of_birth,
    )
    results = [
        verify_person(simulator, stranger, document_number=number, mode="score", review=True)
        for number in ("N1", "N2", "N3")
    ]
    assert {(result.outcome, result.record_status) for result in results} == {("no_match", "withheld")}
    assert len({(str(result.findings), result.receipt.ByteSize()) for result in results}) == 1


def test_an_expiry_takes_effect_after_its_day_without_a_write(simulator):
    simulator.clock.now += 86_400 - simulator.clock.now % 86_400 - 60
    simulator.restart_stopped_parties()
    enroll_records(simulator, build_record("a", ANN, expires=format_utc_date(simulator.clock.now)))
    version, result = get_gallery_version(simulator), verify_person(simulator, ANN, id="a")
    assert result.match
    simulator.clock.now += 120
    simulator.restart_stopped_parties()
    assert verify_person(simulator, ANN, id="a").record_status == "expired"
    assert recheck_results(simulator, result) == ["expired"] and get_gallery_version(simulator) == version


def test_absent_fields_keep_their_values_and_empty_fields_clear_them(simulator):
    steps = [
        (
            build_record("a", ANN, "revoked", expires="2001-01-01", date_of_death="2020-05"),
            CREATED,
            "deceased",
        ),
        (build_record("a", ANN), UNCHANGED, "deceased"),
        (build_record("a", remove_photo(ANN, address=BEN.address)), UPDATED, "deceased"),
        (build_record("a", date_of_death=""), UPDATED, "revoked"),
        (build_record("A ", status="revoked", expires="1 Jan 2001"), UNCHANGED, "revoked"),
        (Record(id="a", status=0), UPDATED, "expired"),
        (build_record("a", ANN, expires=""), UPDATED, "valid"),
    ]
    for record, expected_outcome, expected_status in steps:
        assert enroll_records(simulator, record) == [expected_outcome]
        assert verify_person(simulator, ANN, id="a").record_status == expected_status


def test_an_invalid_row_fails_alone_and_a_dry_run_changes_nothing(simulator):
    enroll_people(simulator, "dmv", a=ANN)
    records_and_outcomes = [
        (build_record("unknown", status="deceased"), "RECORD_NOT_FOUND"),
        (Record(id="a", status=RECORD_STATUS_WITHHELD), "FIELD_INVALID"),
        (build_record("a", expires="03/04/2031"), "DATE_AMBIGUOUS"),
        (build_record("a", date_of_death="yesterday or so"), "FIELD_INVALID"),
        (build_record("a", numbers="12345"), "LIMIT_EXCEEDED"),
        (build_record("a", numbers=["--"]), "FIELD_MISSING"),
        (Record(id="a"), "FIELD_MISSING"),
        (build_record("a", status="revoked"), UPDATED),
    ]
    records, expected_outcomes = map(list, zip(*records_and_outcomes, strict=True))
    for is_dry_run, expected_status in ((True, "valid"), (False, "revoked")):
        assert enroll_records(simulator, *records, dry_run=is_dry_run) == expected_outcomes
        assert verify_person(simulator, ANN, id="a").record_status == expected_status


def test_status_changes_are_batched_and_encrypt_no_tile(simulator):
    people = generate_people(300, seed=2)
    enroll_records(simulator, *(build_record(f"n{index}", person) for index, person in enumerate(people)))
    tiles, version = list_tile_revisions(simulator), get_gallery_version(simulator)
    records = [
        build_record(f"n{index}", person, "valid" if index % 20 else "revoked")
        for index, person in enumerate(people)
    ]
    outcomes = enroll_records(simulator, *records)
    assert outcomes == [UNCHANGED if index % 20 else UPDATED for index in range(300)]
    assert set(enroll_records(simulator, *records)) == {UNCHANGED}
    assert list_tile_revisions(simulator) == tiles
    # The 15 changes take a commit for each of the client's two streams, and another after any idle timeout.
    assert get_gallery_version(simulator) - version in range(2, 6)
    statuses = [
        verify_person(simulator, people[index], id=f"n{index}").record_status for index in (0, 279, 280)
    ]
    assert statuses == ["revoked", "valid", "revoked"]


def test_a_status_with_unchanged_details_keeps_the_photo(simulator):
    enroll_people(simulator, "dmv", a=ENROLLED)
    tiles, record = list_tile_revisions(simulator), build_record("a", remove_photo(ENROLLED), "revoked")
    assert enroll_records(simulator, record, record) == [UPDATED, UNCHANGED]
    assert list_tile_revisions(simulator) == tiles
    renamed = build_record("a", remove_photo(ENROLLED, name=BEN.name), "valid")
    assert enroll_records(simulator, renamed) == ["REMOVALS_UNCONFIRMED"]
    assert (
        verify_person(simulator, sample_people.build_person(3), id="a", mode="score").record_status
        == "revoked"
    )
    assert enroll_records(simulator, record, allow_photo_removal=True) == [UPDATED]
    with simulator.create_client("dmv") as dmv:
        assert not next(dmv.list_records()).has_photo


def test_a_recheck_follows_the_person_and_not_the_id(simulator):
    enroll_people(simulator, "dmv", a=ENROLLED, b=BEN, c=ENROLLED)
    results = [
        verify_person(simulator, person, id=record_id)
        for record_id, person in (("a", remove_photo(ENROLLED)), ("b", BEN), ("c", remove_photo(ENROLLED)))
    ]
    enroll_records(simulator, build_record("a", sample_people.build_person(3)), allow_face_change=True)
    enroll_records(simulator, build_record("c", remove_photo(ENROLLED)), allow_photo_removal=True)
    assert enroll_records(simulator, build_record("a", OTHER_FACE, "revoked")) == ["FACE_CHANGED"]
    assert recheck_results(simulator, *results) == ["valid"] * 3
    enroll_records(simulator, build_record("a", OTHER_FACE), allow_face_change=True)
    delete_records(simulator, "dmv", "b")
    enroll_people(simulator, "dmv", b=BEN, c=OTHER_FACE)
    assert recheck_results(simulator, *results) == ["not_found"] * 3


def test_a_receipt_that_cannot_be_rechecked_fails_alone(simulator):
    enroll_people(simulator, "dmv", a=ANN)
    match, no_match = (verify_person(simulator, person, id="a") for person in (ANN, BEN))
    damaged = Signed(payload=match.receipt.payload, signature=bytes(64))
    with simulator.create_client("bank") as bank:
        items = list(bank.recheck([no_match, match, damaged, match], purpose="kyc"))
        assert [bool(item.error) for item in items] == [True, False, True, False]
        assert items[0].error.reason is Reason.RECEIPT_NOT_RECHECKABLE and items[3].record_status == "valid"
        assert all(item.error for item in bank.recheck([no_match], purpose="kyc"))
    simulator.kill_parties("matcher")
    with assert_raises_reason(Reason.PARTY_UNAVAILABLE):
        recheck_results(simulator, match)


@pytest.mark.parametrize("method", ["PutStatusTable", "CommitGallery", "SetGallery"])
@pytest.mark.parametrize("is_delivered", [False, True])
def test_an_interrupted_status_change_is_atomic(simulator, method, is_delivered):
    enroll_people(simulator, "dmv", a=ANN)

    def kill_node(invoke):
        if is_delivered:
            invoke()
        simulator.kill_parties("dmv")
        raise SystemExit

    simulator.network.hooks[method] = kill_node
    with pytest.raises(SystemExit):
        enroll_records(simulator, build_record("a", status="deceased", numbers=["N1"]))
    simulator.restart_stopped_parties()
    is_committed = method == "SetGallery" or (method == "CommitGallery" and is_delivered)
    statuses = [
        verify_person(simulator, ANN, **target).record_status
        for target in ({"id": "a"}, {"document_number": "N1"})
    ]
    assert statuses == (["deceased", "deceased"] if is_committed else ["valid", "withheld"])
    assert len(list(simulator.directory.glob("dmv/data/statuses/*"))) == 1
