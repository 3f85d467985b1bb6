"""Runs each party in a federation's directory as a separate process."""

import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fedid.errors import FedidError, Reason
from fedid_cli.local import scaffold
from fedid_core import limits

LOG_FILE = "log.jsonl"
_READY_EVENT_MARKER = b'"event": "ready"'
# The leading newline ends a line that a failed write left incomplete.
_DROPPED_LINES_EVENT_FORMAT = b'\n{"event": "log_lines_dropped", "count": %d, "level": "warning"}\n'


class _PartyProcess:
    def __init__(self, directory: Path) -> None:
        kind = directory.name if directory.name in ("authority", "matcher") else "agency"
        command = [
            sys.executable,
            "-m",
            "fedid_cli",
            "serve",
            kind,
            "--config",
            str(directory / scaffold.CONFIG_FILE),
        ]
        # A new session keeps Ctrl-C from reaching the child, so that the parties can be stopped in order.
        # If this process is killed, the child's standard input closes, and the child stops too.
        self.popen = subprocess.Popen(
            [*command, "--stop-with-input"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self.ready_event, self.last_line = threading.Event(), deque([b""], maxlen=1)
        self.log_thread = threading.Thread(target=self._copy_log, args=(directory / LOG_FILE,), daemon=True)
        self.log_thread.start()

    def _copy_log(self, path: Path) -> None:
        """Keep reading even while `path` is unwritable, or the pipe would fill and block the party."""
        dropped_count = 0
        for line in self.popen.stdout or ():
            notice = _DROPPED_LINES_EVENT_FORMAT % dropped_count if dropped_count else b""
            try:
                with path.open("ab") as log:
                    log.write(notice + line)
                dropped_count = 0
            except OSError:
                dropped_count += 1
            self.last_line.append(line)
            if _READY_EVENT_MARKER in line:
                self.ready_event.set()


class Supervisor:
    def __init__(self, directory: Path) -> None:
        self.directory, self.parties = directory, scaffold.list_parties(directory)
        self._processes: dict[str, _PartyProcess] = {}

    def __enter__(self) -> "Supervisor":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_parties()

    def start_parties(self, parties: Iterable[str] | None = None) -> None:
        for party in parties or self.parties:
            self._processes[party] = _PartyProcess(self.directory / party)

    def wait_until_ready(self) -> None:
        while starting := [
            process for process in self._processes.values() if not process.ready_event.is_set()
        ]:
            for party, message in self.reap_exited_parties().items():
                raise FedidError(Reason.PARTY_UNAVAILABLE, f"{party} didn't start. {message}")
            starting[0].ready_event.wait(0.1)

    def reap_exited_parties(self) -> dict[str, str]:
        """Remove the parties that have exited, and return the last log line of each."""
        exited = {
            party: process for party, process in self._processes.items() if process.popen.poll() is not None
        }
        for party, process in exited.items():
            process.log_thread.join(1)
            del self._processes[party]
        return {
            party: process.last_line[0].decode(errors="replace").strip() for party, process in exited.items()
        }

    @property
    def pids(self) -> dict[str, int]:
        return {party: process.popen.pid for party, process in self._processes.items()}

    def kill_parties(self, *parties: str) -> None:
        for party in parties:
            process = self._processes.pop(party)
            process.popen.kill()
            process.popen.wait()

    def stop_parties(self, parties: Iterable[str] | None = None) -> None:
        """Stop the nodes, then the matcher, then the authority, so that checks in progress can finish."""
        stopping = set(parties or self._processes) & set(self._processes)
        for group in (self.parties[2:], ["matcher"], ["authority"]):
            for party in stopping.intersection(group):
                self._processes[party].popen.terminate()
            for party in stopping.intersection(group):
                with suppress(subprocess.TimeoutExpired):
                    self._processes[party].popen.wait(limits.DRAIN_TIMEOUT_SECONDS + 5)
                self.kill_parties(party)
