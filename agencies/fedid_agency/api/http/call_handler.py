"""Handles one HTTP request, with the admission control and the servicer methods that gRPC uses."""

import asyncio
import contextvars
import ssl
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError, HttpVersion11
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from fedid.errors import FedidError, Reason
from fedid_agency import paging
from fedid_agency.api.http import connect_protocol
from fedid_agency.api.http.body_codecs import CODECS_BY_CONTENT_TYPE, JSON_CONTENT_TYPE, BodyCodec
from fedid_agency.api.http.connect_protocol import UnsupportedRequestError
from fedid_core import limits
from fedid_core.transport.admission import AdmissionController, ClientDisconnected
from fedid_core.transport.channel import REQUEST_ID_HEADER
from fedid_core.transport.identity import PeerCertificate

MALFORMED_REQUEST_MESSAGE = "The request is not well-formed HTTP/1.1."


class _HttpRpcContext:
    """The part of gRPC's ServicerContext from which the servicer identifies the caller."""

    def __init__(self, request: web.BaseRequest) -> None:
        self._certificate_pem = _get_peer_pem(request)
        self._headers = [(name.lower(), value) for name, value in request.headers.items()]

    def auth_context(self) -> dict[str, list[bytes]]:
        return {"x509_pem_cert": [self._certificate_pem]}

    def invocation_metadata(self) -> list[tuple[str, str]]:
        return self._headers


class HttpCallHandler:
    def __init__(self, servicer: object, admission: AdmissionController) -> None:
        self._servicer, self._admission = servicer, admission
        self._thread_pool = ThreadPoolExecutor(limits.MAX_CONCURRENT_CALLS)

    async def handle_request(self, request: web.BaseRequest) -> web.Response:
        if (method := connect_protocol.ROUTES.get(request.path)) is None:
            names = ", ".join(route.name for route in connect_protocol.ROUTES.values())
            service_name = connect_protocol.SERVICE_DESCRIPTOR.full_name
            message = f"The path must be /{service_name}/ and one of {names}. Streams need gRPC."
            raise UnsupportedRequestError(HTTPStatus.NOT_FOUND, message)
        request_id = request.headers.get(REQUEST_ID_HEADER, "")
        with self._admission.admit_call(
            method.name, lambda: PeerCertificate.from_pem(_get_peer_pem(request)), request_id
        ):
            codec, is_gzip, body = _select_codec(request), _is_gzip(request), await _read_body(request)
            # The copied context carries the request id into the handler's log lines and onward calls.
            response_body = await asyncio.get_running_loop().run_in_executor(
                self._thread_pool,
                contextvars.copy_context().run,
                self._invoke_method,
                method,
                codec,
                body,
                is_gzip,
                _HttpRpcContext(request),
            )
        return web.Response(body=response_body, content_type=request.content_type)

    def _invoke_method(
        self, method: MethodDescriptor, codec: BodyCodec, body: bytes, is_gzip: bool, context: _HttpRpcContext
    ) -> bytes:
        message: Any = GetMessageClass(method.input_type)()
        codec.parse_body(_decompress_gzip(body) if is_gzip and body else body, message)
        handler = getattr(self._servicer, method.name)
        if not method.server_streaming:
            return codec.serialize_message(handler(message, context))
        message.page_size = message.page_size or paging.DEFAULT_PAGE_SIZE
        (page,) = handler(message, context)
        return codec.serialize_message(page)


def build_error_response(error: FedidError) -> web.Response:
    response = web.json_response(
        connect_protocol.build_error_json(error), status=connect_protocol.get_http_status(error)
    )
    if response.status == HTTPStatus.METHOD_NOT_ALLOWED:
        response.headers[hdrs.ALLOW] = hdrs.METH_POST
    if error.retryable:
        response.headers[hdrs.RETRY_AFTER] = "1"
    return response


def _get_peer_pem(request: web.BaseRequest) -> bytes:
    if (connection := request.get_extra_info("ssl_object")) is None:
        raise ClientDisconnected
    return ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True)).encode()


def _select_codec(request: web.BaseRequest) -> BodyCodec:
    if request.method != hdrs.METH_POST:
        raise UnsupportedRequestError(HTTPStatus.METHOD_NOT_ALLOWED, "Every call is a POST.")
    if request.content_type not in CODECS_BY_CONTENT_TYPE:
        raise UnsupportedRequestError(
            HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"Send the header Content-Type: {JSON_CONTENT_TYPE}."
        )
    return CODECS_BY_CONTENT_TYPE[request.content_type]


def _is_gzip(request: web.BaseRequest) -> bool:
    encoding = request.headers.get(hdrs.CONTENT_ENCODING, "identity").lower()
    if encoding not in ("gzip", "identity"):
        raise UnsupportedRequestError(
            HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Content-Encoding must be gzip or identity."
        )
    return encoding == "gzip"


def _decompress_gzip(body: bytes) -> bytes:
    """Decompression stops one byte past MAX_MESSAGE_BYTES, which bounds its memory."""
    decompressor = zlib.decompressobj(zlib.MAX_WBITS | 16)  # 16 selects the gzip container.
    with suppress(zlib.error):
        data = decompressor.decompress(body, limits.MAX_MESSAGE_BYTES + 1)
        _check_body_size(len(data))
        if decompressor.eof and not decompressor.unused_data:
            return data
    raise FedidError(
        Reason.FIELD_INVALID, "Content-Encoding is gzip, but the body is not one whole gzip member."
    )


async def _read_body(request: web.BaseRequest) -> bytes:
    _check_body_size(request.content_length or 0)
    try:
        return await asyncio.wait_for(_receive_chunks(request), limits.IDLE_TIMEOUT_SECONDS)
    except asyncio.TimeoutError:
        message = f"The body didn't arrive within {limits.IDLE_TIMEOUT_SECONDS:g} seconds. Try again."
        raise FedidError(Reason.TIMED_OUT, message) from None
    except (HttpProcessingError, web.RequestPayloadError):
        raise FedidError(Reason.FIELD_INVALID, MALFORMED_REQUEST_MESSAGE) from None
    except OSError:
        raise ClientDisconnected from None


async def _receive_chunks(request: web.BaseRequest) -> bytes:
    # curl sends this header before a large body, and waits a second if it gets no response.
    if request.version == HttpVersion11 and request.headers.get(hdrs.EXPECT, "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = bytearray()
    async for chunk in request.content.iter_any():
        body += chunk
        _check_body_size(len(body))
    return bytes(body)


def _check_body_size(byte_count: int) -> None:
    if byte_count > limits.MAX_MESSAGE_BYTES:
        message = f"The request is larger than {limits.MAX_MESSAGE_BYTES >> 20} MiB."
        raise FedidError(Reason.LIMIT_EXCEEDED, message)
