"""Guards and applies an export's removals: records that it lacks, and photos that its rows omit."""

from dataclasses import dataclass, field

from fedid import Client, FedidError, Reason
from fedid.identifiers import normalize_record_id
from fedid_core import limits
from fedid_ingest.tables import PersonTable, TableRow
from fedid_ingest.tables.duplicate_ids import try_normalize_record_id


@dataclass(frozen=True)
class SyncSummary:
    deleted_ids: list[str] = field(default_factory=list)
    """The ids that were deleted or, in a dry run, would be."""
    retained_ids: list[str] = field(default_factory=list)
    """The absent ids that an open or confirmed case refers to. Deleting one would erase its case."""
    warning: str = ""
    """Why absent records were not deleted, or empty if all were."""


def check_photo_removals(client: Client, table: PersonTable, confirmed_count: int) -> int:
    """Return the number of enrolled photos that the rows lack. Raises if it exceeds `confirmed_count`.

    A table with status columns needs no photos. Unless some removals are confirmed, its records keep theirs.
    """
    if not table.has_rows_without_photo:
        return 0
    keys_with_photo = {normalize_record_id(record.id) for record in client.list_records() if record.has_photo}
    if not keys_with_photo:
        return 0
    removal_count = sum(
        not (row.photo_path or row.error) and try_normalize_record_id(row.id) in keys_with_photo
        for row in table
    )
    if removal_count > confirmed_count and (confirmed_count or not table.header.has_status_columns):
        cause = "its photo cell is empty" if "photo" in table.header.columns else "no photo column is used"
        raise FedidError(
            Reason.REMOVALS_UNCONFIRMED,
            f"This export would erase {removal_count:,} of the {len(keys_with_photo):,} enrolled photos, so "
            f"nothing was changed. A row erases its record's photo if {cause}. Export it with the photos or, "
            f"if they should all be erased, add --confirm-photo-removals {removal_count}.",
            "photo",
        )
    return removal_count


class ExportSync:
    """Deletes the enrolled records that are absent from a table, unless the table may be incomplete."""

    def __init__(self, client: Client, table: PersonTable, confirmed_count: int) -> None:
        """Raises before any write if too many records are absent, as they would be from a truncated file."""
        self._client, self._table = client, table
        ids_by_key = {normalize_record_id(record.id): record.id for record in client.list_records()}
        self._enrolled_keys = set(ids_by_key)
        for record_id in table.iter_ids():
            ids_by_key.pop(try_normalize_record_id(record_id) or "", None)
        self._absent_ids = list(ids_by_key.values())
        # Rejected rows without a reliable id. Any of them may belong to a record that seems absent.
        self._unattributed_row_numbers: list[int] = []
        self._is_truncated = False
        absent_count, enrolled_count = len(self._absent_ids), len(self._enrolled_keys)
        # A count below `confirmed_count` is accepted, so that the same command resumes an interrupted sync.
        if (
            absent_count > limits.MAX_SYNC_REMOVAL_FRACTION * enrolled_count
            and absent_count > confirmed_count
        ):
            raise FedidError(
                Reason.REMOVALS_UNCONFIRMED,
                f"This export lacks {absent_count:,} of the {enrolled_count:,} enrolled records, so nothing "
                "was changed. Check that it is complete. If they should all be deleted, add "
                f"--confirm-removals {absent_count}.",
            )

    def record_rejected_row(self, row: TableRow, error: FedidError) -> None:
        may_be_partial = bool(row.error) or error.reason is Reason.PHOTO_UNREADABLE
        self._is_truncated |= may_be_partial and self._table.is_unterminated_row(row)
        is_id_unreliable = not self._table.header.is_row_aligned(row.cells) or error.field == "id"
        if (
            is_id_unreliable
            and error.reason is not Reason.ID_REPEATED
            and try_normalize_record_id(row.id) not in self._enrolled_keys
        ):
            self._unattributed_row_numbers.append(row.number)

    def delete_absent_records(self, dry_run: bool) -> SyncSummary:
        """Call after enrolling the table, and after `record_rejected_row` for each rejected row."""
        if not self._absent_ids:
            return SyncSummary()
        if cause := self._find_blocking_cause():
            return SyncSummary(
                warning=f"The file lacks {len(self._absent_ids):,} records, but none was deleted: {cause}"
            )
        # List the records again, because a case may have been opened during the enrollment.
        ids_with_cases = {record.id for record in self._client.list_records() if record.has_case}
        retained_ids = [record_id for record_id in self._absent_ids if record_id in ids_with_cases]
        deleted_ids = [record_id for record_id in self._absent_ids if record_id not in ids_with_cases]
        if not dry_run:
            for start in range(0, len(deleted_ids), limits.MAX_DELETE_IDS):
                self._client.delete(deleted_ids[start : start + limits.MAX_DELETE_IDS])
        if not retained_ids:
            return SyncSummary(deleted_ids)
        warning = (
            f"{len(retained_ids):,} records that the file lacks were kept, because an open or "
            "confirmed case names them. `fedid delete ID` erases a record with its cases. Once its cases "
            "are closed as cleared, the next sync deletes it."
        )
        return SyncSummary(deleted_ids, retained_ids, warning)

    def _find_blocking_cause(self) -> str:
        if self._table.snapshot.is_source_modified():
            return "it was modified during the sync, so it may have been incomplete. Sync again."
        if self._is_truncated:
            return "it ends in the middle of a row, so it may be truncated. Export it again."
        if self._unattributed_row_numbers:
            return (
                f"row {self._unattributed_row_numbers[0]} has no usable id, and may be one of them. "
                "Correct it in the export, and sync again."
            )
        return ""
