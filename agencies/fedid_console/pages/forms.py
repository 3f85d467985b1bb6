"""Reads submitted forms, and builds the links between the pages of a list."""

import asyncio
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode

from aiohttp import web

from fedid import FedidError, Reason
from fedid_console.users import ConsoleUser
from fedid_core.limits import MAX_PHOTO_BYTES

PAGE_SIZE = 25


async def read_text_fields(request: web.Request) -> "TextFields":
    return TextFields(
        (name, value) for name, value in (await request.post()).items() if isinstance(value, str)
    )


class TextFields:
    """A form's text values. `fields[name]` is stripped of surrounding spaces, and is empty if absent."""

    def __init__(self, items: Iterable[tuple[str, str]]) -> None:
        self._items = list(items)

    def __getitem__(self, name: str) -> str:
        return next(iter(self.get_all(name)), "").strip()

    def get_all(self, name: str) -> list[str]:
        return [value for key, value in self._items if key == name]


async def read_image_field(request: web.Request, name: str) -> bytes:
    """Return the uploaded file's content, which is empty if the form has no such file."""
    field = (await request.post()).get(name)
    if not isinstance(field, web.FileField):
        return b""
    image = await asyncio.to_thread(field.file.read, MAX_PHOTO_BYTES + 1)
    if not image:
        raise FedidError(Reason.PHOTO_UNREADABLE, "The picture's file is empty.", name)
    if len(image) > MAX_PHOTO_BYTES:
        message = f"The picture is over {MAX_PHOTO_BYTES >> 20} MiB. Scale it down."
        raise FedidError(Reason.LIMIT_EXCEEDED, message, name)
    return image


async def list_agency_options(user: ConsoleUser) -> list[tuple[str, str]]:
    """Return a (value, label) pair for each agency, with the user's own last."""
    status = await asyncio.to_thread(user.client.status)
    names = sorted(
        (agency.name for agency in status.federation.agencies), key=lambda name: name == user.agency
    )
    return [(name, f"{name} (this agency)" if name == user.agency else name) for name in names]


def build_page_urls(request: web.Request, next_page_token: str) -> dict[str, Any]:
    """Return `first_url` and `next_url`, which keep the list's filters. Each is empty if it doesn't apply."""
    filters = {name: value for name, value in request.query.items() if name != "page"}
    return {
        "first_url": f"?{urlencode(filters)}" if request.query.get("page") else "",
        "next_url": f"?{urlencode(filters | {'page': next_page_token})}" if next_page_token else "",
    }
