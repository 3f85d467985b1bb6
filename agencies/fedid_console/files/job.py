"""One upload's job: a dry run, which may be repeated with other options, and then the real run."""

import csv
import sys
import threading
import time
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from fedid import Client, FedidError, ModeName, Reason
from fedid_console.files.storage import UploadDirectory, translate_storage_errors
from fedid_core.monitoring.logs import log
from fedid_ingest import enrollment, reconciliation
from fedid_ingest.bulk_upload import build_record
from fedid_ingest.rejects import RejectsWriter
from fedid_ingest.sync import check_photo_removals
from fedid_ingest.tables import PersonTable, TableOptions, TableRow
from fedid_ingest.tables.cells import escape_formula

_MAX_LISTED_ROW_ERRORS = 10


@dataclass(frozen=True)
class FileJobOptions:
    table: TableOptions = field(default_factory=TableOptions)
    # For an enrollment.
    sync: bool = False
    # For a reconciliation. Without `verify_at`, each row is a Search of the other agencies.
    verify_at: str = ""
    purpose: str = "kyc"
    mode: ModeName = "score"
    consent_reference: str = ""
    review: bool = True
    findings: bool = True
    photos_only: bool = False


@dataclass(repr=False)
class FileRunReport:
    """The progress and the result of one run. The job's thread writes it, and pages read it."""

    is_dry_run: bool
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    state: Literal["running", "succeeded", "failed", "stopped"] = "running"
    error: FedidError | None = None
    row_count: int = 0
    done_count: int = 0
    used_headings: list[tuple[str, str]] = field(default_factory=list)
    unused_headings: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    row_errors: list[tuple[int, FedidError]] = field(default_factory=list)
    """The numbers and the errors of the first rejected rows."""
    paths_by_download: dict[str, Path] = field(default_factory=dict)
    removal_count: int = 0
    photo_removal_count: int = 0

    @property
    def has_removals(self) -> bool:
        return bool(self.counts.get("deleted") or self.photo_removal_count)


class _JobStoppedError(Exception):
    pass


class FileJob:
    def __init__(
        self, owner: str, action: Literal["enroll", "reconcile"], file_name: str, directory: UploadDirectory
    ) -> None:
        self.id, self.owner, self.action, self.file_name = uuid.uuid4().hex, owner, action, file_name
        self.directory, self.options = directory, FileJobOptions()
        self.created_at = self.updated_at = time.time()
        self.report = self._dry_run_report = FileRunReport(is_dry_run=True)
        self._stop_event = threading.Event()

    @property
    def is_running(self) -> bool:
        return self.report.state == "running"

    @property
    def is_finished(self) -> bool:
        return self.report.state == "succeeded" and not self.report.is_dry_run

    @property
    def can_start_run(self) -> bool:
        """True after a complete dry run, and after a real run that can be resumed."""
        return self._dry_run_report.state == "succeeded" and not (self.is_running or self.is_finished)

    def start_dry_run(self, client: Client, options: FileJobOptions) -> None:
        self.options, self._dry_run_report = options, FileRunReport(is_dry_run=True)
        self._start_thread(client, self._dry_run_report)

    def start_run(self, client: Client) -> None:
        """Run with the options of the last dry run, and confirm the removals that it reported."""
        self._start_thread(client, FileRunReport(is_dry_run=False))

    def request_stop(self) -> None:
        self._stop_event.set()

    def _start_thread(self, client: Client, report: FileRunReport) -> None:
        self._stop_event.clear()
        self.report = report
        threading.Thread(target=self._execute_run, args=(client, report), daemon=True).start()

    def _execute_run(self, client: Client, report: FileRunReport) -> None:
        state: Literal["succeeded", "failed", "stopped"] = "failed"
        try:
            with translate_storage_errors():
                rejects_path = self.directory.path / "rejects.csv"
                rejects_path.unlink(missing_ok=True)
                process_table = self._enroll_table if self.action == "enroll" else self._reconcile_table
                process_table(client, self._open_table(report), report, rejects_path)
                if rejects_path.exists():
                    report.paths_by_download["rejects"] = rejects_path
                if not report.is_dry_run:
                    self.directory.delete_inputs()
            state = "succeeded"
        except _JobStoppedError:
            state = "stopped"
        except FedidError as error:
            # A copy has no traceback, whose frames would keep the table's rows in memory.
            report.error = FedidError(error.reason, self._hide_paths(error.message))
        except Exception as error:
            log.error("file_job_failed", type=type(error).__name__)
            report.error = FedidError(Reason.INTERNAL, "The job failed unexpectedly. Tell your operator.")
        self.updated_at = time.time()
        report.state = state

    def _hide_paths(self, message: str) -> str:
        export_path = self.directory.export_path
        message = message.replace(str(export_path), export_path.name)
        return message.replace(export_path.name, self.file_name) if export_path.suffix else message

    def _open_table(self, report: FileRunReport) -> PersonTable:
        path, options = self.directory.export_path, self.options
        table_options = replace(options.table, photo_directory=self.directory.photo_directory)
        if self.action == "enroll":
            table = enrollment.open_enrollment_table(path, table_options)
        else:
            table = reconciliation.open_reconcile_table(
                path, table_options, mode=options.mode, verify_at=options.verify_at
            )
        report.used_headings, report.unused_headings = (
            table.list_used_headings(),
            table.list_unused_headings(),
        )
        report.row_count = len(table)
        if table.skipped_row_numbers:
            count = len(table.skipped_row_numbers)
            report.notices.append(f"Rows skipped as totals, footers, tags or repeated headers: {count:,}.")
        return table

    def _record_row(self, row: TableRow, error: FedidError | None) -> None:
        if self._stop_event.is_set():
            raise _JobStoppedError
        self.report.done_count += 1
        if error and len(self.report.row_errors) < _MAX_LISTED_ROW_ERRORS:
            self.report.row_errors.append((row.number, FedidError(error.reason, error.message)))

    def _enroll_table(
        self, client: Client, table: PersonTable, report: FileRunReport, rejects_path: Path
    ) -> None:
        # A table with status columns keeps the photos that it lacks, unless their removal is confirmed.
        if report.is_dry_run and not table.header.has_status_columns:
            report.photo_removal_count = check_photo_removals(client, table, sys.maxsize)
        options = enrollment.EnrollJobOptions(
            sync=self.options.sync,
            dry_run=report.is_dry_run,
            confirmed_removal_count=sys.maxsize if report.is_dry_run else self._dry_run_report.removal_count,
            confirmed_photo_removal_count=self._dry_run_report.photo_removal_count,
        )
        results_path = self.directory.path / "results.csv"
        with results_path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["row", "id", "result", "reason"])

            def write_result(row: TableRow, error: FedidError | None) -> None:
                self._record_row(row, error)
                result = ["rejected", error.reason.name] if error else ["accepted", ""]
                writer.writerow([row.number, escape_formula(row.id), *result])

            summary = enrollment.enroll_table(
                client, table, options, rejects_path=rejects_path, on_row=write_result
            )
            for record_id in summary.sync.deleted_ids if summary.sync else ():
                writer.writerow(
                    ["", escape_formula(record_id), "to_delete" if report.is_dry_run else "deleted", ""]
                )
        report.paths_by_download["results"] = results_path
        report.counts = dict(summary.outcome_counts)
        report.notices += summary.notices
        if sync := summary.sync:
            report.counts["deleted"] = len(sync.deleted_ids)
            report.removal_count = len(sync.deleted_ids) + len(sync.retained_ids)
            report.notices += [sync.warning] if sync.warning else []
        report.counts["rejected"] = summary.rejects.row_count

    def _reconcile_table(
        self, client: Client, table: PersonTable, report: FileRunReport, rejects_path: Path
    ) -> None:
        if report.is_dry_run:
            self._validate_rows(table, report, rejects_path)
            return
        options = reconciliation.build_job_options(
            client,
            purpose=self.options.purpose,
            mode=self.options.mode,
            photos_only=self.options.photos_only and not self.options.verify_at,
            consent_reference=self.options.consent_reference,
            review=self.options.review,
            verify_at=self.options.verify_at,
            findings=self.options.findings and bool(self.options.verify_at),
        )
        results_path = self.directory.path / "results.csv"
        try:
            summary = reconciliation.reconcile_table(
                client, table, options, results_path, rejects_path=rejects_path, on_row=self._record_row
            )
        finally:
            # The rows of an interrupted run were charged too, and their receipts can't be fetched again.
            if report.done_count:
                report.paths_by_download["results"] = results_path
        report.counts = summary.outcome_counts | {"rejected": summary.rejects.row_count}

    def _validate_rows(self, table: PersonTable, report: FileRunReport, rejects_path: Path) -> None:
        """A check has no dry run at the node, so this finds only the rows that can't be sent."""
        with RejectsWriter(table, rejects_path) as rejects:
            for row in table:
                record = build_record(row)
                if error := record if isinstance(record, FedidError) else None:
                    rejects.add_row(row, error)
                self._record_row(row, error)
        rejected_count = rejects.summary.row_count
        report.counts = {"ready": report.done_count - rejected_count, "rejected": rejected_count}
