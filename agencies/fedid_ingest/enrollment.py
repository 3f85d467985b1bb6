"""Enrolls the rows of a table, and optionally deletes the records that the table lacks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from fedid import Client, EnrollOutcome, FedidError, Reason, Record, item_error
from fedid.v1.agency_pb2 import BulkEnrollResponse
from fedid_ingest.bulk_upload import RowCallback, build_record, build_status_record, send_rows
from fedid_ingest.rejects import RejectsSummary, RejectsWriter
from fedid_ingest.status_updates import RejectedRowStatuses
from fedid_ingest.sync import ExportSync, SyncSummary, check_photo_removals
from fedid_ingest.tables import PersonTable, TableOptions, TableRow
from fedid_ingest.tables.columns.record_headings import ENROLLMENT_FIELDS

_RowResult: TypeAlias = BulkEnrollResponse | FedidError


@dataclass(frozen=True)
class EnrollJobOptions:
    sync: bool = False
    """Also delete the enrolled records that the table lacks."""
    confirmed_removal_count: int = 0
    """The number of records that a sync may delete even if it exceeds `MAX_SYNC_REMOVAL_FRACTION`."""
    confirmed_photo_removal_count: int = 0
    """The number of enrolled photos that rows without a photo may erase."""
    dry_run: bool = False
    allow_face_change: bool = False


@dataclass(frozen=True)
class EnrollmentSummary:
    outcome_counts: dict[str, int]
    """Accepted rows by outcome: created, updated, unchanged, photo_removed and, if nonzero, migrated."""
    photo_removed_ids: list[str]
    rejects: RejectsSummary
    sync: SyncSummary | None
    dry_run: bool
    rejected_status_count: int
    """The number of records whose status fields changed although their row was rejected."""
    retained_photo_count: int
    """The number of records that keep a photo that their row lacks."""

    @property
    def notices(self) -> list[str]:
        """What the user should know besides the counts."""
        notices = []
        if self.rejected_status_count:
            notices.append(
                f"The status, dates or document numbers of {self.rejected_status_count:,} records "
                f"{'would be' if self.dry_run else 'were'} changed, although their rows were rejected."
            )
        if self.retained_photo_count:
            notices.append(
                f"{self.retained_photo_count:,} rows have no photo, and their records keep theirs. To erase "
                f"those photos, add --confirm-photo-removals {self.retained_photo_count}."
            )
        return notices

    @property
    def is_complete(self) -> bool:
        """False if a row was rejected, or if a sync left an absent record enrolled."""
        return not (self.rejects.row_count or (self.sync and self.sync.warning))


def open_enrollment_table(path: Path, options: TableOptions) -> PersonTable:
    """Open a table for `enroll_table`, with its status, date and document number columns."""
    return PersonTable(path, options, record_fields=ENROLLMENT_FIELDS)


def enroll_table(
    client: Client,
    table: PersonTable,
    options: EnrollJobOptions,
    *,
    rejects_path: Path | None = None,
    on_row: RowCallback | None = None,
) -> EnrollmentSummary:
    """Enroll the valid rows, and write the others to a rejects file. Call `on_row` after each row.

    Raises REMOVALS_UNCONFIRMED before any write if `options` does not confirm what the table would erase.
    """
    if options.sync and table.is_rejects_file:
        raise FedidError(Reason.FIELD_INVALID, "A rejects file is only part of an export. Leave out --sync.")
    sync = ExportSync(client, table, options.confirmed_removal_count) if options.sync else None
    missing_photo_count = check_photo_removals(client, table, options.confirmed_photo_removal_count)
    removes_photos = 0 < missing_photo_count <= options.confirmed_photo_removal_count
    rejected_statuses = RejectedRowStatuses()

    def send_records(records: Iterable[Record]) -> Iterator[_RowResult]:
        for response in client.bulk_enroll(
            records,
            dry_run=options.dry_run,
            allow_face_change=options.allow_face_change,
            allow_photo_removal=removes_photos,
        ):
            yield item_error(response.error) if response.HasField("error") else response

    outcome_counts = {"created": 0, "updated": 0, "unchanged": 0, "photo_removed": 0}
    photo_removed_ids = []
    prepare_row = _prepare_status_row if table.header.is_status_only else build_record
    results: Iterator[tuple[TableRow, _RowResult]] = send_rows(table, prepare_row, send_records)
    with RejectsWriter(table, rejects_path) as rejects:
        for row, result in results:
            if isinstance(result, FedidError):
                rejects.add_row(row, result)
                rejected_statuses.add_row(row, result)
                if sync:
                    sync.record_rejected_row(row, result)
            else:
                outcome = _get_outcome_name(result)
                outcome_counts[outcome] = outcome_counts.get(outcome, 0) + 1
                if result.photo_removed:
                    photo_removed_ids.append(row.id)
            if on_row:
                on_row(row, result if isinstance(result, FedidError) else None)
    rejected_status_count = rejected_statuses.send_updates(client, options.dry_run)
    sync_summary = sync.delete_absent_records(options.dry_run) if sync else None
    return EnrollmentSummary(
        outcome_counts,
        photo_removed_ids,
        rejects.summary,
        sync_summary,
        options.dry_run,
        rejected_status_count,
        retained_photo_count=0 if removes_photos else missing_photo_count,
    )


def _prepare_status_row(row: TableRow) -> Record | _RowResult:
    if row.error:
        return row.error
    if not row.status_fields:
        return BulkEnrollResponse(outcome=EnrollOutcome.ENROLL_OUTCOME_UNCHANGED)
    return build_status_record(row.id, row.status_fields)


def _get_outcome_name(response: BulkEnrollResponse) -> str:
    if response.photo_removed:
        return "photo_removed"
    if response.migrated:
        return "migrated"
    return EnrollOutcome.Name(response.outcome).removeprefix("ENROLL_OUTCOME_").lower()
