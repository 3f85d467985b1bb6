"""Names that a document truncates or transliterates verify, and earlier releases' receipts stay valid."""

import pytest

from fedid import FedidError, Reason
from fedid.commitments import compute_commitments
from fedid.person_input import PersonInput
from fedid.person_parser import parse_person
from fedid.receipts import _verify_binding
from fedid.v1 import agency_pb2
from fedid.v1.common_pb2 import Receipt
from fedid_core.rules.schema import Mode
from fedid_ingest.bulk_upload import build_record
from fedid_ingest.tables import PersonTable
from tests.unit.models.biographic.document_builders import append_check_digit, build_aamva_barcode
from tests.unit.models.biographic.plaintext_verify import BIRTH_DATE, build_person, verify_pair


def build_card(name_field):
    """Return a TD1 machine-readable zone, whose name field has 30 characters."""
    first_line, birth, expiry = (
        f"I<UTO{append_check_digit('X98765432')}".ljust(30, "<"),
        append_check_digit("791123"),
        append_check_digit("340101"),
    )
    composite_check_digit = append_check_digit(first_line[5:] + birth + expiry + "<" * 11)[-1]
    return f"{first_line}\n{birth}F{expiry}UTO{'<' * 11}{composite_check_digit}\n{name_field[:30]:<<30}"


def parse_holder(document):
    return parse_person(agency_pb2.Person(document=document))


@pytest.mark.parametrize("mode", [Mode.SCORE, Mode.BIOGRAPHIC])
@pytest.mark.parametrize(
    ("name_field", "name"),
    [
        ("MONTENEGRO<VILLANUEVA<<ALEJANDRA", "Alejandra Montenegro Villanueva"),
        ("FEATHERSTONE<WORTHINGTON<<CHRISTOPHER", "Christopher Featherstone-Worthington"),
        ("FEATHERSTONE<WORTHINGTON<<ELIZABETH", "Elizabeth Featherstone-Worthington"),
        ("ECHEVERRIA<DE<LOS<SANTOS<<MARCELINO", "Marcelino Echeverria de los Santos"),
        ("ALBUQUERQUE<VASCONCELLOS<E<<BERNARDO", "Bernardo Albuquerque Vasconcellos"),
        ("CASTELLANOS<QUINTERO<<JUAN<SEBASTIAN", "Juan Sebastian Castellanos Quintero"),
        ("CASTELLANOS<QUINTERO<<ANA<VICTORIA", "Ana Victoria Castellanos Quintero"),
        ("VENKATARAMASUBRAMANI<<LAKSHMIPRIYA", "Lakshmipriya Venkataramasubramanian"),
        ("KOEKSAL<<OEMUER", "Ömür Köksal"),
        ("HAEMAELAEINEN<<VAEINOE", "Väinö Hämäläinen"),
        ("TOEROEK<<GYOERGY", "György Török"),
    ],
)
def test_mrz_name_verifies_against_holder(name_field, name, mode):
    holder, record = parse_holder(build_card(name_field)), build_person(name)
    assert verify_pair(record, holder, mode)


@pytest.mark.parametrize(
    ("name_field", "name"),
    [
        ("MONTENEGRO<VILLANUEVA<<ALEJANDRA", "Beatriz Montenegro Villanueva"),
        ("CASTELLANOS<QUINTERO<<JUAN<SEBASTIAN", "Pedro Luis Castellanos Quintero"),
        ("CASTELLANOS<RUIZ<<MARIA<GUADALUPE", "Maria Teresa Castellanos Ruiz"),
        ("RUIZ<<FRANCIS", "Francisca Ruiz"),
    ],
)
def test_mrz_name_does_not_verify_against_sibling(name_field, name):
    assert not verify_pair(build_person(name), parse_holder(build_card(name_field)), Mode.BIOGRAPHIC)


@pytest.mark.parametrize(("flag", "expected"), [("T", True), ("N", False)])
def test_aamva_truncation_flag_enables_prefix_matching(flag, expected):
    document = build_aamva_barcode("09", "DCSROY", "DACCHRISTO", f"DDF{flag}", "DBB11231979")
    assert parse_holder(document).truncated_words == (("CHRISTO",) if expected else ())
    document = build_aamva_barcode("09", "DCSROY", "DACALEJ", f"DDF{flag}", "DBB11231979")
    assert verify_pair(build_person("Alejandro Roy"), parse_holder(document), Mode.BIOGRAPHIC) == expected


def test_bulk_upload_preserves_truncated_words(tmp_path):
    path = tmp_path / "people.csv"
    path.write_text(f'id,mrz\n1,"{build_card("MONTENEGRO<VILLANUEVA<<ALEJANDRA")}"\n')
    (row,) = PersonTable(path)
    assert parse_person(build_record(row).person).truncated_words[-1] == "ALEJAND"


SALT = bytes(range(32))


@pytest.mark.parametrize(
    ("sent", "committed"),
    [
        ({"name": "RenÃ©e Roy, LCSW"}, PersonInput(name="RenÃ©e Roy, LCSW")),
        ({"name": "????? ????"}, PersonInput(name="????? ????")),
        *(
            (
                {
                    "document": build_aamva_barcode(
                        "01", "DAAROY, LUC", "DAL7 PINE RD", "DAIBEND", "DBB19791123"
                    )
                },
                PersonInput(name="LUC ROY", address=address, date_of_birth=BIRTH_DATE),
            )
            # Parser version 1 drops the street.
            for address in ("BEND", "7 PINE RD, BEND")
        ),
    ],
)
def test_receipt_binding_accepts_every_parser_version(sent, committed):
    receipt = Receipt(commitments=compute_commitments(SALT, committed, None))
    assert _verify_binding(receipt, SALT, agency_pb2.Person(**sent), None, None) == "this person"
    with pytest.raises(FedidError) as exc_info:
        _verify_binding(receipt, SALT, agency_pb2.Person(**sent | {"name": "Ann Roy"}), None, None)
    assert exc_info.value.reason is Reason.RECEIPT_MISMATCH
