"""Defences against other websites and oversized requests: headers, Host and CSRF checks, and body limits."""

import hmac
from collections.abc import Collection
from typing import TypeVar

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from fedid_console.context import SESSION_KEY
from fedid_console.templating import render_message

MAX_FORM_BYTES = 64 << 20
MAX_UPLOAD_BYTES = 2 << 30
HEALTH_PATH = "/healthz"

_HandlerT = TypeVar("_HandlerT", bound=Handler)
_BODY_LIMIT_ATTRIBUTE = "max_body_bytes"
_SAFE_METHODS = (hdrs.METH_GET, hdrs.METH_HEAD)
_RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src 'self' blob: data:; media-src 'self' blob:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Permissions-Policy": "camera=(self), microphone=(), geolocation=()",
    # With no-referrer, browsers would send "Origin: null" with the console's own forms.
    "Referrer-Policy": "same-origin",
    "Server": "fedid",
    "X-Content-Type-Options": "nosniff",
}


async def add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_RESPONSE_HEADERS)
    if request.secure:
        response.headers["Strict-Transport-Security"] = "max-age=31536000"


def is_same_token(actual: str, expected: str) -> bool:
    return hmac.compare_digest(actual.encode(errors="replace"), expected.encode())


def create_host_middleware(allowed_hosts: Collection[str]) -> Middleware:
    """Refuse other host names, through which a website could reach the console by DNS rebinding."""

    @web.middleware
    async def check_host(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            is_allowed = request.url.host in allowed_hosts
        except ValueError:
            is_allowed = False
        # Health probes address the console by its IP address.
        if is_allowed or request.path == HEALTH_PATH:
            return await handler(request)
        return web.Response(status=421, text="The console doesn't serve this host name. Use its own URL.")

    return check_host


def allow_large_upload(handler: _HandlerT) -> _HandlerT:
    """Raise the body limit of a handler that streams its body to MAX_UPLOAD_BYTES."""
    setattr(handler, _BODY_LIMIT_ATTRIBUTE, MAX_UPLOAD_BYTES)
    return handler


@web.middleware
async def limit_body_size(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Check the declared length, so that the limit applies before any read, and to streamed bodies too."""
    if request.body_exists and request.content_length is None:
        raise web.HTTPLengthRequired
    max_bytes = getattr(request.match_info.handler, _BODY_LIMIT_ATTRIBUTE, MAX_FORM_BYTES)
    if (request.content_length or 0) > max_bytes:
        message = f"The upload is larger than the limit of {max_bytes >> 20:,} MiB. Choose a smaller file."
        return render_message(request, "The upload is too large", message, 413)
    return await handler(request)


@web.middleware
async def check_csrf_token(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.method in _SAFE_METHODS or (_is_same_origin(request) and await _has_csrf_token(request)):
        return await handler(request)
    message = "It came from another site, or from an earlier session. Reload the page, and try again."
    return render_message(request, "The form was not accepted", message, 403)


def _is_same_origin(request: web.Request) -> bool:
    """SameSite cookies don't suffice: other ports and sibling domains count as the same site."""
    return request.headers.get(hdrs.ORIGIN) in (None, f"{request.scheme}://{request.host}")


async def _has_csrf_token(request: web.Request) -> bool:
    """A token in the header leaves the body unread, so that the handler can stream it."""
    try:
        token = request.headers.get("X-CSRF-Token") or (await request.post()).get("csrf_token")
    except (ValueError, LookupError):
        raise web.HTTPBadRequest from None
    return isinstance(token, str) and is_same_token(token, request[SESSION_KEY].csrf_token)
