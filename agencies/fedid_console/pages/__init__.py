"""The console's pages. Each module has the routes of one section."""

from aiohttp import web

from fedid_console.context import get_user, redirect_to
from fedid_console.navigation import list_sections
from fedid_console.pages import activity, cases, check, files
from fedid_console.template_helpers import register_template_helpers
from fedid_console.templating import TEMPLATES


def setup_pages(app: web.Application) -> None:
    register_template_helpers(TEMPLATES)
    app.router.add_get("/", redirect_to_first_section)
    for module in (check, cases, files, activity):
        app.add_routes(module.routes)
    app.cleanup_ctx.extend([cases.open_export_index, files.open_job_registry])


async def redirect_to_first_section(request: web.Request) -> web.Response:
    raise redirect_to(request, list_sections(get_user(request))[0].path)
