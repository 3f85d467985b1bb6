"""fedid's only exception type, and its wire form: a gRPC status with `google.rpc` details."""

from enum import Enum

import grpc
from google.protobuf import duration_pb2
from google.rpc import error_details_pb2, status_pb2
from grpc import StatusCode
from grpc_status import rpc_status

DOMAIN = "fedid"


class Reason(Enum):
    """Stable error reasons. Each has a gRPC status code, and a flag for whether a retry may succeed."""

    code: StatusCode
    retryable: bool

    def __new__(cls, code: StatusCode, retryable: bool = False) -> "Reason":
        reason = object.__new__(cls)
        reason._value_, reason.code, reason.retryable = len(cls.__members__), code, retryable
        return reason

    FIELD_MISSING = StatusCode.INVALID_ARGUMENT
    FIELD_INVALID = StatusCode.INVALID_ARGUMENT
    LIMIT_EXCEEDED = StatusCode.INVALID_ARGUMENT
    FILE_UNREADABLE = StatusCode.INVALID_ARGUMENT
    DATE_AMBIGUOUS = StatusCode.INVALID_ARGUMENT
    ID_REPEATED = StatusCode.INVALID_ARGUMENT
    DETAILS_INSUFFICIENT = StatusCode.INVALID_ARGUMENT
    DOCUMENT_CONFLICT = StatusCode.INVALID_ARGUMENT
    DOCUMENT_EXPIRED = StatusCode.INVALID_ARGUMENT
    PHOTO_REQUIRED = StatusCode.INVALID_ARGUMENT
    PHOTO_UNREADABLE = StatusCode.INVALID_ARGUMENT
    NO_FACE = StatusCode.INVALID_ARGUMENT
    FACE_TOO_SMALL = StatusCode.INVALID_ARGUMENT
    PHOTO_BLURRED = StatusCode.INVALID_ARGUMENT
    PHOTO_TOO_DARK = StatusCode.INVALID_ARGUMENT
    PHOTO_OVEREXPOSED = StatusCode.INVALID_ARGUMENT
    PHOTO_BILEVEL = StatusCode.INVALID_ARGUMENT
    NOT_A_PHOTO = StatusCode.INVALID_ARGUMENT
    SEVERAL_FACES = StatusCode.INVALID_ARGUMENT
    IDEMPOTENCY_KEY_REUSED = StatusCode.INVALID_ARGUMENT
    CIPHERTEXT_INVALID = StatusCode.INVALID_ARGUMENT
    UNKNOWN_AGENCY = StatusCode.NOT_FOUND
    UNKNOWN_CASE = StatusCode.NOT_FOUND
    RECORD_NOT_FOUND = StatusCode.NOT_FOUND
    STAFF_NOT_FOUND = StatusCode.NOT_FOUND
    UNAUTHENTICATED = StatusCode.UNAUTHENTICATED
    ROLE_DENIED = StatusCode.PERMISSION_DENIED
    POLICY_DENIED = StatusCode.PERMISSION_DENIED
    CONSENT_REQUIRED = StatusCode.PERMISSION_DENIED
    AGENCY_REVOKED = StatusCode.PERMISSION_DENIED
    SIGNATURE_INVALID = StatusCode.PERMISSION_DENIED
    RECEIPT_MISMATCH = StatusCode.PERMISSION_DENIED
    TICKET_INVALID = StatusCode.PERMISSION_DENIED
    QUOTA_EXCEEDED = StatusCode.RESOURCE_EXHAUSTED
    OVERLOADED = StatusCode.RESOURCE_EXHAUSTED, True
    DISK_FULL = StatusCode.RESOURCE_EXHAUSTED
    SEARCH_INCOMPLETE = StatusCode.FAILED_PRECONDITION
    INCONCLUSIVE = StatusCode.FAILED_PRECONDITION
    GALLERY_TOO_LARGE = StatusCode.FAILED_PRECONDITION
    GALLERY_QUARANTINED = StatusCode.FAILED_PRECONDITION
    FACE_CHANGED = StatusCode.FAILED_PRECONDITION
    REMOVALS_UNCONFIRMED = StatusCode.FAILED_PRECONDITION
    RECEIPT_NOT_RECHECKABLE = StatusCode.FAILED_PRECONDITION
    RULE_MISSING = StatusCode.FAILED_PRECONDITION
    CLOCK_SKEW = StatusCode.FAILED_PRECONDITION
    NODE_BEHIND = StatusCode.FAILED_PRECONDITION
    ENCODER_MISMATCH = StatusCode.FAILED_PRECONDITION
    MIGRATION_REFUSED = StatusCode.FAILED_PRECONDITION
    MODEL_UNAVAILABLE = StatusCode.FAILED_PRECONDITION
    CONFIG_INVALID = StatusCode.FAILED_PRECONDITION
    FORMAT_TOO_NEW = StatusCode.FAILED_PRECONDITION
    DATA_CORRUPT = StatusCode.DATA_LOSS
    LOG_TAMPERED = StatusCode.DATA_LOSS
    EPOCH_CHANGED = StatusCode.UNAVAILABLE, True
    GALLERY_STALE = StatusCode.UNAVAILABLE, True
    PARTY_UNAVAILABLE = StatusCode.UNAVAILABLE, True
    TIMED_OUT = StatusCode.DEADLINE_EXCEEDED, True
    INTERNAL = StatusCode.INTERNAL


class FedidError(Exception):
    """A refusal or a failure, never a check result. `message` gives the next step, and no personal data."""

    def __init__(self, reason: Reason, message: str, field: str = "") -> None:
        super().__init__(reason, message, field)
        self.reason, self.message, self.field = reason, message, field

    def __str__(self) -> str:
        return self.message

    @property
    def retryable(self) -> bool:
        return self.reason.retryable

    def to_status(self) -> status_pb2.Status:
        status = status_pb2.Status(code=self.reason.code.value[0], message=self.message)
        metadata = {"field": self.field, "retryable": str(self.retryable).lower()}
        status.details.add().Pack(
            error_details_pb2.ErrorInfo(reason=self.reason.name, domain=DOMAIN, metadata=metadata)
        )
        if self.field:
            request = error_details_pb2.BadRequest()
            request.field_violations.add(field=self.field, description=self.message)
            status.details.add().Pack(request)
        if self.retryable:
            status.details.add().Pack(
                error_details_pb2.RetryInfo(retry_delay=duration_pb2.Duration(seconds=1))
            )
        return status

    @classmethod
    def from_rpc(cls, error: grpc.RpcError, party: str) -> "FedidError":
        """Translate a failed call to `party`, such as "the matcher"."""
        info = error_details_pb2.ErrorInfo()
        status = rpc_status.from_call(error)
        if status and any(detail.Unpack(info) for detail in status.details):
            reason = Reason.__members__.get(info.reason, Reason.INTERNAL)
            return cls(reason, status.message, info.metadata["field"])
        match error.code():
            case StatusCode.UNAVAILABLE | StatusCode.CANCELLED:
                message = f"Can't reach {party}: it is down, or it rejected this certificate."
                return cls(Reason.PARTY_UNAVAILABLE, message)
            case StatusCode.UNIMPLEMENTED:
                message = f"The address of {party} is another party's, or that of an older fedid."
                return cls(Reason.CONFIG_INVALID, message)
            case StatusCode.DEADLINE_EXCEEDED:
                return cls(Reason.TIMED_OUT, f"No answer from {party} in time. Try again.")
            case StatusCode.RESOURCE_EXHAUSTED if "larger than max" in (error.details() or ""):
                return cls(Reason.LIMIT_EXCEEDED, f"The request is too large for {party}.")
            case StatusCode.RESOURCE_EXHAUSTED:
                return cls(Reason.OVERLOADED, f"Too many requests are waiting at {party}. Try again.")
        return cls(Reason.INTERNAL, f"The call to {party} failed with {error.code().name}.")
