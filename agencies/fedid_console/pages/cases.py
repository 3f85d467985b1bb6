"""The queue of reviews and cases, and the page of one case."""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import web

from fedid import FedidError, Reason
from fedid.case_rules import REPLYABLE_KINDS, requires_fraudulent_choice
from fedid.client.results import parse_findings
from fedid_console.comparison import build_comparison
from fedid_console.context import SETTINGS_KEY, get_user, redirect_to
from fedid_console.export_reader import ExportReader
from fedid_console.pages.forms import PAGE_SIZE, TextFields, build_page_urls, read_text_fields
from fedid_console.templating import render_page
from fedid_console.users import ConsoleUser
from fedid_console.wording.cases import KIND_DESCRIPTIONS, REPLY_LABELS
from fedid_console.wording.checks import describe_findings
from fedid_core.limits import MAX_NOTE_CHARACTERS

routes = web.RouteTableDef()

_EXPORT_READER_KEY = web.AppKey("export_reader", ExportReader)
_CASE_PATH = r"/cases/{number:\d{1,18}}"


async def open_export_index(app: web.Application) -> AsyncIterator[None]:
    settings = app[SETTINGS_KEY]
    app[_EXPORT_READER_KEY] = ExportReader(settings.export_paths, settings.table_options)
    yield


@routes.get("/cases")
async def show_queue(request: web.Request) -> web.Response:
    filters = TextFields(request.query.items())
    page = await asyncio.to_thread(
        get_user(request).client.list_cases_page,
        include_closed=filters["state"] in ("closed", "all"),
        closed_only=filters["state"] == "closed",
        kinds=[filters["kind"]] if filters["kind"] else [],
        query=filters["query"],
        newest_first=filters["order"] == "newest",
        page_size=PAGE_SIZE,
        page_token=filters["page"],
    )
    return render_page(
        request,
        "case_queue.html",
        page=page,
        filters=filters,
        kinds=[(kind, description.label) for kind, description in KIND_DESCRIPTIONS.items()],
        **build_page_urls(request, page.next_page_token),
    )


@routes.get("/cases/export-progress")
async def get_export_progress(request: web.Request) -> web.Response:
    get_user(request).require_method("GetCase")
    is_running = request.config_dict[_EXPORT_READER_KEY].is_loading
    return web.json_response(
        {"is_running": is_running, "fraction": 0, "text": "Reading the agency's export."}
    )


@routes.get(_CASE_PATH)
async def show_case(request: web.Request) -> web.Response:
    return await _render_case(request, TextFields([]))


async def _render_case(
    request: web.Request, fields: TextFields, error: FedidError | None = None
) -> web.Response:
    # The node checks the role here, before any row of the export is read.
    case = await asyncio.to_thread(get_user(request).client.get_case, int(request.match_info["number"]))
    reader: ExportReader = request.config_dict[_EXPORT_READER_KEY]
    comparison, export_error = None, None
    try:
        if case.ids and reader.has_exports and (rows_by_key := await reader.find_rows(case)) is not None:
            comparison = await asyncio.to_thread(build_comparison, case, rows_by_key)
    except FedidError as failure:
        export_error = failure
    return render_page(
        request,
        "case.html",
        status=400 if error else 200,
        case=case,
        comparison=comparison,
        has_exports=reader.has_exports,
        export_error=export_error,
        findings=describe_findings(parse_findings(case.check.findings)),
        requires_fraudulent_choice=requires_fraudulent_choice(case),
        replies=list(REPLY_LABELS.items()) if case.kind in REPLYABLE_KINDS else [],
        max_note_characters=MAX_NOTE_CHARACTERS,
        fields=fields,
        error=error,
    )


@routes.post(_CASE_PATH + "/{action:decide|reopen|reply}")
async def change_case(request: web.Request) -> web.Response:
    user, fields = get_user(request), await read_text_fields(request)
    number = int(request.match_info["number"])
    try:
        match request.match_info["action"]:
            case "decide":
                await _decide_case(user, number, fields)
            case "reopen":
                await asyncio.to_thread(user.client.reopen_case, number)
            case "reply":
                await asyncio.to_thread(user.client.reply_to_case, number, reply=fields["reply"])
    except FedidError as error:
        return await _render_case(request, fields, error)
    raise redirect_to(request, f"/cases/{number}")


async def _decide_case(user: ConsoleUser, number: int, fields: TextFields) -> None:
    if fields["decision"] not in ("cleared", "confirmed"):
        raise FedidError(Reason.FIELD_MISSING, "Choose whether to clear or to confirm the case.", "decision")
    is_confirmed = fields["decision"] == "confirmed"
    await asyncio.to_thread(
        user.client.close_case,
        number,
        decision="confirmed" if is_confirmed else "cleared",
        by=user.name,
        note=fields["note"].replace("\r\n", "\n"),
        fraudulent_ids=fields.get_all("fraudulent_ids") if is_confirmed else [],
        no_fraudulent_record=is_confirmed and bool(fields["no_fraudulent_record"]),
    )
