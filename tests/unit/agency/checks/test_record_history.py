"""Idempotent deletions and their proofs, and the history of checks against a record."""

import json

import pytest

from fedid import Reason
from tests.support.cli_runner import run_fedid
from tests.support.people import ANN, BEN, BIOGRAPHIC_OPTIONS, assert_raises_reason, enroll_people


@pytest.fixture
def run_as_dmv(simulator):
    return lambda *arguments: simulator.run_cli(*arguments, "--json", as_party="dmv")


def test_a_retried_delete_returns_the_first_result_and_a_proof(simulator, run_as_dmv, tmp_path):
    enroll_people(simulator, "dmv", a=ANN)
    version = (
        next(agency.gallery_version for agency in simulator.get_status().agencies if agency.name == "dmv") + 1
    )
    key_option, proof = ("--idempotency-key", tmp_path), tmp_path / "proof.json"
    first = run_as_dmv("delete", "A", "b", *key_option)
    enroll_people(simulator, "dmv", a=BEN)
    for result in (first, run_as_dmv("delete", "A", "b", *key_option)):
        assert (result.json["deleted"], result.json["not_found"]) == (["A"], ["b"])
        proof.write_text(result.stdout)
        verify_arguments = (
            "receipt",
            "verify",
            proof,
            "--key",
            simulator.directory / "authority.pub",
            "--json",
        )
        report = run_fedid(*verify_arguments, "--id", "a").json
        assert (report["erased"], report["agency"], report["gallery_version"]) == (True, "dmv", version)
        id_options = (["--id", "b"], ["--id", "c"], [])
        assert [run_fedid(*verify_arguments, *options).exit_code for options in id_options] == [0, 2, 2]
    assert run_as_dmv("records").json["records"] == [{"id": "a", "has_photo": False}]
    assert run_as_dmv("delete", "a", *key_option).json["error"]["reason"] == "IDEMPOTENCY_KEY_REUSED"


def test_record_history_needs_a_grant_and_is_audited(simulator, run_as_dmv):
    enroll_people(simulator, "dmv", asked=ANN)
    with simulator.create_client("bank") as bank, simulator.create_client("dmv") as dmv_client:
        ids = [
            bank.verify(person, agency="dmv", id=record_id, **BIOGRAPHIC_OPTIONS).receipt_id
            for person, record_id in ((ANN, "asked"), (BEN, "ASKED"), (ANN, "other"))
        ]
        checks = bank.list_checks(made=True, operation="verify", agency="DMV")
        assert [check.receipt_id for check in checks][-3:] == ids
        with assert_raises_reason(Reason.POLICY_DENIED):
            list(dmv_client.list_checks(id="asked"))
    simulator.policy_path.write_text(
        simulator.policy_path.read_text().replace("record_history = []", 'record_history = ["dmv"]')
    )
    match, no_match = run_as_dmv("audit", "list", "--id", "asked").json["checks"]
    assert [match.pop("id"), no_match.pop("id")] == ids[:2] and match["caller"] == "bank"
    assert match | {"decided_at": ""} == no_match | {"decided_at": ""}
    audit_log = simulator.directory / "authority/data/audit.jsonl"
    events = [entry["event"] for entry in map(json.loads, audit_log.read_text().splitlines()[-3:])]
    assert events == ["record_history_refused", "policy_changed", "record_history_listed"]
