"""`enroll` deletes records and erases photos only if the export omits them and the options permit it."""

import pytest

from fedid import FedidError, Person, Reason
from fedid_cli.demo import sample_people
from fedid_ingest.tables import PersonTable
from tests.support.csv_exports import write_export
from tests.support.people import ANN, BIOGRAPHIC_OPTIONS, enroll_people, generate_people

PEOPLE = generate_people(300, seed=7)


def select_people(start, stop):
    return {f"n{index}": PEOPLE[index] for index in range(start, stop)}


@pytest.fixture
def run_enroll(simulator):
    return lambda *arguments: simulator.run_cli("enroll", *arguments, "--json", as_party="dmv")


@pytest.fixture
def enrolled_ids(simulator):
    """Enroll n0 to n19."""
    enroll_people(simulator, "dmv", **select_people(0, 20))
    return set(select_people(0, 20))


def is_verified(simulator, record_id, person):
    with simulator.create_client("bank") as bank:
        return bank.verify(person, agency="dmv", id=record_id, **BIOGRAPHIC_OPTIONS).match


def list_ids_with_photo(simulator):
    with simulator.create_client("dmv") as dmv:
        return {record.id for record in dmv.list_records() if record.has_photo}


def test_dry_run_reports_the_same_counts_as_the_sync(simulator, run_enroll, enrolled_ids, tmp_path):
    export_path = write_export(tmp_path, select_people(2, 23) | {"n5": ANN})
    dry_run = run_enroll(export_path, "--sync", "--dry-run")
    assert simulator.list_record_ids("dmv") == enrolled_ids and is_verified(simulator, "n5", PEOPLE[5])
    for result in (dry_run, run_enroll(export_path, "--sync")):
        counts = result.json["created"], result.json["updated"], sorted(result.json["deleted_ids"])
        assert (result.exit_code, counts) == (0, (3, 1, ["n0", "n1"]))
    assert simulator.list_record_ids("dmv") == set(select_people(2, 23))
    assert is_verified(simulator, "n5", ANN) and not is_verified(simulator, "n0", PEOPLE[0])
    assert run_enroll(export_path, "--sync").json["unchanged"] == 21


def test_a_truncated_export_changes_nothing_until_confirmed(simulator, run_enroll, enrolled_ids, tmp_path):
    export_path = write_export(tmp_path, select_people(0, 17) | {"n5": ANN})
    for options in ([], ["--dry-run"], ["--confirm-removals", 2], ["--confirm-photo-removals", 3]):
        error = run_enroll(export_path, "--sync", *options).json["error"]
        assert error["reason"] == "REMOVALS_UNCONFIRMED" and "--confirm-removals 3" in error["message"]
    assert simulator.list_record_ids("dmv") == enrolled_ids and is_verified(simulator, "n5", PEOPLE[5])
    assert run_enroll(export_path, "--sync", "--confirm-removals", 3).exit_code == 0
    assert simulator.list_record_ids("dmv") == set(select_people(0, 17))


def test_a_rejected_row_keeps_its_record(simulator, run_enroll, enrolled_ids, tmp_path):
    export_path = write_export(tmp_path, select_people(2, 20))
    content = export_path.read_text()
    for invalid_row, deleted_ids in (
        (",Al Ng,,,", []),
        ("Ng, Al,n1,,,", []),
        ("1E+15,Al Ng,,,", []),
        ("n1,Al Ng,,1980-13-45,", ["n0"]),
    ):
        export_path.write_text(f"{content}{invalid_row}\n")
        result = run_enroll(export_path, "--sync")
        assert (result.exit_code, result.json["deleted_ids"]) == (2, deleted_ids)
        assert simulator.list_record_ids("dmv") == enrolled_ids - set(deleted_ids)
    assert is_verified(simulator, "n1", PEOPLE[1])
    result = run_enroll(result.json["rejects_file"], "--sync", "--confirm-removals", 99)
    assert result.exit_code == 2 and "rejects file" in result.stderr


def test_an_export_that_ends_in_the_middle_of_a_row_deletes_nothing(
    simulator, run_enroll, enrolled_ids, tmp_path
):
    export_path = write_export(tmp_path, select_people(0, 18))
    export_path.write_text(f"{export_path.read_text()}n18,Al")
    result = run_enroll(export_path, "--sync")
    assert (result.exit_code, simulator.list_record_ids("dmv")) == (
        2,
        enrolled_ids,
    ) and "truncated" in result.stderr


def test_a_footer_does_not_block_deletions(run_enroll, enrolled_ids, tmp_path):
    export_path = write_export(tmp_path, select_people(1, 20))
    export_path.write_text(f"{export_path.read_text()}(19 rows)\n")
    result = run_enroll(export_path, "--sync")
    assert (result.exit_code, result.json["deleted_ids"]) == (0, ["n0"])


def test_an_interrupted_sync_deletes_nothing_and_resumes(simulator, run_enroll, enrolled_ids, tmp_path):
    def fail_call(_invoke):
        raise FedidError(Reason.DISK_FULL, "No space.")

    def fail_following_call(invoke):
        simulator.network.hooks["BulkEnroll"] = fail_call
        return invoke()

    export_path = write_export(tmp_path, select_people(2, 300))
    simulator.network.hooks["BulkEnroll"] = fail_following_call
    assert run_enroll(export_path, "--sync").exit_code == 2
    simulator.kill_parties("dmv")
    simulator.restart_stopped_parties()
    assert enrolled_ids < simulator.list_record_ids("dmv") < set(select_people(0, 300))
    assert run_enroll(export_path, "--sync").exit_code == 0
    assert simulator.list_record_ids("dmv") == set(select_people(2, 300))


@pytest.mark.parametrize(("is_renamed", "exit_code", "deleted_ids"), [(True, 0, ["n0"]), (False, 2, [])])
def test_only_in_place_modification_during_a_sync_blocks_deletions(
    simulator, run_enroll, enrolled_ids, tmp_path, monkeypatch, is_renamed, exit_code, deleted_ids
):
    export_path = write_export(tmp_path, select_people(1, 20))
    list_ids = PersonTable.iter_ids

    def list_ids_then_replace_export(table):
        yield from list_ids(table)
        directory = tmp_path / "next" if is_renamed else tmp_path
        directory.mkdir(exist_ok=True)
        write_export(directory, select_people(0, 21)).replace(export_path)

    monkeypatch.setattr(PersonTable, "iter_ids", list_ids_then_replace_export)
    result = run_enroll(export_path, "--sync")
    assert (result.exit_code, result.json["unchanged"], result.json["deleted_ids"]) == (
        exit_code,
        19,
        deleted_ids,
    )
    assert ("was modified" in result.stderr) == (not is_renamed)
    assert simulator.list_record_ids("dmv") == enrolled_ids - set(deleted_ids)


def test_a_sync_keeps_a_record_that_a_case_names(simulator, run_enroll, enrolled_ids, tmp_path):
    enroll_people(simulator, "dmv", a=sample_people.build_record(3).person)
    result = run_enroll(
        write_export(tmp_path, {"a": sample_people.build_person(3, face_number=sample_people.NONMATED_FACE)})
    )
    assert result.json["reasons"] == {"FACE_CHANGED": 1}
    export_path = write_export(tmp_path, select_people(1, 20))
    result = run_enroll(export_path, "--sync", "--confirm-removals", 2)
    assert (result.exit_code, result.json["deleted_ids"], result.json["kept_for_cases_ids"]) == (
        2,
        ["n0"],
        ["a"],
    )
    with simulator.create_client("dmv") as dmv:
        [case] = dmv.list_cases()
        dmv.close_case(case.number, decision="cleared", by="A clerk")
    result = run_enroll(export_path, "--sync")
    assert (result.exit_code, result.json["deleted_ids"]) == (0, ["a"])


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("id,name\nA,Al\nb,Bo\nc,Cy\nd,Di\n", []),
        ("id,name,photo\nA,Al,\nb,Bo,NULL\nc,Cy,\nd,Di,\n", ["--sync"]),
        ("id,name,photo\nA,Al,a.jpg\nb,Bo,b.jpg\nc,Cy,\nd,Di,\n", ["--map", "photo="]),
    ],
    ids=["no column", "empty cells", "column left out"],
)
def test_photos_are_erased_only_with_their_count_confirmed(simulator, run_enroll, tmp_path, content, options):
    enroll_people(
        simulator,
        "dmv",
        a=sample_people.build_record(3).person,
        b=sample_people.build_record(5).person,
        c=Person(name="Cy"),
    )
    export_path = tmp_path / "export.csv"
    export_path.write_text(content)
    for extra_options in ([], ["--dry-run"], ["--confirm-photo-removals", 1], ["--confirm-removals", 2]):
        result = run_enroll(export_path, *options, *extra_options)
        assert result.exit_code == 2 and "--confirm-photo-removals 2" in result.json["error"]["message"]
    dry_run = run_enroll(export_path, *options, "--confirm-photo-removals", 2, "--dry-run")
    assert (simulator.list_record_ids("dmv"), list_ids_with_photo(simulator)) == ({"a", "b", "c"}, {"a", "b"})
    for result in (dry_run, run_enroll(export_path, *options, "--confirm-photo-removals", 2)):
        assert (result.exit_code, result.json["photo_removed_ids"]) == (0, ["A", "b"])
    assert not list_ids_with_photo(simulator)


def test_rows_that_erase_no_photo_need_no_confirmation(simulator, run_enroll, tmp_path):
    enroll_people(simulator, "dmv", a=sample_people.build_record(3).person, b=ANN)
    result = run_enroll(write_export(tmp_path, {"a": Person(), "b": ANN, "c": PEOPLE[0]}))
    assert (result.json["created"], result.json["rejected"], list_ids_with_photo(simulator)) == (1, 1, {"a"})
