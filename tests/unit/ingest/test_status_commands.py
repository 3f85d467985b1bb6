"""`enroll` sets statuses, `reconcile` verifies by number, and `recheck` reads the statuses back."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from fedid import Client, FedidError, Person, Reason
from fedid.v1.common_pb2 import Receipt
from fedid_cli.demo import sample_people
from fedid_ingest import recheck
from fedid_ingest.answer_file import MAX_ANSWER_CHARACTERS, AnswerFile
from fedid_ingest.tables import TableOptions
from tests.support.cli_runner import read_csv_rows
from tests.support.people import enroll_people
from tests.support.record_statuses import verify_person

PEOPLE = {
    "d1": "Ana Ruiz,12 Elm Street Troy,1975-12-25",
    "d2": "Ben Okafor,7 Mill Road Avon,1980-03-14",
    "d3": "Cyril Park,90 High Street Leeds,1991-07-21",
}
DETAILS = "name,address,dob"
CHECK_OPTIONS = ("--purpose", "kyc", "--mode", "biographic", "--json")


@pytest.fixture
def save_lines(tmp_path):
    def save_lines(name, *lines):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return save_lines


@pytest.fixture
def run_enroll(simulator, save_lines):
    def run_enroll(*lines, options=()):
        return simulator.run_cli(
            "enroll", save_lines("export.csv", *lines), "--json", *options, as_party="dmv"
        )

    result = run_enroll(
        f"id,{DETAILS},Licence No", *(f"{key},{text},S874-{key}" for key, text in PEOPLE.items())
    )
    assert result.json["created"] == len(PEOPLE)
    return run_enroll


@pytest.fixture
def run_reconcile(simulator, run_enroll, save_lines):
    def run_reconcile(*lines, options=()):
        arguments = (save_lines("customers.csv", *lines), "--verify-at", "dmv", *CHECK_OPTIONS, *options)
        return Path(simulator.run_cli("reconcile", *arguments, as_party="bank").json["out"])

    return run_reconcile


@pytest.fixture
def answers_path(run_reconcile):
    return run_reconcile(
        f"id,{DETAILS}", *(f"{key},{text}" for key, text in PEOPLE.items()), f"d1,{PEOPLE['d2']}", "d2,,,"
    )


def list_statuses(simulator):
    people = {
        key: Person(**dict(zip(("name", "address", "date_of_birth"), text.split(","), strict=True)))
        for key, text in PEOPLE.items()
    }
    return [verify_person(simulator, person, id=key).record_status for key, person in people.items()]


def run_recheck(simulator, *arguments):
    return simulator.run_cli("recheck", *arguments, "--purpose", "kyc", "--json", as_party="bank")


def test_an_unknown_status_stops_the_command_before_any_write(simulator, run_enroll):
    lines = ("id,status", "d1,stolen", "d2,X", "d9,stolen")
    assert "--status-map X=STATUS" in run_enroll(*lines).json["error"]["message"]
    assert list_statuses(simulator) == ["valid"] * 3
    result = run_enroll(*lines, options=["--status-map", "X=revoked"])
    assert (result.json["updated"], result.json["reasons"]) == (2, {"RECORD_NOT_FOUND": 1})
    assert list_statuses(simulator) == ["lost_or_stolen", "revoked", "valid"]
    # An export without the columns revives nothing.
    run_enroll(f"id,{DETAILS}", *(f"{key},{text}" for key, text in PEOPLE.items()), options=["--sync"])
    assert list_statuses(simulator) == ["lost_or_stolen", "revoked", "valid"]


def test_rejected_rows_still_get_their_status(simulator, run_enroll, tmp_path):
    (tmp_path / "text.jpg").write_text("not a photo")
    lines = (
        f"id,{DETAILS},photo,status,expires,date of death",
        f"d1,{PEOPLE['d1']},missing.jpg,active,,03/04/2020",
        f"d2,{PEOPLE['d2']},text.jpg,stolen,25/12/2060,",
        "d3,Cyril Park,,1991-13-45,,revoked,soon,",
        "d4,Di Rao,,,missing.jpg,revoked,,",
    )
    assert run_enroll(*lines, options=["--dry-run"]).json["status_applied_to_rejected"] == 3
    assert list_statuses(simulator) == ["valid"] * 3
    result = run_enroll(*lines)
    assert (result.exit_code, result.json["rejected"], result.json["status_applied_to_rejected"]) == (2, 4, 3)
    assert list_statuses(simulator) == ["deceased", "lost_or_stolen", "revoked"]
    assert read_csv_rows(result.json["rejects_file"])[0]["date of death"] == "'2020-04-03"


def test_conflicting_rows_apply_a_death_and_revive_nothing(simulator, run_enroll):
    run_enroll("id,status", "d3,stolen")
    run_enroll("id,status", "d1,active", "d1,deceased", "d2,expired", "d2,active", "d3,active", "d3,expired")
    assert list_statuses(simulator) == ["deceased", "valid", "lost_or_stolen"]


def test_a_status_needs_no_photo(simulator, run_enroll):
    person = sample_people.build_record(3).person
    enroll_people(simulator, "dmv", d4=person)
    result = run_enroll(
        f"id,{DETAILS},status", f'd4,"{person.name}","{person.address}",{person.date_of_birth},dead'
    )
    assert (result.exit_code, result.json["updated"]) == (0, 1)
    assert "--confirm-photo-removals 1" in result.stderr
    with simulator.create_client("dmv") as dmv:
        assert [record.id for record in dmv.list_records() if record.has_photo] == ["d4"]


def test_reconcile_by_number_with_consent(simulator, run_enroll, run_reconcile):
    run_enroll("id,status", "d2,stolen")
    output_path = run_reconcile(
        f"Customer ID,{DETAILS},Licence Number,Consent Ref,Status",
        f"c1,{PEOPLE['d1']},s874 D1,form-1,Dormant",
        f"c2,{PEOPLE['d2']},S874d2,form-2,Open",
        f"c3,{PEOPLE['d3']},S874-d1,,Open",
        f"c4,{PEOPLE['d3']},S874-d3,No,Open",
        options=["--findings", "--review", "--consent", "default"],
    )
    assert [
        (row["id"], row["result"], row["record_status"], bool(row["case"]))
        for row in read_csv_rows(output_path)
    ] == [
        ("c1", "match", "valid", False),
        ("c2", "review", "lost_or_stolen", True),
        ("c3", "no_match", "withheld", False),
        ("c4", "error", "", False),
    ]
    receipts = [Receipt.FromString(answer.receipt.payload) for answer in list(AnswerFile(output_path))[:3]]
    assert [receipt.consent_reference for receipt in receipts] == ["form-1", "form-2", "default"]


def test_reconcile_reads_the_number_from_a_document(run_reconcile):
    def build_barcode(expiry):
        elements = f"DAQS874D1\nDCSRUIZ\nDACANA\nDBB12251975\nDBA{expiry}\nDAG12 ELM STREET\nDAITROY\nDCGUSA"
        return f'"@\n\x1e\rANSI 636000090002DL00410278ZV03190008DL{elements}\n\r"'

    valid, expired = build_barcode("12252060"), build_barcode("12252020")
    rows = read_csv_rows(run_reconcile("name,PDF417", f",{valid}", f",{expired}", f"Ben Okafor,{valid}"))
    assert (rows[0]["id"], rows[0]["result"], rows[0]["record_status"]) == ("S874D1", "match", "valid")
    assert [row["reason"] for row in rows[1:]] == ["DOCUMENT_EXPIRED", "DOCUMENT_CONFLICT"]


def test_recheck_gives_each_status_now(simulator, run_enroll, answers_path):
    run_enroll("id,DOD", "d2,2021-06-17")
    simulator.run_cli("delete", "d3", as_party="dmv")
    result = run_recheck(simulator, answers_path)
    assert (result.exit_code, result.json["deceased"], result.json["skipped"]) == (0, 1, 2)
    rows = read_csv_rows(result.json["out"])
    assert [row["record_status"] for row in rows] == ["valid", "deceased", "not_found", "", ""]
    assert rows[0]["verify_receipt_id"] == read_csv_rows(answers_path)[0]["receipt_id"]
    assert "already exists" in run_recheck(simulator, answers_path).json["error"]["message"]


def test_recheck_reads_saved_json_answers(simulator, run_enroll, tmp_path):
    arguments = (
        "--at",
        "dmv",
        "--id",
        "d1",
        "--name",
        "Ana Ruiz",
        "--dob",
        "1975-12-25",
        "--address",
        "12 Elm Street Troy",
    )
    answer = simulator.run_cli("verify", *arguments, *CHECK_OPTIONS, as_party="bank").json
    altered = answer | {"receipt": answer["receipt"] | {"signature": "AAAA"}}
    answers = [answer | {"id": "=c1"}, {"answer": answer}, {"error": {}}, altered, {"receipt": "!"}]
    directory = tmp_path / "answers"
    directory.mkdir()
    for name, text in {
        "array.json": json.dumps(answers, indent=2),
        "lines.json": "\n".join(map(json.dumps, answers)),
    }.items():
        (directory / name).write_text(text)
        result = run_recheck(simulator, directory / name)
        assert (result.exit_code, result.json["valid"], result.json["skipped"]) == (2, 2, 1)
        assert result.json["reasons"] == {"SIGNATURE_INVALID": 1, "FIELD_INVALID": 1}
    rows = read_csv_rows(run_recheck(simulator, directory).json["out"])
    assert [row["id"] for row in rows if row["record_status"]] == ["'=c1", "array", "'=c1", "lines"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,name\n1,Ana\n", 'no column headed "receipt"'),
        ('{"match": true}\n{"match": tr', "Answer 2 "),
        ('{"id": "' + "x" * 4 * MAX_ANSWER_CHARACTERS + '"}', "at most 1,048,576 characters"),
        ("[]", "no JSON answer"),
    ],
    ids=["no receipts", "truncated", "too long", "empty"],
)
def test_an_unusable_answer_file_is_refused(save_lines, text, message):
    with pytest.raises(FedidError, match=message) as raised:
        AnswerFile(save_lines("answers", text), TableOptions())
    assert raised.value.reason is Reason.FILE_UNREADABLE


@pytest.mark.parametrize(
    ("age_seconds", "repeated_count"), [(0, 1), (recheck.MAX_RESUMED_AGE_SECONDS + 1, 3)]
)
def test_recheck_resumes_with_recent_results(
    simulator, answers_path, monkeypatch, age_seconds, repeated_count
):
    sent_receipts, original_recheck = [], Client.recheck

    def record_receipts(client, receipts, **options):
        sent_receipts.extend(receipts)
        return original_recheck(client, receipts, **options)

    def interrupt(*_):
        raise InterruptedError

    monkeypatch.setattr(recheck, "MAX_RECHECK_RECEIPTS", 2)
    with simulator.create_client("bank") as bank, pytest.raises(InterruptedError):
        recheck.recheck_answers(bank, AnswerFile(answers_path), "kyc", on_row=interrupt)
    monkeypatch.setattr(Client, "recheck", record_receipts)
    resume_time = recheck.time.time() + age_seconds
    monkeypatch.setattr(recheck, "time", SimpleNamespace(time=lambda: resume_time))
    result = run_recheck(simulator, answers_path)
    assert (result.json["valid"], len(sent_receipts)) == (3, repeated_count)
    assert len(read_csv_rows(result.json["out"])) == 5
    assert not list(answers_path.parent.glob("*.unfinished"))


def test_a_row_without_consent_is_not_checked(run_reconcile):
    output_path = run_reconcile(f"id,{DETAILS},consent", f"d1,{PEOPLE['d1']},", f"d2,{PEOPLE['d2']},form-2")
    assert [row["reason"] or row["result"] for row in read_csv_rows(output_path)] == [
        "CONSENT_REQUIRED",
        "match",
    ]
