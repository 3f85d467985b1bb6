"""The files of cases, and listing many of them."""

import json
import sqlite3
from contextlib import closing

import pytest

from fedid import Reason
from fedid.v1 import agency_pb2 as pb
from fedid_agency.fraud.case_files import FORMAT_VERSION, CaseFileHeader, CaseFiles
from fedid_agency.fraud.case_listing import build_list_responses
from fedid_agency.fraud.case_record import CaseRecord
from fedid_core.storage.secret import RootSecret
from tests.support.people import ANN, assert_raises_reason, enroll_people


@pytest.fixture
def root_secret(tmp_path):
    (tmp_path / "secret").write_text("s" * 32)
    return RootSecret(tmp_path / "secret")


def build_review(number):
    check = pb.CaseCheck(receipt_id=f"r{number}", case_reference=f"App-{number % 100}")
    kind = pb.CASE_KIND_REVIEW if number % 5 else pb.CASE_KIND_LEAD_SENT
    return CaseRecord(pb.Case(number=number, kind=kind, closed=number % 2 == 0, check=check))


def write_header(directory, root_secret, document):
    (directory / "cases.sealed").write_bytes(
        root_secret.seal_data(json.dumps(document).encode(), "cases.sealed")
    )


@pytest.mark.parametrize("format_fields", [{"format": 1}, {"format": 2, "retained_keys": ["b"]}])
def test_an_earlier_format_is_converted_even_if_interrupted(tmp_path, root_secret, format_fields):
    case = {"number": "1", "kind": "CASE_KIND_ALIAS", "ids": ["A", "b"], "closed": True, "note": "Twins\n"}
    document = {"scanned": ["digest", 7], "pages": [[case, ["a", "b"], "x y"]], **format_fields}
    expected_case = pb.Case(number=1, kind=pb.CASE_KIND_ALIAS, ids=["A", "b"], closed=True, note="Twins\n")
    for is_header_old in (True, True, False):
        if is_header_old:
            write_header(tmp_path, root_secret, document)
        case_files = CaseFiles(tmp_path, root_secret)
        assert case_files.read_records() == [CaseRecord(expected_case, ("a", "b"), "x y")]
        assert case_files.header == CaseFileHeader(
            ("digest", 7), frozenset(document.get("retained_keys", ()))
        )
    assert b"Twins" not in root_secret.unseal_data((tmp_path / "cases.sealed").read_bytes(), "cases.sealed")


def test_a_newer_format_is_refused(tmp_path, root_secret):
    write_header(tmp_path, root_secret, {"format": FORMAT_VERSION + 1})
    with assert_raises_reason(Reason.FORMAT_TOO_NEW):
        CaseFiles(tmp_path, root_secret)


def test_a_replaced_row_leaves_no_bytes_and_a_removed_row_is_detected(tmp_path, root_secret):
    case_files = CaseFiles(tmp_path, root_secret)
    case_files.write_records([build_review(1).replace_case_fields(note="n" * 5000), build_review(2)])
    with closing(sqlite3.connect(tmp_path / "cases.sqlite", isolation_level=None)) as database:
        (sealed,) = database.execute("SELECT sealed FROM cases WHERE number = 1").fetchone()
        case_files.write_records([build_review(1)])
        stored_bytes = b"".join(path.read_bytes() for path in tmp_path.iterdir())
        assert not any(sealed[offset : offset + 16] in stored_bytes for offset in range(0, 5000, 100))
        database.execute("DELETE FROM cases WHERE number = 1")
    with assert_raises_reason(Reason.DATA_CORRUPT):
        case_files.read_records()


@pytest.mark.parametrize(
    ("filters", "expected_numbers"),
    [
        ({}, range(1, 10_001, 2)),
        ({"include_closed": True, "newest_first": True}, range(10_000, 0, -1)),
        ({"closed_only": True, "kinds": [pb.CASE_KIND_LEAD_SENT]}, range(10, 10_001, 10)),
        ({"query": " APP-7 "}, range(7, 10_001, 100)),
        ({"query": "R77"}, [77]),
        ({"query": "r78"}, []),
    ],
)
def test_pages_cover_the_filtered_cases_once(filters, expected_numbers):
    records = list(map(build_review, range(1, 10_001)))
    streamed = build_list_responses(records, pb.ListCasesRequest(**filters))
    assert [response.case.number for response in streamed] == list(expected_numbers)
    numbers, token = [], None
    while token != "":
        (page,) = build_list_responses(
            records, pb.ListCasesRequest(**filters, page_size=1000, page_token=token)
        )
        assert page.total == len(expected_numbers) and (page.cases or not page.total)
        numbers += [case.number for case in page.cases]
        token = page.next_page_token
    assert numbers == list(expected_numbers)


def test_the_command_pages_through_cases_while_they_are_closed(simulator):
    def run_cases(*arguments):
        return simulator.run_cli("cases", *arguments, "--json", as_party="dmv")

    enroll_people(simulator, "dmv", a=ANN, b=ANN, c=ANN)
    simulator.run_cli("duplicates", as_party="dmv")
    first_page = run_cases("list", "--page-size", 2, "--kind", "duplicate").json
    run_cases("close", 1, "--decision", "cleared")
    second_page = run_cases("list", "--page-token", first_page["next_page_token"]).json
    assert [case["number"] for case in first_page["cases"] + second_page["cases"]] == [1, 2, 3]
    assert (first_page["total"], second_page["total"], second_page["next_page_token"]) == (3, 2, "")
    assert [case["number"] for case in run_cases("list", "--closed").json["cases"]] == [1]
    assert len(run_cases("list", "--all", "--query", "C").json["cases"]) == 2
    assert run_cases("list", "--page-token", "x").exit_code == run_cases("list", "--kind", "x").exit_code == 2
