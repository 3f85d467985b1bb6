"""Looking up the records of cases in exports."""

from pathlib import Path

from fedid import Case, Reason
from fedid_ingest import case_export_index
from fedid_ingest.case_export_index import ExportIndex
from tests.support.people import assert_raises_reason

CASES = [Case(ids=["A1", "missing"])]


def write_rows(path, *rows):
    path.write_text("\n".join(("id,name,dob,photo", *rows, "")))
    return path


def list_names(index):
    return {key: [row.person.name for row in rows] for key, rows in index.find_case_rows(CASES).items()}


def test_distinct_rows_are_found_without_reading_the_exports_again(tmp_path, monkeypatch):
    old_row = "a1,Zoë Moss,1971-11-02,old.jpg"
    index = ExportIndex(
        [
            write_rows(tmp_path / "old.csv", old_row, ",No Id,1980-01-01,", "b,Ben Okoye,1980-01-01,"),
            write_rows(tmp_path / "new.csv", old_row, " A1,Zoë Hale,1971-11-02,"),
        ]
    )
    index.refresh_index()
    monkeypatch.delattr(case_export_index, "PersonTable")
    assert list_names(index) == {"a1": ["Zoë Moss", "Zoë Hale"]}
    rows = index.find_case_rows(CASES)["a1"]
    assert [row.photo_path for row in rows] == [tmp_path / "old.jpg", None]
    assert rows[0].person.date_of_birth == "1971-11-02"


def test_a_changed_or_removed_export_is_noticed(tmp_path):
    index = ExportIndex([path := write_rows(tmp_path / "people.csv", "a1,Dana Moss,1971-11-02,")])
    assert list_names(index) == {"a1": ["Dana Moss"]}
    write_rows(path, "b,Ben Okoye,1980-01-01,")
    assert list_names(index) == {}
    path.unlink()
    assert index.find_case_rows([Case()]) == {}
    with assert_raises_reason(Reason.FILE_UNREADABLE):
        index.find_case_rows(CASES)


def test_no_open_file_holds_the_details_in_plaintext(tmp_path):
    index = ExportIndex([write_rows(tmp_path / "people.csv", "a1,Dana Quillfeather,1971-11-02,")])
    index.refresh_index()
    unnamed_files = [
        path for path in Path("/proc/self/fd").iterdir() if path.is_file() and not path.stat().st_nlink
    ]
    assert unnamed_files and not any(b"Quillfeather" in path.read_bytes() for path in unnamed_files)
