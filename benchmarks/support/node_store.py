"""A node's gallery store and case store without a federation, for measuring the duplicate scan."""

import secrets
import uuid
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from fedid.v1.agency_pb2 import Case
from fedid.v1.common_pb2 import Signed
from fedid.v1.federation_pb2 import GalleryState, Manifest
from fedid_agency.fraud.case_store import CaseStore
from fedid_agency.fraud.scanner import DuplicateScanner
from fedid_agency.gallery.store import GalleryStore
from fedid_agency.gallery.tile_format import LaneLocation, RecordMetadata, StoredRecord
from fedid_core import wire
from fedid_core.rules.schema import PersonField
from fedid_core.slot_layout import LANE_COUNT
from fedid_core.storage.secret import RootSecret
from fedid_models.bundles.bundle import Bundle
from fedid_models.encoding.templates import PersonEncoding


class StandaloneNodeStore:
    def __init__(self, directory: Path, bundle: Bundle) -> None:
        (directory / "secret").write_text(secrets.token_hex())
        root, self._rules = RootSecret(directory / "secret"), bundle.rules
        self._bundle = bundle
        self.store = GalleryStore(directory, root, bundle)
        self.case_store = CaseStore(directory, root, self.store)

    def write_records(self, people: Iterable[tuple[int, PersonEncoding]]) -> None:
        """Write (id, encoding) pairs, in ascending order of id. An encoding with a face counts as a photo."""
        store, version = self.store, self.store.state.version + 1
        manifest = Manifest(revisions=store.manifest.revisions)
        record_count, photo_count = len(store.location_by_key), store.state.records_with_photo
        edits: dict[LaneLocation, StoredRecord | None] = {}

        def flush_edits() -> None:
            manifest.revisions.update(
                {n: store.stage_tile(n, tile) for n, tile in store.build_edited_tiles(edits)}
            )
            edits.clear()

        for number, encoded in people:
            if edits and number // LANE_COUNT != next(iter(edits))[0]:
                flush_edits()
            has_photo, is_new = (
                PersonField.FACE not in encoded.missing_fields,
                str(number) not in store.location_by_key,
            )
            metadata = RecordMetadata(str(number), str(number), uuid.uuid4().hex, "", has_photo, version)
            edits[divmod(number, LANE_COUNT)] = StoredRecord(metadata, {self._rules.encoder_digest: encoded})
            record_count, photo_count = record_count + is_new, photo_count + (is_new and has_photo)
        flush_edits()
        digest = wire.compute_manifest_digest(manifest)
        state = GalleryState(
            version=version, digest=digest, records=record_count, records_with_photo=photo_count
        )
        store.stage_manifest(state, manifest)
        store.apply_state(Signed(payload=state.SerializeToString()))

    def scan_duplicates(self) -> list[Case]:
        for _ in DuplicateScanner(lambda: nullcontext(self.store), self.case_store).scan_gallery(
            self._rules, self._bundle
        ):
            pass
        return self.case_store.list_cases(include_closed=False)
