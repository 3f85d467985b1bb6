"""`enroll` and `reconcile` write rejects files that can be resubmitted, and resume interrupted runs."""

import base64
from pathlib import Path

import openpyxl
import pytest

from fedid import Person, Reason
from fedid.v1.common_pb2 import Signed
from tests.support.cli_runner import CliResult, read_csv_rows, run_fedid
from tests.support.fake_node import NO_FACE_PHOTO, FakeNode

EXPORT = """Id;Name;DOB;Photo;Branch
1;Ana Ruiz;25/12/1975;face.jpg;North
002;Ben Okafor;04/03/1980;gone.jpg;=cmd()
3;Cy Park;;wall.jpg;
4;Di Rao;;face.jpg;
5;;;face.jpg;
"""


@pytest.fixture
def export_path(tmp_path: Path) -> Path:
    directory = tmp_path / "export"
    directory.mkdir()
    (directory / "face.jpg").write_bytes(b"a face")
    (directory / "wall.jpg").write_bytes(NO_FACE_PHOTO)
    (directory / "people.csv").write_text(EXPORT)
    return directory / "people.csv"


def run_enroll(node: FakeNode, *arguments: object) -> CliResult:
    return run_fedid("enroll", "--as", node.directory, "--json", *arguments)


def run_reconcile(node: FakeNode, *arguments: object) -> CliResult:
    return run_fedid("reconcile", "--as", node.directory, "--purpose", "kyc", "--json", *arguments)


def test_invalid_rows_are_written_to_the_rejects_file(node: FakeNode, export_path: Path) -> None:
    result = run_enroll(node, export_path)
    assert (result.exit_code, result.json["created"], result.json["rejected"]) == (2, 2, 3)
    assert list(node.records) == ["1", "4"]
    rejects = read_csv_rows(result.json["rejects_file"])
    assert [(row["rejected_row"], row["rejected_reason"]) for row in rejects] == [
        ("3", "PHOTO_UNREADABLE"),
        ("4", "NO_FACE"),
        ("6", "FIELD_MISSING"),
    ]
    assert (rejects[0]["Id"], rejects[0]["Branch"]) == ("'002", "'=cmd()")
    assert "Not used: Branch" in result.stderr
    assert "Okafor" not in result.stderr + result.stdout


@pytest.mark.parametrize("directory", ["export", "."])
def test_corrected_rejects_can_be_resubmitted(
    node: FakeNode, export_path: Path, tmp_path: Path, directory: str
) -> None:
    rejects = tmp_path / directory / "fix.csv"
    run_enroll(node, export_path, "--rejects", rejects)
    rejects.write_bytes(rejects.read_bytes().replace(b"gone", b"face").replace(b"wall", b"face"))
    corrected = rejects.read_bytes()
    result = run_enroll(node, rejects, "--rejects", rejects)
    assert (result.json["created"], result.json["rejected"]) == (2, 1)
    assert node.records["002"] == Person(name="Ben Okafor", date_of_birth="1980-03-04", photo=b"a face")
    assert rejects.read_bytes() == corrected
    [remaining_row] = read_csv_rows(result.json["rejects_file"])
    assert list(remaining_row) == [
        "rejected_row",
        "rejected_reason",
        "rejected_message",
        *EXPORT.split()[0].split(";"),
    ]


def test_a_second_run_changes_nothing(node: FakeNode, export_path: Path) -> None:
    run_enroll(node, export_path)
    files = {path: path.read_bytes() for path in export_path.parent.iterdir()}
    result = run_enroll(node, export_path)
    assert (result.json["created"], result.json["unchanged"]) == (0, 2)
    assert {path: path.read_bytes() for path in export_path.parent.iterdir()} == files


def test_uncorrected_rejects_fail_again(node: FakeNode, export_path: Path) -> None:
    export_path.write_text("id,name,address\n1,Ana,1 High St, Troy\n2,Ben,\n2,Bea,\n3,Cy,\n")
    first = run_enroll(node, export_path).json
    second = run_enroll(node, first["rejects_file"]).json
    assert first["reasons"] == second["reasons"] == {"FIELD_INVALID": 1, "ID_REPEATED": 2}
    assert [*node.records] == ["3"]


def test_workbook_rejects_can_be_resubmitted(node: FakeNode, export_path: Path) -> None:
    workbook = openpyxl.Workbook()
    for row in (["id", "name", "photo"], [1, "Ana", "late.jpg", "a note"], [2, "Ben", "late.jpg"]):
        workbook.active.append(row)
    workbook.save(export_path.with_suffix(".xlsx"))
    rejects = run_enroll(node, export_path.with_suffix(".xlsx")).json["rejects_file"]
    export_path.with_name("late.jpg").write_bytes(b"a face")
    result = run_enroll(node, rejects)
    assert (result.exit_code, result.json["created"], result.json["rejects_file"]) == (0, 2, None)


@pytest.mark.parametrize(
    ("columns", "options", "person"),
    [
        ("DOB,Birth Date\n1,Al,gone.jpg,25/12/1975,25/12/1975", [], {"date_of_birth": "1975-12-25"}),
        ("YOB,Birth Month\n1,Al,gone.jpg,1975,12", [], {"date_of_birth": "1975-12"}),
        ("DOB\n1,Al,gone.jpg,2 June 1905", [], {"date_of_birth": "1905-06-02"}),
        ("DOB\n1,Al,gone.jpg,1975-12-24T23:00Z", ["--time-zone", "CET"], {"date_of_birth": "1975-12-25"}),
        ("Address,Address\n1,Al,gone.jpg,A,B", ["--map", "address=Address#2"], {"address": "B"}),
        ("Surname\n1,Al,gone.jpg,Al\n2,Bo,face.jpg,Li", [], {"name": "Al Al"}),
    ],
)
def test_rejected_row_parses_the_same_in_the_rejects_file(
    node: FakeNode, export_path: Path, columns, options, person
) -> None:
    export_path.write_text(f"id,name,photo,{columns}\n")
    rejects = run_enroll(node, export_path, *options).json["rejects_file"]
    export_path.with_name("gone.jpg").write_bytes(b"a face")
    assert run_enroll(node, rejects, *options).exit_code == 0
    assert node.records["1"] == Person(**{"name": "Al", "photo": b"a face", **person})


def test_terminal_escape_sequences_are_not_printed(node: FakeNode, export_path: Path) -> None:
    export_path.write_text("id,name (\x1b[2J),\x1b]0;title\x07,\x9b31m\n\x1b[1m,,x,y\n")
    result = run_enroll(node, export_path)
    assert result.json["rejected"] == 1
    assert all(line.isprintable() for line in result.stderr.split("\n"))


def test_a_failed_run_leaves_no_partial_rejects(node: FakeNode, export_path: Path) -> None:
    before = set(export_path.parent.iterdir())
    node.faults = {2: Reason.DISK_FULL}
    result = run_enroll(node, export_path)
    assert (result.exit_code, result.json["error"]["reason"]) == (2, "DISK_FULL")
    assert set(export_path.parent.iterdir()) == before


def test_reconcile_writes_a_result_for_every_row(node: FakeNode, export_path: Path) -> None:
    node.records = {"1": Person(name="Ana Ruiz"), "=9": Person(name="Ana Ruiz")}
    result = run_reconcile(node, export_path, "--duplicates")
    assert (result.exit_code, result.json["matched"], result.json["unmatched"], result.json["rejected"]) == (
        2,
        1,
        1,
        3,
    )
    output_rows = read_csv_rows(result.json["out"])
    assert [(row["id"], row["result"], row["duplicate_ids"]) for row in output_rows] == [
        ("1", "match", "'=9"),
        ("002", "error", ""),
        ("3", "error", ""),
        ("4", "no_match", ""),
        ("5", "error", ""),
    ]
    assert Signed.FromString(base64.b64decode(output_rows[0]["receipt"])).signature == b"signature"


def test_reconcile_resumes_without_repeating_finished_rows(node: FakeNode, export_path: Path) -> None:
    export_path.write_text("id,name\n1,Ana\n2,Ben\n3,Cy\n4,Di\n")
    node.faults = {2: Reason.QUOTA_EXCEEDED}
    assert run_reconcile(node, export_path).json["error"]["reason"] == "QUOTA_EXCEEDED"
    export_path.write_text("id,name\n1,Ana\n2,Benjamin\n3,Cy\n4,Di\n")
    result = run_reconcile(node, export_path)
    assert [request.record.id for request in node.requests] == ["1", "2", "3", "2", "3", "4"]
    assert node.requests[2].options.idempotency_key == node.requests[4].options.idempotency_key
    assert (result.exit_code, [row["receipt_id"] for row in read_csv_rows(result.json["out"])]) == (
        0,
        ["r1", "r4", "r5", "r6"],
    )


def test_reconcile_ignores_journal_results_for_other_options(node: FakeNode, export_path: Path) -> None:
    export_path.write_text("id,name\n1,Ana\n2,Ben\n")
    node.faults = {1: Reason.QUOTA_EXCEEDED}
    run_reconcile(node, export_path, "--in", "bank")
    run_reconcile(node, export_path, "--in", "passport")
    assert [request.record.id for request in node.requests] == ["1", "2", "1", "2"]


def test_reconcile_overwrites_no_file(node: FakeNode, export_path: Path) -> None:
    output_path = Path(run_reconcile(node, export_path).json["out"])
    for path in (output_path, export_path):
        before = path.read_bytes()
        assert "already exists" in run_reconcile(node, export_path, "--out", path).stderr
        assert path.read_bytes() == before


def test_reconcile_in_the_callers_own_agency_is_a_search(node: FakeNode, export_path: Path) -> None:
    node.records = {"1": Person(name="Ana")}
    export_path.write_text("id,name\n1,Ana\n2,Ben\n")
    node.faults = {1: Reason.QUOTA_EXCEEDED}
    run_reconcile(node, export_path, "--duplicates")
    result = run_reconcile(node, export_path, "--in", "dmv")
    assert [row["result"] for row in read_csv_rows(result.json["out"])] == ["match", "no_match"]


@pytest.mark.parametrize(("second_id", "expected"), [("8.0", {"7", "8"}), ("7.1", {"7.0", "7.1"})])
def test_float_ids_parse_the_same_in_the_rejects_file(
    node: FakeNode, export_path: Path, second_id, expected
) -> None:
    export_path.write_text(f"id,name,photo\n7.0,Al,late.jpg\n{second_id},Bo,face.jpg\n")
    rejects = run_enroll(node, export_path).json["rejects_file"]
    export_path.with_name("late.jpg").write_bytes(b"a face")
    assert run_enroll(node, rejects).exit_code == 0 and set(node.records) == expected
