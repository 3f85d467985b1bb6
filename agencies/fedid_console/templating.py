"""Renders the templates, with autoescaping."""

from functools import partial

import jinja2
from aiohttp import web

from fedid_console.context import SESSION_KEY, get_url

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fedid_console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(request: web.Request, template: str, status: int = 200, **variables: object) -> web.Response:
    session = request.get(SESSION_KEY)
    html = TEMPLATES.get_template(template).render(
        user=session.user if session else None,
        csrf_token=session.csrf_token if session else "",
        url=partial(get_url, request),
        current_path=request.path.removeprefix(get_url(request, "")),
        **variables,
    )
    # Text from an export may contain lone surrogates, which UTF-8 can't encode.
    body = html.encode(errors="replace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")


def render_message(
    request: web.Request,
    title: str,
    message: str,
    status: int,
    *,
    reason: str = "",
    link_url: str = "",
    link_text: str = "",
) -> web.Response:
    variables = {"reason": reason, "link_url": link_url, "link_text": link_text}
    return render_page(request, "message.html", status, title=title, message=message, **variables)
