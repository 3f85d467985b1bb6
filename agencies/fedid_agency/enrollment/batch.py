"""Batches of enrollment rows, which are encoded and written together."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from fedid.errors import FedidError
from fedid.person_input import PersonInput
from fedid.v1 import agency_pb2 as pb
from fedid_agency.encoding import pool
from fedid_agency.encoding.pool import EncoderPool, EncodingResults
from fedid_agency.enrollment.status_update import StatusUpdate
from fedid_agency.gallery.tile_format import RecordMetadata
from fedid_core.slot_layout import LANE_COUNT
from fedid_models.encoding.templates import PersonEncoding

EnrollmentOutcome: TypeAlias = "pb.EnrollOutcome.ValueType | FedidError"

MAX_BATCH_ROWS = 4096
"""Rows that need no encoding make larger batches, so that one status table is rewritten for many changes."""
_MAX_BATCH_SECONDS = 10.0
"""After this long, a batch ends at `LANE_COUNT` rows of any kind."""


@dataclass(repr=False)
class EnrollmentRow:
    """One record of an enrollment, and its outcome."""

    id: str
    dry_run: bool
    allow_face_change: bool
    allow_photo_removal: bool
    key: str = ""
    """The normalized id. It is empty if the row is invalid."""
    metadata: RecordMetadata | None = None
    """None if the row changes at most its record's status."""
    status_update: StatusUpdate | None = None
    has_new_face: bool = False
    """True if the row replaces the record's face with one that is not known to be the same."""
    is_unchanged: bool = False
    encoding_results: dict[str, PersonEncoding | FedidError] = field(default_factory=dict)
    """By encoder digest."""
    reparsed_details: dict[str, PersonEncoding] = field(default_factory=dict)
    """By encoder digest, if the row is unchanged but its record has another parser version."""
    outcome: EnrollmentOutcome = pb.ENROLL_OUTCOME_UNCHANGED
    is_photo_removed: bool = False
    is_migrated: bool = False

    @property
    def should_write(self) -> bool:
        return not (self.dry_run or isinstance(self.outcome, FedidError))


class _EncodingQueue:
    """Rows that wait for one encoder. It holds only a few batches of photos in memory at a time."""

    def __init__(self, encoder_pool: EncoderPool) -> None:
        self._encoder_pool = encoder_pool
        self._pending_rows: list[tuple[EnrollmentRow, PersonInput]] = []
        self._running_batches: deque[tuple[list[EnrollmentRow], Callable[[], EncodingResults]]] = deque()

    def add_row(self, row: EnrollmentRow, person: PersonInput) -> None:
        self._pending_rows.append((row, person))
        if len(self._pending_rows) == pool.ENCODING_BATCH_SIZE:
            self.flush_rows(max_running_batches=self._encoder_pool.process_count)

    def flush_rows(self, max_running_batches: int = 0) -> None:
        if self._pending_rows:
            rows, people = zip(*self._pending_rows, strict=True)
            self._running_batches.append((list(rows), self._encoder_pool.submit_batch(people)))
            self._pending_rows = []
        while len(self._running_batches) > max_running_batches:
            finished_rows, wait_for_results = self._running_batches.popleft()
            for row, result in zip(finished_rows, wait_for_results(), strict=True):
                row.encoding_results[self._encoder_pool.encoder_digest] = result


class EnrollmentBatch:
    """Rows that will be written together."""

    def __init__(self) -> None:
        self.rows: list[EnrollmentRow] = []
        self.record_keys: set[str] = set()
        self.has_person = False
        self._encoded_row_count = 0
        self._created_at = time.monotonic()
        self._queues_by_digest: dict[str, _EncodingQueue] = {}

    def can_add_row(self, row: EnrollmentRow) -> bool:
        is_overdue = time.monotonic() - self._created_at > _MAX_BATCH_SECONDS
        return (
            row.key not in self.record_keys
            and self._encoded_row_count < LANE_COUNT
            and len(self.rows) < (LANE_COUNT if is_overdue else MAX_BATCH_ROWS)
        )

    def add_row(
        self, row: EnrollmentRow, person: PersonInput | None, encoder_pools: Sequence[EncoderPool]
    ) -> None:
        self.rows.append(row)
        if row.key:
            self.record_keys.add(row.key)
        if person:
            self.has_person = True
            self._encoded_row_count += bool(encoder_pools or row.reparsed_details)
            for encoder_pool in encoder_pools:
                self._queues_by_digest.setdefault(
                    encoder_pool.encoder_digest, _EncodingQueue(encoder_pool)
                ).add_row(row, person)

    def finish_encoding(self) -> None:
        for queue in self._queues_by_digest.values():
            queue.flush_rows()
