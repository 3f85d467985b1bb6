"""Runs the console, on loopback for one user or over HTTPS for an office."""

import asyncio
import logging
import signal
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web

from fedid import Client, FedidError, Reason
from fedid_console.application import create_application
from fedid_console.https import create_https_context, reload_certificate_periodically
from fedid_console.loopback import LoopbackAuthenticator
from fedid_console.office import OfficeAuthenticator
from fedid_console.sessions import SessionStore
from fedid_console.settings import (
    DEFAULT_IDLE_TIMEOUT_MINUTES,
    DEFAULT_SESSION_LIFETIME_MINUTES,
    LOOPBACK_HOSTS,
    ConsoleSettings,
)
from fedid_console.users import fetch_user
from fedid_core import limits
from fedid_core.monitoring.logs import configure_logging, log
from fedid_core.transport.identity import PartyIdentity, PartyRole

SHUTDOWN_TIMEOUT_SECONDS = 10
MAX_WORKER_THREADS = 64
"""Each call to the node blocks a thread. With asyncio's default, a few slow checks would stall every page."""

UrlCallback = Callable[[str], object]


def run_console(settings: ConsoleSettings, announce_url: UrlCallback) -> None:
    """Serve until SIGTERM, SIGHUP or Ctrl-C. `announce_url` receives each URL that the user should open."""
    # On loopback the terminal shows the sign-in URL, which a line for each request would scroll away.
    configure_logging(PartyIdentity(PartyRole.CLIENT), "info" if settings.office else "warning")
    # The log lines of aiohttp and asyncio quote requests and exception messages.
    logging.disable()

    async def serve_until_signal() -> None:
        loop, stop_requested = asyncio.get_running_loop(), asyncio.Event()
        loop.set_default_executor(ThreadPoolExecutor(MAX_WORKER_THREADS))
        loop.set_exception_handler(
            lambda _, context: log.warning("task_failed", type=type(context.get("exception")).__name__)
        )
        for signal_number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            loop.add_signal_handler(signal_number, stop_requested.set)
        async with serve_console(settings, announce_url):
            await stop_requested.wait()

    asyncio.run(serve_until_signal())


@asynccontextmanager
async def serve_console(settings: ConsoleSettings, announce_url: UrlCallback) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        client = stack.enter_context(Client.from_folder(settings.agency_directory))
        user = await asyncio.to_thread(fetch_user, client)
        if office := settings.office:
            if user.roles:
                message = "Office mode acts for other people, so --as must be the agency's own directory."
                raise FedidError(Reason.ROLE_DENIED, message)
            sessions = SessionStore(60 * office.idle_timeout_minutes, 60 * office.session_lifetime_minutes)
            application = create_application(
                settings, OfficeAuthenticator(sessions, settings.agency_directory, office)
            )
            context = create_https_context(office.tls)
            stack.callback(asyncio.create_task(reload_certificate_periodically(context, office.tls)).cancel)
            host, _, port = office.listen.rpartition(":")
            listener = stack.enter_context(_open_listener(host.strip("[]"), int(port)))
            await _start_site(stack, application, listener, context)
            announce_url(office.url)
        else:
            sessions = SessionStore(60 * DEFAULT_IDLE_TIMEOUT_MINUTES, 60 * DEFAULT_SESSION_LIFETIME_MINUTES)
            listener = stack.enter_context(_open_listener(LOOPBACK_HOSTS[0], settings.port))
            origin = f"http://{LOOPBACK_HOSTS[0]}:{listener.getsockname()[1]}"
            authenticator = LoopbackAuthenticator(sessions, user, origin, announce_url)
            await _start_site(stack, create_application(settings, authenticator), listener)
            authenticator.issue_sign_in_url()
        yield


def _open_listener(host: str, port: int) -> socket.socket:
    is_ipv6 = ":" in host
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET, dualstack_ipv6=host == "::"
        )
    except (OSError, OverflowError, ValueError) as error:
        raise FedidError(Reason.CONFIG_INVALID, f"Can't listen on port {port} of {host}: {error}") from None


async def _start_site(
    stack: AsyncExitStack,
    application: web.Application,
    listener: socket.socket,
    context: ssl.SSLContext | None = None,
) -> None:
    runner = web.AppRunner(
        application,
        access_log=None,
        auto_decompress=False,
        keepalive_timeout=limits.IDLE_TIMEOUT_SECONDS,
        shutdown_timeout=SHUTDOWN_TIMEOUT_SECONDS,
    )
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    await web.SockSite(runner, listener, ssl_context=context).start()
