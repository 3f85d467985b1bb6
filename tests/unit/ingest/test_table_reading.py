"""Common variations of a file parse like the standard form, or are rejected with an error that says why."""

import csv
import datetime
import io
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedid import FedidError, Reason
from fedid_core.limits import MAX_PHOTO_BYTES
from fedid_ingest.tables import PersonTable, TableOptions, TableRow
from fedid_ingest.tables.cells import escape_cell, escape_formula, unescape_cell

HEADER = ["id", "name", "address", "dob"]
PEOPLE = [
    ["007", "José Müller", "12 Elm St, Boston, MA 02134", "1980-03-04"],
    ["A2", "Nan Null", "4 Oak Rd, Albany, NY 12207", "1975-12-25"],
]


def format_csv(rows: list[list[str]], **dialect: object) -> str:
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def format_csv_with_dates(*dates: str) -> str:
    return format_csv([HEADER, *([*row[:3], date] for row, date in zip(PEOPLE, dates, strict=True))])


def read_rows(path: Path, **options: object) -> list:
    """Return each row's four fields, or its error's reason."""

    def get_fields(row: TableRow) -> list[str]:
        person = row.person
        name = person.name or f"{person.given_name} {person.family_name}"
        return [row.id, name, person.address, person.date_of_birth]

    table = PersonTable(path, TableOptions(**options))
    return [row.error.reason if row.error else get_fields(row) for row in table]


@pytest.fixture
def save_file(tmp_path: Path):
    def save_file(content: str | bytes | openpyxl.Workbook) -> Path:
        path = tmp_path / "people.dat"
        if isinstance(content, openpyxl.Workbook):
            content.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save_file


def build_workbook(**sheets: list[list]) -> openpyxl.Workbook:
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return workbook


STANDARD_CSV = format_csv([HEADER, *PEOPLE])
EQUIVALENT_FILES = {
    "clean": STANDARD_CSV,
    "byte-order mark": "\ufeff" + STANDARD_CSV,
    "semicolons": format_csv([HEADER, *PEOPLE], delimiter=";"),
    "tabs": format_csv([HEADER, *PEOPLE], delimiter="\t"),
    "bars, all quoted": format_csv([HEADER, *PEOPLE], delimiter="|", quoting=csv.QUOTE_ALL),
    "Excel's sep line": "sep=;\n" + format_csv([HEADER, *PEOPLE], delimiter=";"),
    "old Mac line ends": STANDARD_CSV.replace("\r\n", "\r"),
    "a title and blank rows": format_csv(
        [["Name", "Export"], [], HEADER, PEOPLE[0], ["", " "], PEOPLE[1], []]
    ),
    "columns reversed": format_csv([row[::-1] for row in (HEADER, *PEOPLE)]),
    "a separator after each row": format_csv([HEADER, *([*row, ""] for row in PEOPLE)]),
    "two files joined": format_csv([HEADER, PEOPLE[0], HEADER, PEOPLE[1]]),
    "other headings": format_csv([["Customer ID", "FULL_NAME ", "Home Address", "DOB (ISO)"], *PEOPLE]),
    "stray spaces": STANDARD_CSV.replace("José ", " Jose\u0301\u00a0 ").replace(",1980", ", 1980"),
    "an id kept as text": STANDARD_CSV.replace("007", '"=""007"""'),
    "day first": format_csv_with_dates("04/03/1980", "25/12/1975"),
    "month first": format_csv_with_dates("3/4/1980", "12/25/1975"),
    "dates in words": format_csv_with_dates("4 Mar 1980", "December 25, 1975"),
    "in parts": "Licence #,First Name,surname,Street,City,State,ZIP,Birth Date,Place of birth\n"
    "007,José,Müller,12 Elm St,Boston,MA,02134,1980-03-04,Lima\n"
    "A2,Nan,Null,4 Oak Rd,Albany,NY,12207,1975-12-25,Troy\n",
    "Name beside Surname": "id,Name,Surname,House No,Street,Address 2,City,Postcode,dob\n"
    "007,José,Müller,12,Elm St,NULL,Boston,MA 02134,1980-03-04\n"
    "A2,Nan Null,Null,4,Oak Rd,,Albany,NY 12207,1975-12-25\n",
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_variant_parses_like_the_standard_file(save_file, variant: str) -> None:
    assert read_rows(save_file(EQUIVALENT_FILES[variant])) == PEOPLE


# Each value is the file's content, the option that its error suggests, and the options that resolve it.
AMBIGUOUS_FILES = {
    "Windows text": (STANDARD_CSV.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
    "UTF-16": (STANDARD_CSV.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
    "ambiguous dates": (
        format_csv_with_dates("04/03/1980", "25 Dec 1975"),
        "--date-order",
        {"date_order": "dmy"},
    ),
    "unknown heading": (STANDARD_CSV.replace("id,", "Ref,"), "--map id=", {"mappings": ["id=ref"]}),
    "no known heading": (
        format_csv([list("abcd"), *PEOPLE]),
        "--map id=",
        {"mappings": ["id=a", "name=b", "address=c", "dob=d"]},
    ),
    "two ids": (
        format_csv([["Customer ID", *HEADER[1:], "Account No"], *([*row, "P1"] for row in PEOPLE)]),
        "--map 'id=Customer ID'",
        {"mappings": ["id=Customer ID"]},
    ),
    "overlooked images": (
        format_csv([[*HEADER, "Scan"], *([*row, "a.JPG"] for row in PEOPLE)]),
        "photo=Scan",
        {"mappings": ["photo="]},
    ),
    "two sheets": (build_workbook(Old=[HEADER], New=[HEADER, *PEOPLE]), "--sheet", {"sheet": "new"}),
}


@pytest.mark.parametrize("variant", AMBIGUOUS_FILES)
def test_ambiguity_error_names_the_option_that_resolves_it(save_file, variant: str) -> None:
    content, option, options = AMBIGUOUS_FILES[variant]
    with pytest.raises(FedidError, match=option):
        read_rows(save_file(content))
    assert read_rows(save_file(content), **options) == PEOPLE


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "no header"),
        ("id,surname\n1,Ruiz\n", "--map name="),
        ('id,name\n1,"Ana\n2,Ben\n', "quote .* line 2"),
        ("id,name,dob\n1,A,25/12/1975\n2,B,12/25/1975\n3,C,03/04/1980\n", "Row 2's .* row 3's"),
        (b"PK\x03\x04 half a workbook", "damaged"),
        (b"PAR1 half a table", "damaged"),
        (STANDARD_CSV.encode("utf-16-le"), "--encoding"),
        ("id,name\n1,Ana\n".encode("utf-16-le"), "NUL"),
    ],
)
def test_unusable_file_is_rejected(save_file, content: str | bytes, expected_message: str) -> None:
    with pytest.raises(FedidError, match=expected_message):
        read_rows(save_file(content))


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (",Ana,,", Reason.FIELD_MISSING),
        ("9,,,", Reason.FIELD_MISSING),
        ("9,Ana,1 High St, Troy,", Reason.FIELD_INVALID),
        ("9,Ana", Reason.FIELD_INVALID),
        ("1.23457E+15,Ana,,", Reason.FIELD_INVALID),
        ("9,#REF!,,", Reason.FIELD_INVALID),
        ("9,Ana,,1990-02-31", Reason.FIELD_INVALID),
        ("9,Ana,,29284", Reason.FIELD_INVALID),
        ("9,Ana,,03/04/1980", Reason.DATE_AMBIGUOUS),
        (format_csv(PEOPLE[:1]), Reason.ID_REPEATED),
    ],
)
def test_invalid_row_does_not_affect_other_rows(save_file, line: str, reason: Reason) -> None:
    assert read_rows(save_file(STANDARD_CSV + line)) == [*PEOPLE, reason]


def test_conflicting_rows_with_one_id_are_both_rejected(save_file) -> None:
    path = save_file(STANDARD_CSV + " a2,Someone Else,,\n")
    assert read_rows(path) == [PEOPLE[0], Reason.ID_REPEATED, Reason.ID_REPEATED]
    assert [row.error for row in PersonTable(path, require_unique_ids=False)] == [None] * 3


@pytest.mark.parametrize("name", ["NULL", "None", "NA", "nan", "True", "'t Hooft"])
def test_null_like_names_are_not_missing_values(save_file, name: str) -> None:
    assert read_rows(save_file(f"id,name,address,dob\n1,{name},NULL,N/A\n")) == [["1", name, "", ""]]


def test_columns_mapped_to_one_field_are_joined(save_file) -> None:
    path = save_file("id,name,y,m,d\n1,Ana,1980,3,4\n")
    assert read_rows(path, mappings=["dob=y", "dob=m", "dob=d"]) == [["1", "Ana", "", "1980-03-04"]]


def test_workbook_cells_are_read_as_displayed(save_file) -> None:
    rows = [
        ["Customers"],
        [],
        [None, "ID", "Name", "Street", "City", "State", "ZIP", "DOB"],
        [None, 7, "José Müller", "12 Elm St", "Boston", "MA", 2134, datetime.date(1980, 3, 4)],
        [
            None,
            "A2",
            "Nan Null",
            "4 Oak Rd",
            "Albany",
            "NY",
            12207.0,
            datetime.datetime(1975, 12, 25, 9),
            "note",
        ],
        [None, 4111111111111111, "Rounded Id"],
    ]
    workbook = build_workbook(Notes=[["Read me"]], People=rows)
    workbook["People"]["B4"].number_format, workbook["People"]["G4"].number_format = "000", "00000"
    path = save_file(workbook)
    assert read_rows(path) == [*PEOPLE, Reason.FIELD_INVALID]
    assert [row.number for row in PersonTable(path)] == [4, 5, 6]


def test_parquet_file_is_read(tmp_path: Path) -> None:
    columns = {
        "id": [7.0, 8.0],
        "name": ["Ana Ruiz", "Nan"],
        "address": [None, "4 Oak Rd"],
        "dob": [datetime.date(1980, 3, 4), None],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "people")
    assert read_rows(tmp_path / "people") == [
        ["7", "Ana Ruiz", "", "1980-03-04"],
        ["8", "Nan", "4 Oak Rd", ""],
    ]


def test_photo_paths_are_relative_to_the_file(save_file, tmp_path: Path) -> None:
    (tmp_path / "p").mkdir()
    (tmp_path / "p/a  b.jpg").write_bytes(b"photo")
    (tmp_path / "empty").touch()
    with (tmp_path / "huge").open("wb") as oversized_file:
        oversized_file.truncate(MAX_PHOTO_BYTES + 1)
    row_with_photo, row_without_photo, *invalid_rows = PersonTable(
        save_file("id,name,Photo Path\n1,A,p\\a  b.jpg\n2,B,\n3,C,gone\n4,D,empty\n5,E,p\n6,F,huge")
    )
    assert (row_with_photo.load_person().photo, row_without_photo.load_person().photo) == (b"photo", b"")
    for row, expected_message in zip(
        invalid_rows, ("no photo file", "empty", "no photo file", "over 32 MiB"), strict=True
    ):
        with pytest.raises(FedidError, match=expected_message):
            row.load_person()


@settings(derandomize=True, max_examples=300)
@given(st.text("'=+-@\"\t 019eE./a", max_size=8))
def test_escaped_text_round_trips_and_is_never_a_formula(cell: str) -> None:
    assert unescape_cell(escape_cell(cell)) == cell
    assert not escape_cell(cell).lstrip().startswith(tuple("=+-@"))
    assert not (escape_cell(cell).strip().isdecimal() and cell.strip().startswith("0"))
    assert not escape_formula(cell).lstrip().startswith(tuple("=+-@"))


def test_id_and_photo_suffice_if_no_name_is_required(save_file) -> None:
    for content in ("id,photo\n1,a.jpg\n", "id,name,photo\n1,,a.jpg\n"):
        [row] = PersonTable(save_file(content), name_required=False)
        assert (row.error, row.photo_path.name) == (None, "a.jpg")
    with pytest.raises(FedidError, match="--map name="):
        PersonTable(save_file("id,photo\n1,a.jpg\n"))


@pytest.mark.parametrize("name", ["Niccolò Donà", "Åsa Lind", "Роман Пух"])
def test_double_encoded_letters_that_end_in_whitespace_bytes_survive(save_file, name: str) -> None:
    [row] = PersonTable(save_file(f"id,name\n1,{name.encode().decode('latin-1')}\n"))
    assert row.person.name == name
