"""Runs containers as local processes. Each host maps to a loopback address, and each mount to a directory."""

import os
import random
import re
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import fedid_models
from tests.support.federation import wait_until

_BIN_DIRECTORY = Path(sys.executable).parent
BUNDLES_DIRECTORY = Path(fedid_models.__file__).parent / "bundles"
# Outside its mounts, a container can create no files and can read only the built-in bundles.
_IMAGE_MOUNTS = {"/": Path("/dev/null/unmounted"), "/bundles": BUNDLES_DIRECTORY}
_ABSOLUTE_PATH = re.compile(r"(?<![^\s\"=])(/[\w.-]+)+")


@dataclass
class ContainerSpec:
    host: str
    command: list[str]
    environment: dict[str, str]
    mounts: dict[str, Path]

    def find_mount(self, path):
        mounts = _IMAGE_MOUNTS | self.mounts
        return max((mount for mount in mounts if PurePosixPath(path).is_relative_to(mount)), key=len)


class LoopbackRuntime(ExitStack):
    """`resolve_address` maps a container and an address that it connects to onto a target host and port."""

    def __init__(self, directory, resolve_address):
        super().__init__()
        self._directory, self._resolve_address = directory, resolve_address
        self._subnet = f"127.{random.randrange(1, 255)}.{random.randrange(255)}"
        self._hosts, self._processes = {}, {}

    def get_address(self, host, port):
        return f"{self._subnet}.{self._hosts.setdefault(host, len(self._hosts) + 1)}:{port}"

    def _translate_value(self, container, text):
        def translate_path(match):
            mount = container.find_mount(match[0])
            # Join as strings, because a Path would drop a trailing "/.", which changes what cp does.
            return f"{(_IMAGE_MOUNTS | container.mounts)[mount]}{match[0].removeprefix(mount.rstrip('/'))}"

        if address := re.fullmatch(r"([\w.-]+):(\d+)", text):
            name, port = address[1], int(address[2])
            if name == "0.0.0.0":
                return self.get_address(container.host, port)
            if name == "127.0.0.1":
                return self.get_address(f"inside {container.host}", port)
            return self.get_address(*self._resolve_address(container, name, port))
        return _ABSOLUTE_PATH.sub(translate_path, text)

    def start_container(self, container):
        environment = {
            name: self._translate_value(container, text) for name, text in container.environment.items()
        }
        with (self._directory / f"{container.host}.log").open("wb") as log:
            process = subprocess.Popen(
                [self._translate_value(container, word) for word in container.command],
                env={"PATH": f"{_BIN_DIRECTORY}:{os.defpath}", **environment},
                cwd="/",
                stdout=log,
                stderr=log,
            )
        self._processes[container.host] = process
        self.callback(process.wait)
        self.callback(process.kill)

    def _format_exit_message(self, host):
        return f"{host} exited: {(self._directory / f'{host}.log').read_text()[-1000:]}"

    def wait_for_exit(self, host, timeout_seconds=120):
        assert self._processes.pop(host).wait(timeout_seconds) == 0, self._format_exit_message(host)

    def stop_container(self, host, timeout_seconds):
        self._processes[host].terminate()
        self.wait_for_exit(host, timeout_seconds)

    def fetch_body(self, host, port, path):
        """Poll the URL and return the first successful response's body. Fail at once if a container exits."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def try_request():
            for name, process in self._processes.items():
                assert process.poll() is None, self._format_exit_message(name)
            with (
                suppress(OSError),
                opener.open(f"http://{self.get_address(host, port)}{path}", timeout=5) as response,
            ):
                return [response.read().decode()]

        return wait_until(try_request)[0]
