"""Applies the statuses of rejected rows, so that a bad photo doesn't keep a dead person's record valid."""

from dataclasses import replace

from fedid import Client, EnrollOutcome, FedidError, Reason, item_error
from fedid.v1.common_pb2 import RECORD_STATUS_DECEASED
from fedid_ingest.bulk_upload import build_status_record
from fedid_ingest.tables import TableRow
from fedid_ingest.tables.duplicate_ids import try_normalize_record_id
from fedid_ingest.tables.fields.status_fields import StatusFields
from fedid_ingest.tables.status_words import select_most_severe


class RejectedRowStatuses:
    def __init__(self) -> None:
        self._updates_by_key: dict[str, tuple[str, StatusFields]] = {}

    def add_row(self, row: TableRow, error: FedidError) -> None:
        key = try_normalize_record_id(row.id)
        has_reliable_id = error.field != "id" or error.reason is Reason.ID_REPEATED
        if row.status_fields is None or not key or not has_reliable_id:
            return
        if error.reason is Reason.RECORD_NOT_FOUND:
            return
        status_fields = row.status_fields
        # Such a row may describe another person or an older document, so it must not revive the record.
        if error.reason in (Reason.FACE_CHANGED, Reason.ID_REPEATED):
            status_fields = status_fields.keep_invalidating_fields()
        if key in self._updates_by_key:
            status_fields = _merge_conflicting_rows(self._updates_by_key[key][1], status_fields)
        self._updates_by_key[key] = row.id, status_fields

    def send_updates(self, client: Client, dry_run: bool) -> int:
        """Return the number of records that changed. A rejected row's id need not be enrolled."""
        records = [build_status_record(*update) for update in self._updates_by_key.values() if update[1]]
        updated_count = 0
        for response in client.bulk_enroll(records, dry_run=dry_run) if records else ():
            if not response.HasField("error"):
                updated_count += response.outcome == EnrollOutcome.ENROLL_OUTCOME_UPDATED
            elif (error := item_error(response.error)).reason is not Reason.RECORD_NOT_FOUND:
                raise error
        return updated_count


def _merge_conflicting_rows(first: StatusFields, second: StatusFields) -> StatusFields:
    """Keep a death from either row. Keep other values only if both rows invalidate the record."""
    first, second = first.keep_invalidating_fields(), second.keep_invalidating_fields()
    status = select_most_severe([first.status, second.status])
    merged = StatusFields(date_of_death=first.date_of_death or second.date_of_death)
    if first and second:
        expires = max(first.expires or "", second.expires or "") or None
        return replace(merged, status=status, expires=expires)
    return replace(merged, status=status) if status == RECORD_STATUS_DECEASED else merged
