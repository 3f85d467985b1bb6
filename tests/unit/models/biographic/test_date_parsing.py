import datetime
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedid.dates import BirthDate, DateOrder, parse_birth_date, parse_full_date
from fedid.errors import FedidError, Reason

deterministic = settings(derandomize=True, deadline=None, database=None)
TODAY = datetime.date.today()
dates = st.dates(datetime.date(1850, 1, 1), datetime.date(2024, 12, 31))
separators = st.sampled_from("/-. ")


def capture_parse_error(text: str, order: DateOrder | None = None) -> FedidError:
    with pytest.raises(FedidError) as exc_info:
        parse_full_date(text, order)
    assert exc_info.value.field == "date_of_birth"
    return exc_info.value


@deterministic
@given(dates, st.times(), st.sampled_from([None, "dmy", "mdy"]))
def test_unambiguous_formats_ignore_date_order(
    date: datetime.date, time: datetime.time, order: DateOrder | None
) -> None:
    timestamp = datetime.datetime.combine(date, time)
    spellings = [timestamp.isoformat(), f"{timestamp}+05:30", f"{timestamp}-08:00", timestamp.ctime()]
    for date_format in (
        "%F",
        "%Y/%m/%d",
        "%Y%m%d",
        "%d %b %Y",
        "%B %-d, %Y",
        "%d%b%Y:%T",
        "%A %-d %B %Y %I:%M %p",
    ):
        spellings += [timestamp.strftime(date_format), timestamp.strftime(date_format).upper()]
    assert {parse_full_date(text, order) for text in spellings} == {date}


@deterministic
@given(dates, separators)
def test_date_order_disambiguates_numeric_date(date: datetime.date, separator: str) -> None:
    assert parse_full_date(separator.join(map(str, (date.day, date.month, date.year))), "dmy") == date
    assert parse_full_date(separator.join(map(str, (date.month, date.day, date.year))), "mdy") == date
    assert parse_full_date(f"{date:%d%m%Y}", "dmy") == date


@deterministic
@given(dates, separators)
def test_numeric_date_without_order_is_correct_or_rejected(date: datetime.date, separator: str) -> None:
    for date_format in ("%d %m %Y", "%m %d %Y"):
        text = date.strftime(date_format.replace(" ", separator))
        if date.day > 12 or date.day == date.month:
            assert parse_full_date(text) == date
        else:
            assert capture_parse_error(text).reason is Reason.DATE_AMBIGUOUS


@deterministic
@given(st.integers(0, 99 * 365))
def test_two_digit_year_resolves_to_latest_past_date(age_in_days: int) -> None:
    date = TODAY - datetime.timedelta(age_in_days)
    assert parse_full_date(f"{date:%d-%b-%y}") == date


@deterministic
@given(st.text() | st.text("0123456789/-.: marT", max_size=24))
def test_arbitrary_text_yields_none_past_date_or_error(text: str) -> None:
    try:
        date = parse_full_date(text)
    except FedidError as error:
        assert error.reason in (Reason.FIELD_INVALID, Reason.DATE_AMBIGUOUS)
        assert not any(map(str.isdigit, error.message))
    else:
        assert date is None or date <= TODAY + datetime.timedelta(1)


@pytest.mark.parametrize(
    "text",
    [
        "March 4th 1980",
        "the 4th of March, 1980",
        "04 MAR/MARS 80",
        "4. März 1980",
        "4 de marzo de 1980",
        "80-03-04",
        "1980年3月4日",
        "1980년 3월 4일",
        "١٩٨٠/٠٣/٠٤",
        "19800304T235959Z",
        "Tue Mar 04 00:00:00 EST 1980",
    ],
)
def test_localized_and_verbose_formats_are_parsed(text: str) -> None:
    assert parse_full_date(text) == datetime.date(1980, 3, 4)


@pytest.mark.parametrize(
    "text",
    [
        "4 March",
        "29284",
        "800304",
        "80030004",
        "1981-02-29",
        "1980-13-01",
        "4 jui 1980",
        "4 March April 1980",
        "about 1980-03-04",
    ],
)
def test_invalid_dates_are_rejected(text: str) -> None:
    assert capture_parse_error(text).reason is Reason.FIELD_INVALID


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["1980", "1980.0", "1980-00-00", "00/00/1980", "19800000", "1980-XX-XX", "??/??/1980"], "1980"),
        (["1980-00-04", "25/00/1980", "UN-UNK-1980", "1980-99-99"], "1980"),
        (["1980-03", "3/1980", "March 1980", "1980-03-00", "00/03/1980", "198003", "XX MAR 1980"], "1980-03"),
    ],
)
def test_partial_date_preserves_known_components(spellings: list[str], expected: str) -> None:
    for text in spellings:
        date = parse_birth_date(text)
        assert date and date.isoformat() == expected
        assert parse_birth_date(expected) == date
        assert parse_full_date(text) is None


@pytest.mark.parametrize(
    "text",
    [
        *("", " ", "-", "?", "unknown", "N/A", "NULL", "Not known", "NaT", "dd/mm/yyyy", "XX/XX/XXXX", "0"),
        *("00/00/0000", "00000000", "0001-01-01", "1/1/0001 12:00:00 AM", "9999-12-31", "99/99/9999"),
        *("99991231", "1753-01-01", "01-JAN-1800", "1900-01-00"),
    ],
)
def test_placeholder_parses_as_none(text: str) -> None:
    assert parse_birth_date(text) is None
    assert parse_full_date(text) is None


def test_spreadsheet_epochs_are_missing_but_unix_epoch_is_valid() -> None:
    assert parse_birth_date("1900-01-01") is parse_birth_date("30/12/1899") is None
    assert parse_birth_date("1970-01-01") == BirthDate(1970, 1, 1)


@pytest.mark.parametrize("time", ["T22:00:00Z", " 22:00:00+00", " 05:00 UTC", "T23:00:00.000+00:00"])
def test_utc_timestamp_is_ambiguous(time: str) -> None:
    with pytest.raises(FedidError) as exc_info:
        parse_birth_date(f"1980-03-04{time}")
    assert exc_info.value.reason is Reason.DATE_AMBIGUOUS


@pytest.mark.parametrize("time", ["T00:00:00Z", " 22:00", "T22:00:00+02:00", " 12:00 AM UTC", "Z"])
def test_midnight_and_local_timestamps_preserve_date(time: str) -> None:
    assert parse_birth_date(f"1980-03-04{time}") == BirthDate(1980, 3, 4)


def test_date_inconsistent_with_order_is_rejected() -> None:
    assert capture_parse_error("25/03/1980", "mdy").reason is Reason.FIELD_INVALID


def test_date_parser_does_not_import_numpy() -> None:
    script = "import sys, fedid.dates; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
