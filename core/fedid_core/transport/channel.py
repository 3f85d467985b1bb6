"""A gRPC channel to another party. It verifies the server name, forwards request ids and converts errors."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import grpc
import structlog
from grpc_health.v1 import health_pb2, health_pb2_grpc

from fedid.errors import FedidError
from fedid_core import limits
from fedid_core.transport.identity import PartyIdentity, PartyRole
from fedid_core.transport.tls import TlsCredentials, TlsDirectory

REQUEST_ID_HEADER = "x-request-id"

_StubT = TypeVar("_StubT")

_DEFAULT_TIMEOUT_SECONDS = 30.0
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", limits.MAX_MESSAGE_BYTES),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Despite its name, this is the timeout of one connection attempt.
    ("grpc.min_reconnect_backoff_ms", 10_000),
    # Keepalive pings close a connection whose packets are silently dropped, which triggers a reconnect.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.enable_http_proxy", 0),
]


class _CallDefaultsInterceptor(
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamUnaryClientInterceptor,
    grpc.StreamStreamClientInterceptor,
):
    def _intercept_call(self, continuation: Any, details: Any, request: Any) -> Any:
        request_id = structlog.contextvars.get_contextvars().get("request_id")
        metadata = [(REQUEST_ID_HEADER, request_id)] if request_id else []
        timeout = details.timeout or _DEFAULT_TIMEOUT_SECONDS
        return continuation(details._replace(metadata=metadata, timeout=timeout), request)

    intercept_unary_unary = intercept_unary_stream = _intercept_call  # type: ignore[assignment]
    intercept_stream_unary = intercept_stream_stream = _intercept_call  # type: ignore[assignment]


class GrpcChannel(Generic[_StubT]):
    def __init__(
        self, address: str, role: PartyRole, tls: TlsDirectory, create_stub: Callable[[grpc.Channel], _StubT]
    ) -> None:
        self._address, self._role, self._tls, self._create_stub = address, role, tls, create_stub
        self._lock = threading.Lock()
        self._connection: tuple[TlsCredentials, grpc.Channel, _StubT] | None = None

    @contextmanager
    def __call__(self) -> Iterator[_StubT]:
        try:
            yield self._get_connection()[1]
        except grpc.RpcError as error:
            raise FedidError.from_rpc(error, f"the {self._role.value}") from None

    def is_reachable(self, timeout: float) -> bool:
        """Return whether the party responds within `timeout` seconds on the connection that calls use."""
        health = health_pb2_grpc.HealthStub(self._get_connection()[0])
        try:
            health.Check(health_pb2.HealthCheckRequest(), timeout=timeout, wait_for_ready=True)
        except grpc.RpcError as error:
            return error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED  # An overloaded party did respond.
        return True

    def _get_connection(self) -> tuple[grpc.Channel, _StubT]:
        tls_credentials = self._tls.read_credentials()
        with self._lock:
            if self._connection is None or self._connection[0] != tls_credentials:
                server_name_option = ("grpc.ssl_target_name_override", PartyIdentity(self._role).server_name)
                credentials = grpc.ssl_channel_credentials(*tls_credentials)
                channel = grpc.secure_channel(
                    self._address, credentials, [*_CHANNEL_OPTIONS, server_name_option]
                )
                stub = self._create_stub(grpc.intercept_channel(channel, _CallDefaultsInterceptor()))
                self._connection = tls_credentials, channel, stub
            return self._connection[1:]
