"""Assembles the aiohttp application: the public routes, and the pages that need a session."""

from pathlib import Path

from aiohttp import web

from fedid_console import security
from fedid_console.authentication import SIGNED_OUT_PATH, Authenticator
from fedid_console.context import PATH_PREFIX_KEY, SETTINGS_KEY
from fedid_console.error_pages import log_request, render_errors
from fedid_console.pages import setup_pages
from fedid_console.settings import ConsoleSettings


def create_application(settings: ConsoleSettings, authenticator: Authenticator) -> web.Application:
    pages = web.Application(
        middlewares=[authenticator.require_session, security.limit_body_size, security.check_csrf_token]
    )
    pages[SETTINGS_KEY] = settings
    pages.router.add_post("/sign-out", authenticator.sign_out)
    setup_pages(pages)

    check_host = security.create_host_middleware(authenticator.allowed_hosts)
    application = web.Application(
        middlewares=[log_request, check_host, render_errors], client_max_size=security.MAX_FORM_BYTES
    )
    application[PATH_PREFIX_KEY] = authenticator.path_prefix
    application.on_response_prepare.append(security.add_security_headers)
    application.add_routes(
        [
            *authenticator.create_routes(),
            web.get(SIGNED_OUT_PATH, authenticator.confirm_sign_out),
            web.get(security.HEALTH_PATH, _report_health),
            web.static("/static", Path(__file__).with_name("static")),
        ]
    )
    application.add_subapp(authenticator.path_prefix, pages)
    return application


async def _report_health(_request: web.Request) -> web.Response:
    return web.Response(text="ok")
