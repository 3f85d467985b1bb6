"""Reviews and findings, from the command line to the receipt."""

import pytest

from fedid import Person, Reason, Record, Result
from fedid_cli.demo import sample_people
from tests.support.cli_runner import run_fedid
from tests.support.people import (
    ANN,
    BEN,
    assert_raises_reason,
    build_person_options,
    enroll_people,
    verify_claims,
)

pytestmark = pytest.mark.slow

ALL_AGREE = dict.fromkeys(("face", "name", "birth_date", "address", "given_name", "family_name"), "agrees")
ALL_DIFFER = dict.fromkeys(ALL_AGREE, "differs")
OTHER_FAMILY_NAME = {"name": "differs", "family_name": "differs"}
PASSPORT = "P<UTOLINDQVIST<<KATHERINE<<<<<<<<<<<<<<<<<<<\nL898902C36UTO8403191F3204153<<<<<<<<<<<<<<08"


def add_face(person, face):
    return Person(
        name=person.name,
        address=person.address,
        date_of_birth=person.date_of_birth,
        photo=sample_people.build_person(face).photo,
    )


@pytest.fixture
def bank(federation):
    enroll_people(
        federation,
        "dmv",
        d3=sample_people.build_record(3).person,
        bare=Person(name=ANN.name, date_of_birth=ANN.date_of_birth),
    )
    with federation.create_client("bank") as client:
        yield client


def test_verify_reports_a_finding_for_each_field(federation, bank):
    cases = [
        ("d3", sample_people.build_person(3, name="Kathy Lindqvist"), True, ALL_AGREE),
        (
            "d3",
            sample_people.build_person(3, address=BEN.address, date_of_birth=""),
            True,
            ALL_AGREE | {"address": "differs", "birth_date": "missing"},
        ),
        ("d3", sample_people.build_person(3, name="Katherine Moss"), False, ALL_AGREE | OTHER_FAMILY_NAME),
        (
            "d3",
            sample_people.build_person(3, name=BEN.name),
            False,
            ALL_AGREE | OTHER_FAMILY_NAME | {"given_name": "differs"},
        ),
        (
            "d3",
            sample_people.build_person(3, date_of_birth="1984-03-18"),
            False,
            ALL_AGREE | {"birth_date": "close"},
        ),
        (
            "d3",
            sample_people.build_person(3, date_of_birth="1971-11-02"),
            False,
            ALL_AGREE | {"birth_date": "differs"},
        ),
        (
            "d3",
            sample_people.build_person(3, face_number=sample_people.NONMATED_FACE),
            False,
            ALL_AGREE | {"face": "differs"},
        ),
        ("bare", add_face(ANN, 3), False, ALL_AGREE | {"face": "missing", "address": "missing"}),
        ("unknown", sample_people.build_person(3), False, ALL_DIFFER),
        ("unknown", sample_people.build_person(3, address=""), False, ALL_DIFFER | {"address": "missing"}),
    ]
    results = verify_claims(federation, "dmv", [case[:2] for case in cases], mode="score", findings=True)
    for result, (_, _, match, findings) in zip(results, cases, strict=True):
        assert result.match == match and result == Result.from_receipt(result.receipt)
        assert result.findings == findings | {"record_status": "valid" if match else "withheld"}
    person, options = sample_people.build_person(3), {"id": "d3", "purpose": "kyc"}
    plain = bank.verify(person, agency="dmv", **options)
    assert plain.match and not plain.findings and not Result.from_receipt(plain.receipt).findings
    at_empty_gallery = bank.verify(person, agency="passport", findings=True, **options)
    assert at_empty_gallery.findings == ALL_DIFFER | {"record_status": "withheld"}


def test_a_review_covers_records_without_a_photo_singly_and_in_a_batch(federation, bank, tmp_path):
    people = [
        sample_people.build_person(3),
        add_face(ANN, 5),
        add_face(BEN, 5),
        sample_people.build_person(3, face_number=sample_people.NONMATED_FACE),
    ]
    expected = ["match", "review", "no_match", "no_match"]
    assert bank.search(people[1], purpose="kyc", review=True).outcome == "review"
    rows = [Record(id=str(n), person=person) for n, person in enumerate(people * 3)]
    assert [row.result.outcome for row in bank.reconcile(rows, purpose="kyc", review=True)] == expected * 3
    with federation.create_client("dmv") as dmv:
        result = dmv.identify(people[1], purpose="kyc", review=True)
        assert (result.outcome, result.references, dmv.resolve(result.review_references)) == (
            "review",
            (),
            ["bare"],
        )

    (tmp_path / "face.jpg").write_bytes(people[1].photo)
    verify = (
        "verify",
        "--as",
        federation.directory / "bank",
        "--at",
        "dmv",
        "--id",
        "bare",
        "--purpose",
        "kyc",
        "--json",
    )
    runs = [
        run_fedid(*verify, *build_person_options(ANN, photo=tmp_path / "face.jpg"), *extra_options)
        for extra_options in ([], ["--review"])
    ]
    assert [(run.exit_code, run.json["match"], run.json["outcome"]) for run in runs] == [
        (1, False, "no_match"),
        (3, False, "review"),
    ]


def test_the_policy_grants_reviews_and_findings_separately(federation, bank):
    federation.policy_path.write_text(
        federation.policy_path.read_text().replace("findings = true", "findings = false")
    )
    options = {"agency": "dmv", "id": "d3", "purpose": "kyc"}
    assert bank.verify(sample_people.build_person(3), review=True, **options)
    with assert_raises_reason(Reason.POLICY_DENIED):
        bank.verify(sample_people.build_person(3), findings=True, **options)


def test_a_passport_supplies_the_name_and_the_birth_date(bank):
    options = {"agency": "dmv", "id": "d3", "purpose": "kyc"}
    assert bank.verify(Person(document=PASSPORT, photo=sample_people.build_person(3).photo), **options)
    with assert_raises_reason(Reason.FIELD_INVALID):
        bank.verify(
            Person(document=PASSPORT.replace("840319", "840318"), photo=sample_people.build_person(3).photo),
            **options,
        )
