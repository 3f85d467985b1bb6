"""Offline verification of the authority's statements: the signature, the contents and the commitments."""

import base64
import hmac
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from google.protobuf import json_format, message

from fedid import FedidError, Person, Reason, Result, commitments
from fedid.documents import parse_document
from fedid.enums import format_enum
from fedid.formats import (
    CASE_REPLY_FORMAT,
    ERASURE_FORMAT,
    RECEIPT_FORMAT,
    RECHECK_RECEIPT_FORMAT,
    check_format,
)
from fedid.identifiers import normalize_record_id
from fedid.person_parser import parse_person_all_versions
from fedid.serialization import describe_check, format_utc_time, serialize_result
from fedid.signatures import verify_message
from fedid.v1.common_pb2 import (
    MODE_ALIAS,
    MODE_BIOGRAPHIC,
    MODE_FACE,
    MODE_IMPOSTOR,
    OPERATION_SEARCH,
    OPERATION_VERIFY,
    CaseReply,
    CaseReplyStatement,
    Erasure,
    Receipt,
    RecheckReceipt,
    RecordStatus,
    Signed,
)

_MIN_FULL_NAME_RECEIPT_FORMAT = 3
"""The first receipt format whose Verify needed both the given name and the family name."""
_MIN_STATUS_RECEIPT_FORMAT = 4
"""The first receipt format whose Verify needed a valid record."""


def read_public_key(path: Path) -> bytes:
    """Read the authority's public key from a file of hexadecimal digits, such as authority.pub."""
    try:
        return bytes.fromhex(path.read_text("utf-8-sig"))
    except ValueError:
        raise FedidError(Reason.FILE_UNREADABLE, f"{path} is not a key from `fedid keys public`.") from None


def read_signed_statements(path: Path) -> tuple[list[Signed], dict[str, Any]]:
    """Return the signed statements in a base64 or JSON file, and the JSON object that encloses them."""
    try:
        data = path.read_bytes()
        if b"{" not in data:
            return [Signed.FromString(base64.b64decode(data))], {}
        content = json.loads(data)
        content = content.get("answer", content)  # A response over HTTP.
        if "signature" in content:
            return [json_format.ParseDict(content, Signed())], {}
        first, *others = content["erasures"] if "erasures" in content else [content["receipt"]]
        return [json_format.ParseDict(statement, Signed()) for statement in (first, *others)], content
    except (ValueError, TypeError, KeyError, AttributeError, message.DecodeError, json_format.ParseError):
        raise FedidError(Reason.FILE_UNREADABLE, f"{path} holds no signed statement.") from None


def verify_receipt(
    signed: Signed,
    public_key: bytes,
    person: Person | None = None,
    record_id: str | None = None,
    *,
    document_number: str | None = None,
) -> dict[str, object]:
    """Verify a receipt's signature, and that it commits to `person` and `record_id` if they are given.

    For a Verify by number, give `document_number` in place of `record_id`, or a `person.document` with it.
    Returns every signed field, with `binds`, which says what was proved about who was checked, and
    `vouches_for`, which says what a match confirms.
    """
    return _describe_receipt(
        _parse_verified_receipt(signed, public_key), signed, person, record_id, document_number
    )


def verify_erasure(statements: Sequence[Signed], public_key: bytes, record_id: str) -> dict[str, object]:
    """Verify the signatures of the proofs of erasure, and return the fields of the one for `record_id`."""
    return _find_erasure(_parse_verified_erasures(statements, public_key), record_id)


def verify_recheck_receipt(signed: Signed, public_key: bytes) -> dict[str, object]:
    """Verify the signature of a recheck's receipt, and return its fields."""
    receipt = verify_message(public_key, signed, RecheckReceipt)
    check_format(receipt.format, RECHECK_RECEIPT_FORMAT, "The recheck receipt")
    return {
        "id": receipt.id,
        "record_status": format_enum(RecordStatus, receipt.record_status),
        "binds": "the record that the Verify with verify_receipt_id matched",
        "verify_receipt_id": receipt.verify_receipt_id,
        "decided_at": format_utc_time(receipt.decided_at),
        "caller": receipt.caller,
        "operation": "recheck",
        "purpose": receipt.purpose,
        "agency": receipt.agency,
        "format": receipt.format,
    }


def verify_reply_statement(signed: Signed, public_key: bytes) -> dict[str, object]:
    """Verify the signature of a record owner's reply to a lead or a dispute, and return its fields."""
    statement = verify_message(public_key, signed, CaseReplyStatement)
    check_format(statement.format, CASE_REPLY_FORMAT, "The reply")
    return {
        "reply": format_enum(CaseReply, statement.reply),
        "binds": "the check with receipt_id",
        "receipt_id": statement.receipt_id,
        "owner": statement.owner,
        "caller": statement.caller,
        "relayed_at": format_utc_time(statement.relayed_at),
        "format": statement.format,
    }


def verify_receipt_file(
    path: Path,
    public_key: bytes,
    person: Person | None = None,
    record_id: str | None = None,
    *,
    document_number: str | None = None,
) -> dict[str, object]:
    """Verify the receipt, proofs of erasure, recheck receipt or reply in the file at `path`."""
    statements, enclosing_json = read_signed_statements(path)
    signed = statements[0]
    # A signature covers the type's name, so at most one type verifies.
    if _is_signed_as(Erasure, signed, public_key):
        erasures = _parse_verified_erasures(statements, public_key)
        if record_id is None or person is not None or document_number is not None:
            message = "This is a proof of erasure, which is checked against an id alone. Give --id."
            raise FedidError(Reason.FIELD_MISSING, message, "id")
        return _find_erasure(erasures, record_id)
    for message_type, verify_statement in (
        (RecheckReceipt, verify_recheck_receipt),
        (CaseReplyStatement, verify_reply_statement),
    ):
        if _is_signed_as(message_type, signed, public_key):
            if (person, record_id, document_number) != (None, None, None):
                raise _build_mismatch_error(
                    "The signature is valid, but this statement names an earlier check, and no person. "
                    "Verify it without the person, and verify that check's receipt with the person."
                )
            fields = verify_statement(signed, public_key)
            # An item of a response over HTTP has the key in camel case.
            signed_fields = fields | {"recordStatus": fields.get("record_status")}
            _require_equal_copy(
                path, enclosing_json, signed_fields, {"record_status", "recordStatus", "reply"}
            )
            return fields
    receipt = _parse_verified_receipt(signed, public_key)
    answer = _serialize_signed_answer(signed)
    _require_equal_copy(path, enclosing_json, answer, {*answer, "findings", "review_references"})
    return _describe_receipt(receipt, signed, person, record_id, document_number)


def _require_equal_copy(
    path: Path, enclosing_json: dict[str, Any], signed_fields: dict[str, object], names: set[str]
) -> None:
    """A person who opens the file reads the unsigned copy of the answer, so it must equal the signed one."""
    for name in enclosing_json.keys() & names:
        if _normalize_json_value(enclosing_json[name]) != _normalize_json_value(signed_fields.get(name)):
            raise FedidError(Reason.SIGNATURE_INVALID, f"The answer in {path} is not the one in its receipt.")


def _is_signed_as(message_type: type[message.Message], signed: Signed, public_key: bytes) -> bool:
    with suppress(FedidError):
        verify_message(public_key, signed, message_type)
        return True
    return False


def _parse_verified_receipt(signed: Signed, public_key: bytes) -> Receipt:
    receipt = verify_message(public_key, signed, Receipt)
    check_format(receipt.format, RECEIPT_FORMAT, "The receipt")
    return receipt


def _parse_verified_erasures(statements: Sequence[Signed], public_key: bytes) -> list[tuple[Erasure, bytes]]:
    """Return each proof of erasure with its salt."""
    return [(verify_message(public_key, signed, Erasure), signed.salt) for signed in statements]


def _serialize_signed_answer(signed: Signed) -> dict[str, object]:
    answer = serialize_result(Result.from_receipt(signed), with_references=True)
    del answer["receipt"]
    return answer


def _describe_receipt(
    receipt: Receipt,
    signed: Signed,
    person: Person | None,
    record_id: str | None,
    document_number: str | None,
) -> dict[str, object]:
    answer = _serialize_signed_answer(signed)
    return {
        "id": answer.pop("receipt_id"),
        **answer,
        "binds": _verify_binding(receipt, signed.salt, person, record_id, document_number),
        "vouches_for": _describe_assurance(receipt),
        **describe_check(receipt),
        "consent_reference": receipt.consent_reference,
        "agencies": sorted(receipt.gallery_versions),
        "gallery_versions": dict(sorted(receipt.gallery_versions.items())),
        "record_validity": _describe_record_validity(receipt),
        "partial": receipt.partial,
        "review_asked": receipt.HasField("review"),
        "epoch": receipt.epoch,
        "probe_digest": receipt.probe_digest.hex(),
        "rules_digest": receipt.rules_digest.hex(),
        "person_commitment": receipt.commitments.person.hex(),
        "record_commitment": receipt.commitments.record.hex(),
        "format": receipt.format,
    }


def _describe_assurance(receipt: Receipt) -> str:
    """Describe what the answer confirms. A receipt commits to the claimed name even if it is unconfirmed."""
    if receipt.mode in (MODE_ALIAS, MODE_IMPOSTOR) or not receipt.match:
        return "nothing: it reports no match with the person's own record"
    if receipt.operation != OPERATION_VERIFY:
        check = "A Search" if receipt.operation == OPERATION_SEARCH else "An Identify"
        return f"only that the person is known. {check} doesn't vouch for the name or the birth date"
    if receipt.mode == MODE_FACE:
        return "the face alone. This mode doesn't vouch for the name or the birth date"
    if receipt.format < _MIN_FULL_NAME_RECEIPT_FORMAT:
        return "only a match under earlier rules, which didn't vouch for the family name"
    face = "" if receipt.mode == MODE_BIOGRAPHIC else "the face, "
    return f"{face}the given name and the family name, and that the birth dates don't differ"


def _describe_record_validity(receipt: Receipt) -> str:
    if receipt.operation != OPERATION_VERIFY or receipt.format < _MIN_STATUS_RECEIPT_FORMAT:
        return "not checked"
    if receipt.match and receipt.mode not in (MODE_ALIAS, MODE_IMPOSTOR):
        return "valid when the check was decided"
    return "not confirmed"


def _normalize_json_value(value: object) -> str:
    """Normalize so that the command line's JSON equals protobuf's, such as OUTCOME_NO_MATCH and birthDate."""
    return re.sub("OUTCOME_|MODE_|RECORD_STATUS_|FINDING_|_", "", json.dumps(value, sort_keys=True)).lower()


def _find_erasure(erasures: list[tuple[Erasure, bytes]], record_id: str) -> dict[str, object]:
    for erasure, salt in erasures:
        check_format(erasure.format, ERASURE_FORMAT, "The proof of erasure")
        if hmac.compare_digest(
            erasure.record, commitments.compute_erasure_commitment(salt, normalize_record_id(record_id))
        ):
            return {
                "erased": True,
                "binds": "this id",
                "agency": erasure.agency,
                "gallery_version": erasure.gallery_version,
                "signed_at": format_utc_time(erasure.signed_at),
                "record_commitment": erasure.record.hex(),
                "format": erasure.format,
            }
    raise _build_mismatch_error("The signature is valid, but this proof of erasure is not for this id.")


def _verify_binding(
    receipt: Receipt, salt: bytes, person: Person | None, record_id: str | None, document_number: str | None
) -> str:
    signed = receipt.commitments
    if record_id is not None and document_number is not None:
        message = "A receipt commits to an id or to a document number. Give only the one that the check had."
        raise FedidError(Reason.FIELD_INVALID, message, "document_number")
    if person is None and record_id is None and document_number is None:
        if signed.person:
            return "someone who was not checked here: give the person's details, and the id"
        return "nobody: it is older than receipts that say who was checked"
    if not signed.person:
        raise _build_mismatch_error(
            "The signature is valid, but this receipt binds nobody, so it can't prove who was checked."
        )
    if person is None:
        raise FedidError(
            Reason.FIELD_MISSING, "An id or a number can be checked only with the person's details.", "person"
        )
    if not salt:
        raise _build_mismatch_error(
            "The receipt has been kept without its salt, so it can't prove who was checked."
        )
    person_input = next(
        (
            candidate
            for candidate in parse_person_all_versions(person)
            if hmac.compare_digest(
                commitments.compute_commitments(salt, candidate, None).person, signed.person
            )
        ),
        None,
    )
    if person_input is None:
        raise _build_mismatch_error(
            "The receipt is not for this person. Give exactly the details and photo that the check had."
        )

    def commits_to(record_key: str) -> bool:
        computed = commitments.compute_commitments(salt, person_input, record_key)
        return hmac.compare_digest(computed.record, signed.record)

    if record_id is not None:
        if not commits_to(normalize_record_id(record_id)):
            raise _build_mismatch_error("The receipt is for this person, but not for this id.")
        return "this person and this id"
    number = document_number
    if number is None and person.document.strip():
        number = parse_document(person.document).number or None
    if number is not None and commits_to(commitments.build_document_key(number)):
        return "this person and this document number"
    if document_number is not None:
        raise _build_mismatch_error("The receipt is for this person, but not for this document number.")
    return "this person, under an id that was not checked here" if signed.record else "this person"


def _build_mismatch_error(message: str) -> FedidError:
    return FedidError(Reason.RECEIPT_MISMATCH, message)
