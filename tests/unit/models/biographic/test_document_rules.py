"""A check's document supplies its number, and must be unexpired and agree with the typed details."""

from datetime import date, datetime, timedelta, timezone

import pytest

from fedid import FedidError, Person, Reason
from fedid.documents import parse_document
from fedid_agency.checks.document_rules import check_document
from tests.unit.models.biographic.document_builders import build_aamva_barcode
from tests.unit.models.biographic.test_document_names import build_card
from tests.unit.models.biographic.test_document_parsing import CARD, PASSPORT, VISA, build_passport


def build_licence(expiry="01012090"):
    return build_aamva_barcode("09", "DAQS87457446", "DCSOKAFOR", "DACNGOZI", "DBB03041980", f"DBA{expiry}")


def capture_reason(person, document_number=""):
    with pytest.raises(FedidError) as exc_info:
        check_document(person, document_number)
    assert "okafor" not in exc_info.value.message.lower()
    return exc_info.value.reason, exc_info.value.field


@pytest.mark.parametrize(
    ("text", "number", "expiry_date"),
    [
        (PASSPORT, "L898902C3", date(2012, 4, 15)),
        (CARD, "D23145890", date(2012, 4, 15)),
        (VISA, "L8988901C", date(1996, 12, 10)),
        (build_passport("800304", "<<<<<<"), "X12345678", None),
        (build_passport("800304", "991231"), "X12345678", None),
        (build_licence("03042031"), "S87457446", date(2031, 3, 4)),
        (build_licence("20310304"), "S87457446", date(2031, 3, 4)),
        (build_licence("12319999"), "S87457446", None),
        (build_licence("88888888"), "S87457446", None),
    ],
)
def test_number_and_expiry_date_are_parsed(text, number, expiry_date):
    document = parse_document(text)
    assert (document.number, document.expiry_date) == (number, expiry_date)


@pytest.mark.parametrize(
    ("name_field", "name"),
    [
        ("ERIKSSON<<ANNA<MARIA", "Anna Eriksson"),
        ("ERIKSSON<<ANNA", "Dr Anna M. Eriksson"),
        ("ERIKSSON<<ANNA<MARIA", "Eriksson, Anna"),
        ("ERIKSSON<<ANNA", "Anna Erikson"),
        ("SMITH<<WILLIAM", "Bill Smith"),
        ("KOEKSAL<<OEMUER", "Ömür Köksal"),
        ("DELACRUZ<<MARYANN", "Mary Ann de la Cruz"),
        ("OBRIEN<SMITH<<SEAN", "Seán O'Brien-Smith"),
        ("IVANOVA<<IULIIA", "Юлия Иванова"),
        ("WANG<<XIAOMING", "王小明"),
        ("GARCIA<LOPEZ<<JUAN", "Juan García"),
        ("FEATHERSTONE<WORTHINGTON<<CHRISTOPHER", "Christopher Featherstone-Worthington"),
        ("VENKATARAMASUBRAMANI<<LAKSHMIPRIYA", "Lakshmipriya Venkataramasubramanian"),
        ("SUKARTI", "Sukarti"),
    ],
)
def test_variant_of_the_printed_name_is_accepted(name_field, name):
    assert check_document(Person(name=name, document=build_card(name_field))) == "X98765432"


@pytest.mark.parametrize(
    ("name_field", "name"),
    [
        ("ERIKSSON<<ANNA<MARIA", "Ngozi Okafor"),
        ("ERIKSSON<<ANNA<MARIA", "Karin Eriksson"),
        ("ERIKSSON<<ANNA<MARIA", "Anna Okafor"),
        ("ERIKSSON<<ANNA<MARIA", "Anna Maria"),
        ("ERIKSSON<<ANNA<M", "Anna Miller"),
        ("ERIKSSON<<ANNA<M", "Mark Eriksson"),
        ("ERIKSSON<<ANNA", "Ngozi A. E. Okafor"),
        ("ERIKSSON<<ANNA", "Юлия Иванова"),
        ("RUIZ<<MARIA", "Marta Ruiz"),
        ("RUIZ<<MARIA<GUADALUPE", "Maria Teresa Ruiz"),
    ],
)
def test_another_name_is_a_conflict(name_field, name):
    person = Person(name=name, document=build_card(name_field))
    assert capture_reason(person) == (Reason.DOCUMENT_CONFLICT, "name")


def test_birth_date_and_number_must_agree_but_the_address_may_differ():
    person = Person(document=build_licence(), date_of_birth="4 March 1980", address="1 New St")
    assert check_document(person, "s874-57-446") == "s874-57-446"
    assert check_document(Person(document=build_licence(), date_of_birth="1980")) == "S87457446"
    assert capture_reason(person, "S874-57-447") == (Reason.DOCUMENT_CONFLICT, "document_number")
    person.date_of_birth = "1980-04-03"
    assert capture_reason(person) == (Reason.DOCUMENT_CONFLICT, "date_of_birth")


def test_document_is_valid_through_its_expiry_date():
    today = datetime.now(timezone.utc)
    assert check_document(Person(document=build_licence(f"{today:%m%d%Y}"))) == "S87457446"
    expired = Person(document=build_licence(f"{today - timedelta(days=1):%m%d%Y}"))
    assert capture_reason(expired) == (Reason.DOCUMENT_EXPIRED, "document")
