import subprocess
import sys
from dataclasses import fields

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedid.documents import parse_document
from fedid.errors import FedidError, Reason
from fedid.person_input import PersonInput
from tests.unit.models.biographic.document_builders import append_check_digit, build_aamva_barcode

# ICAO Doc 9303's specimens, of a citizen of Utopia.
PASSPORT = "P<UTOERIKSSON<<ANNA<MARIA<<<<<<<<<<<<<<<<<<<\nL898902C36UTO7408122F1204159ZE184226B<<<<<10"
LARGE_CARD = "I<UTOERIKSSON<<ANNA<MARIA<<<<<<<<<<<\nD231458907UTO7408122F1204159<<<<<<<6"
CARD = "I<UTOD231458907<<<<<<<<<<<<<<<\n7408122F1204159UTO<<<<<<<<<<<6\nERIKSSON<<ANNA<MARIA<<<<<<<<<<"
VISA = "V<UTOERIKSSON<<ANNA<MARIA<<<<<<<<<<<\nL8988901C4XXX7408122F9612109<<<<<<<<"
ANNA = PersonInput(given_name="ANNA MARIA", family_name="ERIKSSON", date_of_birth="1974-08-12")


LICENCE = build_aamva_barcode(
    "09",
    "DCSOKAFOR",
    "DACNGOZI",
    "DADNONE",
    "DBB03041980",
    "DAG12 ELM ST",
    "DAIRENO",
    "DAJNV",
    "DAK895010000  ",
)


def build_passport(birth, expiry="340101"):
    number, birth, expiry = (
        append_check_digit("X12345678"),
        append_check_digit(birth),
        append_check_digit(expiry),
    )
    composite_check_digit = append_check_digit(number + birth + expiry + "<" * 15)[-1]
    return f"P<UTOSUKARTI\n{number}UTO{birth}F{expiry}{'<' * 15}{composite_check_digit}"


def parse_holder(text):
    """Return the holder's details, without the document's number and expiry date."""
    document = parse_document(text)
    return PersonInput(**{field.name: getattr(document, field.name) for field in fields(PersonInput)})


def capture_parse_error(text):
    with pytest.raises(FedidError) as exc_info:
        parse_holder(text)
    assert exc_info.value.field == "document"
    return exc_info.value


@pytest.mark.parametrize("zone", [PASSPORT, LARGE_CARD, CARD, VISA])
def test_mrz_parsing_ignores_whitespace_and_case(zone):
    variants = [zone.replace("\n", separator) for separator in ("\n", "\r\n", " ", "", "\\n", " \n\n  ")]
    variants += [zone.lower(), f"\ufeff{zone}\n", zone.replace("<<", "«"), zone.replace("MARIA<<<<", "MARIA")]
    assert all(parse_holder(text) == ANNA for text in variants)


@pytest.mark.parametrize("index", [*range(45, 55), *range(58, 65), *range(66, 82), 87, 88])
def test_misread_character_fails_check_digit(index):
    wrong_character = "5" if PASSPORT[index] == "4" else "4" if PASSPORT[index] not in "EOY" else "1"
    message = capture_parse_error(PASSPORT[:index] + wrong_character + PASSPORT[index + 1 :]).message
    assert "check digit" in message and "ERIKSSON" not in message


@pytest.mark.parametrize(
    ("birth", "expiry", "expected"),
    [("80<<<<", "340101", "1980"), ("<<<<<<", "340101", ""), ("200304", "150101", "1920-03-04")],
)
def test_mrz_partial_dates_and_centuries_are_resolved(birth, expiry, expected):
    assert parse_holder(build_passport(birth, expiry)) == PersonInput(
        family_name="SUKARTI", date_of_birth=expected
    )


def test_td1_card_with_long_document_number_is_parsed():
    first_line = f"I<UTOD23145890<{append_check_digit('D23145890734')[9:]}".ljust(30, "<")
    composite_check_digit = append_check_digit(first_line[5:] + "74081221204159" + "<" * 11)[-1]
    assert (
        parse_holder(
            f"{first_line}\n7408122F1204159UTO{'<' * 11}{composite_check_digit}\nERIKSSON<<ANNA<MARIA"
        )
        == ANNA
    )


def test_legacy_french_card_is_parsed():
    number, birth = append_check_digit("050693201234"), append_check_digit("740812")
    zone = f"{'IDFRAERIKSSON':<<30}932013{number}ANNA<<MARIA<<<{birth}F"
    assert parse_holder(append_check_digit(zone)) == ANNA


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\\n", "<LF>"])
def test_aamva_barcode_is_parsed_with_any_line_break(line_break):
    assert parse_holder(LICENCE.replace("\n", line_break)) == PersonInput(
        given_name="NGOZI",
        family_name="OKAFOR",
        address="12 ELM ST, RENO, NV 89501",
        date_of_birth="1980-03-04",
    )


@pytest.mark.parametrize(
    "text",
    [
        build_aamva_barcode("01", "DAAROY,LUC,PAUL", "DBB19800304"),
        build_aamva_barcode("01", "DABROY", "DACLUC", "DADPAUL", "DBB19800304"),
        build_aamva_barcode("03", "DCSROY", "DCTLUC,PAUL", "DBB19800304", "DCGCAN"),
        build_aamva_barcode("10", "DBB03041980", "DCSROY", "DACLUC", "DADPAUL", "DCGUSA"),
    ],
)
def test_aamva_versions_and_date_orders_are_parsed(text):
    assert parse_holder(text) == PersonInput(
        given_name="LUC PAUL", family_name="ROY", date_of_birth="1980-03-04"
    )


@pytest.mark.parametrize("first", ["DAAROY,LUC", "DAG7 PINE RD", "DBB19800304"])
def test_version_1_barcode_without_subfile_type_is_parsed(first):
    elements = dict.fromkeys([first, "DAAROY,LUC", "DAG7 PINE RD", "DAIMYSTIC", "DBB19800304"])
    assert parse_holder("@\n\x1e\rAAMVA6360060101DL00290120" + "\n".join(elements)) == PersonInput(
        given_name="LUC", family_name="ROY", address="7 PINE RD, MYSTIC", date_of_birth="1980-03-04"
    )


def test_version_1_barcode_falls_back_to_residence_street():
    text = build_aamva_barcode(
        "01", "DAAROY, LUC", "DAG", "DAL7 PINE RD", "DAMAPT 2", "DAIBEND", "DAJOR", "DBB19800304"
    )
    assert parse_holder(text).address == "7 PINE RD APT 2, BEND, OR"


def test_parse_errors_name_their_cause():
    assert "line breaks" in capture_parse_error(LICENCE.replace("\n", "")).message
    assert "past date" in capture_parse_error(LICENCE.replace("03041980", "13451980")).message
    assert "digit in the name" in capture_parse_error(PASSPORT.replace("SSON", "SS0N")).message
    assert "whole machine-readable zone" in capture_parse_error(PASSPORT[:44]).message
    assert capture_parse_error("<" * 5000).reason is Reason.LIMIT_EXCEEDED


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from([PASSPORT, CARD, LICENCE]), st.integers(0, 90), st.integers(0, 9), st.text(max_size=9))
def test_corrupted_document_is_parsed_or_rejected(text, start, length, inserted):
    try:
        person = parse_holder(text[:start] + inserted + text[start + length :])
    except FedidError as error:
        assert error.field == "document"
    else:
        assert person.name or person.given_name or person.family_name


def test_document_parser_does_not_import_numpy():
    script = "import sys, fedid.documents; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
