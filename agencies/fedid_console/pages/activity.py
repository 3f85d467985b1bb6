"""The Activity page: the federation's health, the use of the quota, and the node's log."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from aiohttp import web

from fedid import FedidError
from fedid.v1.agency_pb2 import ListActivityResponse
from fedid_console.context import get_user
from fedid_console.pages.forms import PAGE_SIZE, TextFields, build_page_urls
from fedid_console.templating import render_page
from fedid_console.usage_chart import build_usage_chart
from fedid_console.users import ConsoleUser
from fedid_console.wording.activity import ACTION_LABELS

routes = web.RouteTableDef()

_T = TypeVar("_T")


@routes.get("/activity")
async def show_activity(request: web.Request) -> web.Response:
    user, filters = get_user(request), TextFields(request.query.items())
    # Either part is shown without the other, because this page is where an outage is diagnosed.
    (status, status_error), (log, log_error) = await asyncio.gather(
        _catch_error(asyncio.to_thread(user.client.status)), _catch_error(_read_log(user, filters))
    )
    agencies = status.federation.agencies if status else []
    own_agency = next((agency for agency in agencies if agency.name == user.agency), None)
    quota = own_agency.checks_quota if own_agency else 0
    return render_page(
        request,
        "activity.html",
        federation=status.federation if status else None,
        status_error=status_error,
        own_agency=own_agency,
        log=log,
        log_error=log_error,
        chart=build_usage_chart(log.daily_counts, quota) if log else None,
        quota=quota,
        filters=filters,
        action_labels=ACTION_LABELS,
        **build_page_urls(request, log.next_page_token if log else ""),
    )


async def _read_log(user: ConsoleUser, filters: TextFields) -> ListActivityResponse | None:
    if not user.can_call("ListActivity"):
        return None
    return await asyncio.to_thread(
        user.client.list_activity_page,
        actor=filters["actor"],
        method=filters["method"],
        receipt_id=filters["receipt_id"],
        page_size=PAGE_SIZE,
        page_token=filters["page"],
    )


async def _catch_error(call: Awaitable[_T]) -> tuple[_T | None, FedidError | None]:
    try:
        return await call, None
    except FedidError as error:
        return None, error
