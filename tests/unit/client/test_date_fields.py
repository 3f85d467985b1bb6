"""Expiry dates, dates of death and document numbers are parsed as people write them."""

from datetime import date

import pytest

from fedid import FedidError, Reason
from fedid.dates import parse_death_date, parse_expiry_date
from fedid.identifiers import normalize_document_number


@pytest.mark.parametrize(
    ("text", "order", "expected"),
    [
        *(
            (text, None, date(2031, 3, 15))
            for text in (
                "2031-03-15",
                "15 Mar 2031",
                "03/15/2031",
                "20310315",
                "15-MAR-31",
                "2031-03-15T00:00:00Z",
            )
        ),
        ("03/04/2031", "dmy", date(2031, 4, 3)),
        ("27-03-15", "ymd", date(2027, 3, 15)),
        ("03/15/98", None, date(1998, 3, 15)),
        ("02/2032", None, date(2032, 2, 29)),
        ("April 2031", None, date(2031, 4, 30)),
        ("2031", None, date(2031, 12, 31)),
        *((text, None, None) for text in ("", "N/A", "Never", "non-expiring", "9999-12-31", "1900-01-01")),
    ],
)
def test_expiry_date_is_the_last_valid_day(text, order, expected):
    assert parse_expiry_date(text, order) == expected


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("03/04/2031", Reason.DATE_AMBIGUOUS),
        ("27-03-15", Reason.DATE_AMBIGUOUS),
        *((text, Reason.FIELD_INVALID) for text in ("2031-02-30", "soon", "03/27", "2574-01-01", "13/2031")),
    ],
)
def test_unclear_expiry_date_is_rejected(text, reason):
    with pytest.raises(FedidError) as error_info:
        parse_expiry_date(text)
    assert (error_info.value.reason, error_info.value.field) == (reason, "expires")


def test_death_date_must_be_in_the_past():
    assert parse_death_date("2020-05-06T14:00:00Z").isoformat() == "2020-05-06"
    assert parse_death_date("1900-01-01") is None
    with pytest.raises(FedidError, match="date of death is not a past date") as error_info:
        parse_death_date("2301-01-01")
    assert error_info.value.field == "date_of_death"


def test_document_numbers_are_compared_by_letters_and_digits():
    variants = ["S874-57-446", " s874 57 446\u200b", "\uff33\uff1874.57/446", "S\u06687457446"]
    assert set(map(normalize_document_number, variants)) == {"s87457446"}
    with pytest.raises(FedidError, match="no letter or digit"):
        normalize_document_number("---")
