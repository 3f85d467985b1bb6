"""`fedid.receipts` verifies signed statements with the client package alone."""

import json
import subprocess
import sys

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from google.protobuf.message import Message

from fedid import FedidError, Person, Reason, commitments, receipts
from fedid.person_parser import parse_person
from fedid.serialization import serialize_signed_statement
from fedid.v1.common_pb2 import (
    MODE_BIOGRAPHIC,
    OPERATION_VERIFY,
    CaseReplyStatement,
    Erasure,
    Receipt,
    RecheckReceipt,
    Signed,
)
from fedid_core.signing import get_public_key_bytes, sign_message
from tests.unit.models.biographic.document_builders import build_aamva_barcode

KEY, SALT = Ed25519PrivateKey.generate(), bytes(range(32))
PUBLIC_KEY = get_public_key_bytes(KEY)
ANA = Person(name="Ana Ruiz", date_of_birth="4 March 1980")


def sign_with_salt(message: Message) -> Signed:
    signed = sign_message(KEY, message)
    signed.salt = SALT
    return signed


def build_signed_receipt(receipt_format: int = 3) -> Signed:
    receipt = Receipt(format=receipt_format, match=True, mode=MODE_BIOGRAPHIC, operation=OPERATION_VERIFY)
    receipt.commitments.CopyFrom(commitments.compute_commitments(SALT, parse_person(ANA), "d-1"))
    return sign_with_salt(receipt)


def test_a_receipt_binds_the_normalized_person_and_id() -> None:
    person = Person(given_name="ANA", family_name="Ruiz", date_of_birth="1980-03-04")
    fields = receipts.verify_receipt(build_signed_receipt(), PUBLIC_KEY, person, " D-1")
    assert (fields["outcome"], fields["binds"]) == ("match", "this person and this id")


@pytest.mark.parametrize(
    ("receipt_format", "public_key", "person", "record_id", "expected_reason"),
    [
        (3, get_public_key_bytes(Ed25519PrivateKey.generate()), ANA, "D-1", Reason.SIGNATURE_INVALID),
        (3, PUBLIC_KEY, Person(name="Ben Okafor"), "D-1", Reason.RECEIPT_MISMATCH),
        (3, PUBLIC_KEY, ANA, "D-2", Reason.RECEIPT_MISMATCH),
        (99, PUBLIC_KEY, ANA, "D-1", Reason.FORMAT_TOO_NEW),
    ],
    ids=["key", "person", "id", "format"],
)
def test_a_mismatch_raises(
    receipt_format: int, public_key: bytes, person: Person, record_id: str, expected_reason: Reason
) -> None:
    with pytest.raises(FedidError) as error_info:
        receipts.verify_receipt(build_signed_receipt(receipt_format), public_key, person, record_id)
    assert error_info.value.reason is expected_reason


def test_a_proof_of_erasure_is_selected_by_id() -> None:
    proofs = [
        sign_with_salt(Erasure(format=1, record=commitments.compute_erasure_commitment(SALT, record_key)))
        for record_key in ("d-1", "d-2")
    ]
    assert receipts.verify_erasure(proofs, PUBLIC_KEY, "D-2")["erased"]
    with pytest.raises(FedidError, match="not for this id"):
        receipts.verify_erasure(proofs, PUBLIC_KEY, "D-3")


def test_receipts_imports_no_other_fedid_package() -> None:
    script = "import sys, fedid.receipts; print(*(name for name in sys.modules if name.startswith('fedid_')))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_a_receipt_binds_a_typed_or_scanned_document_number() -> None:
    receipt = Receipt(format=4, match=True, mode=MODE_BIOGRAPHIC, operation=OPERATION_VERIFY)
    record_key = commitments.build_document_key("S874-57-446")
    receipt.commitments.CopyFrom(commitments.compute_commitments(SALT, parse_person(ANA), record_key))
    signed = sign_with_salt(receipt)
    scanned = Person(document=build_aamva_barcode("09", "DAQS87457446", "DCSRUIZ", "DACANA", "DBB03041980"))
    for person, number in ((ANA, "s87457446"), (scanned, None)):
        fields = receipts.verify_receipt(signed, PUBLIC_KEY, person, document_number=number)
        assert fields["binds"] == "this person and this document number"
        assert fields["record_validity"] == "valid when the check was decided"
    for options in (
        {"document_number": "S874-57-447"},
        {"record_id": "s87457446"},
        {"record_id": record_key},
    ):
        with pytest.raises(FedidError, match="for this person, but not for this"):
            receipts.verify_receipt(signed, PUBLIC_KEY, ANA, **options)
    assert receipts.verify_receipt(build_signed_receipt(3), PUBLIC_KEY)["record_validity"] == "not checked"


@pytest.mark.parametrize(
    ("statement", "field", "expected"),
    [
        (RecheckReceipt(format=1, record_status="RECORD_STATUS_DECEASED"), "record_status", "deceased"),
        (CaseReplyStatement(format=1, reply="CASE_REPLY_FRAUD_CONFIRMED"), "reply", "fraud_confirmed"),
    ],
)
def test_recheck_receipts_and_replies_are_verified(tmp_path, statement, field, expected) -> None:
    path, signed = tmp_path / "statement.json", sign_message(KEY, statement)
    path.write_text(json.dumps(serialize_signed_statement(signed)))
    assert receipts.verify_receipt_file(path, PUBLIC_KEY)[field] == expected
    with pytest.raises(FedidError, match="and no person"):
        receipts.verify_receipt_file(path, PUBLIC_KEY, ANA)
    path.write_text(json.dumps({"receipt": serialize_signed_statement(signed), field: "valid"}))
    with pytest.raises(FedidError, match="not the one in its receipt"):
        receipts.verify_receipt_file(path, PUBLIC_KEY)
    signed.payload += b"\x08\x00"
    path.write_text(json.dumps(serialize_signed_statement(signed)))
    with pytest.raises(FedidError, match=r"signature .* is not valid"):
        receipts.verify_receipt_file(path, PUBLIC_KEY)
