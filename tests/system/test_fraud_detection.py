"""Alias and impostor detection under encryption. `tests/unit/agency/fraud/test_cases.py` covers cases."""

import pytest

from fedid import Reason, Record
from fedid_cli.demo import sample_people
from tests.support.cli_runner import read_csv_rows, run_fedid
from tests.support.csv_exports import write_export
from tests.support.people import BEN, assert_raises_reason, enroll_people
from tests.unit.agency.fraud.test_cases import FRAUD_GALLERY

pytestmark = pytest.mark.slow


def test_leads_across_agencies(federation):
    enroll_people(
        federation,
        "dmv",
        a=sample_people.build_record(7).person,
        nameless=sample_people.build_person(3, name="Unknown"),
    )
    applicants = {
        "false name": (sample_people.build_person(7, name="Victor Hale"), "alias"),
        "false birth date": (sample_people.build_person(7, date_of_birth="1979-05-02"), "alias"),
        "stolen details": (
            sample_people.build_person(7, face_number=sample_people.NONMATED_FACE),
            "impostor",
        ),
        "moved and married": (sample_people.build_person(7, name="Marcus Okoye", address=BEN.address), None),
        "no birth date": (sample_people.build_person(7, date_of_birth=""), None),
        "a record without a name": (
            sample_people.build_person(3, photo_kind=sample_people.STANDING_PHOTO),
            None,
        ),
    }
    rows = [Record(id=name, person=person) for name, (person, _) in applicants.items()]
    with federation.create_client("bank") as bank:
        for mode in ("alias", "impostor"):
            leads = {
                row.id for row in bank.reconcile(rows, purpose="fraud", mode=mode) if not row.error and row
            }
            assert leads == {name for name, (_, lead) in applicants.items() if lead == mode}
            assert bank.search(applicants["false name"][0], purpose="issuance", mode=mode).match == (
                mode == "alias"
            )
            with assert_raises_reason(Reason.POLICY_DENIED):
                bank.search(sample_people.build_person(7), purpose="kyc", mode=mode)
            with assert_raises_reason(Reason.FIELD_INVALID):
                bank.verify(sample_people.build_person(7), agency="dmv", id="a", purpose="fraud", mode=mode)


def test_reconcile_and_duplicates_find_the_same_alias(federation, tmp_path):
    gallery = {record_id: person for record_id, person in FRAUD_GALLERY.items() if person.photo}
    enroll_people(federation, "dmv", **gallery)
    options = ("--as", federation.directory / "dmv", "--json")
    pairs = run_fedid("duplicates", *options).json["pairs"]
    assert [pair["ids"] for pair in pairs if pair["kind"] == "alias"] == [["<b>alias7", "own7"]]
    search_options = ("--duplicates", "--photos-only", "--mode", "alias", "--purpose", "fraud")
    rows = read_csv_rows(
        run_fedid("reconcile", write_export(tmp_path, gallery), *search_options, *options).json["out"]
    )
    matches = {(row["id"], row["duplicate_ids"]) for row in rows if row["result"] == "match"}
    assert matches == {("<b>alias7", "own7"), ("own7", "<b>alias7")}
