"""The console on loopback: its one-time URL, its sessions, and the guards on each request."""

import http.client
import re
import socket
from contextlib import closing

import httpx2
import pytest
from structlog.testing import capture_logs

from fedid import FedidError
from fedid_console.security import MAX_FORM_BYTES, MAX_UPLOAD_BYTES
from fedid_console.settings import ConsoleSettings
from tests.support.console_server import SessionClock, serve_console_in_thread
from tests.support.staff import add_staff_member


class LoopbackBrowser(httpx2.Client):
    """A signed-in HTTP client, whose base URL is the console's start page."""

    def __init__(self, announced_urls):
        super().__init__(trust_env=False, timeout=60)
        self.announced_urls = announced_urls
        self.sign_in_response = self.get(announced_urls[-1])
        self.base_url = self.sign_in_response.next_request.url

    def fetch_csrf_token(self):
        return re.search(r'name="csrf_token" value="([^"]+)"', self.get("check").text)[1]

    def is_signed_in(self, **options):
        return {200: True, 401: False}[self.get("check", **options).status_code]


def fetch_anonymously(url, method="GET", **options):
    return httpx2.request(method, url, trust_env=False, timeout=60, **options)


@pytest.fixture
def clock(monkeypatch):
    return SessionClock(monkeypatch)


@pytest.fixture
def browser(simulator, clock):
    with (
        serve_console_in_thread(ConsoleSettings(simulator.directory / "dmv")) as announced_urls,
        closing(LoopbackBrowser(announced_urls)) as signed_in_browser,
    ):
        yield signed_in_browser


def test_each_url_signs_in_once_and_the_terminal_gets_another(browser):
    (first_url,) = browser.announced_urls
    assert first_url.startswith("http://127.0.0.1:") and browser.is_signed_in()
    for url in (first_url, first_url.partition("?")[0], f"{first_url}é"):
        response = fetch_anonymously(url)
        assert response.status_code == 401 and "set-cookie" not in response.headers
    _, second_url = browser.announced_urls
    assert fetch_anonymously(second_url, "HEAD").status_code == 405
    assert fetch_anonymously(second_url).status_code == 303


def test_the_cookie_is_confined_to_a_path_that_anonymous_requests_cannot_learn(browser):
    prefix = browser.base_url.path.rstrip("/")
    attributes = browser.sign_in_response.headers["set-cookie"].split("; ")[1:]
    assert len(prefix) > 20 and set(attributes) == {"HttpOnly", f"Path={prefix}", "SameSite=Lax"}
    for path in ("/", "/sign-in", "/signed-out", "/check", "/static/missing.css", "/healthz"):
        response = fetch_anonymously(browser.base_url.join(path))
        assert prefix[1:] not in f"{response.headers}{response.text}"
    for path in ("", "check", "cases", "files", "activity", "missing"):
        assert fetch_anonymously(browser.base_url.join(path)).status_code == 401


def test_other_host_names_are_refused(browser):
    for host in ("rebound.example", "127.0.0.1.rebound.example:80", "127.0.0.1:port", "["):
        assert browser.get("check", headers={"Host": host}).status_code in (400, 421)
    fetch_anonymously(browser.base_url.join("/"))
    unused_url = browser.announced_urls[-1]
    assert fetch_anonymously(unused_url, headers={"Host": "rebound.example"}).status_code == 421
    assert fetch_anonymously(unused_url, headers={"Host": "localhost:9000"}).status_code == 303


def test_a_post_needs_the_sessions_token_and_the_consoles_origin(browser):
    token, origin = browser.fetch_csrf_token(), str(browser.base_url.join("/")).rstrip("/")
    for options in (
        {},
        {"data": {"csrf_token": "é"}},
        {"files": {"csrf_token": ("token.txt", token)}},
        {"headers": {"X-CSRF-Token": token[::-1]}},
        {"data": {"csrf_token": token}, "headers": {"Origin": "http://127.0.0.1:1"}},
        {"data": {"csrf_token": token}, "headers": {"Origin": "null"}},
    ):
        assert browser.post("sign-out", **options).status_code == 403
    for content_type in ("multipart/form-data", "application/x-www-form-urlencoded; charset=unknown"):
        assert (
            browser.post("sign-out", content=b"a", headers={"Content-Type": content_type}).status_code == 400
        )
    assert browser.get("sign-out").status_code == 405 and browser.is_signed_in()

    cookie = f"fedid-session={browser.cookies['fedid-session']}"
    response = browser.post(
        "sign-out", data={"csrf_token": token}, headers={"Origin": origin}, follow_redirects=True
    )
    assert "You have signed out" in response.text and len(browser.announced_urls) == 2
    assert not browser.is_signed_in(headers={"Cookie": cookie})


def test_an_idle_session_expires_despite_background_polling(browser, clock):
    clock.advance_minutes(29)
    assert browser.is_signed_in()
    clock.advance_minutes(29)
    assert browser.is_signed_in(headers={"Sec-Fetch-Mode": "cors"})
    clock.advance_minutes(2)
    assert "Your session has expired" in browser.get("check").text
    browser.get(browser.announced_urls[-1])
    assert browser.is_signed_in()


def test_an_active_session_ends_after_eight_hours(browser, clock):
    for _ in range(19):
        clock.advance_minutes(25)
        assert browser.is_signed_in()
    clock.advance_minutes(6)
    assert not browser.is_signed_in()


def test_every_kind_of_response_has_the_security_headers(browser):
    responses = [
        browser.sign_in_response,
        *(browser.get(path) for path in ("", "check", "missing")),
        *(
            fetch_anonymously(browser.base_url.join(path))
            for path in ("/", "/static/console.css", "/missing")
        ),
    ]
    assert [response.status_code for response in responses] == [303, 303, 200, 404, 401, 200, 404]
    for response in responses:
        policy = response.headers["Content-Security-Policy"]
        assert (
            "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )
        assert response.headers["Cache-Control"] == "no-store"


def test_an_oversized_body_is_refused_before_it_is_sent(browser):
    headers = {"Cookie": f"fedid-session={browser.cookies['fedid-session']}"}
    for path, length_header, expected_status in (
        ("check", {"Content-Length": MAX_FORM_BYTES + 1}, 413),
        ("files/enroll", {"Content-Length": MAX_UPLOAD_BYTES + 1}, 413),
        ("files/enroll", {"Transfer-Encoding": "chunked"}, 411),
        # This length passes the limit, so the request reaches the CSRF check.
        ("files/enroll", {"Content-Length": MAX_UPLOAD_BYTES, "X-CSRF-Token": "wrong"}, 403),
    ):
        with closing(
            http.client.HTTPConnection("127.0.0.1", browser.base_url.port, timeout=30)
        ) as connection:
            connection.request("POST", browser.base_url.path + path, headers=headers | length_header)
            assert connection.getresponse().status == expected_status


def test_neither_the_log_nor_an_error_page_quotes_a_request(browser, monkeypatch):
    def raise_with_personal_data(*_arguments, **_options):
        raise RuntimeError("Ruiz")

    with capture_logs() as log_entries:
        browser.get("cases", params={"query": "Ruiz"})
        browser.get("Ruiz")
        monkeypatch.setattr("fedid.Client.list_cases_page", raise_with_personal_data)
        response = browser.get("cases")
    assert response.status_code == 500 and "Ruiz" not in response.text
    requests = [(entry["route"], entry["status"]) for entry in log_entries if entry["event"] == "request"]
    assert requests == [("/cases", 200), (None, 404), ("/cases", 500)]
    assert "Ruiz" not in str(log_entries)


def test_the_console_acts_as_the_staff_member_until_they_are_removed(simulator, tmp_path):
    add_staff_member(simulator, tmp_path / "ines", "Inés <b>Ortiz</b>", "auditor").close()
    with (
        serve_console_in_thread(ConsoleSettings(tmp_path / "ines")) as announced_urls,
        closing(LoopbackBrowser(announced_urls)) as browser,
    ):
        assert "Inés &lt;b&gt;Ortiz&lt;/b&gt;" in browser.get("cases").text
        assert browser.get("check").status_code == 403
        simulator.create_client("dmv").remove_staff("Inés <b>Ortiz</b>")
        assert browser.get("cases").status_code == 403


def test_a_port_in_use_or_a_stopped_node_is_reported_at_startup(simulator):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        settings = ConsoleSettings(simulator.directory / "dmv", port=listener.getsockname()[1])
        with pytest.raises(FedidError, match="Can't listen on port"), serve_console_in_thread(settings):
            pass
    simulator.kill_parties("dmv")
    with pytest.raises(FedidError, match="Can't reach the agency's node"), serve_console_in_thread(settings):
        pass
