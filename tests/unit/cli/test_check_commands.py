"""Checks exit 0 for a match, 1 for no match, and 2 for everything else."""

import base64
import csv
import os
import signal
import subprocess
import sys
import threading

import pytest

from fedid import Person, Reason
from tests.support.cli_runner import read_csv_rows, run_fedid
from tests.support.fake_node import RECEIPT_PAYLOAD, FakeNode

COMMAND = [sys.executable, "-c", "from fedid_cli.main import main; main()"]


def prepare_search_arguments(node: FakeNode, name: str = "Ana") -> list[str]:
    """Enrol Ana at `node`, and return the command line that searches for `name`."""
    node.records["7"] = Person(name="Ana")
    return ["search", "--as", str(node.directory), "--purpose", "kyc", "--name", name]


@pytest.mark.parametrize("command", [["search"], ["identify"], ["verify", "--at", "dmv", "--id", "7"]])
@pytest.mark.parametrize(("name", "exit_code"), [("Ana", 0), ("Ben", 1)])
def test_exit_code_and_json_report_the_outcome(
    node: FakeNode, command: list[str], name: str, exit_code: int
) -> None:
    result = run_fedid(*command, *prepare_search_arguments(node, name)[1:], "--mode", "Biographic", "--json")
    assert (result.exit_code, result.json["mode"]) == (exit_code, "biographic")
    assert result.json["match"] is (exit_code == 0)
    assert base64.b64decode(result.json["receipt"]["payload"]) == RECEIPT_PAYLOAD


@pytest.mark.parametrize(
    "options",
    [["--photo", "gone.jpg"], ["--photo", ""], ["--in", ""], ["--mode", "voice"], ["--address", "\udce9"]],
)
def test_invalid_options_send_no_request(node: FakeNode, options: list[str]) -> None:
    result = run_fedid(*prepare_search_arguments(node), *options)
    assert (result.exit_code, node.requests) == (2, [])
    assert "Unexpected" not in result.stderr


def test_a_refusal_exits_2_and_prints_only_the_error(node: FakeNode) -> None:
    node.faults = {0: Reason.SEARCH_INCOMPLETE}
    result = run_fedid(*prepare_search_arguments(node), "--in", "dmv, bank", "--in", "passport", "--json")
    assert (result.exit_code, [*result.json], result.json["error"]["reason"]) == (
        2,
        ["error"],
        "SEARCH_INCOMPLETE",
    )
    assert node.requests[0].agencies == ["dmv", "bank", "passport"]


def test_identify_resolve_delete(node: FakeNode) -> None:
    [reference] = run_fedid("identify", *prepare_search_arguments(node)[1:], "--json").json["references"]
    common_options = ["--as", node.directory, "--json"]
    assert run_fedid("resolve", *common_options, reference).json == {"ids": ["7"]}
    assert run_fedid("delete", *common_options, "7", "8").json == {"deleted": ["7"], "not_found": ["8"]}
    result_after_delete = run_fedid("resolve", *common_options, reference)
    assert (result_after_delete.exit_code, result_after_delete.json) == (2, {"ids": [None]})


def test_recover_prints_the_counts_as_json(node: FakeNode) -> None:
    assert run_fedid("recover", "--as", node.directory, "--json").json == {
        "dropped": 2,
        "missing": 3,
        "unconfirmed": 0,
        "unconfirmed_ids": [],
    }


def test_a_closed_output_pipe_exits_2(node: FakeNode) -> None:
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        assert subprocess.run([*COMMAND, *prepare_search_arguments(node)], stdout=pipe).returncode == 2


def test_sigint_exits_2(node: FakeNode) -> None:
    request_received, release = threading.Event(), threading.Event()
    node.faults = {0: lambda: (request_received.set(), release.wait(30))}
    # A shell starts background jobs with SIGINT ignored, and children inherit that.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([*COMMAND, *prepare_search_arguments(node)]) as process:
        signal.signal(signal.SIGINT, previous_handler)
        request_received.wait(30)
        process.send_signal(signal.SIGINT)
        exit_code = process.wait(30)
    release.set()
    assert exit_code == 2


def test_a_check_imports_no_slow_library(node: FakeNode) -> None:
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *prepare_search_arguments(node)],
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "grpc" in imported
    assert not imported & {"numpy", "pyarrow", "rich", "structlog", "openfhe", "torch", "PIL", "openpyxl"}


def test_control_characters_in_an_id_are_escaped(node: FakeNode) -> None:
    record_id = "7\x1b]0;title\x07\x9b2J"
    node.records[record_id] = Person(name="Ana")
    output = (
        run_fedid("resolve", "--as", node.directory, "dmv:t7\x1b[2J").stdout
        + run_fedid("delete", "--as", node.directory, record_id).stdout
    )
    assert "deleted" in output and not set(output) & set("\x1b\x07\x9b")


def test_a_semicolon_in_an_id_stays_part_of_it(node: FakeNode, tmp_path) -> None:
    node.records = dict.fromkeys(["a;b", "c", 'd"'], Person(name="Ana"))
    (tmp_path / "people.csv").write_text("id,name\n1,Ana\n")
    result = run_fedid(
        "reconcile",
        "--as",
        node.directory,
        "--purpose",
        "kyc",
        "--duplicates",
        "--json",
        tmp_path / "people.csv",
    )
    [row] = read_csv_rows(result.json["out"])
    assert next(csv.reader([row["duplicate_ids"]], delimiter=";")) == list(node.records)
