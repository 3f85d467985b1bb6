"""The Check page and the dispute form. static/check.js posts to the routes that return JSON."""

import asyncio
import base64
import json
from contextlib import suppress
from typing import Any

from aiohttp import web

from fedid import FedidError, Person, Reason, Result
from fedid.documents import parse_document
from fedid.serialization import serialize_result
from fedid_console.barcodes import read_license_barcode
from fedid_console.context import get_user
from fedid_console.pages.forms import TextFields, list_agency_options, read_image_field, read_text_fields
from fedid_console.templating import render_page
from fedid_console.users import ConsoleUser
from fedid_console.wording import checks as wording
from fedid_console.wording.cases import MODE_LABELS

routes = web.RouteTableDef()

COMPARISON_MODES = [(mode, MODE_LABELS[mode]) for mode in ("score", "face", "biographic")]
_LEAD_MODES = {mode: MODE_LABELS[mode] for mode in ("alias", "impostor")}


@routes.get("/check")
async def show_check_form(request: web.Request) -> web.Response:
    user = get_user(request)
    user.require_method("Verify")
    # The roles that may scan for duplicates are those that may use the lead modes.
    lead_modes = list(_LEAD_MODES.items()) if user.can_call("FindDuplicates") else []
    return render_page(
        request,
        "check.html",
        agencies=await list_agency_options(user),
        verify_modes=COMPARISON_MODES,
        search_modes=COMPARISON_MODES + lead_modes,
    )


@routes.post("/check/document")
async def read_document(request: web.Request) -> web.Response:
    """Return the text of a scanned document or of an uploaded licence, and a summary for the clerk."""
    get_user(request).require_method("Verify")
    text = (await read_text_fields(request))["document"]
    try:
        if image := await read_image_field(request, "document_image"):
            text = await asyncio.to_thread(read_license_barcode, image)
        document = parse_document(text)
    except FedidError as error:
        return web.json_response({"error": error.message})
    parts = (
        document.name or f"{document.given_name} {document.family_name}".strip(),
        document.date_of_birth and f"born {document.date_of_birth}",
        document.number and f"number {document.number}",
        document.expiry_date and f"valid until {document.expiry_date}",
    )
    summary = ", ".join(part for part in parts if part)
    return web.json_response({"text": text, "summary": f"Read from the document: {summary}."})


@routes.post("/check")
async def run_check(request: web.Request) -> web.Response:
    user, fields = get_user(request), await read_text_fields(request)
    try:
        result = await _send_check(user, fields, await read_image_field(request, "photo"))
    except FedidError as error:
        page = render_page(
            request, "check_error.html", advice=wording.advise_on_error(error), reason=error.reason.name
        )
        return web.json_response({"html": page.text, "has_result": False, "field": error.field})
    is_verify = fields["operation"] == "verify"
    answer = serialize_result(result, with_references=fields["operation"] == "identify")
    page = render_page(
        request,
        "check_result.html",
        result=result,
        is_verify=is_verify,
        advice=wording.advise_on_verify(result) if is_verify else wording.advise_on_search(result),
        findings=wording.describe_findings(result.findings),
        records=await _describe_references(user, result),
        receipt_base64=base64.b64encode(json.dumps(answer, indent=2).encode()).decode(),
    )
    return web.json_response({"html": page.text, "has_result": True, "field": ""})


async def _send_check(user: ConsoleUser, fields: TextFields, photo: bytes) -> Result:
    person = Person(
        name=fields["name"],
        date_of_birth=fields["date_of_birth"],
        address=fields["address"],
        document=fields["document"],
        photo=photo,
    )
    options: dict[str, Any] = {
        name: fields[name]
        for name in ("purpose", "mode", "consent_reference", "case_reference", "idempotency_key")
    }
    # A lead has no third outcome.
    options["review"] = bool(fields["review"]) and fields["mode"] not in _LEAD_MODES
    if fields["operation"] == "verify":
        if not (fields["id"] or fields["document_number"] or fields["document"]):
            message = "Type the document's number, or scan the document."
            raise FedidError(Reason.FIELD_MISSING, message, "document_number")
        return await asyncio.to_thread(
            user.client.verify,
            person,
            agency=fields["agency"],
            id=fields["id"],
            document_number=fields["document_number"],
            findings=bool(fields["findings"]),
            **options,
        )
    check = {"search": user.client.search, "identify": user.client.identify}.get(fields["operation"])
    if check is None:
        raise FedidError(
            Reason.FIELD_INVALID, "The operation must be verify, search or identify.", "operation"
        )
    agencies = [fields["agencies"]] if fields["agencies"] else []
    return await asyncio.to_thread(
        check, person, agencies=agencies, photos_only=bool(fields["photos_only"]), **options
    )


async def _describe_references(user: ConsoleUser, result: Result) -> list[str]:
    """Name each record of an Identify by its id, which only the agency that holds it can resolve."""
    references = [*result.references, *result.review_references]
    own_references = [reference for reference in references if reference.agency == user.agency]
    ids_by_token: dict[str, str] = {}
    if own_references:
        # The check was charged, so its result and receipt are shown even if this call fails.
        with suppress(FedidError):
            record_ids = await asyncio.to_thread(user.client.resolve, own_references)
            ids_by_token = dict(zip((item.token for item in own_references), record_ids, strict=True))
    return [
        (ids_by_token.get(reference.token) or f"A record at {reference.agency}")
        + " (a near miss)" * (reference in result.review_references)
        for reference in references
    ]


@routes.get("/check/dispute")
async def show_dispute_form(request: web.Request) -> web.Response:
    get_user(request).require_method("DisputeCheck")
    receipt_id = request.query.get("receipt_id", "")
    return render_page(
        request, "dispute.html", case=None, error=None, receipt_id=receipt_id, case_reference=""
    )


@routes.post("/check/dispute")
async def send_dispute(request: web.Request) -> web.Response:
    user, fields = get_user(request), await read_text_fields(request)
    user.require_method("DisputeCheck")
    values = {name: fields[name] for name in ("receipt_id", "case_reference")}
    try:
        case = await asyncio.to_thread(
            user.client.dispute_check, values["receipt_id"], case_reference=values["case_reference"]
        )
    except FedidError as error:
        return render_page(request, "dispute.html", status=400, case=None, error=error, **values)
    return render_page(request, "dispute.html", case=case)
