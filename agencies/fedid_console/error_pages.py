"""Turns errors into pages, and logs each request without anything that a user typed."""

import time
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler
from grpc import StatusCode

from fedid_console.context import SESSION_KEY, get_url
from fedid_console.security import HEALTH_PATH
from fedid_console.templating import render_message
from fedid_core.monitoring.logs import as_fedid_error, log

_INVALID_REQUEST_TITLE = "The request was not accepted"
_STATUS_AND_TITLE_BY_CODE = {
    StatusCode.INVALID_ARGUMENT: (400, _INVALID_REQUEST_TITLE),
    StatusCode.UNAUTHENTICATED: (403, "Access was refused"),
    StatusCode.PERMISSION_DENIED: (403, "This is not allowed"),
    StatusCode.NOT_FOUND: (404, "Not found"),
    StatusCode.FAILED_PRECONDITION: (409, "This can't be done now"),
    StatusCode.RESOURCE_EXHAUSTED: (429, "A limit was reached"),
    StatusCode.UNAVAILABLE: (503, "The service is unavailable"),
    StatusCode.DEADLINE_EXCEEDED: (504, "The request timed out"),
}


@web.middleware
async def render_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPNotFound:
        status, title, reason = 404, "Page not found", ""
        message = "There is no page at this address, or it is no longer available."
    except web.HTTPError as error:
        status, title, reason = error.status, _INVALID_REQUEST_TITLE, ""
        message = f"{HTTPStatus(status).phrase}. Go back, reload the page, and try again."
    except web.HTTPException:
        raise
    except ConnectionError:
        return web.Response(status=400)  # The browser has disconnected.
    except Exception as unhandled_error:
        failure = as_fedid_error(unhandled_error)
        status, title = _STATUS_AND_TITLE_BY_CODE.get(failure.reason.code, (500, "Something went wrong"))
        message, reason = failure.message, failure.reason.name
    start_url = get_url(request, "/") if SESSION_KEY in request else "/"
    return render_message(
        request, title, message, status, reason=reason, link_url=start_url, link_text="Go to the start page"
    )


@web.middleware
async def log_request(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Log the route's pattern and not the URL, which may contain a record id, a query or a sign-in code."""
    started_at, status = time.monotonic(), None
    try:
        response = await handler(request)
        status = response.status
        return response
    except web.HTTPException as redirect:
        status = redirect.status
        raise
    finally:
        resource = request.match_info.route.resource
        route = resource.canonical.removeprefix(get_url(request, "")) if resource else None
        if route != HEALTH_PATH:
            seconds = round(time.monotonic() - started_at, 3)
            log.info("request", method=request.method, route=route, status=status, seconds=seconds)
