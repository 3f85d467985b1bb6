"""Deriving the statuses that a batch of enrollment rows writes."""

import os
from collections.abc import Sequence
from dataclasses import replace

from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid_agency.enrollment.batch import MAX_BATCH_ROWS, EnrollmentRow
from fedid_agency.federation.client import FederationClient
from fedid_agency.gallery.number_claims import assign_numbers, build_default_status
from fedid_agency.gallery.status_format import StoredStatus
from fedid_agency.gallery.store import GalleryStore
from fedid_core.status.entries import SUBJECT_ID_BYTES

_NOT_FOUND_MESSAGE = "No record has this id, so its status can't be changed. Enroll it with its details."


def plan_statuses(
    rows: Sequence[EnrollmentRow], store: GalleryStore, federation: FederationClient
) -> dict[str, StoredStatus]:
    """Return the statuses to write, by record key, and update the outcome of each row that changes one.

    The rows' outcomes must already account for their details and photos.
    """
    statuses = {}
    for row_index, row in enumerate(rows):
        is_new = row.outcome == pb.ENROLL_OUTCOME_CREATED
        if isinstance(row.outcome, FedidError) or not (is_new or row.status_update or row.has_new_face):
            continue
        # Ranks ascend with the gallery's version, and within a batch with the order of the rows.
        rank = (store.state.version + 1) * MAX_BATCH_ROWS + row_index
        old_status = None
        if location := store.location_by_key.get(row.key):
            status = old_status = store.statuses.get_status(location) or build_default_status(
                federation, row.key
            )
        elif is_new:
            status = _build_initial_status(row, store, federation, rank)
        else:
            row.outcome = FedidError(Reason.RECORD_NOT_FOUND, _NOT_FOUND_MESSAGE, "id")
            continue
        if row.has_new_face:
            status = replace(status, subject_id=os.urandom(SUBJECT_ID_BYTES))
        if update := row.status_update:
            status = replace(status, **update.fields)
            if update.numbers is not None:
                status = assign_numbers(federation, status, row.key, update.numbers, rank)
        if status != old_status:
            row.outcome = pb.ENROLL_OUTCOME_CREATED if is_new else pb.ENROLL_OUTCOME_UPDATED
            if not row.dry_run:
                statuses[row.key] = status
    return statuses


def _build_initial_status(
    row: EnrollmentRow, store: GalleryStore, federation: FederationClient, rank: int
) -> StoredStatus:
    handle, subject_id = federation.compute_own_handle(row.key), os.urandom(SUBJECT_ID_BYTES)
    if retained := store.retained_statuses.statuses_by_handle.get(handle):
        # The previous templates are lost, so the faces can't be compared.
        return replace(retained, subject_id=subject_id) if row.allow_face_change else retained
    return assign_numbers(federation, StoredStatus(handle, subject_id=subject_id), row.key, (), rank)
