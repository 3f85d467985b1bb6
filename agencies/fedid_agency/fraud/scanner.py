"""Comparing the agency's records with each other, by the rules that an encrypted search of them would use."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

import numpy as np

from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid_agency.fraud import pair_search
from fedid_agency.fraud.case_store import CaseStore, SuspectPair
from fedid_agency.gallery.store import GalleryStore
from fedid_agency.gallery.tile_format import RecordMetadata
from fedid_core import limits, signing, wire
from fedid_core.rules.conditions import Condition
from fedid_core.rules.schema import DIMENSIONS, MatchRules, Mode
from fedid_models.bundles.bundle import EncoderModel
from fedid_models.face.defect_correction import DefectCorrection, load_defect_correction
from fedid_models.schemes.interface import FACE_SCORE

# A pair that meets several conditions gets the first kind here. Without a photo it can only be a duplicate.
_CASE_KINDS_WITH_PHOTOS = {
    Mode.SCORE: pb.CASE_KIND_DUPLICATE,
    Mode.ALIAS: pb.CASE_KIND_ALIAS,
    Mode.IMPOSTOR: pb.CASE_KIND_IMPOSTOR,
}
_CASE_KINDS_WITHOUT_PHOTOS = {Mode.BIOGRAPHIC: pb.CASE_KIND_DUPLICATE}


def _select_conditions(rules: MatchRules, store: GalleryStore) -> dict[Mode, Condition]:
    """Return each mode's condition for half the gallery's size.

    Each pair is compared once, so a record has as many chances of a false match as in a search of half the
    gallery. A gallery above a mode's largest tier gets that tier's thresholds.
    """
    conditions = {}
    for mode in (*_CASE_KINDS_WITH_PHOTOS, *_CASE_KINDS_WITHOUT_PHOTOS):
        if mode not in rules.modes or not (tiers := rules.modes[mode].search):
            message = f"The federation's bundle has no rule for the mode {mode.value}. Use the sface bundle."
            raise FedidError(Reason.RULE_MISSING, message)
        record_count = store.state.records_with_photo if mode.needs_photo else store.state.records
        conditions[mode] = rules.modes[mode].get_tier(min(record_count // 2, tiers[-1].up_to)).match
    return conditions


def _load_vectors(
    store: GalleryStore,
    rules: MatchRules,
    score_names: set[str],
    since_version: int,
    correction: DefectCorrection | None,
) -> tuple[list[RecordMetadata], pair_search.GalleryVectors]:
    """Return the records' metadata and vectors. Records that changed after `since_version` come first."""
    record_metadata = [metadata for tile in store.metadata_by_tile.values() for metadata in tile.values()]
    order = np.argsort([metadata.version <= since_version for metadata in record_metadata], kind="stable")
    planes = {rules.scores[name].plane for name in score_names}
    records, probes = (
        {key: np.empty((len(record_metadata), DIMENSIONS), np.float32) for key in keys}
        for keys in (planes, score_names)
    )
    row_indices, offset = np.argsort(order), 0
    for tile_index, tile in store.metadata_by_tile.items():
        rows, offset = row_indices[offset : offset + len(tile)], offset + len(tile)
        if store.get_unencoded_lanes(tile_index, rules.encoder_digest):
            raise wire.build_model_changed_error()
        section = store.read_sections(tile_index)[rules.encoder_digest]
        for matrices, stored_matrices in ((records, section.records), (probes, section.probes)):
            for key, matrix in matrices.items():
                matrix[rows] = stored_matrices.get(key, 0)
        if correction:
            # A stored probe may predate the correction or its latest fit, so it is recomputed.
            probes[FACE_SCORE][rows] = correction.correct_templates(records[FACE_SCORE][rows].astype(float))
    return [record_metadata[row] for row in order], pair_search.GalleryVectors(rules.scores, records, probes)


class DuplicateScanner:
    def __init__(
        self, lock_store: Callable[[], AbstractContextManager[GalleryStore]], case_store: CaseStore
    ) -> None:
        """`lock_store` locks both the gallery store and `case_store`."""
        self._lock_store, self._case_store = lock_store, case_store
        self._scan_lock = threading.Lock()

    def scan_gallery(self, rules: MatchRules, model: EncoderModel) -> Iterator[pb.FindDuplicatesResponse]:
        """Scans run one at a time, since each loads the whole gallery. Writes wait only for the loading."""
        correction = load_defect_correction(model)
        with self._scan_lock:
            with self._lock_store() as store:
                conditions = _select_conditions(rules, store)
                # This digest is stored, so renaming a field of `Condition` or `Term` forces a full rescan.
                conditions_digest = signing.compute_digest(
                    repr((rules.encoder_digest, conditions)).encode()
                ).hex()
                version = store.state.version
                if self._case_store.last_scan == (conditions_digest, version):
                    return
                since_version = (
                    self._case_store.last_scan[1]
                    if self._case_store.last_scan[0] == conditions_digest
                    else -1
                )
                score_names = {name for condition in conditions.values() for name in condition.score_names}
                record_metadata, vectors = _load_vectors(store, rules, score_names, since_version, correction)
            changed_keys = {metadata.key for metadata in record_metadata if metadata.version > since_version}
            pairs_by_rows: dict[tuple[int, int], SuspectPair] = {}
            yield from _compare_records(
                record_metadata, vectors, len(changed_keys), conditions, pairs_by_rows
            )
            with self._lock_store():
                ranked_pairs = sorted(pairs_by_rows.values(), key=lambda pair: -pair.strength)
                self._case_store.record_scan(ranked_pairs, (conditions_digest, version))


def _compare_records(
    record_metadata: Sequence[RecordMetadata],
    vectors: pair_search.GalleryVectors,
    changed_count: int,
    conditions: dict[Mode, Condition],
    pairs_by_rows: dict[tuple[int, int], SuspectPair],
) -> Iterator[pb.FindDuplicatesResponse]:
    """Add to `pairs_by_rows` the suspect pairs that include one of the first `changed_count` records."""
    all_rows = np.arange(len(record_metadata))
    has_photo = np.array([metadata.has_photo for metadata in record_metadata], bool)
    photo_rows, no_photo_rows, compared_count = all_rows[has_photo], all_rows[~has_photo], 0
    for kinds, probe_rows, record_rows, counts_as_progress in (
        (_CASE_KINDS_WITHOUT_PHOTOS, photo_rows, no_photo_rows, False),
        (_CASE_KINDS_WITHOUT_PHOTOS, no_photo_rows, all_rows, True),
        (_CASE_KINDS_WITH_PHOTOS, photo_rows, photo_rows, True),
    ):
        for probe_count, results in pair_search.find_pairs(
            [conditions[mode] for mode in kinds], vectors, probe_rows[probe_rows < changed_count], record_rows
        ):
            for matches in sorted(results, key=lambda matches: matches.condition_index):
                kind = list(kinds.values())[matches.condition_index]
                for i, j, margin in zip(
                    matches.first_rows.tolist(), matches.second_rows.tolist(), matches.margins, strict=True
                ):
                    pairs_by_rows.setdefault(
                        (i, j), SuspectPair(kind, (record_metadata[i], record_metadata[j]), float(margin))
                    )
                if len(pairs_by_rows) > limits.MAX_DUPLICATE_PAIRS:
                    message = (
                        f"Over {limits.MAX_DUPLICATE_PAIRS:,} pairs were found. "
                        "Do many records share one photo?"
                    )
                    raise FedidError(Reason.LIMIT_EXCEEDED, message)
            compared_count += probe_count * counts_as_progress
            yield pb.FindDuplicatesResponse(done=compared_count, total=changed_count)
