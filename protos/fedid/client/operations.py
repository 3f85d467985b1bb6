"""The clients' methods for records and checks.

Each function defines one method's parameters, request and response parser.
"""

import hmac
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from fedid.client.calls import (
    ListRecordsCall,
    RequestBatcher,
    RpcCall,
    UnaryBatcher,
    check_page_size,
    to_string_list,
)
from fedid.client.results import (
    Rechecked,
    Reconciled,
    Result,
    parse_recheck_response,
    parse_reconcile_response,
    parse_result,
)
from fedid.enums import parse_enum
from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid.v1.common_pb2 import (
    MODE_UNSPECIFIED,
    OPERATION_UNSPECIFIED,
    AuditedCheck,
    CheckFilter,
    Mode,
    Operation,
    RecordStatus,
    Reference,
    Signed,
)

ModeName = Literal["score", "feature", "face", "biographic", "alias", "impostor"]
OperationName = Literal["verify", "search", "identify", "recheck"]

RECHECK_BATCH_SIZE = 1000


@dataclass(frozen=True, repr=False)  # No repr, so that logs and tracebacks contain no personal data.
class ReconcileRow:
    """A record for `reconcile`, with values that override those of the call."""

    record: pb.Record
    consent_reference: str = ""
    # With `verify_at`: names the record there, in place of `record.id`.
    document_number: str = ""
    case_reference: str = ""


def enroll(
    record: pb.Record,
    *,
    dry_run: bool = False,
    allow_face_change: bool = False,
    allow_photo_removal: bool = False,
) -> RpcCall[pb.EnrollOutcome.ValueType]:
    """Add a record, or replace the one with the same id. A dry run says what would happen.

    Replacing a record that has a photo with one that has none requires `allow_photo_removal`.
    """
    options = pb.EnrollOptions(
        dry_run=dry_run, allow_face_change=allow_face_change, allow_photo_removal=allow_photo_removal
    )
    return RpcCall(
        "Enroll", pb.EnrollRequest(record=record, options=options), lambda response: response.outcome
    )


def bulk_enroll(
    *, dry_run: bool = False, allow_face_change: bool = False, allow_photo_removal: bool = False
) -> RequestBatcher[pb.Record, pb.BulkEnrollResponse]:
    """Enrol any number of records. Yields an outcome or an error for each, in order.

    Records are sent only as the result is iterated.
    """
    options = pb.EnrollOptions(
        dry_run=dry_run, allow_face_change=allow_face_change, allow_photo_removal=allow_photo_removal
    )
    return RequestBatcher(
        "BulkEnroll",
        lambda record: pb.BulkEnrollRequest(record=record, options=options),
        lambda response: response,
        # The node writes records in tiles of this size.
        batch_size=256,
        seconds_per_request=5,
        # The node commits the status changes of one stream together.
        max_batch_multiple=16,
    )


def update_status(
    id: str,
    *,
    status: str | None = None,
    expires: str | None = None,
    date_of_death: str | None = None,
    document_numbers: Iterable[str] | None = None,
    dry_run: bool = False,
) -> RpcCall[pb.EnrollOutcome.ValueType]:
    """Change an enrolled record's status, dates or document numbers, without its details or photo.

    `status` is "valid", "expired", "revoked", "lost_or_stolen", "deceased" or "fraud". An argument that is
    None keeps its value, and an empty date or list clears it.
    """
    record = pb.Record(
        id=id,
        status=None if status is None else parse_enum(RecordStatus, status, "status"),
        expires=expires,
        date_of_death=date_of_death,
        document_numbers=None
        if document_numbers is None
        else pb.DocumentNumbers(numbers=to_string_list(document_numbers)),
    )
    return enroll(record, dry_run=dry_run)


def erase(ids: Iterable[str], *, idempotency_key: str = "") -> RpcCall[pb.DeleteResponse]:
    """Delete records. For each id, the response has whether it existed, and a proof of erasure."""
    request = pb.DeleteRequest(ids=to_string_list(ids), idempotency_key=idempotency_key or str(uuid.uuid4()))
    return RpcCall("Delete", request, lambda response: response)


def delete(ids: Iterable[str], *, idempotency_key: str = "") -> RpcCall[list[bool]]:
    """Delete records. Returns whether each id existed."""
    request = erase(ids, idempotency_key=idempotency_key).request
    return RpcCall("Delete", request, lambda response: list(response.deleted))


def list_records() -> RpcCall[pb.ListRecordsResponse.Record]:
    """Yield every enrolled record's `id`, `has_photo`, `awaits_migration` and `has_case`."""
    return ListRecordsCall("ListRecords", pb.ListRecordsRequest(), lambda record: record)


def list_records_page(*, after: str = "", page_size: int = 100) -> RpcCall[pb.ListRecordsResponse]:
    """Return one page of `list_records`: its `records`, and the `next_after` that gives the next page."""
    request = pb.ListRecordsRequest(after=after, page_size=check_page_size(page_size))
    return RpcCall("ListRecords", request, lambda response: response)


def verify(
    person: pb.Person,
    *,
    agency: str,
    id: str = "",
    document_number: str = "",
    purpose: str,
    mode: Mode.ValueType | ModeName = "score",
    review: bool = False,
    findings: bool = False,
    consent_reference: str = "",
    case_reference: str = "",
    idempotency_key: str = "",
) -> RpcCall[Result]:
    """Check whether `person` matches a record at `agency` that is valid today. An unknown one gives no match.

    Name the record by `id`, or by the `document_number` that is printed on its document. Without either,
    `person.document` supplies the number. With `findings`, `Result.record_status` is the record's status.
    """
    options = _build_check_options(
        purpose, mode, consent_reference, case_reference, idempotency_key, review=review, findings=findings
    )
    request = pb.VerifyRequest(
        person=person, options=options, agency=agency, id=id, document_number=document_number
    )
    return RpcCall("Verify", request, parse_result)


def search(
    person: pb.Person,
    *,
    purpose: str,
    agencies: Iterable[str] = (),
    mode: Mode.ValueType | ModeName = "score",
    photos_only: bool = False,
    review: bool = False,
    consent_reference: str = "",
    case_reference: str = "",
    idempotency_key: str = "",
) -> RpcCall[Result]:
    """Check whether `person` is enrolled at any of `agencies`, by default all that the policy allows."""
    options = _build_check_options(
        purpose,
        mode,
        consent_reference,
        case_reference,
        idempotency_key,
        review=review,
        photos_only=photos_only,
    )
    return RpcCall(
        "Search",
        pb.SearchRequest(person=person, options=options, agencies=to_string_list(agencies)),
        parse_result,
    )


def identify(
    person: pb.Person,
    *,
    purpose: str,
    agencies: Iterable[str] = (),
    mode: Mode.ValueType | ModeName = "score",
    photos_only: bool = False,
    review: bool = False,
    consent_reference: str = "",
    case_reference: str = "",
    idempotency_key: str = "",
) -> RpcCall[Result]:
    """Find the records of `person` at `agencies`, by default the caller's. See `Result.references`."""
    options = _build_check_options(
        purpose,
        mode,
        consent_reference,
        case_reference,
        idempotency_key,
        review=review,
        photos_only=photos_only,
    )
    request = pb.IdentifyRequest(person=person, options=options, agencies=to_string_list(agencies))
    return RpcCall("Identify", request, parse_result)


def resolve(references: Iterable[Reference]) -> RpcCall[list[str]]:
    """Return the id for each of this agency's references, or "" if that record was changed or deleted."""
    return RpcCall("Resolve", pb.ResolveRequest(references=references), lambda response: list(response.ids))


def reconcile(
    *,
    purpose: str,
    agencies: Iterable[str] = (),
    verify_at: str = "",
    include_own_record: bool = False,
    mode: Mode.ValueType | ModeName = "score",
    photos_only: bool = False,
    review: bool = False,
    findings: bool = False,
    consent_reference: str = "",
    case_reference: str = "",
    idempotency_key: str = "",
) -> RequestBatcher[pb.Record | ReconcileRow, Reconciled]:
    """Check any number of records against other agencies, or name only your own to find duplicates.

    With `include_own_record`, naming only your own agency is an ordinary Search, in which a record matches
    itself. With `verify_at`, each is verified against the record that has its id at that agency, and
    may have `findings`. A `ReconcileRow` gives a record its own consent reference or document number.

    Yields an outcome for each record, in order. If it is repeated with the same `idempotency_key`, unchanged
    records get their original results and count against the quota only once.
    """
    options = _build_check_options(
        purpose,
        mode,
        consent_reference,
        case_reference,
        idempotency_key,
        review=review,
        photos_only=photos_only,
        findings=findings,
    )
    agency_names = to_string_list(agencies)

    def build_request(row: pb.Record | ReconcileRow) -> pb.ReconcileRequest:
        row = row if isinstance(row, ReconcileRow) else ReconcileRow(row)
        request = pb.ReconcileRequest(
            record=row.record,
            options=options,
            agencies=agency_names,
            verify_at=verify_at,
            include_own_record=include_own_record,
            document_number=row.document_number,
        )
        request.options.consent_reference = row.consent_reference or consent_reference
        request.options.case_reference = row.case_reference or case_reference
        key = hmac.digest(
            options.idempotency_key.encode(), request.SerializeToString(deterministic=True), "sha256"
        )
        request.options.idempotency_key = key.hex()
        return request

    # A small multiple of the node's batch size, since every record sent uses quota even if iteration stops.
    return RequestBatcher(
        "Reconcile",
        build_request,
        parse_reconcile_response,
        batch_size=255 if verify_at else 32,
        seconds_per_request=30,
    )


def recheck(*, purpose: str) -> UnaryBatcher[Signed | Result, Rechecked]:
    """Get today's status of the records that earlier Verifies matched, from their receipts or results.

    Yields a status or an error for each receipt, in order. Receipts are sent in batches, and only as the
    result is iterated.
    """

    def build_call(receipts: list[Signed | Result]) -> RpcCall[list[Rechecked]]:
        request = pb.RecheckRequest(purpose=purpose)
        for receipt in receipts:
            signed = receipt.receipt if isinstance(receipt, Result) else receipt
            if not isinstance(signed, Signed):
                raise FedidError(Reason.FIELD_INVALID, "A receipt must be a Signed or a Result.", "receipts")
            # The salt is left out: it opens the commitments to the person, and a recheck doesn't need it.
            request.receipts.add(payload=signed.payload, signature=signed.signature)
        return RpcCall("Recheck", request, lambda response: parse_recheck_response(response, len(receipts)))

    return UnaryBatcher(build_call, RECHECK_BATCH_SIZE)


def list_checks(
    since: int = 0,
    *,
    until: int = 0,
    made: bool = False,
    id: str | None = None,
    operation: OperationName | None = None,
    purpose: str = "",
    agency: str = "",
) -> RpcCall[AuditedCheck]:
    """Yield the checks against this agency's gallery, or with `made` the checks that it made, oldest first.

    `since` and `until` are Unix times. With `id`, only the Verifies of that record are listed, which needs a
    grant in the policy.
    """
    if id == "":  # In the request, an empty id means every check.
        raise FedidError(Reason.FIELD_MISSING, "The id is empty.", "id")
    operation_value = parse_enum(Operation, operation, "operation") if operation else OPERATION_UNSPECIFIED
    check_filter = CheckFilter(
        made=made, until=until, operation=operation_value, purpose=purpose, agency=agency
    )
    request = pb.ListChecksRequest(since=since, filter=check_filter, id=id or "")
    return RpcCall("ListChecks", request, lambda response: response.check)


def list_checks_page(
    since: int = 0,
    *,
    until: int = 0,
    made: bool = False,
    id: str | None = None,
    operation: OperationName | None = None,
    purpose: str = "",
    agency: str = "",
    page_size: int = 100,
    page_token: str = "",
) -> RpcCall[pb.ListChecksResponse]:
    """Return one page of `list_checks`: its `checks`, and the `next_page_token`."""
    request = list_checks(
        since, until=until, made=made, id=id, operation=operation, purpose=purpose, agency=agency
    ).request
    request.MergeFrom(pb.ListChecksRequest(page_size=check_page_size(page_size), page_token=page_token))
    return RpcCall("ListChecks", request, lambda response: response)


def recover(*, settled: bool = False) -> RpcCall[pb.RecoverResponse]:
    """Bring a node that was restored from an older backup back into service, or say what is left to do.

    `settled` ends the reports of missing and unconfirmed records.
    """
    return RpcCall("Recover", pb.RecoverRequest(settled=settled), lambda response: response)


def status() -> RpcCall[pb.GetStatusResponse]:
    """Report on every party, epoch and gallery."""
    return RpcCall("GetStatus", pb.GetStatusRequest(), lambda response: response)


def _build_check_options(
    purpose: str,
    mode: Mode.ValueType | ModeName,
    consent_reference: str,
    case_reference: str,
    idempotency_key: str,
    **flags: bool,
) -> pb.CheckOptions:
    return pb.CheckOptions(
        purpose=purpose,
        mode=parse_enum(Mode, mode, "mode") if mode != MODE_UNSPECIFIED else MODE_UNSPECIFIED,
        consent_reference=consent_reference,
        case_reference=case_reference,
        # Generated once for all attempts, so that retries count against the quota only once.
        idempotency_key=idempotency_key or str(uuid.uuid4()),
        **flags,
    )
