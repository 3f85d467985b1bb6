"""Exports that are formatted as reports: two-row headers, merged cells, footers and qualified headings."""

import pytest
import xlwt

from fedid import FedidError, Reason
from fedid_ingest.tables import PersonTable, TableOptions
from tests.support.cli_runner import run_fedid
from tests.unit.ingest import workbooks

WORKBOOK_WRITERS = {**workbooks.WRITERS, "ods": workbooks.write_ods}
INES, OMAR = "1|Ines Vega||1980-03-24", "2|Omar Haddad||1975-12-25"
HEADER, FIRST_ROW, SECOND_ROW = "id,name,dob", "1,Ines Vega,1980-03-24", "2,Omar Haddad,1975-12-25"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "people"


def format_name(person):
    return person.name or f"{person.given_name} {person.family_name}"


def read_rows(path, *lines, mappings=()):
    """Return each row as id|name|address|birth date, or its error's reason."""
    if lines:
        path.write_text("\n".join(lines) + "\n")
    return [
        row.error.reason
        if row.error
        else "|".join([row.id, format_name(row.person), row.person.address, row.person.date_of_birth])
        for row in PersonTable(path, TableOptions(mappings))
    ]


@pytest.mark.parametrize(
    "lines",
    [
        ("No,Name,,DOB", "ID,Surname,Given,", "1,Vega,Ines,1980-03-24"),
        ("ID,Name,,Born", ",Family,Given,", "1,Vega,Ines,1980-03-24"),
        ("ID,Name,Unnamed: 2,DOB", ",Last,First,", "1,Vega,Ines,1980-03-24"),
        ("ID,Name,Name,DOB", "ID,Last,First,DOB", "1,Vega,Ines,1980-03-24"),
        ("ID,Name,Date of birth,,", ",,Day,Month,Year", "1,Ines Vega,24,3,1980"),
        ("ID,First,Last,Date of", ",Name,Name,Birth", "1,Ines,Vega,1980-03-24"),
        ("ID,Name,DOB", ",,(YY/MM/DD)", "1,Ines Vega,80/03/24"),
        ("ID,Name,DOB,", ",,BS,AD", "1,Ines Vega,2036-12-11,1980-03-24"),
        ("ID,Name,DOB,", ",,Spouse,Self", "1,Ines Vega,1975-12-25,1980-03-24"),
        (",Applicant,,Spouse,", "ID,Name,DOB,Name,DOB", "1,Ines Vega,1980-03-24,Omar Haddad,1975-12-25"),
        (",,,Emergency contact", "ID,Name,DOB,Address", "1,Ines Vega,1980-03-24,9 Elm St"),
        ("id,name,dob", "Record ID,Full name,When were you born?", FIRST_ROW),
        ("Parent evening list", HEADER, FIRST_ROW),
        ("Printed by:,Manager", HEADER, FIRST_ROW),
    ],
    ids=lambda lines: lines[0],
)
def test_two_row_header_is_merged(path, lines):
    assert read_rows(path, *lines) == [INES]


def test_group_labels_distinguish_two_addresses(path):
    lines = ",,Mailing,,Home address,", "ID,Name,Street,City,Street,City", "1,Al,PO Box 1,Erie,9 Elm St,Troy"
    assert read_rows(path, *lines) == ["1|Al|9 Elm St, Troy|"]


def test_a_first_row_without_an_id_is_not_a_header(path):
    assert read_rows(path, "id,name,street,type", ",Al,9 Elm,Street") == [Reason.FIELD_MISSING]


def test_heading_that_may_span_an_unnamed_column_raises(path):
    with pytest.raises(FedidError, match="--map 'ignore=column 3'"):
        read_rows(path, "id,Name,,DOB", "1,Vega,Ines,1980-03-24")
    assert read_rows(path, mappings=["given_name=column 3"]) == [INES]


@pytest.mark.parametrize("file_format", WORKBOOK_WRITERS)
def test_merged_cell_applies_to_each_of_its_rows(path, file_format):
    rows = [
        ["ID", "Name", "", "Address"],
        ["", "Last", "First", ""],
        ["1", "Vega", "Ines", "9 Elm St"],
        ["2", "", "Teo", ""],
        ["", "", "", ""],
        ["3", "Haddad", "Omar", ""],
    ]
    merges = [(0, 1, 0, 0), (0, 0, 1, 2), (0, 1, 3, 3), (2, 3, 1, 1), (2, 4, 3, 3)]
    WORKBOOK_WRITERS[file_format](path, rows, merges=merges)
    assert read_rows(path) == ["1|Ines Vega|9 Elm St|", "2|Teo Vega|9 Elm St|", "3|Omar Haddad||"]


def write_xlsx_formula(path, cell, settings=""):
    row = workbooks.build_xlsx_row("1", "Al").replace("</row>", f"{cell}</row>")
    return workbooks.write_xlsx_from_xml(
        path, workbooks.build_xlsx_row("id", "name", "dob") + row, settings_xml=settings
    )


def write_ods_formula(path, content):
    cell = f'<table:table-cell table:formula="of:=[.Z9]">{content}</table:table-cell>'
    return workbooks.write_ods_from_xml(
        path, workbooks.build_ods_row("id", "name", "dob") + workbooks.build_ods_row("1", "Al", cell)
    )


@pytest.mark.parametrize(
    "write_workbook",
    [
        lambda path: write_xlsx_formula(path, "<c><f>Z9</f><v/></c>"),
        lambda path: write_xlsx_formula(path, '<c t="str"><f>Z9</f></c>'),
        lambda path: write_xlsx_formula(path, "<c><f>Z9</f><v>0</v></c>", '<calcPr fullCalcOnLoad="1"/>'),
        lambda path: write_ods_formula(path, ""),
        lambda path: workbooks.write_xls(
            path, [["id", "name", "dob"], ["1", "Al", (xlwt.Formula("Z9"), "General")]]
        ),
    ],
)
def test_a_formula_without_a_stored_value_fails_its_row(path, write_workbook):
    [row] = PersonTable(write_workbook(path))
    assert "formula with no stored value" in row.error.message


@pytest.mark.parametrize(
    "write_workbook",
    [
        lambda path: write_xlsx_formula(path, '<c t="str"><f>""</f><v></v></c>'),
        lambda path: write_xlsx_formula(path, "<c><f>Z9</f><v>0</v></c>"),
        lambda path: write_ods_formula(path, "<text:p/>"),
    ],
)
def test_a_formula_may_have_an_empty_result(path, write_workbook):
    assert read_rows(write_workbook(path)) == ["1|Al||"]


@pytest.mark.parametrize(
    "line",
    [
        *("Grand Total,2 people,", "Subtotal,,", "Total:,2,", "Summe,2,", "(2 rows)", "2 rows selected."),
        *(
            "Generated on,Report server,2024-01-05",
            "Page 1 of 3,,",
            "*** End of report ***",
            "Source: DMV,x,",
        ),
        *(
            "#id,#person+name,#date+birth",
            "-----,-----,-----",
            "int,varchar(50),date",
            "Required,Required,Optional",
        ),
        *("ID,Full Name,Date of Birth", "\ufeffid,name,dob", "Branch register"),
    ],
)
def test_footer_tag_and_header_rows_are_skipped(path, line):
    assert read_rows(path, "Branch register", HEADER, FIRST_ROW, line, SECOND_ROW, line) == [INES, OMAR]
    assert read_rows(path, "Branch register", HEADER, line, FIRST_ROW, SECOND_ROW) == [INES, OMAR]


def test_a_total_is_not_a_name(path):
    assert read_rows(path, "name,id", "Al,1", "Bo,2", "Total,2") == ["1|Al||", "2|Bo||"]


def test_an_unknown_footer_is_rejected(path):
    assert (
        read_rows(path, HEADER, FIRST_ROW, "Laatija,Aino Virta,", "Tila,Valmis,")[1:]
        == [Reason.FIELD_INVALID] * 2
    )
    assert read_rows(path, "id,name,address", "1,Al,", "Anzahl,Personen,1") == [
        "1|Al||",
        Reason.FIELD_INVALID,
    ]


@pytest.mark.parametrize(
    "lines",
    [
        ("id,name", "page,Al Page", "count,Count Basie", "jsmith,Total Smith"),
        ("id,name", "TOTAL-01,Al", "RUN 12345678-9,Bo", "RUN 22345678-9,Cy"),
        ("id,name,dob", "1,Al,", "2,Bo,", "ADMIN,Cy,1980-03-24"),
        ("comment,id,name", "Note: moved,1,Al", "Total: 5,2,Bo"),
        ("id,first,last", "1,First,Last"),
        ("id,name,title,grade", "jsmith,Jo Smith,Manager,Partner"),
    ],
)
def test_people_who_resemble_a_footer_are_read(path, lines):
    rows = read_rows(path, *lines)
    assert len(rows) == len(lines) - 1 and all(isinstance(row, str) for row in rows)


@pytest.mark.parametrize(
    "second_header",
    [
        "id,last,first,dob",
        "Surname,Forename,Customer No,Born",
        "id,first,last,Hire date",
        "id,first,last,DOB (MM/DD/YYYY)",
        "id,first,last,dob,address",
    ],
)
def test_second_header_with_different_columns_raises(path, second_header):
    with pytest.raises(FedidError, match="Row 3 is a second header"):
        read_rows(path, "id,first,last,dob", "1,Al,Ng,", second_header, "2,Li,Bo,")


def test_enroll_lists_skipped_rows_and_unnamed_columns(node, path):
    path.write_text(",id,name\n0,1,Al\n,Total,1\n")
    result = run_fedid("enroll", path, "--as", node.directory)
    assert (result.exit_code, list(node.records)) == (0, ["1"])
    assert "Not used: column 1." in result.stderr and "repeated headers: 3." in result.stderr


@pytest.mark.parametrize(
    "owner",
    ["Mother", "Parent or legal guardian", "Next of kin", "spouse's", "Cónyuge", "Ehefrau", "Dependent"],
)
def test_another_persons_column_is_not_the_subjects(path, owner):
    with pytest.raises(FedidError, match="--map name="):
        read_rows(path, f"id,Employee,Name ({owner}),DOB", "1,Ines Vega,Eva Vega,1980-03-24")
    assert read_rows(path, mappings=["name=Employee"]) == [INES]
    lines = f"id,Name,DOB,DOB [{owner}],Address ({owner})", "1,Ines Vega,1980-03-24,1950-01-13,9 Elm St"
    assert read_rows(path, *lines) == [INES]


def test_unknown_name_qualifier_beside_a_subject_column_raises(path):
    with pytest.raises(FedidError, match="--map name="):
        read_rows(path, "id,Patient,Name (Contact)", "1,Ines Vega,Eva Vega")


def test_a_dependants_birth_date_needs_a_dependants_name(path):
    with pytest.raises(FedidError, match="ignore=DOB"):
        read_rows(path, "id,Name,DOB (Child)", FIRST_ROW)
    assert read_rows(path, "id,Name (Child),DOB (Child)", FIRST_ROW) == [INES]


@pytest.mark.parametrize(
    "remark", ["as on passport", "given by parent", "required", "must be complete", "AD"]
)
def test_a_remark_is_not_another_person(path, remark):
    assert read_rows(path, f"id,Name ({remark}),DOB ({remark})", FIRST_ROW) == [INES]


@pytest.mark.parametrize("heading", ["Domicilio", "Domicilio particular", "Dirección actual", "Endereço"])
def test_spanish_and_portuguese_address_headings_are_recognized(path, heading):
    assert read_rows(path, f"id,nombre,{heading}", "1,Al,Calle Sol 4") == ["1|Al|Calle Sol 4|"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (r'1,"Al \"Red\", Ng","9 Elm St"', '1|Al "Red", Ng|9 Elm St|'),
        (r'1,"Al \"Red\"",9 Elm St', '1|Al "Red"|9 Elm St|'),
        (r'1,"Al\",9 Elm St', "1|Al\\|9 Elm St|"),
        ('="01",="Ng, Al",="9 Elm St, Troy"', "01|Ng, Al|9 Elm St, Troy|"),
        ('1,"Al,=""x"",\nNg",', '1|Al,="x", Ng||'),
    ],
)
def test_nonstandard_quoting_is_parsed(path, line, expected):
    assert read_rows(path, "id,name,address", line, "2,Bo,") == [expected, "2|Bo||"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("content", "format_name"),
    [
        ("\n<TABLE border=1><tr><td>id,name</td></tr></TABLE>", "HTML"),
        ("MIME-Version: 1.0\nX-Document-Type: Workbook", "web archive"),
        ('<?xml version="1.0"?><Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet">', "2003"),
        ("<people>\n<person><id>1</id></person></people>", "XML"),
        ('[{"id": 1, "name": "Al"}]', "JSON"),
    ],
)
def test_unsupported_format_error_names_the_format(path, content, format_name, encoding):
    path.write_text(content, encoding)
    with pytest.raises(FedidError, match=f"{format_name}.*as CSV"):
        PersonTable(path)
