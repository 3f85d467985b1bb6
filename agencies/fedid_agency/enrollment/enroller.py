"""Enrolling the agency's own records."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, count

from fedid import identifiers, person_parser
from fedid.errors import FedidError, Reason
from fedid.person_input import PARSER_VERSION, PersonInput
from fedid.v1 import agency_pb2 as pb
from fedid_agency import validation
from fedid_agency.encoding.pool import EncoderPool
from fedid_agency.enrollment.batch import EnrollmentBatch, EnrollmentRow
from fedid_agency.enrollment.reparsing import has_same_details, needs_encryption, reparse_record
from fedid_agency.enrollment.status_planning import plan_statuses
from fedid_agency.enrollment.status_update import parse_status_update
from fedid_agency.federation.client import FederationClient
from fedid_agency.fraud.case_store import CaseStore
from fedid_agency.gallery.recovery_tracker import RecoveryTracker
from fedid_agency.gallery.status_format import StoredStatus
from fedid_agency.gallery.store import GalleryStore
from fedid_agency.gallery.synchronizer import GallerySynchronizer
from fedid_agency.gallery.tile_format import LaneLocation, RecordMetadata, StoredRecord
from fedid_agency.gallery.writer import GalleryWriter
from fedid_core import wire
from fedid_core.rules.schema import MatchRules
from fedid_core.slot_layout import LANE_COUNT
from fedid_core.storage.secret import RootSecret

_PHOTO_REMOVAL_MESSAGE = (
    "This id has a photo and the record has none, so nothing was changed. Send the photo again. To erase the "
    "face, set allow_photo_removal, or --confirm-photo-removals on the command line."
)


class Enroller:
    def __init__(
        self,
        federation: FederationClient,
        synchronizer: GallerySynchronizer,
        writer: GalleryWriter,
        recovery_tracker: RecoveryTracker,
        case_store: CaseStore,
        root_secret: RootSecret,
    ) -> None:
        self._federation = federation
        self._synchronizer = synchronizer
        self._writer = writer
        self._recovery_tracker = recovery_tracker
        self._case_store = case_store
        self._root_secret = root_secret

    def enroll_records(
        self, requests: Iterable[pb.EnrollRequest | pb.BulkEnrollRequest | None]
    ) -> Iterator[EnrollmentRow]:
        """Write the rows in batches, and yield them. A None request ends a batch early."""
        batch = EnrollmentBatch()
        for request in chain(requests, [None]):
            row, person = self._validate_record(request.record, request.options) if request else (None, None)
            if row is None or not batch.can_add_row(row):
                yield from self._write_batch(batch)
                batch = EnrollmentBatch()
            if row:
                pools = self._select_encoder_pools(row, person, not batch.has_person) if person else []
                batch.add_row(row, person, pools)

    def _validate_record(
        self, record: pb.Record, options: pb.EnrollOptions
    ) -> tuple[EnrollmentRow, PersonInput | None]:
        row = EnrollmentRow(
            record.id, options.dry_run, options.allow_face_change, options.allow_photo_removal
        )
        try:
            key, status_update = identifiers.normalize_record_id(record.id), parse_status_update(record)
            if status_update and not record.person.ByteSize():
                return replace(row, key=key, status_update=status_update), None
            person = person_parser.parse_person(record.person)
            validation.require_name(person)
        except FedidError as error:
            return replace(row, outcome=error), None
        fingerprint = self._root_secret.compute_fingerprint(
            "record", record.person.SerializeToString(deterministic=True)
        )
        row.key, row.status_update = key, status_update
        reference, has_photo = uuid.uuid4().hex, bool(person.photo)
        row.metadata = RecordMetadata(
            key, record.id.strip(), reference, fingerprint.hex(), has_photo, parser_version=PARSER_VERSION
        )
        return row, person

    def _select_encoder_pools(
        self, row: EnrollmentRow, person: PersonInput, is_first_row: bool
    ) -> list[EncoderPool]:
        """Return the pools of all encoders in use or, for an unchanged row, of those its record lacks.

        For an unchanged row, this also sets `is_unchanged`. If another parser version read the record, it
        sets `reparsed_details`, or `outcome` if the details are now invalid.
        """
        if not row.metadata:
            return []
        if is_first_row:  # One synchronization per batch is enough for the lookups below.
            with self._synchronizer.lock_synchronized_store():
                pass
        migration_pool = self._federation.bundle_registry.load_migration_pool()
        active_pool = self._federation.get_active_encoder_pool()
        pools = (
            [active_pool, migration_pool]
            if migration_pool and migration_pool.encoder_digest != active_pool.encoder_digest
            else [active_pool]
        )
        with self._synchronizer.lock:
            store = self._synchronizer.store
            location = _locate_identical_record(row.metadata, store)
            # After an activation, a record without the active templates is about to be dropped.
            if not (location and store.is_encoded(location, active_pool.encoder_digest)):
                return pools
            row.is_unchanged = True
            missing_pools = [pool for pool in pools if not store.is_encoded(location, pool.encoder_digest)]
            if store.metadata_by_tile[location[0]][location[1]].parser_version == PARSER_VERSION:
                return missing_pools
        try:
            row.reparsed_details = {pool.encoder_digest: pool.encode_details(person) for pool in pools}
        except FedidError as error:
            row.outcome = error
            return []
        return missing_pools

    def _write_batch(self, batch: EnrollmentBatch) -> list[EnrollmentRow]:
        batch.finish_encoding()
        if any(row.encoding_results or row.reparsed_details or row.status_update for row in batch.rows):
            with self._synchronizer.lock_synchronized_store() as store:
                encoded_rows = [
                    (row, record) for row in batch.rows if (record := self._build_stored_record(row))
                ]
                changed_rows = [(row, record) for row, record in encoded_rows if not row.is_unchanged]
                self._assign_outcomes(changed_rows, store)
                has_amendments = self._add_migration_templates(
                    [(row, record) for row, record in encoded_rows if row.is_unchanged], store
                )
                accepted_records = [
                    _flag_photo_removal(record, store)
                    for row, record in changed_rows
                    if row.metadata and row.should_write
                ] + self._reparse_rows(batch.rows, store)
                statuses = plan_statuses(batch.rows, store, self._federation)
                if accepted_records or statuses or has_amendments:
                    self._commit_records(accepted_records, statuses, store)
        written_outcomes = [
            (row.metadata.key, row.outcome) for row in batch.rows if row.metadata and row.should_write
        ]
        self._recovery_tracker.record_writes(
            [key for key, _ in written_outcomes],
            [key for key, outcome in written_outcomes if outcome == pb.ENROLL_OUTCOME_CREATED],
        )
        return batch.rows

    def _build_stored_record(self, row: EnrollmentRow) -> StoredRecord | None:
        """Return the record to store. If an encoder in use rejected it, set `row.outcome` and return None."""
        active_encoder = self._federation.get_active_epoch().encoder_digest
        encoders_in_use = self._federation.get_encoders_in_use()
        encodings = {}
        for digest in sorted(
            row.encoding_results.keys() & encoders_in_use, key=lambda digest: digest != active_encoder
        ):
            if isinstance(result := row.encoding_results[digest], FedidError):
                suffix = (
                    ""
                    if digest == active_encoder
                    else " This is the model that the federation is migrating to."
                )
                row.outcome = FedidError(result.reason, result.message + suffix, result.field)
                return None
            encodings[digest] = result
        if row.encoding_results and not row.is_unchanged and active_encoder not in encodings:
            raise wire.build_model_changed_error()
        return StoredRecord(row.metadata, encodings) if row.metadata and encodings else None

    def _add_migration_templates(
        self, unchanged_rows: Sequence[tuple[EnrollmentRow, StoredRecord]], store: GalleryStore
    ) -> bool:
        """Add a migration's templates to the stored records. No tile is encrypted or indexed again."""
        edits: dict[int, dict[int, StoredRecord]] = defaultdict(dict)
        for row, new_record in unchanged_rows:
            # Skip a record that was changed or deleted while this row was being encoded.
            if location := _locate_identical_record(new_record.metadata, store):
                row.is_migrated = True
                if not row.dry_run:
                    edits[location[0]][location[1]] = new_record
        for tile_index, additions in edits.items():
            tile = store.read_tile(tile_index)
            for lane, new_record in additions.items():
                tile[lane] = replace(tile[lane], encodings={**new_record.encodings, **tile[lane].encodings})
            store.amend_tile(tile_index, tile)
        return bool(edits)

    def _reparse_rows(self, rows: Sequence[EnrollmentRow], store: GalleryStore) -> list[StoredRecord]:
        """Return the records whose templates change. The others are amended in their tiles' files."""
        rows_by_tile: dict[int, dict[int, EnrollmentRow]] = defaultdict(dict)
        for row in rows:
            needs_reparsing = row.reparsed_details and not isinstance(row.outcome, FedidError)
            if (
                needs_reparsing
                and row.metadata
                and (location := _locate_identical_record(row.metadata, store))
            ):
                rows_by_tile[location[0]][location[1]] = row
        changed_records, active_encoder = [], self._federation.get_active_epoch().encoder_digest
        for tile_index, rows_by_lane in rows_by_tile.items():
            tile, amendments = store.read_tile(tile_index), {}
            for lane, row in rows_by_lane.items():
                reparsed = reparse_record(tile[lane], row.reparsed_details)
                if active_encoder not in reparsed.encodings:
                    raise wire.build_model_changed_error()
                if needs_encryption(tile[lane], reparsed):
                    row.outcome = pb.ENROLL_OUTCOME_UPDATED
                    if not row.dry_run:
                        changed_records.append(reparsed)
                elif not row.dry_run:
                    amendments[lane] = reparsed
            if amendments:
                store.amend_tile(tile_index, tile | amendments)
        return changed_records

    def _assign_outcomes(
        self, changed_rows: Sequence[tuple[EnrollmentRow, StoredRecord]], store: GalleryStore
    ) -> None:
        """Set each row's outcome, and open a case for each row that may change the face of its id."""
        rules, _ = self._federation.get_rules()
        read_tile = lru_cache(maxsize=8)(store.read_tile)
        face_changes, replaced_photos = [], []
        for row, new_record in sorted(
            changed_rows, key=lambda pair: store.location_by_key.get(pair[1].metadata.key, (0, 0))
        ):
            if (location := store.location_by_key.get(new_record.metadata.key)) is None:
                row.outcome = pb.ENROLL_OUTCOME_CREATED
                continue
            old_record = read_tile(location[0])[location[1]]
            had_photo, has_photo = old_record.metadata.has_photo, new_record.metadata.has_photo
            row.outcome = pb.ENROLL_OUTCOME_UPDATED
            if had_photo and not has_photo:
                if row.allow_photo_removal:
                    row.is_photo_removed = True
                elif row.status_update and has_same_details(old_record, new_record, rules.encoder_digest):
                    row.metadata, row.outcome = None, pb.ENROLL_OUTCOME_UNCHANGED
                else:
                    row.outcome = FedidError(Reason.REMOVALS_UNCONFIRMED, _PHOTO_REMOVAL_MESSAGE, "photo")
            elif had_photo and row.allow_face_change:
                is_comparable = rules.encoder_digest in old_record.encodings
                row.has_new_face = not (is_comparable and _is_same_face(rules, old_record, new_record))
            elif had_photo and not _is_same_face(rules, old_record, new_record):
                row.outcome = _build_face_changed_error()
                if not row.dry_run:
                    face_changes.append((row, (old_record.metadata, new_record.metadata.fingerprint)))
            elif has_photo and old_record.metadata.is_photo_removed:
                row.has_new_face = True
                if not (row.allow_face_change or row.dry_run):
                    replaced_photos.append((old_record.metadata, old_record.metadata.reference))
        if replaced_photos:  # Before the write, so that no crash leaves the new face without its case.
            self._case_store.record_face_changes(pb.CASE_KIND_PHOTO_REPLACED, replaced_photos)
        if face_changes:
            case_numbers = self._case_store.record_face_changes(
                pb.CASE_KIND_FACE_CHANGED, [change for _, change in face_changes]
            )
            for (row, _), case_number in zip(face_changes, case_numbers, strict=True):
                row.outcome = _build_face_changed_error(f" See case {case_number}.")

    def _commit_records(
        self, records: Sequence[StoredRecord], statuses: Mapping[str, StoredStatus], store: GalleryStore
    ) -> None:
        """Commit `records` and `statuses`, which is by record key, as one version."""
        new_record_count = sum(record.metadata.key not in store.location_by_key for record in records)
        free_locations = _iterate_free_locations(store, new_record_count)
        version = store.state.version + 1
        edits = {
            store.location_by_key.get(record.metadata.key) or next(free_locations): replace(
                record, metadata=replace(record.metadata, version=version)
            )
            for record in records
        }
        location_by_key = {record.metadata.key: location for location, record in edits.items()}
        changed_statuses = {
            location_by_key.get(key) or store.location_by_key[key]: status for key, status in statuses.items()
        }

        def get_metadata(location: LaneLocation) -> RecordMetadata:
            return (
                edits[location].metadata
                if location in edits
                else store.metadata_by_tile[location[0]][location[1]]
            )

        if conflicts := [
            (get_metadata(holder), get_metadata(claimant), handle.hex())
            for holder, claimant, handle in store.statuses.find_shared_numbers(changed_statuses)
        ]:  # Before the write, so that no crash leaves a shared number without its case.
            self._case_store.record_shared_numbers(conflicts)
        self._writer.commit_tiles(store.build_edited_tiles(edits), changed_statuses=changed_statuses)


def _locate_identical_record(metadata: RecordMetadata, store: GalleryStore) -> LaneLocation | None:
    stored_metadata = store.find_metadata(metadata.key)
    return (
        store.location_by_key[metadata.key]
        if stored_metadata and stored_metadata.fingerprint == metadata.fingerprint
        else None
    )


def _flag_photo_removal(record: StoredRecord, store: GalleryStore) -> StoredRecord:
    previous = store.find_metadata(record.metadata.key)
    had_photo = previous is not None and (previous.has_photo or previous.is_photo_removed)
    is_photo_removed = had_photo and not record.metadata.has_photo
    return replace(record, metadata=replace(record.metadata, is_photo_removed=is_photo_removed))


def _is_same_face(rules: MatchRules, old_record: StoredRecord, new_record: StoredRecord) -> bool:
    if not rules.same_face:
        return True
    old_encoding, new_encoding = (
        record.encodings.get(rules.encoder_digest) for record in (old_record, new_record)
    )
    if not (old_encoding and new_encoding):
        raise wire.build_model_changed_error()
    return bool(
        rules.same_face.compute_margin(rules.compute_scores(new_encoding.probe, old_encoding.record)) > 0
    )


def _build_face_changed_error(case_hint: str = "") -> FedidError:
    message = (
        "The photo shows a clearly different face from the one that this id has, so nothing was changed."
    )
    return FedidError(
        Reason.FACE_CHANGED, f"{message}{case_hint} If it is right, allow the face change.", "photo"
    )


def _iterate_free_locations(store: GalleryStore, required_count: int) -> Iterator[LaneLocation]:
    """Yield the free lanes of existing tiles, and then those of new tiles.

    A batch that nearly fills a tile starts a new one, so that the matcher does not index a tile that the
    next batch would change.
    """
    unused_tile_indices = (tile_index for tile_index in count() if tile_index not in store.metadata_by_tile)
    for tile_index in (
        unused_tile_indices
        if required_count > 0.9 * LANE_COUNT
        else chain(sorted(store.metadata_by_tile), unused_tile_indices)
    ):
        if len(used_lanes := store.metadata_by_tile.get(tile_index, {})) < LANE_COUNT:
            yield from ((tile_index, lane) for lane in range(LANE_COUNT) if lane not in used_lanes)
