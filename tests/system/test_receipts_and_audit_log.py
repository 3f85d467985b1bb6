"""Offline verification of receipts and of the audit log."""

import base64
import json

import pytest

from fedid import Reason
from fedid.v1.common_pb2 import OPERATION_SEARCH, Receipt
from fedid_cli.demo import sample_people
from fedid_core import signing
from fedid_core.storage.secret import RootSecret
from fedid_core.transport.tls import TlsDirectory
from tests.support.cli_runner import read_csv_rows, run_fedid
from tests.support.disk_inspection import find_files_containing
from tests.support.people import (
    ANN,
    BEN,
    BIOGRAPHIC_OPTIONS,
    assert_raises_reason,
    build_person_options,
    enroll_people,
    search_matches,
)

pytestmark = pytest.mark.slow


def read_audit_entries(federation):
    return [json.loads(line) for line in (federation.directory / "authority/data/audit.jsonl").open()]


def test_a_receipt_verifies_only_for_the_person_and_the_id_that_were_checked(federation, tmp_path):
    person, answer = sample_people.build_person(3), tmp_path / "answer.json"
    photo, other_photo = tmp_path / "own.jpg", tmp_path / "other.jpg"
    photo.write_bytes(person.photo)
    other_photo.write_bytes(sample_people.build_person(5).photo)
    enroll_people(federation, "dmv", D3=sample_people.build_record(3).person)
    options = [
        "--as",
        federation.directory / "bank",
        "--at",
        "dmv",
        "--id",
        "D3",
        "--purpose",
        "kyc",
        "--json",
    ]
    check, retry = (
        run_fedid(
            "verify", *options, *build_person_options(person, photo=photo), "--idempotency-key", tmp_path
        )
        for _ in range(2)
    )
    answer.write_text(check.stdout)
    assert check.json == retry.json

    def verify_receipt(*arguments):
        return run_fedid(
            "receipt", "verify", answer, "--key", federation.directory / "authority.pub", "--json", *arguments
        )

    retyped = build_person_options(person, photo=photo, name=f" {person.name.upper()}", dob="19 Mar 1984")
    report = verify_receipt("--id", "d3", *retyped).json
    assert (report["match"], report["agencies"], report["binds"]) == (
        True,
        ["dmv"],
        "this person and this id",
    )
    # The report reformats these fields, or omits them because only the authority can read them.
    omitted_fields = {"commitments", "review", "review_references", "findings", "recheck_token"}
    assert set(Receipt.DESCRIPTOR.fields_by_name) - omitted_fields <= set(report)
    assert "not checked" in verify_receipt().json["binds"]
    for mismatched_options in (
        ["--id", "D4", *build_person_options(person, photo=photo)],
        build_person_options(person, photo=other_photo),
        build_person_options(person, photo=photo, name=BEN.name),
        build_person_options(person, photo=photo, dob="1984-03-20"),
        build_person_options(person),
    ):
        assert verify_receipt(*mismatched_options).json["error"]["reason"] == "RECEIPT_MISMATCH"
    salt = base64.b64decode(check.json["receipt"]["salt"])
    assert find_files_containing(federation.directory, salt, salt.hex().encode()) == []
    for forged in ({"match": False}, {"outcome": "review"}, {"findings": {"name": "agrees"}}):
        answer.write_text(json.dumps(check.json | forged))
        assert verify_receipt().exit_code == 2


def test_a_reconciled_rows_receipt_is_bound_to_its_row(federation, tmp_path):
    enroll_people(federation, "dmv", a=ANN)
    table, receipt = tmp_path / "people.csv", tmp_path / "receipt"
    rows = (f'{id_},{p.name},"{p.address}",{p.date_of_birth}\n' for id_, p in (("1", ANN), ("2", BEN)))
    table.write_text("id,name,address,dob\n" + "".join(rows))
    run = run_fedid(
        "reconcile", "--as", federation.directory / "bank", "--purpose", "kyc", "--mode", "biographic", table
    )
    assert run.exit_code == 0
    receipt.write_text(read_csv_rows(tmp_path / "people.reconciled.csv")[0]["receipt"])
    verify = ("receipt", "verify", receipt, "--key", federation.directory / "authority.pub")
    exit_codes = [
        run_fedid(*verify, "--id", id_, *build_person_options(p)).exit_code
        for id_, p in (("1", ANN), ("2", ANN), ("1", BEN))
    ]
    assert exit_codes == [0, 2, 2]


def test_a_receipt_of_format_1_verifies_and_binds_nobody(federation, tmp_path):
    key = RootSecret(federation.directory / "authority/secret").derive_signing_key()
    signed = signing.sign_message(key, Receipt(format=1, id="old", operation=OPERATION_SEARCH, match=True))
    (tmp_path / "receipt").write_bytes(base64.b64encode(signed.SerializeToString()))
    verify = ("receipt", "verify", tmp_path / "receipt", "--key", federation.directory / "authority.pub")
    alone, with_person = run_fedid(*verify), run_fedid(*verify, *build_person_options(ANN))
    assert (
        (alone.exit_code, with_person.exit_code) == (0, 2)
        and "nobody" in alone.stdout
        and "nobody" in with_person.stderr
    )


def test_the_audit_log_verifies_offline_and_each_agency_lists_its_own_part(federation, tmp_path):
    enroll_people(federation, "dmv", a=ANN)
    with federation.create_client("bank") as bank:
        check_id = bank.search(ANN, agencies=["dmv"], **BIOGRAPHIC_OPTIONS).receipt_id
    output_by_party = {
        party: federation.run_cli("audit", "list", "--as", party, "--json").stdout
        for party in ("dmv", "passport", "operator")
    }
    assert check_id in output_by_party["dmv"] and check_id not in output_by_party["passport"]
    assert "ROLE_DENIED" in output_by_party["operator"] and "audit export" in output_by_party["operator"]
    log = tmp_path / "audit.jsonl"
    federation.run_cli("audit", "export", log, "--as", "operator")
    verify = ("audit", "verify", log, "--key", "authority.pub", "--checkpoint", f"{log}.checkpoint")
    assert federation.run_cli(*verify).returncode == 0
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:-1]))
    assert "truncated" in federation.run_cli(*verify).stderr
    assert (
        federation.run_cli("keys", "public", "--as", "dmv").stdout
        == (federation.directory / "authority.pub").read_text()
    )


def test_the_audit_log_has_changes_of_policy_actors_and_what_was_refused(federation):
    before, policy = len(read_audit_entries(federation)), federation.policy_path.read_text()
    federation.policy_path.write_text(
        policy.replace('targets = ["dmv", "bank", "passport"]', 'targets = ["dmv"]')
    )
    with assert_raises_reason(Reason.POLICY_DENIED) as raised:
        search_matches(federation, ANN, "passport")
    assert "purpose" not in raised.value.message
    with federation.create_client("dmv") as dmv, assert_raises_reason(Reason.POLICY_DENIED):
        dmv.verify(ANN, agency="bank", id="1", **BIOGRAPHIC_OPTIONS)
    for command in ("revoke", "reinstate"):
        federation.run_cli(command, "sha256:" + "0" * 64, "--as", "operator")
    changed, search, verify, *revocations = read_audit_entries(federation)[before:][-5:]
    assert (changed["event"], changed["policy"]["allow"][0]["targets"]) == ("policy_changed", ["dmv"])
    assert [
        (entry["caller"], entry["operation"], entry["targets"], entry["purpose"])
        for entry in (search, verify)
    ] == [
        ("bank", "search", ["passport"], "kyc"),
        ("dmv", "verify", ["bank"], "kyc"),
    ]
    operator = TlsDirectory(federation.directory / "operator/client").read_certificate().fingerprint
    assert {(entry["actor"], entry["certificate"]) for entry in revocations} == {("operator", operator)}
