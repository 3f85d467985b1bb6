"""The gRPC server interceptor, which applies admission control and converts errors to statuses."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from grpc_status import rpc_status

from fedid.errors import FedidError
from fedid_core import limits
from fedid_core.transport import chunks
from fedid_core.transport.admission import AdmissionController, RpcContext, get_peer
from fedid_core.transport.channel import REQUEST_ID_HEADER


class AdmissionInterceptor(grpc.ServerInterceptor):
    def __init__(
        self, service_name: str, admission: AdmissionController, methods_without_idle_timeout: Collection[str]
    ) -> None:
        """Callers of `methods_without_idle_timeout` may wait indefinitely between two request messages."""
        self._path_prefix = f"/{service_name}/"
        self._admission = admission
        self._methods_without_idle_timeout = methods_without_idle_timeout

    def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        handler, path = continuation(handler_call_details), handler_call_details.method
        if handler is None:
            return None
        method = path.removeprefix(self._path_prefix)
        handler_function = (
            handler.unary_unary or handler.unary_stream or handler.stream_unary or handler.stream_stream
        )
        # Health and reflection need only a certificate of this federation.
        admit_call = (
            self._admit_service_call if path.startswith(self._path_prefix) else self._admit_auxiliary_call
        )

        def invoke_handler(messages: Iterator[Any], context: RpcContext) -> Any:
            messages = (
                messages
                if method in self._methods_without_idle_timeout
                else _enforce_idle_timeout(messages, context)
            )
            return handler_function(
                messages if handler.request_streaming else chunks.read_first_message(messages), context
            )

        def handle_unary(messages: Iterator[Any], context: RpcContext) -> Any:
            with admit_call(method, context):
                return invoke_handler(messages, context)

        def handle_stream(messages: Iterator[Any], context: RpcContext) -> Iterator[Any]:
            with admit_call(method, context):
                yield from invoke_handler(messages, context)

        # Read every request as a stream. gRPC would wait for a unary one with no timeout, before admission.
        codecs = handler.request_deserializer, handler.response_serializer
        if handler.response_streaming:
            return grpc.stream_stream_rpc_method_handler(handle_stream, *codecs)
        return grpc.stream_unary_rpc_method_handler(handle_unary, *codecs)

    @contextmanager
    def _admit_auxiliary_call(self, _method: str, context: RpcContext) -> Iterator[None]:
        with (
            _convert_errors_to_status(context),
            self._admission.limit_concurrency(get_peer(context).identity),
        ):
            yield

    @contextmanager
    def _admit_service_call(self, method: str, context: RpcContext) -> Iterator[None]:
        request_id = str(dict(context.invocation_metadata()).get(REQUEST_ID_HEADER, ""))
        with (
            _convert_errors_to_status(context),
            self._admission.admit_call(method, lambda: get_peer(context), request_id),
        ):
            yield


@contextmanager
def _convert_errors_to_status(context: RpcContext) -> Iterator[None]:
    try:
        yield
    except FedidError as error:
        context.abort_with_status(rpc_status.to_status(error.to_status()))


def _enforce_idle_timeout(messages: Iterator[Any], context: RpcContext) -> Iterator[Any]:
    """Cancel the call if a message takes over IDLE_TIMEOUT_SECONDS, since the caller sets the deadline."""
    while True:
        timer = threading.Timer(limits.IDLE_TIMEOUT_SECONDS, context.cancel)
        timer.start()
        try:
            message = next(messages, None)
        finally:
            timer.cancel()
        if message is None:
            return
        yield message
