"""The session cookie, and what both ways of signing in have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from fedid_console.context import SESSION_KEY
from fedid_console.sessions import SessionStore
from fedid_console.users import ConsoleUser
from fedid_core.monitoring.logs import log

SIGN_IN_PATH = "/sign-in"
SIGNED_OUT_PATH = "/signed-out"


class Authenticator(ABC):
    allowed_hosts: Collection[str]
    path_prefix: str
    """The path under which every page is served."""
    cookie_name: str
    cookie_path: str

    def __init__(self, sessions: SessionStore) -> None:
        self._sessions = sessions

    @abstractmethod
    def create_routes(self) -> list[web.RouteDef]:
        """Return the routes that sign a user in. They are served without a session."""

    @abstractmethod
    def render_sign_in_prompt(self, request: web.Request, title: str, status: int) -> web.Response:
        """Return a page that tells the user how to sign in."""

    def start_session(
        self, request: web.Request, user: ConsoleUser, location: str, provider_claims: Mapping[str, str]
    ) -> web.Response:
        """Return a redirect to `location` that sets the cookie of a new session."""
        self._sessions.delete_session(request.cookies.get(self.cookie_name, ""))
        response = web.Response(status=303, headers={hdrs.LOCATION: location})
        # With SameSite=Strict, the browser would omit the cookie after the provider's redirect.
        response.set_cookie(
            self.cookie_name,
            self._sessions.create_session(user, provider_claims).id,
            path=self.cookie_path,
            secure=request.secure,
            httponly=True,
            samesite="Lax",
        )
        log.info("signed_in")
        return response

    @web.middleware
    async def require_session(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        session_id = request.cookies.get(self.cookie_name, "")
        if not (session := self._sessions.find_session(session_id)):
            title = "Your session has expired" if session_id else "Sign in"
            return self.render_sign_in_prompt(request, title, 401)
        # A page that polls in the background must not keep an unattended session alive.
        if request.method != hdrs.METH_GET or request.headers.get("Sec-Fetch-Mode", "navigate") == "navigate":
            self._sessions.record_activity(session)
        request[SESSION_KEY] = session
        return await handler(request)

    async def sign_out(self, request: web.Request) -> web.Response:
        self._sessions.delete_session(request[SESSION_KEY].id)
        response = web.Response(status=303, headers={hdrs.LOCATION: SIGNED_OUT_PATH})
        response.del_cookie(self.cookie_name, path=self.cookie_path, secure=request.secure)
        log.info("signed_out")
        return response

    async def confirm_sign_out(self, request: web.Request) -> web.Response:
        return self.render_sign_in_prompt(request, "You have signed out", 200)
