"""Signs in to office mode in Chromium, against npm's oidc-provider on loopback."""

import base64
import json
import socket
from contextlib import ExitStack
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from structlog.testing import capture_logs
from yarl import URL

from fedid import FedidError
from fedid_console.settings import ConsoleSettings, OfficeSettings
from tests.support.console_browser import assert_accessible, browser
from tests.support.console_server import SessionClock, serve_console_in_thread
from tests.support.office_console import CLIENT_ID, CLIENT_SECRET, run_oidc_provider, write_https_certificate
from tests.support.staff import add_staff_member

__all__ = ["browser"]

pytestmark = pytest.mark.slow

ACCOUNTS = {
    "clerk": {"preferred_username": "Zoë <i>Clerk</i>", "groups": ["everyone", "counter"]},
    "investigator": {"preferred_username": "ivan", "groups": ["fraud"]},
    "visitor": {"preferred_username": "<b>vera</b>", "groups": ["everyone"]},
}


class OfficeDeployment:
    def __init__(self, stack, directory, agency_directory, claims_in_id_token):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        # The provider is on 127.0.0.1, which is another site, so the cookies' SameSite rules apply.
        self.url, self._stack = f"https://localhost:{port}", stack
        write_https_certificate(directory, "localhost")
        self.secret_path = directory / "client-secret"
        self.secret_path.write_text(f"{CLIENT_SECRET}\n")
        self.provider_stack = stack.enter_context(ExitStack())
        self.issuer = self.provider_stack.enter_context(
            run_oidc_provider(self.url, directory / "tls.crt", ACCOUNTS, claims_in_id_token)
        )
        oidc = {
            "issuer": self.issuer,
            "client_id": CLIENT_ID,
            "client_secret_file": self.secret_path,
            "roles": {"clerk": ["counter"], "investigator": ["fraud"]},
        }
        office = OfficeSettings(url=self.url, listen=f"127.0.0.1:{port}", tls=directory, oidc=oidc)
        self.settings = ConsoleSettings(agency_directory, office=office)

    def start_console(self):
        assert self._stack.enter_context(serve_console_in_thread(self.settings)) == [self.url]


@pytest.fixture
def open_page(browser):
    """Return a function that opens a page in a new browser profile."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(browser.new_context(ignore_https_errors=True)).new_page()


@pytest.fixture
def office(request, simulator, tmp_path):
    with ExitStack() as stack:
        yield OfficeDeployment(stack, tmp_path, simulator.directory / "dmv", getattr(request, "param", True))


def sign_in_at_provider(page, account):
    page.get_by_label("Account").fill(account)
    page.get_by_role("button", name="Continue").click()
    page.locator("main").wait_for()


def sign_in(page, url, account):
    page.goto(url)
    page.get_by_role("link", name="Sign in").click()
    sign_in_at_provider(page, account)


def assert_accessible_message(page, title):
    expect(page.get_by_role("heading", level=1)).to_have_text(title)
    assert_accessible(page, title)


@pytest.mark.parametrize("office", [True, False], ids=["id_token", "userinfo"], indirect=True)
def test_each_user_has_their_own_name_and_roles_at_the_node(office, open_page, simulator):
    office.start_console()
    clerk, investigator = open_page(), open_page()
    with capture_logs() as log_entries:
        sign_in(clerk, office.url, "clerk")
        sign_in(investigator, f"{office.url}/console/cases", "investigator")
    assert (
        "signed_in" in str(log_entries) and "Zoë" not in str(log_entries) and "ivan" not in str(log_entries)
    )
    assert (clerk.url, investigator.url) == (f"{office.url}/console/check", f"{office.url}/console/cases")
    expect(clerk.locator(".account")).to_contain_text("Zoë <i>Clerk</i>")
    response = clerk.goto(f"{office.url}/console/cases")
    assert response.status == 403 and "max-age" in response.headers["strict-transport-security"]
    (cookie,) = clerk.context.cookies(office.url)
    assert cookie["name"].startswith("__Host-") and cookie["secure"] and cookie["httpOnly"]
    assert [entry.actor for entry in simulator.create_client("dmv").list_activity(actor="ivan")][:1] == [
        "ivan"
    ]


def test_a_user_without_a_role_gets_no_session_and_can_change_accounts(office, open_page):
    office.start_console()
    page = open_page()
    sign_in(page, office.url, "visitor")
    assert_accessible_message(page, "Your account has no role")
    expect(page.locator("main")).to_contain_text("<b>vera</b>")
    assert page.context.cookies(office.url) == []
    assert page.request.get(f"{office.url}/console/activity").status == 401
    page.get_by_role("link", name="Sign in with another account").click()
    sign_in_at_provider(page, "investigator")
    expect(page.locator(".account")).to_contain_text("ivan")


def test_an_expired_session_needs_the_providers_login_again(office, open_page, monkeypatch):
    clock = SessionClock(monkeypatch)
    office.start_console()
    page = open_page()
    sign_in(page, office.url, "investigator")
    clock.advance_minutes(31)
    page.get_by_role("link", name="Reviews and cases").click()
    assert_accessible_message(page, "Your session has expired")
    page.get_by_role("link", name="Sign in").click()
    sign_in_at_provider(page, "investigator")
    assert page.url == f"{office.url}/console/cases"

    page.get_by_role("button", name="Sign out").click()
    assert_accessible_message(page, "You have signed out")
    assert page.goto(f"{office.url}/console/cases").status == 401


def test_a_logout_at_the_provider_ends_only_that_session(office, open_page):
    office.start_console()
    clerk, investigator = open_page(), open_page()
    sign_in(clerk, office.url, "clerk")
    sign_in(investigator, office.url, "investigator")
    claims = {
        "iss": office.issuer,
        "aud": CLIENT_ID,
        "sub": "investigator",
        "events": {"http://schemas.openid.net/event/backchannel-logout": {}},
    }
    for algorithm in ("none", "RS256"):
        parts = (json.dumps(part).encode() for part in ({"alg": algorithm}, claims))
        unsigned_token = "".join(f"{base64.urlsafe_b64encode(part).decode().rstrip('=')}." for part in parts)
        response = clerk.request.post(
            f"{office.url}/back-channel-logout", form={"logout_token": unsigned_token}
        )
        assert response.status == 400
    clerk.goto(f"{office.issuer}/session/end")
    clerk.get_by_role("button", name="Log out").click()
    clerk.get_by_text("Logged out").wait_for()
    assert clerk.goto(office.url).status == 401
    assert investigator.goto(office.url).status == 200


def test_a_callback_works_once_and_only_in_the_browser_that_started_it(office, open_page):
    office.start_console()
    page, callback_urls = open_page(), []
    page.on("request", lambda request: "/callback" in request.url and callback_urls.append(request.url))
    page.goto(f"{office.url}/sign-in?next=//127.0.0.1/console/")
    sign_in_at_provider(page, "clerk")
    assert page.url == f"{office.url}/console/check"

    other_page = open_page()
    assert other_page.goto(callback_urls[0]).status == 401
    authorization = other_page.request.get(f"{office.url}/sign-in", max_redirects=0)
    own_state = URL(authorization.headers["location"]).query["state"]
    assert other_page.goto(str(URL(callback_urls[0]).update_query(state=own_state))).status == 403
    assert other_page.goto(office.url).status == 401


def test_a_cancelled_login_a_wrong_secret_and_a_stopped_provider_are_explained(office, open_page):
    office.secret_path.write_text("wrong")
    office.start_console()
    page = open_page()
    page.goto(f"{office.url}/sign-in")
    page.get_by_role("button", name="Cancel").click()
    assert_accessible_message(page, "The provider did not sign you in")
    with capture_logs() as log_entries:
        sign_in(page, office.url, "clerk")
    expect(page.locator("main")).to_contain_text("The provider did not confirm this sign-in")
    assert "invalid_client" in [entry.get("code") for entry in log_entries]

    authorization = page.request.get(f"{office.url}/sign-in", max_redirects=0)
    office.provider_stack.close()
    state = URL(authorization.headers["location"]).query["state"]
    assert page.goto(f"{office.url}/sign-in/callback?state={state}&code=1").status == 503
    expect(page.locator("main")).to_contain_text("The sign-in provider can't be reached")


def test_office_mode_refuses_a_staff_members_directory(office, simulator, tmp_path):
    add_staff_member(simulator, tmp_path / "rita", "Rita", "registrar").close()
    office.settings = replace(office.settings, agency_directory=tmp_path / "rita")
    with pytest.raises(FedidError, match="the agency's own directory"):
        office.start_console()
