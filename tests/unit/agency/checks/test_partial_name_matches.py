"""A name of which only one part matches, from the command line to the receipt."""

import json

import pytest

from fedid import Person, Reason
from tests.support.cli_runner import run_fedid
from tests.support.people import BIOGRAPHIC_OPTIONS, assert_raises_reason, enroll_people

DETAILS = {"address": "52 Heron Way, Salem, OR 97301", "date_of_birth": "1979-11-23"}


@pytest.fixture
def run_check(simulator, tmp_path):
    """Return a function that runs a check, and returns its answer and what its receipt vouches for."""
    enroll_people(simulator, "dmv", d1=Person(name="Corinne Tolliver", **DETAILS))

    def run_and_verify_receipt(*arguments):
        details = ("--address", DETAILS["address"], "--dob", DETAILS["date_of_birth"])
        options = ("--purpose", "kyc", "--mode", "biographic", "--json")
        answer = simulator.run_cli(*arguments, *details, *options, as_party="bank").json
        (tmp_path / "answer.json").write_text(json.dumps(answer))
        key_option = ("--key", simulator.directory / "authority.pub", "--json")
        verification = run_fedid("receipt", "verify", tmp_path / "answer.json", *key_option)
        return answer, verification.json["vouches_for"]

    return run_and_verify_receipt


def test_a_new_family_name_is_a_review_and_the_findings_name_it(run_check):
    verify_arguments = ("verify", "--at", "dmv", "--id", "d1", "--findings", "--name")
    answer, assurance = run_check(*verify_arguments, "Corinne Toliver")
    assert answer["match"] and assurance.startswith("the given name and the family name")
    for name in ("Corinne Baptiste", "Corinne"):
        assert run_check(*verify_arguments, name)[0]["outcome"] == "no_match"
        answer, assurance = run_check(*verify_arguments, name, "--review")
        findings = [answer["findings"][field] for field in ("name", "given_name", "family_name")]
        assert (answer["outcome"], findings) == ("review", ["differs", "agrees", "differs"])
        assert assurance.startswith("nothing")


def test_a_search_finds_a_new_family_name_and_does_not_vouch_for_it(run_check):
    answer, assurance = run_check("search", "--name", "Corinne Baptiste")
    assert answer["match"] and "A Search doesn't vouch for the name" in assurance


def test_a_claim_without_a_given_name_is_refused_with_the_cause(simulator):
    with simulator.create_client("bank") as bank, assert_raises_reason(Reason.DETAILS_INSUFFICIENT) as caught:
        bank.verify(
            Person(name="Baby Girl Tolliver", **DETAILS),
            agency="dmv",
            id="d1",
            **BIOGRAPHIC_OPTIONS,
        )
    assert "given name" in caught.value.message
