"""The node's cases: their indexes in memory, their erasure, and the cases that gallery events open.

Invariants:
- A case is closed only by an investigator, or by a Delete of one of its records. A Delete erases all of the
  case but its number and the fraud status of a surviving record.
- A scan opens no case for a pair that has an open one. Once that is closed, the pair gets another only if one
  of its records changes.
"""

import threading
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid.v1.authority_pb2 import Lead
from fedid_agency.fraud.case_files import CaseFiles
from fedid_agency.fraud.case_record import SCANNED_KINDS, CaseRecord, build_case_record, join_references
from fedid_agency.gallery.store import GalleryStore
from fedid_agency.gallery.tile_format import RecordMetadata
from fedid_core.storage.secret import RootSecret


@dataclass(frozen=True, repr=False)
class SuspectPair:
    kind: pb.CaseKind.ValueType
    records: tuple[RecordMetadata, RecordMetadata]
    strength: float


class CaseStore:
    """Thread-safe. The methods that erase cases or open them for records also read the gallery store, so
    their callers hold the lock of `GallerySynchronizer`, which is always acquired before `lock`.
    """

    def __init__(self, data_directory: Path, root_secret: RootSecret, store: GalleryStore) -> None:
        self.lock = threading.RLock()
        """Hold this across a read and the `save_records` that depends on it."""
        self._files, self._gallery_store = CaseFiles(data_directory, root_secret), store
        self._records: dict[int, CaseRecord] = {}
        self._numbers_by_record_key: dict[str, set[int]] = {}
        self._numbers_by_event: dict[tuple[int, str], int] = {}
        """By kind and deduplication key."""
        self._flagging_records: dict[int, CaseRecord] = {}
        """By number: the cases that set or remove a fraud flag."""
        self._last_purged_version = -1
        for record in self._files.read_records():
            self._index_record(record)
        self.purge_orphaned_cases()

    @property
    def last_scan(self) -> tuple[str, int]:
        return self._files.header.last_scan

    def _index_record(self, record: CaseRecord) -> None:
        number = record.case.number
        if previous := self._records.get(number):
            self._numbers_by_event.pop((previous.case.kind, previous.deduplication_key), None)
            self._flagging_records.pop(number, None)
            for key in previous.record_keys:
                self._numbers_by_record_key[key].discard(number)
                if not self._numbers_by_record_key[key]:
                    del self._numbers_by_record_key[key]
        self._records[number] = record
        if record.deduplication_key:
            self._numbers_by_event[record.case.kind, record.deduplication_key] = number
        if record.fraud_keys or record.unflagged_keys:
            self._flagging_records[number] = record
        for key in record.record_keys:
            self._numbers_by_record_key.setdefault(key, set()).add(number)

    def save_records(self, records: Sequence[CaseRecord]) -> list[pb.Case]:
        """Store `records` atomically, and number the new ones. A failed write changes nothing.

        This writes to the disk even if `records` is empty.
        """
        with self.lock:
            new_records = [record for record in records if not record.case.number]
            for number, record in enumerate(new_records, len(self._records) + 1):
                record.case.number, record.case.opened_at = number, int(time.time())
            self._files.write_records(records)
            for record in records:
                self._index_record(record)
        return [record.case for record in records]

    def get_record(self, case_number: int) -> CaseRecord:
        with self.lock:
            if record := self._records.get(case_number):
                return record
        message = f"There is no case {case_number}. `fedid cases list` shows the cases."
        raise FedidError(Reason.UNKNOWN_CASE, message, "number")

    def find_record(self, kind: pb.CaseKind.ValueType, deduplication_key: str) -> CaseRecord | None:
        with self.lock:
            return self._records.get(self._numbers_by_event.get((kind, deduplication_key), 0))

    def list_records(self) -> list[CaseRecord]:
        """Return every case, by number."""
        with self.lock:
            return list(self._records.values())

    def list_cases(self, include_closed: bool) -> list[pb.Case]:
        return [record.case for record in self.list_records() if include_closed or not record.case.closed]

    def _list_records_by_key(self, record_key: str) -> list[CaseRecord]:
        return [self._records[number] for number in sorted(self._numbers_by_record_key.get(record_key, ()))]

    def list_keys_with_cases(self) -> set[str]:
        """Return the keys of the records that an open or a confirmed case names."""
        decisions = (pb.CASE_DECISION_UNSPECIFIED, pb.CASE_DECISION_CONFIRMED)
        with self.lock:
            return {
                key
                for key, numbers in self._numbers_by_record_key.items()
                if any(self._records[number].case.decision in decisions for number in numbers)
            }

    def compute_fraud_flags(self) -> dict[str, bool]:
        """Return the flag that each record should have, for the records that a decision has affected."""
        with self.lock:
            records = list(self._flagging_records.values())
        return {key: False for record in records for key in record.unflagged_keys} | {
            key: True for record in records for key in record.fraud_keys
        }

    def mark_fraud_flags_applied(self) -> None:
        """Call this once the gallery has the flags of `compute_fraud_flags`."""
        with self.lock:
            if records := [record for record in self._flagging_records.values() if record.unflagged_keys]:
                self.save_records([replace(record, unflagged_keys=()) for record in records])

    def purge_orphaned_cases(self) -> None:
        """Erase the cases of deleted records.

        Call this whenever the gallery may have changed, before a deleted id can be enrolled again.
        """
        if (version := self._gallery_store.state.version) == self._last_purged_version:
            return
        with self.lock:
            self.erase_cases(
                key
                for key in self._numbers_by_record_key
                if key not in self._gallery_store.location_by_key
                and key not in self._files.header.retained_keys
                and any(record.gallery_version <= version for record in self._list_records_by_key(key))
            )
        self._last_purged_version = version

    def erase_cases(self, record_keys: Iterable[str]) -> None:
        """Erase each case that names one of `record_keys`, as `CaseRecord.erase_records` describes."""
        with self.lock:
            deleted_keys = set(record_keys)
            if numbers := {n for key in deleted_keys for n in self._numbers_by_record_key.get(key, ())}:
                self.save_records([self._records[number].erase_records(deleted_keys) for number in numbers])
            self._save_retained_keys(self._files.header.retained_keys)

    def retain_cases(self, record_keys: Iterable[str]) -> None:
        """Exempt these records' cases from purging. Call this before dropping records without a Delete."""
        with self.lock:
            self._save_retained_keys(self._files.header.retained_keys.union(record_keys))

    def _save_retained_keys(self, record_keys: Iterable[str]) -> None:
        retained_keys = frozenset(key for key in record_keys if key in self._numbers_by_record_key)
        if retained_keys != self._files.header.retained_keys:
            self._files.write_header(replace(self._files.header, retained_keys=retained_keys))

    def record_face_changes(
        self, kind: pb.CaseKind.ValueType, changes: Collection[tuple[RecordMetadata, str]]
    ) -> list[int]:
        """Return a case number per (record, deduplication key). A repeated pair reuses its case."""
        with self.lock:
            records = {
                (metadata.key, deduplication_key): next(
                    (
                        record
                        for record in self._list_records_by_key(metadata.key)
                        if (record.case.kind, record.deduplication_key) == (kind, deduplication_key)
                    ),
                    build_case_record(kind, [metadata], deduplication_key),
                )
                for metadata, deduplication_key in changes
            }
            self.save_records(list(records.values()))
        return [records[metadata.key, change_key].case.number for metadata, change_key in changes]

    def record_shared_numbers(self, claims: Iterable[tuple[RecordMetadata, RecordMetadata, str]]) -> None:
        """Open a case for each (holder, claimant, number's handle). Call this before committing the claimant.

        A pair gets no second case while it has an open one, nor for a number whose case was closed.
        """
        kind, next_version = pb.CASE_KIND_SHARED_DOCUMENT_NUMBER, self._gallery_store.state.version + 1
        new_records: dict[tuple[str, ...], CaseRecord] = {}
        with self.lock:
            for holder, claimant, number_handle in claims:
                record = build_case_record(kind, [holder, claimant], number_handle)
                if not any(
                    (existing.case.kind, existing.record_keys) == (kind, record.record_keys)
                    and (not existing.case.closed or existing.deduplication_key == number_handle)
                    for existing in self._list_records_by_key(claimant.key)
                ):
                    new_records.setdefault(record.record_keys, replace(record, gallery_version=next_version))
            if new_records:
                self.save_records(list(new_records.values()))

    def record_leads(self, leads: Collection[Lead]) -> None:
        """Open a case for each new lead. If its record changed during the match, the case names no id."""
        store, new_records = self._gallery_store, []
        with self.lock:
            for lead in leads:
                deduplication_key = f"{lead.receipt_id} {lead.token}"
                if not self.find_record(pb.CASE_KIND_LEAD, deduplication_key):
                    metadata = store.get_metadata(store.location_by_reference.get(lead.token))
                    case_lead = pb.Case.Lead(
                        caller=lead.caller, purpose=lead.purpose, mode=lead.mode, receipt_id=lead.receipt_id
                    )
                    new_records.append(
                        build_case_record(pb.CASE_KIND_LEAD, [metadata], deduplication_key, lead=case_lead)
                    )
            self.save_records(new_records)

    def record_scan(self, pairs: Iterable[SuspectPair], scan_checkpoint: tuple[str, int]) -> None:
        """Open or update a case for each of `pairs`. An open case whose pair is not among them stays open."""
        with self.lock:
            records = [record for record in self._records.values() if record.case.kind in SCANNED_KINDS]
            closed_pairs = {record.deduplication_key for record in records if record.case.closed}
            open_records = {record.record_keys: record for record in records if not record.case.closed}
            changed_records = []
            for pair in pairs:
                # A record that changed during the scan is left to the next one.
                references = self._gallery_store.location_by_reference
                if any(metadata.reference not in references for metadata in pair.records):
                    continue
                strength = round(pair.strength, 4)
                if record := open_records.get(tuple(sorted(metadata.key for metadata in pair.records))):
                    changed_records.append(record.replace_case_fields(kind=pair.kind, strength=strength))
                elif join_references(pair.records) not in closed_pairs:
                    changed_records.append(build_case_record(pair.kind, pair.records, strength=strength))
            self.save_records(changed_records)
            self._files.write_header(replace(self._files.header, last_scan=scan_checkpoint))
