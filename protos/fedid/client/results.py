"""Result types whose truth value is the match.

The protobuf messages are unsafe for this: a message is always truthy, and an unset one reads as "no match".
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from fedid.enums import format_enum
from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid.v1.common_pb2 import (
    OUTCOME_REVIEW,
    Finding,
    Findings,
    Mode,
    Receipt,
    RecordStatus,
    Reference,
    Signed,
)


@dataclass(frozen=True)
class Result:
    """The result of a check. It is truthy for a match, and falsy otherwise."""

    match: bool
    mode: Mode.ValueType
    receipt_id: str
    receipt: Signed = field(repr=False)
    # The matching records of an Identify.
    references: tuple[Reference, ...] = ()
    # Set only with `review=True`: whether the outcome is "review", and an Identify's records to review.
    review: bool = False
    review_references: tuple[Reference, ...] = ()
    # Set only with `findings=True`: maps each field to "agrees", "close", "differs" or "missing", and
    # "record_status" to the record's status.
    findings: Mapping[str, str] = field(default_factory=dict, hash=False)
    # The case that a review, or a lead at another agency, opened at the caller's node. Otherwise 0.
    case_number: int = field(default=0, compare=False)

    def __bool__(self) -> bool:
        return self.match

    @property
    def outcome(self) -> Literal["match", "review", "no_match"]:
        return "match" if self.match else "review" if self.review else "no_match"

    @property
    def record_status(self) -> str | None:
        """The record's status, such as "valid", or "withheld" if the person doesn't match the record.

        It is None without `findings=True`.
        """
        return self.findings.get("record_status")

    @classmethod
    def from_receipt(cls, signed: Signed) -> "Result":
        """Return the result that a receipt states, without verifying its signature."""
        receipt = Receipt.FromString(signed.payload)
        references, review_references = tuple(receipt.references), tuple(receipt.review_references)
        return cls(
            receipt.match,
            receipt.mode,
            receipt.id,
            signed,
            references,
            receipt.review,
            review_references,
            parse_findings(receipt.findings),
        )


def parse_findings(findings: Findings) -> dict[str, str]:
    return {
        key.name: format_enum(RecordStatus if key.name == "record_status" else Finding, value)
        for key, value in findings.ListFields()
    }


@dataclass(frozen=True)
class Reconciled:
    """One record's outcome. If `error` is set, reading `result` or calling `bool()` raises it."""

    id: str
    _outcome: Result | FedidError
    duplicate_ids: tuple[str, ...] = ()

    @property
    def error(self) -> FedidError | None:
        return self._outcome if isinstance(self._outcome, FedidError) else None

    @property
    def result(self) -> Result:
        if isinstance(self._outcome, FedidError):
            raise self._outcome
        return self._outcome

    def __bool__(self) -> bool:
        return self.result.match


@dataclass(frozen=True)
class Rechecked:
    """One receipt's recheck, which is truthy if the record is valid.

    If `error` is set, reading `record_status` or calling `bool()` raises it.
    """

    _outcome: str | FedidError
    # A signed RecheckReceipt, unless there is an error.
    receipt: Signed | None = field(default=None, repr=False)

    @property
    def error(self) -> FedidError | None:
        return self._outcome if isinstance(self._outcome, FedidError) else None

    @property
    def record_status(self) -> str:
        """One of "valid", "expired", "revoked", "lost_or_stolen", "deceased", "fraud" and "not_found"."""
        if isinstance(self._outcome, FedidError):
            raise self._outcome
        return self._outcome

    def __bool__(self) -> bool:
        return self.record_status == "valid"


def parse_recheck_response(response: pb.RecheckResponse, receipt_count: int) -> list[Rechecked]:
    if len(response.items) != receipt_count:
        message = f"The node answered {len(response.items)} of {receipt_count} receipts."
        raise FedidError(Reason.INTERNAL, message)
    return [
        Rechecked(format_enum(RecordStatus, item.record_status), item.receipt)
        if item.record_status
        else Rechecked(item_error(item.error))
        for item in response.items
    ]


def parse_result(
    response: pb.VerifyResponse | pb.SearchResponse | pb.IdentifyResponse | pb.ReconcileResponse,
) -> Result:
    if not response.HasField("answer"):
        raise FedidError(Reason.INTERNAL, "The node's reply holds no answer.")
    answer = response.answer
    identify_response = response if isinstance(response, pb.IdentifyResponse) else pb.IdentifyResponse()
    return Result(
        answer.match,
        answer.mode,
        answer.receipt_id,
        answer.receipt,
        tuple(identify_response.references),
        answer.outcome == OUTCOME_REVIEW,
        tuple(identify_response.review_references),
        parse_findings(answer.findings),
        answer.case_number,
    )


def parse_reconcile_response(response: pb.ReconcileResponse) -> Reconciled:
    outcome = item_error(response.error) if response.HasField("error") else parse_result(response)
    return Reconciled(response.id, outcome, tuple(response.duplicate_ids))


def item_error(error: pb.ItemError) -> FedidError:
    """Convert one record's error in a bulk enrolment to an exception."""
    return FedidError(Reason.__members__.get(error.reason, Reason.INTERNAL), error.message, error.field)
