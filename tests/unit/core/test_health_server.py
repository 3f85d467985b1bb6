"""The health port answers probes whatever its other connections do."""

import socket
import threading
import urllib.error
import urllib.request
from contextlib import ExitStack, suppress

import pytest

from fedid import FedidError
from fedid_cli.local import scaffold
from fedid_core.transport import health_server


@pytest.fixture
def is_ready():
    return threading.Event()


@pytest.fixture
def port(is_ready):
    port = scaffold.find_free_port_range(1)
    with health_server.run_health_server(f"127.0.0.1:{port}", is_ready.is_set):
        yield port


def connect_socket(port):
    return socket.create_connection(("127.0.0.1", port), timeout=10)


def get_status_code(port, path):
    try:
        return urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=10).status
    except urllib.error.HTTPError as error:
        return error.code


def test_each_path_has_its_status_code(port, is_ready):
    paths = ("/healthz", "/metrics", "/readyz", "/other")
    assert [get_status_code(port, path) for path in paths] == [200, 200, 503, 404]
    is_ready.set()
    assert get_status_code(port, "/readyz") == 200


def test_idle_connections_hold_no_threads(port):
    thread_count = threading.active_count()
    with ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(connect_socket(port))
        assert get_status_code(port, "/healthz") == 200
        assert threading.active_count() <= thread_count


def test_idle_and_slow_connections_are_closed_after_the_timeout(port, monkeypatch):
    monkeypatch.setattr(health_server, "CONNECTION_TIMEOUT_SECONDS", 0.3)
    with connect_socket(port) as idle, connect_socket(port) as slow:
        slow.settimeout(0.05)
        with pytest.raises(ConnectionError):
            for _ in range(200):
                slow.sendall(b"G")
                with suppress(TimeoutError):
                    slow.recv(1)
        assert idle.recv(1) == b""


def test_the_oldest_connection_is_closed_at_the_connection_limit(port, monkeypatch):
    monkeypatch.setattr(health_server, "MAX_CONNECTIONS", 2)
    monkeypatch.setattr(health_server, "CONNECTION_TIMEOUT_SECONDS", 60)
    with connect_socket(port) as oldest, connect_socket(port):
        assert get_status_code(port, "/healthz") == 200
        assert oldest.recv(1) == b""


@pytest.mark.parametrize(
    "request_bytes", [b"nonsense\r\n\r\n", b"GET /" + b"a" * 100_000], ids=["bad", "long"]
)
def test_a_malformed_request_is_not_logged(port, request_bytes, capfd, caplog):
    with connect_socket(port) as connection, suppress(ConnectionError):
        connection.sendall(request_bytes)
        connection.makefile("rb").read()
    assert get_status_code(port, "/healthz") == 200
    assert not capfd.readouterr().err and not caplog.text


def test_a_port_in_use_is_named(port):
    with (
        pytest.raises(FedidError, match=f"{port}.*in use"),
        health_server.run_health_server(f"127.0.0.1:{port}", bool),
    ):
        pass
