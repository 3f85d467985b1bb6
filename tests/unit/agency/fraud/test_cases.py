"""Duplicates, changed faces and leads, and the cases that they open."""

import json
import os
import re
import subprocess

import pytest

from fedid_agency.fraud import scanner
from fedid_agency.fraud.case_files import CaseFiles
from fedid_cli.demo import sample_people
from fedid_core.rules.conditions import Condition, Term
from fedid_core.storage.secret import RootSecret
from tests.support.cli_runner import run_fedid
from tests.support.csv_exports import write_export
from tests.support.people import ANN, BEN, CAI, delete_records, enroll_people, generate_people

MARKUP = '<img src=x onerror="document.title=7"><script>document.title=7</script>'
FALSE_DETAILS = {"name": f"Victor Hale {MARKUP}", "date_of_birth": "1979-05-02"}
FRAUD_GALLERY = {
    "own3": sample_people.build_record(3).person,
    "again3": sample_people.build_person(
        3, photo_kind=sample_people.STANDING_PHOTO, name="Kathy Lindqvist", address=BEN.address
    ),
    "own7": sample_people.build_record(7).person,
    "<b>alias7": sample_people.build_person(7, photo_kind=sample_people.STANDING_PHOTO, **FALSE_DETAILS),
    "own5": sample_people.build_record(5).person,
    "impostor5": sample_people.build_person(
        5, face_number=sample_people.NONMATED_FACE, photo_kind=sample_people.PORTRAIT_PHOTO
    ),
    "bare": ANN,
    "bare-again": ANN,
    "unrelated": BEN,
}
PAIRS = {
    ("again3", "own3"): "duplicate",
    ("<b>alias7", "own7"): "alias",
    ("impostor5", "own5"): "impostor",
    ("bare", "bare-again"): "duplicate",
}


@pytest.fixture
def run_as_dmv(simulator):
    return lambda *arguments: run_fedid(*arguments, "--as", simulator.directory / "dmv", "--json")


def get_pair_kinds(result):
    return {tuple(pair["ids"]): pair["kind"] for pair in result.json["pairs"]}


def test_duplicates_become_cases_that_stay_closed_until_a_record_changes(simulator, run_as_dmv):
    enroll_people(simulator, "dmv", **FRAUD_GALLERY)
    first = run_as_dmv("duplicates")
    assert get_pair_kinds(first) == PAIRS and first.json["compared"] == len(FRAUD_GALLERY)
    strengths = [pair["strength"] for pair in first.json["pairs"]]
    assert strengths == sorted(strengths, reverse=True)

    cases = {pair["ids"][0]: pair["case"] for pair in first.json["pairs"]}
    close_arguments = (
        "cases",
        "close",
        cases["again3"],
        "--decision",
        "cleared",
        "--note",
        "Twins",
        "--by",
        "R. Vega",
    )
    assert (
        run_as_dmv(*close_arguments).json == run_as_dmv(*close_arguments).json
        and run_as_dmv(*close_arguments[:4], "confirmed").exit_code == 2
    )
    enroll_people(simulator, "dmv", unrelated=sample_people.build_person(1))
    second = run_as_dmv("duplicates")
    assert set(get_pair_kinds(second)) == set(PAIRS) - {("again3", "own3")} and second.json["compared"] == 1

    enroll_people(
        simulator,
        "dmv",
        again3=sample_people.build_person(3, photo_kind=sample_people.STANDING_PHOTO),
        **{"bare-again": BEN},
    )
    assert set(get_pair_kinds(run_as_dmv("duplicates"))) == set(PAIRS)
    states = [run_as_dmv("cases", "show", cases[record_id]).json["state"] for record_id in ("again3", "bare")]
    assert states == ["closed", "open"]

    delete_records(simulator, "dmv", "again3")
    assert run_as_dmv("cases", "show", cases["again3"]).json == {"number": cases["again3"], "state": "closed"}
    data_directory = simulator.directory / "dmv/data"
    records = CaseFiles(data_directory, RootSecret(simulator.directory / "dmv/secret")).read_records()
    plaintext = repr([vars(record) for record in records]).encode()
    assert b"own7" in plaintext and b"own7" not in (data_directory / "cases.sqlite").read_bytes()
    assert not any(text in plaintext for text in (b"again3", b"own3", b"Twins", b"Vega"))


def test_another_face_is_refused_and_opens_one_case(simulator, run_as_dmv, tmp_path):
    enroll_people(
        simulator, "dmv", a=sample_people.build_record(3).person, b=sample_people.build_record(5).person
    )
    other_face = sample_people.build_person(3, face_number=sample_people.NONMATED_FACE)
    changes = write_export(tmp_path, {"a": other_face, "b": sample_people.build_person(5)})
    dry_run_report = run_as_dmv("enroll", changes, "--dry-run").json
    assert run_as_dmv("cases", "list").json["cases"] == []
    for report in (dry_run_report, run_as_dmv("enroll", changes).json):
        assert (report["updated"], report["reasons"]) == (1, {"FACE_CHANGED": 1})
    run_as_dmv("enroll", changes)
    assert [(case["kind"], case["ids"]) for case in run_as_dmv("cases", "list").json["cases"]] == [
        ("face_changed", ["a"])
    ]
    with simulator.create_client("bank") as bank:
        assert not bank.verify(other_face, agency="dmv", id="a", purpose="kyc")
        assert run_as_dmv("enroll", changes, "--allow-face-change").json["updated"] == 1
        assert bank.verify(other_face, agency="dmv", id="a", purpose="kyc")


def test_the_owner_of_an_identified_record_gets_a_case(simulator, run_as_dmv):
    simulator.policy_path.write_text(simulator.policy_path.read_text().replace('["self"]', '["self", "dmv"]'))
    enroll_people(simulator, "dmv", a=sample_people.build_record(7).person)
    with simulator.create_client("bank") as bank, simulator.create_client("dmv") as dmv_client:
        lead = bank.identify(
            sample_people.build_person(7, **FALSE_DETAILS), agencies=["dmv"], purpose="fraud", mode="alias"
        )
        assert dmv_client.identify(sample_people.build_person(7), purpose="kyc")
    enroll_people(
        simulator,
        "dmv",
        a=sample_people.build_person(7, photo_kind=sample_people.PORTRAIT_PHOTO, address=BEN.address),
    )
    (case,) = run_as_dmv("cases", "list").json["cases"]
    fields = [case[name] for name in ("kind", "ids", "caller", "purpose", "mode", "receipt_id")]
    assert fields == ["lead", ["a"], "bank", "fraud", "alias", lead.receipt_id]


def test_open_cases_stay_open_when_the_gallery_reaches_a_stricter_threshold(
    simulator, run_as_dmv, monkeypatch
):
    enroll_people(simulator, "dmv", a=ANN, b=ANN)
    assert get_pair_kinds(run_as_dmv("duplicates")) == {("a", "b"): "duplicate"}
    enroll_people(
        simulator, "dmv", **{f"n{index}": person for index, person in enumerate(generate_people(4, seed=3))}
    )
    get_conditions = scanner._select_conditions
    unsatisfiable = Condition.from_comparisons([Term.from_range({scanner.FACE_SCORE: 1.0}, 2, 3)])
    monkeypatch.setattr(
        scanner,
        "_select_conditions",
        lambda *arguments: dict.fromkeys(get_conditions(*arguments), unsatisfiable),
    )
    rescan = run_as_dmv("duplicates")
    assert rescan.json["compared"] == 6 and get_pair_kinds(rescan) == {("a", "b"): "duplicate"}


def test_list_records_flags_the_records_of_open_and_confirmed_cases(simulator, run_as_dmv):
    enroll_people(simulator, "dmv", a1=ANN, a2=ANN, b1=BEN, b2=BEN, c1=CAI, c2=CAI)
    case_numbers = {pair["ids"][0]: pair["case"] for pair in run_as_dmv("duplicates").json["pairs"]}
    for record_id, decision in (("a1", "confirmed"), ("b1", "cleared")):
        run_as_dmv("cases", "close", case_numbers[record_id], "--decision", decision)
    with simulator.create_client("dmv") as client:
        assert [record.id for record in client.list_records() if record.has_case] == ["a1", "a2", "c1", "c2"]


def test_recover_erases_the_cases_of_deleted_records_and_keeps_those_of_changed_ones(simulator, run_as_dmv):
    enroll_people(simulator, "dmv", a1=ANN, a2=ANN, b1=BEN, b2=BEN)
    run_as_dmv("duplicates")
    snapshot = simulator.back_up_party("dmv")
    enroll_people(simulator, "dmv", a2=CAI)
    delete_records(simulator, "dmv", "b2")
    simulator.restore_party("dmv", snapshot)
    simulator.start_parties()
    assert run_as_dmv("recover").json["dropped"] == 2
    simulator.kill_parties("dmv")
    simulator.start_parties()
    assert [case["ids"] for case in run_as_dmv("cases", "list").json["cases"]] == [["a1", "a2"]]
    enroll_people(simulator, "dmv", a2=CAI)
    assert [case["ids"] for case in run_as_dmv("cases", "list").json["cases"]] == [["a1", "a2"]]
    delete_records(simulator, "dmv", "a2")
    assert run_as_dmv("cases", "list").json["cases"] == []


def test_cases_survive_a_kill_a_backup_and_a_rotation(simulator, run_as_dmv):
    enroll_people(simulator, "dmv", **FRAUD_GALLERY)
    case_number = run_as_dmv("duplicates").json["pairs"][0]["case"]
    run_as_dmv(
        "cases", "close", case_number, "--decision", "confirmed", "--note", "Seen", "--no-fraudulent-record"
    )
    before = run_as_dmv("cases", "list", "--all").json, run_as_dmv("duplicates").json
    simulator.restore_party("dmv", simulator.back_up_party("dmv"))
    simulator.restart_stopped_parties()
    assert simulator.run_cli("keys", "rotate", as_party="operator").exit_code == 0
    assert (run_as_dmv("cases", "list", "--all").json, run_as_dmv("duplicates").json) == before
    assert len(before[1]["pairs"]) == 3


@pytest.mark.slow
def test_the_report_shows_markup_as_text_in_a_browser(simulator, run_as_dmv, tmp_path):
    enroll_people(simulator, "dmv", **FRAUD_GALLERY)
    run_as_dmv("duplicates")
    page = tmp_path / "cases.html"
    report = run_as_dmv("cases", "report", write_export(tmp_path, FRAUD_GALLERY), "--out", page)
    assert report.json["cases"] == len(PAIRS)
    # The page's Content-Security-Policy would block any script, so it is removed from the inspected copy.
    inspection_script = """<script>onload = () => document.body.textContent = JSON.stringify({
        title: document.title, text: document.body.innerText, scripts: document.scripts.length,
        photos: [...document.images].map(image => image.naturalWidth > 0),
        marked: [...document.querySelectorAll("mark")].map(mark => mark.textContent),
    }).replace(/[<>&]/g, c => "\\\\u00" + c.charCodeAt().toString(16))</script>"""
    (tmp_path / "copy.html").write_text(
        re.sub("<meta http-equiv[^>]*>", "", page.read_text()) + inspection_script
    )
    flags = [
        "--headless",
        "--disable-gpu",
        *(
            f"--disable-{feature}"
            for feature in ("background-networking", "component-update", "quic", "sync")
        ),
        "--no-first-run",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    command = [
        "chromium",
        *flags,
        *["--no-sandbox"] * (os.geteuid() == 0),
        "--dump-dom",
        (tmp_path / "copy.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    rendered = json.loads(re.search("<body>(.*)</body>", dom, re.DOTALL)[1])
    assert (rendered["title"], rendered["scripts"], rendered["photos"]) == ("Cases", 1, [True] * 6)
    assert MARKUP in rendered["text"] and "<b>alias7" in rendered["text"]
    assert {"Kathy", "Katherine", "Victor", "1979"} <= set(rendered["marked"])
    assert "Lindqvist" not in rendered["marked"]
