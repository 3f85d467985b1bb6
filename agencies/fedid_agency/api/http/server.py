"""The HTTPS server, which runs aiohttp on a separate thread."""

import asyncio
import logging
import threading
from http import HTTPStatus

from aiohttp import web

from fedid.errors import FedidError, Reason
from fedid_agency.api.http.call_handler import (
    MALFORMED_REQUEST_MESSAGE,
    HttpCallHandler,
    build_error_response,
)
from fedid_core import limits
from fedid_core.monitoring.logs import as_fedid_error, log
from fedid_core.transport.admission import AdmissionController, ClientDisconnected
from fedid_core.transport.tls import TlsDirectory

_DRAIN_POLL_SECONDS = 0.05
_FLUSH_TIMEOUT_SECONDS = 1.0
"""How long shutdown waits for the last responses to be sent."""

# aiohttp's log lines quote requests.
_DISABLED_LOGGER = logging.Logger("aiohttp")
_DISABLED_LOGGER.disabled = True


class _HttpConnection(web.RequestHandler):
    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """Respond to a request that cannot be parsed as HTTP. aiohttp's default response would quote it."""
        if isinstance(exc, Exception) and status != HTTPStatus.BAD_REQUEST:
            response = build_error_response(as_fedid_error(exc))
        else:
            log.warning("malformed_http")
            response = build_error_response(FedidError(Reason.FIELD_INVALID, MALFORMED_REQUEST_MESSAGE))
        response.force_close()
        return response


class HttpServer:
    def __init__(
        self, address: str, servicer: object, admission: AdmissionController, tls: TlsDirectory
    ) -> None:
        self._call_handler = HttpCallHandler(servicer, admission)
        self._active_request_count = 0
        self._is_draining = False
        self._loop = asyncio.new_event_loop()
        # asyncio's default handler does not log JSON, and could quote a request.
        self._loop.set_exception_handler(
            lambda _, context: log.warning(
                "http_connection_failed", type=type(context.get("exception")).__name__
            )
        )
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        try:
            asyncio.run_coroutine_threadsafe(self._start_listening(address, tls), self._loop).result()
        except (OSError, OverflowError) as error:
            raise FedidError(Reason.CONFIG_INVALID, f"Can't serve HTTPS on {address}: {error}") from None
        log.info("listening_for_http", address=address)

    async def _start_listening(self, address: str, tls: TlsDirectory) -> None:
        self._server = web.Server(self._handle_request)
        host, _, port = address.rpartition(":")
        self._listener = await self._loop.create_server(
            self._create_connection,
            host.strip("[]"),
            int(port),
            ssl=tls.create_server_context(),
            ssl_handshake_timeout=limits.IDLE_TIMEOUT_SECONDS,
        )

    def _create_connection(self) -> _HttpConnection:
        return _HttpConnection(
            self._server,
            loop=self._loop,
            # This timeout runs until a request's headers are complete, so it also covers stalled headers.
            keepalive_timeout=limits.IDLE_TIMEOUT_SECONDS,
            auto_decompress=False,
            logger=_DISABLED_LOGGER,
            access_log=_DISABLED_LOGGER,
        )

    async def _handle_request(self, request: web.BaseRequest) -> web.StreamResponse:
        self._active_request_count += 1
        try:
            if self._is_draining:
                raise FedidError(Reason.PARTY_UNAVAILABLE, "The node is stopping. Try again.")
            response = await self._call_handler.handle_request(request)
        except FedidError as error:
            response = build_error_response(error)
        except ClientDisconnected:
            response = build_error_response(FedidError(Reason.FIELD_INVALID, MALFORMED_REQUEST_MESSAGE))
        finally:
            self._active_request_count -= 1
        if self._is_draining or not request.content.is_eof():
            response.force_close()
        return response

    def stop(self, grace: float) -> threading.Event:
        stopped = threading.Event()
        drain_future = asyncio.run_coroutine_threadsafe(self._drain_requests(grace), self._loop)
        drain_future.add_done_callback(lambda _: stopped.set())
        return stopped

    async def _drain_requests(self, grace_seconds: float) -> None:
        self._is_draining = True
        self._listener.close()
        # aiohttp's shutdown stops reading, which would cut off a call whose photo is still arriving.
        deadline = self._loop.time() + grace_seconds
        while self._active_request_count and self._loop.time() < deadline:
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
        self._server.pre_shutdown()
        await self._server.shutdown(_FLUSH_TIMEOUT_SECONDS)
