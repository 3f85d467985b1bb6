"""Runs the console: in a thread, where it can use the simulator, or as the `fedid console` process."""

import asyncio
import subprocess
import sys
import threading
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from fedid_console.server import serve_console
from fedid_console.sessions import SessionStore


class ConsoleProcess(NamedTuple):
    sign_in_url: str
    process: subprocess.Popen


@contextmanager
def serve_console_in_thread(settings):
    """Yield the list to which the console appends each URL that it announces."""
    loop, stack, announced_urls = asyncio.new_event_loop(), AsyncExitStack(), []
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        startup = stack.enter_async_context(serve_console(settings, announced_urls.append))
        asyncio.run_coroutine_threadsafe(startup, loop).result()
        yield announced_urls
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextmanager
def start_console(*arguments, stderr=None):
    command = [sys.executable, "-m", "fedid_cli", "console", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        try:
            sign_in_url = process.stdout.readline().strip()
            assert sign_in_url, "The console exited before it printed a URL."
            yield ConsoleProcess(sign_in_url, process)
        finally:
            process.terminate()


class SessionClock:
    """Replaces the clock of the console's sessions, so that a test can expire them without waiting."""

    def __init__(self, monkeypatch):
        self._now = 0.0
        monkeypatch.setattr(
            "fedid_console.server.SessionStore", partial(SessionStore, clock=lambda: self._now)
        )

    def advance_minutes(self, minutes):
        self._now += 60 * minutes
