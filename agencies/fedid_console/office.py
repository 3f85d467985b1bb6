"""Sign-in for a whole office, through the agency's OpenID Connect provider."""

import asyncio
import re
from pathlib import Path
from urllib.parse import urlencode

from aiohttp import hdrs, web
from yarl import URL

from fedid import FedidError
from fedid_console.authentication import SIGN_IN_PATH, Authenticator
from fedid_console.node_connection import NodeConnection
from fedid_console.oidc import OidcClient, PendingSignIn
from fedid_console.sessions import SessionStore
from fedid_console.settings import OfficeSettings
from fedid_console.templating import render_message
from fedid_console.users import fetch_user
from fedid_core.monitoring.logs import log

CALLBACK_PATH = "/sign-in/callback"
BACK_CHANNEL_LOGOUT_PATH = "/back-channel-logout"
MAX_LOGOUT_REQUEST_BYTES = 64 << 10
SIGN_IN_TIMEOUT_SECONDS = 10 * 60

# Browsers accept a __Host- cookie only from this exact host over HTTPS, so a sibling domain can't set one.
_PENDING_COOKIE_PREFIX = "__Host-fedid-sign-in-"
_PAGE_PATH_PATTERN = re.compile(r"/console/[\w/-]{0,200}", re.ASCII)


class OfficeAuthenticator(Authenticator):
    path_prefix = "/console"
    cookie_name = "__Host-fedid-session"
    cookie_path = "/"

    def __init__(self, sessions: SessionStore, agency_directory: Path, settings: OfficeSettings) -> None:
        super().__init__(sessions)
        self.allowed_hosts = (str(URL(settings.url).host),)
        self._connection = NodeConnection(agency_directory)
        self._provider = OidcClient(settings.oidc, settings.url + CALLBACK_PATH)

    def create_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._redirect_to_pages),
            web.get(SIGN_IN_PATH, self._start_sign_in),
            web.get(CALLBACK_PATH, self._finish_sign_in, allow_head=False),
            web.post(BACK_CHANNEL_LOGOUT_PATH, self._end_provider_sessions),
        ]

    def render_sign_in_prompt(self, request: web.Request, title: str, status: int) -> web.Response:
        return_path = self._validate_return_path(request.path if request.method == hdrs.METH_GET else "")
        return render_message(
            request,
            title,
            "Sign in with your agency account to use the console.",
            status,
            link_url=f"{SIGN_IN_PATH}?{urlencode({'next': return_path})}",
            link_text="Sign in",
        )

    def _validate_return_path(self, path: str) -> str:
        """Return `path` if it is one of the console's pages, so that it can't redirect to another site."""
        return path if _PAGE_PATH_PATTERN.fullmatch(path) else f"{self.path_prefix}/"

    async def _redirect_to_pages(self, _request: web.Request) -> web.Response:
        raise web.HTTPSeeOther(f"{self.path_prefix}/")

    async def _start_sign_in(self, request: web.Request) -> web.Response:
        authorization_url, pending = await self._provider.create_authorization_url()
        return_path = self._validate_return_path(request.query.get("next", ""))
        response = web.Response(status=303, headers={hdrs.LOCATION: authorization_url})
        # The browser stores the pending values, so anonymous requests use no memory here. Each sign-in has
        # its own cookie, so that two tabs don't invalidate each other's.
        response.set_cookie(
            _PENDING_COOKIE_PREFIX + pending.state,
            f"{pending.nonce}:{pending.code_verifier}:{return_path}",
            max_age=SIGN_IN_TIMEOUT_SECONDS,
            secure=True,
            httponly=True,
            samesite="Lax",
        )
        return response

    async def _finish_sign_in(self, request: web.Request) -> web.Response:
        state = request.query.get("state", "")
        cookie_name = _PENDING_COOKIE_PREFIX + state
        cookie_values = request.cookies.get(cookie_name, "").split(":")
        if len(cookie_values) != 3 or not all(cookie_values):
            return self.render_sign_in_prompt(request, "This sign-in has expired", 401)
        nonce, code_verifier, return_path = cookie_values
        if code := request.query.get("code"):
            pending = PendingSignIn(state, nonce, code_verifier)
            response = await self._admit_user(request, code, pending, self._validate_return_path(return_path))
        else:
            log.warning("sign_in_refused_by_provider")
            response = self.render_sign_in_prompt(request, "The provider did not sign you in", 401)
        response.del_cookie(cookie_name, secure=True)
        return response

    async def _admit_user(
        self, request: web.Request, code: str, pending: PendingSignIn, return_path: str
    ) -> web.Response:
        identity = await self._provider.redeem_code(code, pending)
        if not identity.roles:
            log.warning("sign_in_without_role")
            return render_message(
                request,
                "Your account has no role",
                f"{identity.name} is in no group that may use the console. Ask your administrator.",
                403,
                link_url=SIGN_IN_PATH,
                link_text="Sign in with another account",
            )
        client = self._connection.get_client().acting_for(identity.name, identity.roles)
        user = await asyncio.to_thread(fetch_user, client)
        return self.start_session(request, user, return_path, identity.session_claims)

    async def _end_provider_sessions(self, request: web.Request) -> web.Response:
        try:
            form = await request.clone(client_max_size=MAX_LOGOUT_REQUEST_BYTES).post()
            session_claims = await self._provider.verify_logout_token(str(form["logout_token"]))
        except (FedidError, LookupError, ValueError):
            raise web.HTTPBadRequest from None
        self._sessions.delete_matching_sessions(session_claims)
        log.info("signed_out_by_provider")
        return web.Response()
