"""Serves health probes and metrics on a separate port, since probes have no certificate and must not queue.

The port is unauthenticated, so one event loop serves all connections, and each connection has a timeout.
"""

import asyncio
import io
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus

from prometheus_client import MetricsHandler

from fedid.errors import FedidError, Reason

CONNECTION_TIMEOUT_SECONDS = 5.0
"""The maximum time from accepting a connection to closing it."""
MAX_CONNECTIONS = 256
"""At this limit the oldest connection is closed, so idle ones can't exhaust descriptors or block a probe."""


class _BufferedHandler(MetricsHandler):
    """Parses a request from memory, and writes the response to `response`."""

    def __init__(self, request_bytes: bytes, is_ready: bool) -> None:
        self.rfile = io.BytesIO(request_bytes)
        self.wfile = self.response = io.BytesIO()
        self._is_ready = is_ready
        self.handle_one_request()

    def do_GET(self) -> None:
        if self.path == "/metrics":
            super().do_GET()
            return
        statuses = {
            "/healthz": HTTPStatus.OK,
            "/readyz": HTTPStatus.OK if self._is_ready else HTTPStatus.SERVICE_UNAVAILABLE,
        }
        self.send_response(statuses.get(self.path, HTTPStatus.NOT_FOUND))
        self.end_headers()


class _HealthServer:
    def __init__(self, is_ready: Callable[[], bool]) -> None:
        self._is_ready = is_ready
        self._transports: list[asyncio.WriteTransport] = []

    async def serve_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._transports) >= MAX_CONNECTIONS:
            self._transports.pop(0).abort()
        self._transports.append(writer.transport)
        timer = asyncio.get_running_loop().call_later(CONNECTION_TIMEOUT_SECONDS, writer.transport.abort)
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            with closing(writer):
                request_bytes = await reader.readuntil(b"\r\n\r\n")
                writer.write(_BufferedHandler(request_bytes, self._is_ready()).response.getvalue())
            await writer.wait_closed()
        timer.cancel()
        with suppress(ValueError):
            self._transports.remove(writer.transport)

    async def close_connections(self, listener: asyncio.Server) -> None:
        listener.close()
        for transport in self._transports:
            transport.abort()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})


@contextmanager
def run_health_server(address: str, is_ready: Callable[[], bool]) -> Iterator[None]:
    host, _, port = address.rpartition(":")
    server = _HealthServer(is_ready)
    with closing(asyncio.new_event_loop()) as loop:
        start_coroutine = asyncio.start_server(server.serve_connection, host.strip("[]"), int(port))
        try:
            listener = loop.run_until_complete(start_coroutine)
        except OSError as error:
            raise FedidError(Reason.CONFIG_INVALID, f"Can't listen on {address}: {error.strerror}.") from None
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.run_until_complete(server.close_connections(listener))
