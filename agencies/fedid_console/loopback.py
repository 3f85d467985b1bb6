"""Sign-in for one user on loopback, with a one-time URL that the console prints in its terminal."""

import secrets
from collections.abc import Callable

from aiohttp import web

from fedid_console.authentication import SIGN_IN_PATH, Authenticator
from fedid_console.security import is_same_token
from fedid_console.sessions import SessionStore
from fedid_console.settings import LOOPBACK_HOSTS
from fedid_console.templating import render_message
from fedid_console.users import ConsoleUser


class LoopbackAuthenticator(Authenticator):
    allowed_hosts = LOOPBACK_HOSTS
    cookie_name = "fedid-session"

    def __init__(
        self, sessions: SessionStore, user: ConsoleUser, origin: str, announce_url: Callable[[str], object]
    ) -> None:
        super().__init__(sessions)
        # Browsers send a host's cookies to all of its ports. Restricting the cookie to a random path keeps
        # it from other local servers, so no response may reveal that path to a request without a session.
        self.path_prefix = self.cookie_path = f"/{secrets.token_hex(12)}"
        self._user, self._origin, self._announce_url = user, origin, announce_url
        self._unused_code: str | None = None

    def create_routes(self) -> list[web.RouteDef]:
        return [web.get("/", self._show_instructions), web.get(SIGN_IN_PATH, self._sign_in, allow_head=False)]

    def issue_sign_in_url(self) -> None:
        """Announce a new one-time URL, unless the previous one is still unused."""
        if self._unused_code is None:
            self._unused_code = secrets.token_urlsafe()
            self._announce_url(f"{self._origin}{SIGN_IN_PATH}?code={self._unused_code}")

    def render_sign_in_prompt(self, request: web.Request, title: str, status: int) -> web.Response:
        self.issue_sign_in_url()
        message = (
            "To sign in, open the last link in the terminal that runs the console. Each link works once."
        )
        return render_message(request, title, message, status)

    async def _show_instructions(self, request: web.Request) -> web.Response:
        return self.render_sign_in_prompt(request, "Sign in", 401)

    async def _sign_in(self, request: web.Request) -> web.Response:
        if self._unused_code is None or not is_same_token(request.query.get("code", ""), self._unused_code):
            return self.render_sign_in_prompt(request, "This link is no longer valid", 401)
        self._unused_code = None
        return self.start_session(request, self._user, f"{self.path_prefix}/", provider_claims={})
