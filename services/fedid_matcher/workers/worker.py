"""The worker that indexes and searches tiles, either in the matcher's own process or in a Ray actor."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from fedid_core.ckks.backends import Device, get_backend
from fedid_core.ckks.circuits.comparison_circuit import EncryptedQuery
from fedid_core.rules.schema import Plane
from fedid_matcher.index.batch_search_index import BatchSearchIndex
from fedid_matcher.index.gallery_index import GalleryIndex, IndexTarget
from fedid_matcher.index.score_packing import MatchIndicators
from fedid_matcher.storage.epochs import get_evaluator
from fedid_matcher.storage.scope import Scope
from fedid_matcher.storage.tiles import DuckDbTileStore, TileName


class WorkerPool(Protocol):
    """Not thread-safe. `targets` is keyed by key tag, and an epoch that it omits is unloaded."""

    def compute_indicators(
        self, query: EncryptedQuery, scope: Scope, target: IndexTarget
    ) -> MatchIndicators: ...
    def run_maintenance(self, targets: Mapping[str, IndexTarget], is_idle: bool) -> bool: ...
    def scrub_indexes(self, targets: Mapping[str, IndexTarget]) -> None: ...

    def erase_overdue_files(self, targets: Mapping[str, IndexTarget]) -> None:
        """Delete the files that still hold replaced tiles. It may run concurrently with other methods."""

    def build_missing_blocks(
        self, key_tag: str, planes: Sequence[Plane], scope: Scope, target: IndexTarget
    ) -> bool:
        """If too much of `scope` is unindexed, build blocks for one time slice, and return True."""

    def prepare_batch(
        self, key_tag: str, planes: Sequence[Plane], scope: Scope, target: IndexTarget, should_build: bool
    ) -> int:
        """Count the tiles that aren't indexed for a batch. With `should_build`, index one of them first."""


class _EpochIndexes(NamedTuple):
    single: GalleryIndex
    batch: BatchSearchIndex


class LocalWorker:
    def __init__(self, epochs_directory: Path, device: Device) -> None:
        self._epochs_directory, self._device = epochs_directory, device
        self._indexes_by_key_tag: dict[str, _EpochIndexes] = {}
        self._live_tiles: dict[str, frozenset[TileName]] = {}

    def _get_indexes(self, key_tag: str) -> _EpochIndexes:
        if key_tag not in self._indexes_by_key_tag:
            directory = self._epochs_directory / key_tag
            evaluator, read_plane = (
                get_evaluator(directory, self._device),
                DuckDbTileStore(directory).read_plane,
            )
            self._indexes_by_key_tag[key_tag] = _EpochIndexes(
                GalleryIndex(directory / "index", evaluator, read_plane),
                BatchSearchIndex(directory, evaluator, read_plane),
            )
        return self._indexes_by_key_tag[key_tag]

    def compute_indicators(self, query: EncryptedQuery, scope: Scope, target: IndexTarget) -> MatchIndicators:
        indexes = self._get_indexes(query.key_tag)
        return (indexes.batch if query.is_batched else indexes.single).compute_indicators(query, scope)

    def build_missing_blocks(
        self, key_tag: str, planes: Sequence[Plane], scope: Scope, target: IndexTarget
    ) -> bool:
        return self._get_indexes(key_tag).single.build_missing_blocks(planes, scope, target)

    def prepare_batch(
        self, key_tag: str, planes: Sequence[Plane], scope: Scope, target: IndexTarget, should_build: bool
    ) -> int:
        index = self._get_indexes(key_tag).batch
        if should_build:
            index.index_next_tile(scope, planes)
        return len(index.list_missing_tiles(scope, planes))

    def run_maintenance(self, targets: Mapping[str, IndexTarget], is_idle: bool) -> bool:
        self._indexes_by_key_tag = {
            key_tag: indexes for key_tag, indexes in self._indexes_by_key_tag.items() if key_tag in targets
        }
        tiles = {key_tag: target.tiles for key_tag, target in targets.items()}
        if any(
            not previous_tiles <= tiles.get(key_tag, frozenset())
            for key_tag, previous_tiles in self._live_tiles.items()
        ):
            # Intermediate results may hold copies of the replaced tiles.
            get_backend(self._device).release_memory()
        self._live_tiles, has_more_work = tiles, False
        for key_tag, target in targets.items():
            self._get_indexes(key_tag).batch.evict_expired_blocks(target.tiles)
            has_more_work |= self._get_indexes(key_tag).single.run_maintenance(target, is_idle)
        return has_more_work

    def erase_overdue_files(self, targets: Mapping[str, IndexTarget]) -> None:
        for key_tag, target in targets.items():
            if indexes := self._indexes_by_key_tag.get(key_tag):
                indexes.single.erase_overdue_blocks(target.tiles)

    def scrub_indexes(self, targets: Mapping[str, IndexTarget]) -> None:
        for key_tag, target in targets.items():
            self._get_indexes(key_tag).batch.evict_expired_blocks(live_tiles=())
            self._get_indexes(key_tag).single.scrub_blocks(target)
