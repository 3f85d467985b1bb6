"""Realistic column layouts are mapped correctly, or rejected with the option that resolves the ambiguity."""

import datetime
import re
import shlex
import uuid
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from fedid import FedidError, Reason
from fedid.person_input import PersonInput
from fedid_ingest.tables import PersonTable, TableOptions
from tests.unit.ingest import workbooks
from tests.unit.ingest.workbooks import WRITERS, build_ods_cell, build_ods_row, write_ods_from_xml

# The specimen in ICAO Doc 9303, part 4.
MRZ = "P<UTOERIKSSON<<ANNA<MARIA<<<<<<<<<<<<<<<<<<<", "L898902C36UTO7408122F1204159ZE184226B<<<<<10"
BARCODE = "@\n\x1e\rANSI 636000090001DL00310100DLDAQT1\nDCSRUIZ\nDACANA\nDBB03041980\nDAG9 ELM ST\nDAITROY\r"


@pytest.fixture
def path(tmp_path: Path) -> Path:
    return tmp_path / "people"


def read_people(path: Path, content: str = "", **options: object) -> list[PersonInput | Reason]:
    if content:
        path.write_text(content, newline="")
    return [
        row.error.reason if row.error else row.person for row in PersonTable(path, TableOptions(**options))
    ]


def get_birth_dates(results: list[PersonInput | Reason]) -> list[str | Reason]:
    return [result.date_of_birth if isinstance(result, PersonInput) else result for result in results]


@pytest.mark.parametrize(
    ("headings", "cells", "given", "family"),
    [
        ("Nombre,Apellido Paterno,Apellido Materno", "Inés,Vega,Soto", "Inés", "Vega Soto"),
        ("Segundo apellido,Primer apellido,Nombres", "Soto,Vega,Inés", "Inés", "Vega Soto"),
        ("Primer Nombre,Segundo Nombre,Apellido 1,Apellido 2", "Ana,Inés,Vega,NULL", "Ana Inés", "Vega"),
        ("name_first,name_middle,name_last", "Al,N/A,Null", "Al", "Null"),
        ("Patient First Name,Middle Name,Middle Initial,Patient Last Name", "Al,Roy,R.,Ng", "Al Roy", "Ng"),
        ("First,Last,Street,Suffix", "Al,Ng,9 Elm St,Jr", "Al", "Ng Jr"),
        ("First,Last,Street,Suffix", "Al,Ng,9 Elm,St", "Al", "Ng"),
        ("First,Last,Suffix,Street,Suffix", "Al,Ng,III,9 Elm,Dr", "Al", "Ng III"),
        ("Name,Middle Name,Surname", "Ali,,Ali", "Ali", "Ali"),
    ],
)
def test_name_is_assembled_from_parts(path: Path, headings: str, cells: str, given: str, family: str) -> None:
    [person] = read_people(path, f"id,{headings}\n1,{cells}\n")
    assert (person.name, person.given_name, person.family_name) == ("", given, family)


def test_other_rows_decide_whether_name_column_holds_full_names(path: Path) -> None:
    assert read_people(path, "id,Name,Surname\n1,Ali,Ali\n2,Bo,Li\n")[0] == PersonInput(
        given_name="Ali", family_name="Ali"
    )
    assert read_people(path, "id,Name,Surname\n1,Ali,Ali\n2,Bo Li,Li\n")[0] == PersonInput(name="Ali")
    assert read_people(path, "id,Name,Suffix\n1,Al Ng,Jr\n2,Al Ng Sr,Sr\n") == [
        PersonInput(name="Al Ng Jr"),
        PersonInput(name="Al Ng Sr"),
    ]


def test_middle_name_is_inserted_into_a_full_name_that_lacks_it(path: Path) -> None:
    results = read_people(
        path, 'id,Name,Middle Name\n1,Al Ng,Roy\n2,"Ng, Al",Roy\n3,Al R. Ng,Roy\n4,Al Roy Ng,R\n'
    )
    assert [person.name for person in results] == ["Al Roy Ng", "Ng, Al Roy", "Al R. Ng", "Al Roy Ng"]


def test_a_row_of_nulls_has_no_name(path: Path) -> None:
    assert read_people(path, "id,first,middle,last\n1,NULL,NULL,NULL\n") == [Reason.FIELD_MISSING]


@pytest.mark.parametrize(
    ("headings", "cells", "address"),
    [
        ("House No,Prefix,Street Name,Suffix,City", "9,W,Elm,St,Troy", "9 W Elm St, Troy"),
        ("City,Suffix,Street Name,Prefix,House No", "Troy,St,Elm,W,9", "9 W Elm St, Troy"),
        ("House No,Suffix,Dir,Street,Type,Dir", "9,1/2,W,Elm,Dr,NE", "9 1/2 W Elm Dr NE"),
        ("Street No,Fraction,PreDir,Street,St Type,Post Direction", "9,1/2,,N,St,NW", "9 1/2 N St NW"),
        ("Street,Street Type,Pre Direction", "9 Elm St,St,W", "9 W Elm St"),
        ("Prefix,Street,Type,Fraction", "Ms,9 Elm St,Savings,0.5", "9 Elm St"),
        ("Home Address,Mailing City,Home City,Mailing Zip", "9 Elm St,Erie,Troy,16501", "9 Elm St, Troy"),
        ("Mailing Address,Mailing City,Res Street,Res City", "PO Box 1,Erie,9 Elm St,Troy", "9 Elm St, Troy"),
        ("Street,City,Correspondence Address,State (mailing)", "9 Elm St,Troy,PO Box 1,PA", "9 Elm St, Troy"),
        ("Postal Address,City,Postal Code", "PO Box 1,Erie,16501", "PO Box 1, Erie, 16501"),
        ("Patient Address,Home City,Mail Address", "9 Elm St,Troy,al@example.com", "9 Elm St, Troy"),
        ("Address,Address", "9 Elm St,Troy NY", "9 Elm St, Troy NY"),
        ("Address,Address.1,City", "9 Elm St,Flat 2,Troy", "9 Elm St, Flat 2, Troy"),
        ("Number,St Name,PostType,Quadrant", "9,Elm,St,NW", "9 Elm St NW"),
        ("St Num,St Dir,St Name", "9,W,Elm", "9 W Elm"),
        ("Address,Address1", "9 Elm St Troy,9 Elm St", "9 Elm St Troy"),
        ("Address,Address", "9 Elm St,9 Elm St", "9 Elm St"),
    ],
)
def test_address_is_assembled_from_parts(path: Path, headings: str, cells: str, address: str) -> None:
    assert read_people(path, f"id,name,{headings}\n1,Al,{cells}\n") == [
        PersonInput(name="Al", address=address)
    ]


@pytest.mark.parametrize(
    ("headings", "cells", "date"),
    [
        ("Patient DOB,D.O.B.", "1980-03-04,", "1980-03-04"),
        ("DOB (DD/MM/YYYY)", "04/03/1980", "1980-03-04"),
        ("birth_date_mmddyyyy", "03041980", "1980-03-04"),
        ("Geburtsdatum (TT.MM.JJJJ)", "04.03.1980", "1980-03-04"),
        ("DOB YYMMDD", "050304", "2005-03-04"),
        ("Birth Day,Birth Month,Birth Year", "4,3,1980", "1980-03-04"),
        ("DOB_MM,DOB_DD,DOB_YY", "March,4,5", "2005-03-04"),
        ("Year of birth,Month of birth,Day of birth", "1980,3,", "1980-03"),
        ("YOB,Birth Month,Birth Day", "1980,,4", "1980"),
        ("Birthday,Birth Year,Birth Month", "1980-03-04,1980,3", "1980-03-04"),
        ("dob", "1980-00-00", "1980"),
        ("Day of birth", "1980-03-04", "1980-03-04"),
        ("Birth Year,Birth Month,Birth Date", "1980,3,4", "1980-03-04"),
        ("DOB day/month/year", "4/3/1980", "1980-03-04"),
        ("dob", "unknown", ""),
        ("dob", "9999-12-31T23:59:59Z", ""),
        ("dob", "1980-03-04T00:00:00.000Z", "1980-03-04"),
        ("dob", "1980-03-04T00:00:00+01:00", "1980-03-04"),
        ("dob", "1980-03-04T23:41:00-05:00", "1980-03-04"),
        ("YOB,Birth Month,Birth Day", "1980.0,3.0,4.0", "1980-03-04"),
        ("dob", "1905-06-02", Reason.DATE_AMBIGUOUS),
        ("dob", "2 June 1905", "1905-06-02"),
    ],
)
def test_birth_date_is_parsed(path: Path, headings: str, cells: str, date: str | Reason) -> None:
    assert get_birth_dates(read_people(path, f"id,name,{headings}\n1,Al,{cells}\n")) == [date]


@pytest.mark.parametrize(
    "timestamp",
    [
        "1980-03-03T23:00:00Z",
        "1980-03-03 23:00:00+00",
        "1980-03-03T18:00:00-05:00",
        "3/3/1980 11:00 PM UTC",
        "Mon Mar 03 23:00:00 GMT 1980",
    ],
)
def test_utc_timestamp_requires_a_time_zone(path: Path, timestamp: str) -> None:
    with pytest.raises(FedidError, match="--time-zone"):
        read_people(path, f"id,name,dob\n1,Al,{timestamp}\n2,Bo,1975-12-25T00:00:00Z\n")
    assert get_birth_dates(read_people(path, time_zone="Europe/Paris")) == ["1980-03-04", "1975-12-25"]
    assert get_birth_dates(read_people(path, time_zone="UTC")) == ["1980-03-03", "1975-12-25"]
    assert get_birth_dates(read_people(path, time_zone="America/Lima")) == ["1980-03-03", "1975-12-25"]
    with pytest.raises(FedidError, match="Europe/Berlin"):
        read_people(path, time_zone="../Paris")


def test_an_hour_before_local_midnight_is_ambiguous(path: Path) -> None:
    results = read_people(path, "id,name,dob\n1,Al,1975-07-03T22:00:00Z\n", time_zone="Europe/Berlin")
    assert results == [Reason.DATE_AMBIGUOUS]


def test_dates_that_contradict_their_heading_raise(path: Path) -> None:
    with pytest.raises(FedidError, match=r"Row 3's .* heading.*--date-order"):
        read_people(path, "id,name,DOB (DD/MM/YYYY)\n1,Al,03/04/1980\n2,Bo,12/25/1975\n")
    assert get_birth_dates(read_people(path, date_order="mdy")) == ["1980-03-04", "1975-12-25"]


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("Maiden Name", "Ruiz"),
        ("Tussenvoegsel,Name 2", "van,Roy"),
        ("Insured's DOB", "1980-03-04"),
        ("BIRTH_DTTM", "1980-03-04"),
        ("Year,Month,Day", "1980,3,4"),
        ("DOB,Date of birth", "1980-03-04,1975-12-25"),
        ("Name", "Bo Li"),
        ("Address,Mailing City", "9 Elm St,Erie"),
        ("Home Address,Mailing Address,City", "9 Elm St,PO Box 1,Erie"),
        ("Current Address,Permanent Address", "9 Elm St,4 Oak Rd"),
        ("Address,Phone,Address", "9 Elm St,5,4 Oak Rd"),
        ('"Other\n$names\x1b[2J"', "Roy"),
    ],
)
def test_ambiguous_column_raises_until_the_suggested_option_is_given(
    path: Path, headings: str, cells: str
) -> None:
    with pytest.raises(FedidError) as raised:
        read_people(path, f"id,name,{headings}\n1,Al Ng,{cells}\n")
    suggested_options = re.findall(
        r"--map ('\S+=.*?'(?![\"'\w])|\w+=[\w#]+)", raised.value.message.replace("'\"'\"'", "\0")
    )
    options = [
        shlex.split(option)[0].replace("\0", "'") for option in suggested_options if "COLUMN" not in option
    ]
    ignore_options = [option for option in options if option.startswith("ignore=")]
    assert [person.name for person in read_people(path, mappings=ignore_options or options[:1])] == ["Al Ng"]


@pytest.mark.parametrize(
    "heading", ["Branch Name", "Place of birth", "Birth Certificate No", "Mother's Maiden Name", "Spouse DOB"]
)
def test_unrelated_columns_are_ignored(path: Path, heading: str) -> None:
    assert read_people(path, f"id,name,{heading},Maiden Name\n1,Al,A1,NULL\n") == [PersonInput(name="Al")]


def test_ambiguous_column_is_checked_beyond_the_sample_rows(path: Path) -> None:
    rows = "".join(f"{n},Al,,\n" for n in range(60))
    with pytest.raises(FedidError, match="--map 'dob=Patient DOB'"):
        read_people(path, f"id,name,DOB,Patient DOB\n{rows}61,Bo,,1980-03-04\n")
    assert read_people(path, f"id,name,Suffix,Street\n{rows}61,Bo,Ave,Elm\n")[-1] == Reason.FIELD_INVALID


def test_another_persons_columns_are_not_mapped(path: Path) -> None:
    with pytest.raises(FedidError, match="Patient DOB"):
        read_people(path, "Member No,Patient ID,Member Name,Patient DOB\n1,2,Al,1980-03-04\n")
    assert [row.id for row in PersonTable(path, TableOptions(["dob="]))] == ["1"]


def test_document_column_fills_missing_fields(path: Path) -> None:
    anna = PersonInput(given_name="ANNA MARIA", family_name="ERIKSSON", date_of_birth="1974-08-12")
    ana = PersonInput(
        given_name="ANA", family_name="RUIZ", address="9 ELM ST, TROY", date_of_birth="1980-03-04"
    )
    rows = f"1,{MRZ[1]},{MRZ[0]}\n2,{MRZ[1].replace('74', '75')},{MRZ[0]}\n"
    assert read_people(path, f"id,MRZ 2,MRZ 1\n{rows}") == [anna, Reason.FIELD_INVALID]
    assert read_people(path, f'id,name,Barcode\n1,,"{BARCODE}"\n2,Al,\n') == [ana, PersonInput(name="Al")]
    assert read_people(path, "id,name,Barcode\n1,Al,400123\n") == [PersonInput(name="Al")]
    escaped = BARCODE.replace("\x1e", "_x001E_").replace("\r", "_x000D_")
    assert read_people(
        workbooks.write_xlsx(path, [["id", "Scan"], ["1", escaped]]), mappings=["document=Scan"]
    ) == [ana]
    with pytest.raises(FedidError, match="--map id="):
        read_people(path, f"MRZ\n{''.join(MRZ)}\n")


DATE_FORMAT = "yyyy-mm-dd"
EXPECTED_IDS_AND_DATES = [("007", "1980-03-04"), ("8", "1984"), ("9", ""), ("10", "1980-03")]


@pytest.mark.parametrize("file_format", WRITERS)
def test_workbook_number_formats_are_applied(path: Path, file_format: str) -> None:
    rows = [
        ["id", "name", "dob"],
        [(7, "000"), "Zoë", (29284, DATE_FORMAT)],
        [(8, "General"), "Al", (1984, DATE_FORMAT)],
        ["9", "Bo", (0, DATE_FORMAT)],
        ["10", "Cy", (29281, "mmm-yy")],
    ]
    assert [
        (row.id, row.load_person().date_of_birth) for row in PersonTable(WRITERS[file_format](path, rows))
    ] == EXPECTED_IDS_AND_DATES


def test_ods_number_formats_are_applied_and_hidden_sheets_skipped(path: Path) -> None:
    def build_date_cell(text: str, value: str) -> str:
        return build_ods_cell(text, f'office:value-type="date" office:date-value="{value}"')

    header = build_ods_row("id", "name", "dob")
    hidden_sheet_xml = (
        '<style:style style:name="h"><style:table-properties table:display="false"/></style:style>'
        f'<table:table table:name="Old" table:style-name="h">{header}</table:table>'
    )
    rows = (
        build_ods_row(
            build_ods_cell("007", 'office:value="7"'),
            "Zoë<text:s/>Ng",
            build_date_cell("03/04/80", "1980-03-04"),
        ),
        build_ods_row(
            build_ods_cell("8.00", 'office:value="8"'), "Al", build_date_cell("06/06/05", "1905-06-06")
        ),
        build_ods_row("9", "Bo", build_date_cell("12/30/99", "1899-12-30")),
        build_ods_row("10", "Cy", build_date_cell("Mar-80", "1980-03-01")),
    )
    table = list(PersonTable(write_ods_from_xml(path, header + "".join(rows), hidden_sheet_xml)))
    assert [(row.id, row.load_person().date_of_birth) for row in table] == EXPECTED_IDS_AND_DATES
    assert table[0].person.name == "Zoë Ng"


def test_possibly_swapped_date_cells_require_a_date_order(path: Path) -> None:
    march_4, christmas = ["1", "Al", (29284, DATE_FORMAT)], ["2", "Bo", (27753, DATE_FORMAT)]
    for heading, extra_rows in (("DOB (DD/MM/YYYY)", []), ("DOB", [["2", "Bo", "25/12/1975"]])):
        with pytest.raises(FedidError, match=r"--date-order swapped.*--date-order dmy"):
            read_people(workbooks.write_xlsx(path, [["id", "name", heading], march_4, *extra_rows]))
        assert get_birth_dates(read_people(path, date_order="swapped"))[0] == "1980-04-03"
        assert get_birth_dates(read_people(path, date_order="dmy"))[0] == "1980-03-04"
    workbooks.write_xlsx(
        path, [["id", "name", "DOB (DD/MM/YYYY)"], march_4, christmas, ["3", "Cy", (-693595, DATE_FORMAT)]]
    )
    assert get_birth_dates(read_people(path)) == ["1980-03-04", "1975-12-25", ""]


def test_year_in_date_cell_is_ambiguous_beside_births_around_1905(path: Path) -> None:
    workbooks.write_xlsx(
        path, [["id", "name", "dob"], ["1", "Al", (1984, DATE_FORMAT)], ["2", "Bo", (3000, DATE_FORMAT)]]
    )
    assert get_birth_dates(read_people(path)) == [Reason.DATE_AMBIGUOUS, "1908-03-18"]


def test_rich_text_runs_are_joined_without_phonetic_guides(path: Path) -> None:
    shared_strings_xml = (
        "<si><t>1</t></si><si><r><t>山田</t></r><r><t>花</t></r><rPh><t>ヤマダ</t></rPh></si>"
    )
    row = '<row r="4"><c r="A4" t="s"><v>0</v></c><c r="C4" t="s"><v>1</v></c></row>'
    workbooks.write_xlsx_from_xml(path, workbooks.build_xlsx_row("id", "", "name") + row, shared_strings_xml)
    assert read_people(path) == [PersonInput(name="山田花")]


def test_binary_ids_remain_distinct(path: Path) -> None:
    keys = [uuid.UUID(int=128), uuid.UUID(int=129)]
    for ids, expected in (
        ([key.bytes for key in keys], [str(key) for key in keys]),
        ([b"\x80", b"\x81", b"\x01", b"A", b"a"], ["0x80", "0x81", "0x01", "0x41", "0x61"]),
        ([b"A1\0", b"A22"], ["A1", "A22"]),
    ):
        pyarrow.parquet.write_table(pyarrow.table({"id": ids, "name": [b"Al"] * len(ids)}), path)
        assert [(row.id, row.load_person().name) for row in PersonTable(path)] == [
            (record_id, "Al") for record_id in expected
        ]


def test_unused_parquet_columns_may_have_any_type(path: Path) -> None:
    midnight = datetime.datetime(1980, 3, 3, 23, tzinfo=datetime.timezone.utc)
    columns = {
        "id": ["1", "2"],
        "name": [b"Al", "José".encode("cp1252")],
        "dob": pyarrow.array([midnight, None], pyarrow.timestamp("ns", "UTC")),
        "updated": pyarrow.array([123456789, 1], pyarrow.timestamp("ns")),
        "took": pyarrow.array([[1], None], pyarrow.list_(pyarrow.time64("ns"))),
        "expires": pyarrow.array([10**8, 0], pyarrow.date32()),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), path)
    with pytest.raises(FedidError, match="--time-zone"):
        read_people(path)
    assert get_birth_dates(read_people(path, time_zone="Europe/Paris")) == [
        "1980-03-04",
        Reason.FIELD_INVALID,
    ]
