"""What a page's handler can obtain from its request: the settings, the user and the console's URLs."""

from aiohttp import web

from fedid_console.sessions import BrowserSession
from fedid_console.settings import ConsoleSettings
from fedid_console.users import ConsoleUser

SETTINGS_KEY = web.AppKey("settings", ConsoleSettings)
PATH_PREFIX_KEY = web.AppKey("path_prefix", str)
SESSION_KEY = web.RequestKey("session", BrowserSession)


def get_user(request: web.Request) -> ConsoleUser:
    return request[SESSION_KEY].user


def get_url(request: web.Request, path: str) -> str:
    """Return the URL of the page at `path`, such as "/cases"."""
    return request.config_dict[PATH_PREFIX_KEY] + path


def redirect_to(request: web.Request, path: str) -> web.HTTPSeeOther:
    return web.HTTPSeeOther(get_url(request, path))
