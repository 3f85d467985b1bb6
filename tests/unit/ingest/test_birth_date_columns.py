"""A birth date column is parsed in the correct order and calendar, or the file is rejected."""

import datetime
import random

import pytest

from fedid import FedidError, Reason
from fedid_ingest.tables import PersonTable, TableOptions
from tests.support.cli_runner import run_fedid
from tests.unit.ingest import workbooks


@pytest.fixture
def read_dates(tmp_path):
    def write_and_read_dates(heading, cells, **options):
        rows = "".join(f'{number},Al,"{cell}"\n' for number, cell in enumerate(cells))
        (tmp_path / "people").write_text(f"id,name,{heading}\n{rows}")
        table = PersonTable(tmp_path / "people", TableOptions(**options))
        return [row.error.reason if row.error else row.person.date_of_birth for row in table]

    return write_and_read_dates


@pytest.mark.parametrize(
    ("heading", "cells", "date_order"),
    [
        ("dob", ["79/08/21", "03/11/09"], None),
        ("dob", ["79/8/21", "3/11/9"], None),
        ("dob", ["79-Aug-21", "03-Nov-09"], None),
        ("dob", ["79年8月21日", "03年11月9日"], None),
        ("dob", ["21/08/79", "09/11/03"], None),
        ("dob", ["21-AUG-79", "09-NOV-03"], None),
        ("dob", ["790821", "031109"], "ymd"),
        ("DOB YYMMDD", ["790821", "31109"], None),
        ("DOB (MMDDYY)", ["82179", "110903"], None),
        ("dob", ["8211979", "11092003"], None),
        ("dob", ["21081979", "9112003"], None),
        ("DOB (YYYY-DD-MM)", ["1979-21-08", "2003-09-11"], None),
        ("DOB YYYYDDMM", ["19792108", "20030911"], None),
        ("dob", ["1979.21.08", "2003.09.11"], "ydm"),
        ("dob", ["21-AUG-79 12.00.00.000000 AM +01:00", "09-NOV-03 03.15.00,5 PM EUROPE/PARIS"], None),
        ("dob", ["1979-08-21-00.00.00", "2003-11-09-23.59.59.999999"], None),
        ("dob", ["197908211432", "20031109000000.000+0100"], None),
        ("dob", ["1979082114", "20031109-0500"], None),
    ],
)
def test_date_formats_are_parsed(read_dates, heading, cells, date_order):
    assert read_dates(heading, cells, date_order=date_order) == ["1979-08-21", "2003-11-09"]


@pytest.mark.parametrize(
    ("heading", "cells", "date_order"),
    [
        ("dob", ["03-11-09", "04-05-06"], None),
        ("dob", ["03-11-09", "14-05-20"], None),
        ("dob", ["03-11-09", "79-08-21", "21-08-79"], None),
        ("dob", ["03-11-09", "79-08-21"], "dmy"),
        ("DOB (DD-MM-YY)", ["03-11-09", "79-08-21"], None),
        ("DOB (YYYY-DD-MM)", ["2003-11-09", "1979-08-21"], None),
        ("dob", ["2003-11-09", "1979-21-08", "1980-22-08"], None),
    ],
)
def test_ambiguous_order_raises_and_suggests_ymd(read_dates, heading, cells, date_order):
    with pytest.raises(FedidError, match="--date-order ymd"):
        read_dates(heading, cells, date_order=date_order)
    assert read_dates(heading, cells, date_order="ymd")[0] == "2003-11-09"


def test_six_digit_dates_require_an_explicit_order(read_dates):
    assert read_dates("dob", ["790821", "197908", "000000"]) == [Reason.DATE_AMBIGUOUS, "1979-08", ""]


def test_two_digit_years_are_parsed_correctly_or_rejected(read_dates):
    generator = random.Random(0)
    for _ in range(60):
        date_format = generator.choice(["%y-%m-%d", "%d/%m/%y", "%m/%d/%y"])
        days = [generator.randrange(16_000) for _ in range(generator.randint(1, 5))]
        dates = [datetime.date(1980, 1, 1) + datetime.timedelta(day) for day in days]
        try:
            results = read_dates("dob", [date.strftime(date_format) for date in dates])
        except FedidError as error:
            assert "--date-order" in error.message
        else:
            assert all(
                result in (str(expected), Reason.DATE_AMBIGUOUS)
                for result, expected in zip(results, dates, strict=True)
            )


def test_utc_database_timestamps_require_a_time_zone(read_dates):
    cells = ["19790820230000+0000", "20-AUG-79 11.00.00.000 PM UTC"]
    with pytest.raises(FedidError, match="--time-zone"):
        read_dates("dob", cells)
    assert read_dates("dob", cells, time_zone="Africa/Lagos") == ["1979-08-21"] * 2


def test_date_cell_does_not_confirm_a_ydm_heading(tmp_path):
    rows = [["id", "name", "DOB (YYYY-DD-MM)"], ["1", "Al", (29284, "yyyy-mm-dd")]]
    with pytest.raises(FedidError, match="--date-order ymd"):
        PersonTable(workbooks.write_xlsx(tmp_path / "people", rows))


def test_a_rejected_row_keeps_its_date_under_a_year_day_month_heading(node, tmp_path):
    (tmp_path / "people.csv").write_text("id,name,photo,DOB (YYYY-DD-MM)\n1,Al,late.jpg,2003-09-11\n")
    result = run_fedid("enroll", tmp_path / "people.csv", "--as", node.directory, "--json")
    (tmp_path / "late.jpg").write_bytes(b"a face")
    run_fedid("enroll", result.json["rejects_file"], "--as", node.directory)
    assert node.records["1"].date_of_birth == "2003-11-09"


@pytest.mark.parametrize(
    ("heading", "calendar"),
    [
        ("DOB (B.S.)", "Bikram Sambat"),
        ("dob_bs", "Bikram Sambat"),
        ("Birth date [Ethiopian calendar]", "Ethiopian"),
        ("Birth Year (EC)", "Ethiopian"),
        ("Date of birth (Hijri)", "Hijri"),
        ("DOB (Shamsi)", "Solar Hijri"),
        ("DOB (พ.ศ.)", "Buddhist"),
        ("DOB (ROC)", "Minguo"),
        ("Birthday (lunar)", "lunar"),
    ],
)
def test_non_gregorian_heading_raises_without_a_gregorian_column(read_dates, heading, calendar):
    for mappings in ([], [f"dob={heading}"]):
        with pytest.raises(FedidError, match=f"the {calendar} calendar"):
            read_dates(heading, ["2010-04-12"], mappings=mappings)
    assert read_dates(heading, ["2010-04-12"], mappings=["dob="]) == [""]
    assert read_dates(f"{heading},DOB (AD)", ['2010-04-12","1953-07-27']) == ["1953-07-27"]


@pytest.mark.parametrize(("cell", "calendar"), [("21/08/2522", "Buddhist"), ("1399-09-28", "Hijri")])
def test_non_gregorian_year_error_names_the_calendar(tmp_path, cell, calendar):
    (tmp_path / "people").write_text(f"id,name,dob\n1,Al,{cell}\n")
    [row] = PersonTable(tmp_path / "people")
    assert calendar in row.error.message
