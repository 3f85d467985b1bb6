"""The Files page, and the page of one upload."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, Literal, cast
from urllib.parse import quote

from aiohttp import web

from fedid import FedidError, ModeName, Reason
from fedid_console.context import get_url, get_user, redirect_to
from fedid_console.files.job import FileJob, FileJobOptions
from fedid_console.files.registry import RETENTION_SECONDS, FileJobRegistry
from fedid_console.files.storage import UploadDirectory, delete_abandoned_uploads, translate_storage_errors
from fedid_console.files.upload import receive_files
from fedid_console.pages.check import COMPARISON_MODES
from fedid_console.pages.forms import TextFields, list_agency_options, read_text_fields
from fedid_console.security import allow_large_upload
from fedid_console.templating import render_page
from fedid_console.wording.files import COUNT_LABELS
from fedid_ingest.tables import TableOptions
from fedid_ingest.tables.options import DEFAULT_ENCODING

routes = web.RouteTableDef()

REGISTRY_KEY = web.AppKey("file_job_registry", FileJobRegistry)
_METHODS_BY_ACTION = {"enroll": "BulkEnroll", "reconcile": "Reconcile"}
_DATE_ORDERS = {
    "": "Detect it",
    "dmy": "dmy: day, month, year",
    "mdy": "mdy: month, day, year",
    "ymd": "ymd: year, month, day",
    "ydm": "ydm: year, day, month",
    "swapped": "swapped: a spreadsheet swapped them",
}


async def open_job_registry(app: web.Application) -> AsyncIterator[None]:
    await asyncio.to_thread(delete_abandoned_uploads)
    registry = app[REGISTRY_KEY] = FileJobRegistry()
    sweeper = asyncio.create_task(registry.run_sweeper())
    yield
    sweeper.cancel()
    await registry.delete_all_jobs()


def _get_registry(request: web.Request) -> FileJobRegistry:
    return request.config_dict[REGISTRY_KEY]


def _get_job(request: web.Request) -> FileJob:
    user = get_user(request)
    for job in _get_registry(request).list_jobs(user.name):
        if job.id == request.match_info["job_id"]:
            user.require_method(_METHODS_BY_ACTION[job.action])
            return job
    raise web.HTTPNotFound


@routes.get("/files")
async def show_files(request: web.Request) -> web.Response:
    user = get_user(request)
    user.require_method("Reconcile")
    return render_page(request, "files.html", jobs=_get_registry(request).list_jobs(user.name))


@routes.post("/files/{action:enroll|reconcile}")
@allow_large_upload
async def upload_export(request: web.Request) -> web.Response:
    user, registry = get_user(request), _get_registry(request)
    action: Literal["enroll", "reconcile"] = (
        "enroll" if request.match_info["action"] == "enroll" else "reconcile"
    )
    user.require_method(_METHODS_BY_ACTION[action])
    registry.require_capacity(user.name)
    with translate_storage_errors():
        directory = UploadDirectory()
        try:
            file_name = await receive_files(request, directory)
            await asyncio.to_thread(directory.finish_upload)
        except BaseException:
            directory.delete_all()
            raise
    job = FileJob(user.name, action, file_name, directory)
    registry.add_job(job)
    job.start_dry_run(user.client, FileJobOptions())
    return web.json_response({"url": get_url(request, f"/files/jobs/{job.id}")})


@routes.get("/files/jobs/{job_id}")
async def show_job(request: web.Request) -> web.Response:
    job = _get_job(request)
    has_options = not (job.is_running or job.is_finished)
    agencies = [(job.options.verify_at, job.options.verify_at)] if job.options.verify_at else []
    if has_options and job.action == "reconcile":
        with suppress(FedidError):  # The page must still show why the job failed, and its partial results.
            agencies = await list_agency_options(get_user(request))
    return render_page(
        request,
        "file_job.html",
        job=job,
        # The job's thread may change the report while the template is rendered.
        report=replace(job.report),
        progress=_describe_progress(job),
        count_labels=COUNT_LABELS,
        agencies=[(name, f"Verify each row at {label}") for name, label in agencies],
        modes=COMPARISON_MODES,
        date_orders=list(_DATE_ORDERS.items()),
        default_encoding=DEFAULT_ENCODING,
        expires_at=job.updated_at + RETENTION_SECONDS,
    )


def _describe_progress(job: FileJob) -> dict[str, object]:
    done_count, row_count = job.report.done_count, job.report.row_count
    return {
        "is_running": job.is_running,
        "fraction": done_count / (row_count or 1),
        "text": f"{done_count:,} of {row_count:,} rows" if row_count else "Reading the file.",
    }


@routes.get("/files/jobs/{job_id}/progress")
async def get_progress(request: web.Request) -> web.Response:
    return web.json_response(_describe_progress(_get_job(request)))


@routes.post("/files/jobs/{job_id}/{command:dry-run|run|stop|delete}")
async def control_job(request: web.Request) -> web.Response:
    fields = await read_text_fields(request)
    job, client = _get_job(request), get_user(request).client
    # A form from an earlier run, as after a double click or in another tab, only reloads the page.
    is_current = fields["report_id"] == job.report.id
    match request.match_info["command"]:
        case "dry-run" if is_current and not (job.is_running or job.is_finished):
            job.start_dry_run(client, _parse_options(fields))
        case "run" if is_current and job.can_start_run:
            if job.report.has_removals and not fields["confirm_removals"]:
                raise FedidError(Reason.REMOVALS_UNCONFIRMED, "Confirm the removals that the dry run found.")
            job.start_run(client)
        case "stop":
            job.request_stop()
        case "delete" if not job.is_running:
            await _get_registry(request).delete_job(job)
            raise redirect_to(request, "/files")
    raise redirect_to(request, f"/files/jobs/{job.id}")


def _parse_options(fields: TextFields) -> FileJobOptions:
    mode = fields["mode"] or "score"
    if fields["date_order"] not in _DATE_ORDERS or mode not in dict(COMPARISON_MODES):
        raise FedidError(Reason.FIELD_INVALID, "date_order or mode is not one of the form's choices.")
    table_options = TableOptions(
        mappings=_split_mappings(fields["mappings"]),
        status_mappings=_split_mappings(fields["status_mappings"]),
        status_only=bool(fields["status_only"]),
        date_order=cast(Any, fields["date_order"] or None),
        encoding=fields["encoding"] or DEFAULT_ENCODING,
        sheet=fields["sheet"] or None,
        time_zone=fields["time_zone"] or None,
    )
    return FileJobOptions(
        table_options,
        sync=bool(fields["sync"]),
        verify_at=fields["verify_at"],
        purpose=fields["purpose"],
        mode=cast(ModeName, mode),
        consent_reference=fields["consent_reference"],
        review=bool(fields["review"]),
        findings=bool(fields["findings"]),
        photos_only=bool(fields["photos_only"]),
    )


def _split_mappings(text: str) -> list[str]:
    """Return the lines of `text`, without the shell quotes of a mapping that was copied from a message."""
    lines = (line.strip() for line in text.splitlines())
    return [line[1:-1] if line[0] == line[-1] == "'" else line for line in lines if line]


@routes.get("/files/jobs/{job_id}/{download:results|rejects}.csv")
async def download_file(request: web.Request) -> web.FileResponse:
    job, download = _get_job(request), request.match_info["download"]
    if job.is_running or not (path := job.report.paths_by_download.get(download)):
        raise web.HTTPNotFound
    file_name = quote(f"{PurePosixPath(job.file_name).stem}.{download}.csv", safe="")
    return web.FileResponse(
        path, headers={"Content-Disposition": f"attachment; filename*=UTF-8''{file_name}"}
    )
