"""The Connect protocol's paths and errors: https://connectrpc.com/docs/protocol."""

import base64
from http import HTTPStatus
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from grpc import StatusCode

from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2

SERVICE_DESCRIPTOR = agency_pb2.DESCRIPTOR.services_by_name["AgencyService"]
ROUTES: dict[str, MethodDescriptor] = {
    f"/{SERVICE_DESCRIPTOR.full_name}/{method.name}": method
    for method in SERVICE_DESCRIPTOR.methods
    if not (method.client_streaming or method.server_streaming)
    or "page_size" in method.input_type.fields_by_name
}
"""The unary RPCs, and the listings, whose stream is a single message when `page_size` is set."""

HTTP_STATUS_BY_GRPC_CODE = {
    StatusCode.INVALID_ARGUMENT: HTTPStatus.BAD_REQUEST,
    StatusCode.FAILED_PRECONDITION: HTTPStatus.BAD_REQUEST,
    StatusCode.OUT_OF_RANGE: HTTPStatus.BAD_REQUEST,
    StatusCode.UNAUTHENTICATED: HTTPStatus.UNAUTHORIZED,
    StatusCode.PERMISSION_DENIED: HTTPStatus.FORBIDDEN,
    StatusCode.NOT_FOUND: HTTPStatus.NOT_FOUND,
    StatusCode.ALREADY_EXISTS: HTTPStatus.CONFLICT,
    StatusCode.ABORTED: HTTPStatus.CONFLICT,
    StatusCode.RESOURCE_EXHAUSTED: HTTPStatus.TOO_MANY_REQUESTS,
    StatusCode.INTERNAL: HTTPStatus.INTERNAL_SERVER_ERROR,
    StatusCode.DATA_LOSS: HTTPStatus.INTERNAL_SERVER_ERROR,
    StatusCode.UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    StatusCode.DEADLINE_EXCEEDED: HTTPStatus.GATEWAY_TIMEOUT,
}


class UnsupportedRequestError(FedidError):
    """An unsupported path, HTTP method or body format. Each has its own HTTP status."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(Reason.CONFIG_INVALID, message)
        self.status = status


def get_http_status(error: FedidError) -> HTTPStatus:
    return (
        error.status
        if isinstance(error, UnsupportedRequestError)
        else HTTP_STATUS_BY_GRPC_CODE[error.reason.code]
    )


def build_error_json(error: FedidError) -> dict[str, Any]:
    """Return Connect's error object. `details` is binary, so its contents are repeated as plain keys."""
    code = StatusCode.UNIMPLEMENTED if isinstance(error, UnsupportedRequestError) else error.reason.code
    return {
        "code": code.name.lower(),
        "message": error.message,
        "reason": error.reason.name,
        "field": error.field,
        "retryable": error.retryable,
        "details": [
            {"type": detail.TypeName(), "value": base64.b64encode(detail.value).decode().rstrip("=")}
            for detail in error.to_status().details
        ],
    }
