"""The status, expiry, death and document number columns, as agencies export them."""

import datetime

import openpyxl
import pytest

from fedid import FedidError, Reason
from fedid.enums import format_enum
from fedid.v1.common_pb2 import RecordStatus
from fedid_ingest.enrollment import open_enrollment_table
from fedid_ingest.reconciliation import open_reconcile_table
from fedid_ingest.tables import PersonTable, TableOptions


@pytest.fixture
def open_table(tmp_path):
    def open_table(headings, *rows, prefix=("id,name,", "{},Ana Ruiz,"), **options):
        lines = [prefix[0] + headings, *(prefix[1].format(n) + row for n, row in enumerate(rows, 1))]
        (tmp_path / "people.csv").write_text("\n".join(lines) + "\n")
        return open_enrollment_table(tmp_path / "people.csv", TableOptions(**options))

    return open_table


ID_ONLY = ("id,", "{},")


def list_statuses(table):
    return [row.status_fields.status and format_enum(RecordStatus, row.status_fields.status) for row in table]


def list_values(table, field):
    return [row.error.reason if row.error else getattr(row.status_fields, field) for row in table]


@pytest.mark.parametrize(
    ("field", "value", "headings"),
    [
        ("status", "Revoked", "Status|Licence Status|DL_STAT_CD|RECORD_STATUS|Statut|Estado|Licence State"),
        ("expires", "2031-04-30", "expires|Expiry Date|EXP_DT|Valid Until|Date of Expiry|Gültig bis|Exp"),
        ("date_of_death", "2020-04-30", "date_of_death|DOD|Death Date|Died|DTH_DT|Deceased On|Sterbedatum"),
        ("document_number", "S874", "document_number|Licence No|DL #|Passport Number|ID Card No|DLN"),
    ],
)
def test_usual_headings_are_recognised(open_table, field, value, headings):
    for heading in headings.split("|"):
        assert open_table(heading, value).list_used_headings()[2:] == [(field, heading)]


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("Marital Status", ["M", "S"]),
        ("Status", ["Married", "Single", "Widowed"]),
        ("Status", ["Full-time", "Part time"]),
        ("Estado", ["Jalisco", "Sonora"]),
        ("Licence State", ["ACT", "NSW"]),
        ("Exp", ["3", "12"]),
        ("Date of Death (Spouse)", ["2020-01-13"]),
        ("Insurance Expiry", ["2020-01-13"]),
    ],
)
def test_columns_about_something_else_are_not_used(open_table, heading, values):
    table = open_table(heading, *values)
    assert table.list_unused_headings() == [heading]
    assert all(row.status_fields is None for row in table)


def test_a_death_in_a_marital_status_column_stops_the_command(open_table):
    with pytest.raises(FedidError, match="--map status=Status"):
        open_table("Status", *["Married"] * 60, "Deceased")


def test_built_in_status_words(open_table):
    expected = {
        "valid": ["ACTIVE", " Valid ", "A - Active", "Current (01)", "LIC", "vigente", "", "NULL"],
        "expired": ["Expired", "EXP", "Périmé"],
        "revoked": ["SUSPENDED", "Cancelled", "Expired/Suspended"],
        "lost_or_stolen": ["Lost/Stolen", "LOST_OR_STOLEN", "Reported stolen"],
        "deceased": ["Deceased", "Cancelled - deceased", "RPD"],
        "fraud": ["Fraud"],
    }
    table = open_table("Status", *(text for texts in expected.values() for text in texts))
    assert list_statuses(table) == [status for status, texts in expected.items() for _ in texts]


@pytest.mark.parametrize(
    "text", ["A", "S", "1", "Inactive", "Not valid", "in-valid", "DEC", "NA", "Active/Suspended", "Dead?"]
)
def test_an_ambiguous_value_needs_a_mapping(open_table, text):
    rows = [*["Active"] * 60, text]
    with pytest.raises(FedidError, match="--status-map") as raised:
        open_table("Status", *rows)
    assert f'"{text}" (row 62)' in raised.value.message
    table = open_table("Status", *rows, status_mappings=[f"{text.lower()}=revoked"])
    assert list_statuses(table)[-2:] == ["valid", "revoked"]


@pytest.mark.parametrize("mapping", ["A", "A=withheld", "A=not_found", "A="])
def test_an_invalid_mapping_is_refused(open_table, mapping):
    with pytest.raises(FedidError, match="VALUE=STATUS"):
        open_table("Status", "A", status_mappings=[mapping])


def test_flags_combine_with_the_status_column(open_table):
    table = open_table("Status,Deceased,Is Stolen", "Active,N,0", "Active,Y,0", "Expired,,1.0")
    assert list_statuses(table) == ["valid", "deceased", "lost_or_stolen"]
    assert list_statuses(open_table("Status Code,Status Desc", "7,Stolen")) == ["lost_or_stolen"]
    with pytest.raises(FedidError, match="could each be the status"):
        open_table("Licence Status,Passport Status", "Active,Stolen")


def test_a_file_of_statuses_changes_only_what_it_states(open_table):
    table = open_table("Deceased,Expiry", "Y,", "N,2031-01-13", prefix=ID_ONLY)
    assert table.header.is_status_only
    assert list_statuses(table) == ["deceased", None]
    assert list_values(table, "expires") == [None, "2031-01-13"]
    assert open_table("DOD", "2020-01-13", status_only=True).list_unused_headings() == ["name"]
    with pytest.raises(FedidError, match="--map name=COLUMN"):
        open_table("Holder,DOB,Status", "Ana Ruiz,1980-01-13,Active", prefix=ID_ONLY)


@pytest.mark.parametrize(
    ("heading", "texts", "expected"),
    [
        ("Expiry", ["25/12/2031", "03/04/2032"], ["2031-12-25", "2032-04-03"]),
        ("Expiry", ["12/25/31", "03/04/32", "06/15/19"], ["2031-12-25", "2032-03-04", "2019-06-15"]),
        ("Expiry", ["25/12/35", "15/06/28"], ["2035-12-25", "2028-06-15"]),
        ("Expiry", ["15-JUN-28", "31-DEC-99", "01-JAN-00"], ["2028-06-15", "", ""]),
        ("Expiry", ["31-DEC-99", "15-JUN-99"], [Reason.DATE_AMBIGUOUS, "1999-06-15"]),
        ("Expiry (YYMMDD)", ["280615", "991231"], ["2028-06-15", ""]),
        ("Expiry MM/DD/YYYY", ["03/04/2032"], ["2032-03-04"]),
        ("Expiry", ["06/28", "Feb-32", "2031"], ["2028-06-30", "2032-02-29", "2031-12-31"]),
        ("Expiry", ["20310430", "4302031", "20310430.0"], ["2031-04-30"] * 3),
        ("Expiry", ["2031-04-30T23:59:59Z", "2031-04-30-00.00.00.000000"], ["2031-04-30"] * 2),
        ("Expiry", ["9999-12-31", "12/31/9999", "Never", "N/A", "1900-01-01", "1970-01-01"], [""] * 6),
        ("Expiry", ["47000", "soon", "2031-02-30"], [Reason.FIELD_INVALID] * 3),
    ],
)
def test_expiry_dates(open_table, heading, texts, expected):
    assert list_values(open_table(heading, *texts), "expires") == expected


def test_an_ambiguous_column_takes_the_order_of_the_birth_dates_or_the_option(open_table):
    assert list_values(open_table("DOB,Expiry", "25/12/1975,03/04/28"), "expires") == ["2028-04-03"]
    with pytest.raises(FedidError, match=r"Expiry dates such as row 2's .* --date-order"):
        open_table("DOB,Expiry", "1975-12-25,03/04/2028")
    table = open_table("Expiry,DOD (DD/MM/YYYY)", "03/04/2028,03/04/2020", date_order="mdy")
    assert list_values(table, "expires") + list_values(table, "date_of_death") == ["2028-03-04", "2020-04-03"]
    with pytest.raises(FedidError, match="--time-zone"):
        open_table("Expiry", "2031-06-16T22:00:00Z")
    table = open_table("Expiry", "2031-06-16T22:00:00Z", time_zone="Europe/Berlin")
    assert list_values(table, "expires") == ["2031-06-17"]


def test_dates_of_death(open_table):
    texts = ["17-JUN-21", "31-DEC-99", "31-DEC-99", "9999-12-31", "", "2020-05-06T10:12:00Z", "2019", "N"]
    expected = ["2021-06-17", "", "", "", "", "2020-05-06", "2019", ""]
    assert list_values(open_table("DOD", *texts), "date_of_death") == expected
    # An unreadable date still shows a death, unless it may be a placeholder.
    table = open_table("DOD", "31/02/2020", "44000", "Y", "2205-01-13")
    assert list_statuses(table) == ["deceased", "deceased", "deceased", None]
    assert list_values(open_table("Died", *[""] * 60, "17/06/2021"), "date_of_death")[-1] == "2021-06-17"
    with pytest.raises(FedidError, match="--status-map unknown=STATUS"):
        open_table("DOD", "unknown")


def test_date_cells_in_a_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    for cells in (
        ["Id", "Valid to"],
        [1, datetime.date(2031, 4, 3)],
        [2, datetime.date(9999, 12, 31)],
        [3, 2030],
    ):
        workbook.active.append(cells)
    workbook.active["B4"].number_format = "dd/mm/yyyy"
    workbook.save(tmp_path / "statuses.xlsx")
    table = open_enrollment_table(tmp_path / "statuses.xlsx", TableOptions())
    assert list_values(table, "expires") == ["2031-04-03", "", "2030-12-31"]


def test_document_numbers(open_table):
    rows = ["S874-57,P1", "S1; S2,s-1", "unknown,000000", "123.0,", "1.2E+15,P2", "A1;A2;A3,B1|B2"]
    assert list_values(open_table("Licence No,Passport No", *rows), "document_numbers") == [
        ("S874-57", "P1"),
        ("S1", "S2"),
        (),
        ("123",),
        Reason.FIELD_INVALID,
        Reason.LIMIT_EXCEEDED,
    ]


def test_a_document_number_is_the_id_only_if_there_is_no_other(open_table):
    (row,) = open_table("Licence No", "S1", prefix=("Customer ID,name,", "C{},Al,"))
    assert (row.id, row.status_fields.document_numbers) == ("C1", ("S1",))
    (row,) = open_table("Licence No", "S1", prefix=("name,", "Al,"))
    assert (row.id, row.status_fields) == ("S1", None)
    (row,) = open_table("Licence No,Passport No", "S1,P1", mappings=["id=Licence No"])
    assert (row.id, row.status_fields.document_numbers) == ("S1", ("S1", "P1"))


def test_only_enrollment_reads_statuses(tmp_path):
    path = tmp_path / "customers.csv"
    path.write_text(
        "Customer ID,name,Status,Licence No,Consent Ref\nC1,Al,Dormant,S1,F-1\nC2,Bo,Closed,,F-2\n"
    )
    assert PersonTable(path).list_unused_headings() == ["Status", "Licence No", "Consent Ref"]
    assert open_reconcile_table(path, TableOptions(), mode="score").list_unused_headings() == [
        "Status",
        "Licence No",
    ]
    first, second = open_reconcile_table(path, TableOptions(), mode="score", verify_at="dmv")
    assert (first.id, first.document_number, first.consent_reference) == ("C1", "S1", "F-1")
    assert (second.error.reason, second.error.field) == (Reason.FIELD_MISSING, "document_number")


def test_photo_paths_stay_inside_the_photo_directory(open_table, tmp_path):
    (tmp_path / "photos").mkdir()
    rows = ("a.jpg", "../people.csv", str(tmp_path / "people.csv"))
    inside, *outside = open_table("photo", *rows, photo_directory=tmp_path / "photos")
    assert inside.photo_path == tmp_path / "photos/a.jpg" and not inside.error
    assert [(row.photo_path, row.error.reason) for row in outside] == [(None, Reason.PHOTO_UNREADABLE)] * 2
