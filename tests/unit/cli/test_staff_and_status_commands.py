"""The commands for staff, the activity log and record status, against a simulated federation."""

import json

from fedid import Person
from tests.support.cli_runner import run_fedid
from tests.support.record_statuses import build_record, enroll_records

DETAILS = ["--name", "Ana Ruiz", "--dob", "1980-03-04", "--address", "12 Elm St, Boston MA"]
VERIFY = ["verify", "--at", "dmv", "--purpose", "kyc", "--mode", "biographic", *DETAILS]


def enroll_ana(simulator, status):
    person = Person(name="Ana Ruiz", date_of_birth="1980-03-04", address="12 Elm St, Boston MA")
    enroll_records(simulator, build_record("k-1", person, status, ["S87457446"]))


def test_verify_by_number_explains_the_status_and_signs_it(simulator, tmp_path):
    enroll_ana(simulator, "lost_or_stolen")
    number = ["--document-number", "S874-57-446"]
    command = [*VERIFY, *number, "--findings", "--review", "--case-reference", "application-7"]
    printed = simulator.run_cli(*command, as_party="bank")
    assert printed.exit_code == 3 and "reported lost or stolen" in printed.stdout
    assert "This is case 1." in printed.stdout
    answer = simulator.run_cli(*command, "--json", as_party="bank").json
    assert (answer["findings"]["record_status"], answer["case"]) == ("lost_or_stolen", 2)
    with simulator.create_client("bank") as bank:
        assert bank.get_case(2).check.case_reference == "application-7"

    key_path, answer_path = tmp_path / "authority.pub", tmp_path / "answer.json"
    key_path.write_text(simulator.run_cli("keys", "public", as_party="bank").stdout)
    answer_path.write_text(json.dumps(answer))
    verify_receipt = ["receipt", "verify", answer_path, "--key", key_path, *DETAILS, *number, "--json"]
    assert run_fedid(*verify_receipt).json["binds"] == "this person and this document number"
    answer["findings"]["record_status"] = "valid"
    answer_path.write_text(json.dumps(answer))
    assert run_fedid(*verify_receipt).json["error"]["reason"] == "SIGNATURE_INVALID"
    assert "--document-number" in simulator.run_cli(*VERIFY, as_party="bank").stderr


def test_staff_member_is_added_logged_and_removed(simulator, tmp_path):
    enroll_ana(simulator, "valid")
    directory = tmp_path / "staff" / "zoe"

    def add_staff(name, role, output_directory):
        return simulator.run_cli(
            "staff", "add", name, "--role", role, "--out", output_directory, as_party="dmv"
        )

    assert "one of: clerk, registrar" in add_staff("Zoë Ng", "chief", directory).stderr
    assert add_staff("Zoë Ng", "clerk", directory).exit_code == 0
    assert (directory / "client/tls.key").stat().st_mode & 0o077 == 0
    assert "already exists" in add_staff("Ben Okafor", "clerk", directory).stderr
    [member] = simulator.run_cli("staff", "list", "--json", as_party="dmv").json["staff"]
    assert (member["name"], member["roles"]) == ("Zoë Ng", ["clerk"])

    receipt_id = run_fedid(*VERIFY, "--id", "k-1", "--as", directory, "--json").json["receipt_id"]
    assert "ROLE_DENIED" in run_fedid("delete", "k-1", "--as", directory).stderr
    denied, verified = simulator.run_cli("activity", "--actor", "Zoë Ng", as_party="dmv").stdout.splitlines()
    assert "Delete" in denied and "ROLE_DENIED" in denied and receipt_id in verified
    [entry] = simulator.run_cli("activity", "--receipt", receipt_id, "--json", as_party="dmv").json[
        "activity"
    ]
    assert (entry["actor"], entry["method"]) == ("Zoë Ng", "Verify")
    assert "by Zoë Ng" in simulator.run_cli("audit", "list", "--made", as_party="dmv").stdout

    assert simulator.run_cli("staff", "remove", "Zoë Ng", as_party="dmv").exit_code == 0
    assert "UNAUTHENTICATED" in run_fedid(*VERIFY, "--id", "k-1", "--as", directory).stderr
    assert "STAFF_NOT_FOUND" in simulator.run_cli("staff", "remove", "Zoë Ng", as_party="dmv").stderr
