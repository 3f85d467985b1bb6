"""Checks a stream of records: by Search at other agencies, by Verify, or for duplicates in the gallery."""

import contextvars
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from fedid import identifiers
from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid.v1.common_pb2 import OPERATION_IDENTIFY, OPERATION_SEARCH, OPERATION_VERIFY, Reference
from fedid.v1.federation_pb2 import ThresholdName
from fedid_agency import streams
from fedid_agency.checks import batching
from fedid_agency.checks.batching import CheckOutcome
from fedid_agency.checks.executor import NodeCheckExecutor
from fedid_agency.checks.request import CheckRequest
from fedid_agency.checks.session import CheckResult, EncodedCheck, classify_outcome
from fedid_agency.federation.client import FederationClient
from fedid_agency.gallery.reader import GalleryReader
from fedid_agency.item_errors import to_item_error
from fedid_core.rules.plans import CheckPlan
from fedid_core.slot_layout import SEARCH_BATCH_SIZE

# For unbatched checks: the node encrypts one probe while the matcher evaluates another.
_MAX_CONCURRENT_CHECKS = 2
# A batch of Verifies keeps its photos in memory, and stops growing at this size.
_MAX_BATCH_BYTES = 128 << 20


@dataclass(repr=False)
class _ReconcileRow:
    id: str
    photos_only: bool
    outcome: CheckOutcome


def _get_batch_key(request: pb.ReconcileRequest) -> object:
    """Return the fields that all rows of a batch must share. An empty `agencies` depends on the purpose."""
    options = request.options
    return (
        options.mode,
        options.purpose,
        options.review,
        options.findings,
        request.agencies,
        request.verify_at,
        request.include_own_record,
    )


def _build_verify_threshold_name(options: pb.CheckOptions) -> ThresholdName:
    return ThresholdName(
        operation=OPERATION_VERIFY, mode=options.mode, review=options.review, findings=options.findings
    )


class Reconciler:
    def __init__(
        self, federation: FederationClient, check_executor: NodeCheckExecutor, gallery_reader: GalleryReader
    ) -> None:
        self._federation = federation
        self._check_executor = check_executor
        self._gallery_reader = gallery_reader

    def reconcile_records(self, requests: Iterable[pb.ReconcileRequest]) -> Iterator[pb.ReconcileResponse]:
        """Yield a response per request, in order. The next batch is encoded while one is being matched."""
        batches = streams.batch_items(requests, self._can_extend_batch)
        pool = ThreadPoolExecutor(_MAX_CONCURRENT_CHECKS)
        try:
            for rows in filter(None, streams.prefetch_items(map(self._encode_rows, batches), 1)):
                self._run_batch(rows)
                responses = [
                    pool.submit(contextvars.copy_context().run, self._build_response, row) for row in rows
                ]
                yield from (response.result() for response in responses)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _can_extend_batch(self, batch: list[pb.ReconcileRequest], request: pb.ReconcileRequest) -> bool:
        if _get_batch_key(request) != _get_batch_key(batch[0]):
            return False
        if len(batch) < SEARCH_BATCH_SIZE:
            return True
        if (
            not request.verify_at
            or sum(len(member.record.person.photo) for member in batch) > _MAX_BATCH_BYTES
        ):
            return False
        try:
            rules, _ = self._federation.get_rules()
            plan = CheckPlan.from_request(rules, _build_verify_threshold_name(request.options))
            return len(batch) < plan.max_batch_size
        except FedidError:  # The error recurs, and is reported, when each row is run.
            return False

    def _build_check_request(self, request: pb.ReconcileRequest) -> CheckRequest:
        person, agencies = request.record.person, request.agencies
        if request.verify_at:
            if agencies:
                raise FedidError(Reason.FIELD_INVALID, "Give verify_at or agencies, not both.", "agencies")
            number = request.document_number.strip()
            return CheckRequest(
                OPERATION_VERIFY,
                person,
                request.options,
                [request.verify_at],
                None if number else request.record.id,
                document_number=number,
            )
        if request.document_number.strip():
            raise FedidError(Reason.FIELD_INVALID, "A document_number needs verify_at.", "document_number")
        agency_names = {identifiers.normalize_identifier(agency, "agency") for agency in agencies}
        is_own_gallery = agency_names == {self._federation.agency}
        if is_own_gallery and not request.include_own_record:
            return CheckRequest(OPERATION_IDENTIFY, person, request.options, agencies, request.record.id)
        row_id = request.record.id.strip() or None
        return CheckRequest(OPERATION_SEARCH, person, request.options, agencies, row_id, others_only=True)

    def _encode_rows(self, requests: Sequence[pb.ReconcileRequest]) -> list[_ReconcileRow]:
        outcomes: dict[int, CheckOutcome] = {}
        validated_checks = {}
        for index, request in enumerate(requests):
            try:
                validated_checks[index] = self._check_executor.validate_request(
                    self._build_check_request(request)
                )
            except FedidError as error:
                outcomes[index] = error
        encoder_pool = self._federation.get_active_encoder_pool()
        encodings = encoder_pool.encode_batch([check.person_to_encode for check in validated_checks.values()])
        for (index, check), result in zip(validated_checks.items(), encodings, strict=True):
            outcomes[index] = (
                result
                if isinstance(result, FedidError)
                else EncodedCheck.from_validated(check, result, encoder_pool.encoder_digest)
            )
        return [
            _ReconcileRow(request.record.id, request.options.photos_only, outcomes[index])
            for index, request in enumerate(requests)
        ]

    def _run_batch(self, rows: Sequence[_ReconcileRow]) -> None:
        checks = {
            index: row.outcome for index, row in enumerate(rows) if isinstance(row.outcome, EncodedCheck)
        }
        outcomes = batching.run_batch(self._federation, list(checks.values()))
        for index, outcome in zip(checks, outcomes, strict=True):
            rows[index].outcome = outcome

    def _build_response(self, row: _ReconcileRow) -> pb.ReconcileResponse:
        try:
            if isinstance(row.outcome, FedidError):
                raise row.outcome
            result = (
                self._check_executor.run_check(row.outcome)
                if isinstance(row.outcome, EncodedCheck)
                else row.outcome
            )
            if result.receipt.operation == OPERATION_IDENTIFY:
                return self._build_duplicates_response(row, result)
            result.require_complete_search(result.receipt.match or result.receipt.review, row.photos_only)
            return pb.ReconcileResponse(id=row.id, answer=result.answer)
        except FedidError as error:
            if batching.is_row_error(error):
                return pb.ReconcileResponse(id=row.id, error=to_item_error(error))
            raise

    def _build_duplicates_response(
        self, row: _ReconcileRow, check_result: CheckResult
    ) -> pb.ReconcileResponse:
        def resolve_other_ids(references: Sequence[Reference]) -> list[str]:
            records = self._gallery_reader.resolve_references(references)
            own_key = identifiers.normalize_record_id(row.id)
            return sorted(metadata.id for metadata in records if metadata and metadata.key != own_key)

        receipt, answer = check_result.receipt, check_result.answer
        matches = resolve_other_ids(receipt.references)
        reviews = resolve_other_ids(receipt.review_references) if receipt.HasField("review") else []
        check_result.require_complete_search(bool(matches or reviews), row.photos_only)
        answer.match, answer.outcome = bool(matches), classify_outcome(bool(matches), bool(reviews))
        return pb.ReconcileResponse(id=row.id, answer=answer, duplicate_ids=matches or reviews)
