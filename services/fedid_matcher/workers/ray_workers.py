"""Scaling out: a `LocalWorker` in each of several Ray actors, each with a shard of the tiles.

An actor keeps a copy of its shard's files, which the matcher synchronizes before every call. A restarted
actor is therefore just one whose copy is empty. A search returns the results of all its shards, or fails.
"""

import logging
import os
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray

from fedid.errors import FedidError, Reason
from fedid_core import limits
from fedid_core.ckks.backends import Device, get_backend
from fedid_core.ckks.circuits.comparison_circuit import EncryptedQuery
from fedid_core.ckks.scheme.keys import EVALUATION_KEYS_FILE
from fedid_core.monitoring.logs import log
from fedid_core.rules.schema import Plane
from fedid_core.storage import files
from fedid_matcher.index.gallery_index import IndexTarget
from fedid_matcher.index.score_packing import MatchIndicators
from fedid_matcher.settings import MatcherSettings
from fedid_matcher.storage.scope import Scope
from fedid_matcher.storage.tiles import DamagedTileError, DuckDbTileStore, TileName
from fedid_matcher.workers.worker import LocalWorker

RAY_NAMESPACE = "fedid"
_CHUNK_BYTES = 64 << 20
_ACTOR_TIMEOUT_SECONDS = 120
_ERASURE_GROUP = "erasure"
_REQUIRED_ENVIRONMENT = {"RAY_AUTH_MODE": "token", "RAY_USE_TLS": "1"}


class RayActorWorker(LocalWorker):
    """A worker that reads its own copy of the matcher's files."""

    def __init__(self, directory: Path, device: Device) -> None:
        super().__init__(directory, device)
        files.create_directory(directory)
        self._replaced_since: dict[Path, float] = {}

    def run_maintenance(self, targets: Mapping[str, IndexTarget], is_idle: bool) -> bool:
        """Also check this actor's device. `Matcher.run_maintenance` checks only its own process's."""
        get_backend(self._device).check_device()
        return super().run_maintenance(targets, is_idle)

    def erase_overdue_files(self, targets: Mapping[str, IndexTarget]) -> None:
        """Also delete the copies of replaced tiles, because `retain_files` can't run during a search."""
        super().erase_overdue_files(targets)
        now, previous_times = time.monotonic(), self._replaced_since
        self._replaced_since = {
            path: previous_times.get(path, now)
            for key_tag, target in targets.items()
            for path in self._epochs_directory.glob(f"{key_tag}/*/*.duckdb")
            if TileName.from_string(path.stem) not in target.tiles
        }
        for path, since in self._replaced_since.items():
            if now - since > limits.ERASURE_DEADLINE_SECONDS / 2:
                files.remove_path(path)

    def retain_files(self, required_paths: Sequence[str]) -> list[str]:
        """Remove every file except `required_paths` and their index. Return the paths that are missing."""
        tags = {name.split("/")[0] for name in required_paths}
        for epoch in self._epochs_directory.iterdir():
            if epoch.name not in tags:
                files.remove_path(epoch)
        paths = (
            path for pattern in ("*/*.bin*", "*/*/*.duckdb*") for path in self._epochs_directory.glob(pattern)
        )
        existing_paths = {str(path.relative_to(self._epochs_directory)) for path in paths}
        for name in existing_paths - set(required_paths):
            files.remove_path(self._epochs_directory / name)
        return [name for name in required_paths if name not in existing_paths]

    def append_chunk(self, relative_path: str, chunk: bytes) -> None:
        """An empty `chunk` completes the file."""
        path = self._epochs_directory / relative_path
        partial_path = path.with_name(path.name + files.PARTIAL_SUFFIX)
        files.create_directory(path.parent)
        with partial_path.open("ab") as file:
            file.write(chunk)
        if not chunk:
            files.fsync_path(partial_path)
            partial_path.rename(path)


@contextmanager
def translate_ray_errors() -> Iterator[None]:
    """Re-raise a worker's own exception unchanged, and translate Ray's errors to `FedidError`."""
    try:
        yield
    except ray.exceptions.RayError as error:
        cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
        if not isinstance(cause, ray.exceptions.RayError):
            raise cause from None
        log.warning("worker_failed", type=type(cause).__name__)
        if isinstance(cause, ray.exceptions.OutOfMemoryError | ray.exceptions.ObjectStoreFullError):
            message = "A matching worker ran out of memory. Try again, or give Ray's nodes more."
            raise FedidError(Reason.OVERLOADED, message) from None
        if isinstance(cause, ray.exceptions.OutOfDiskError):
            raise FedidError(Reason.DISK_FULL, "A matching worker's disk is full. Free some space.") from None
        raise FedidError(Reason.PARTY_UNAVAILABLE, "A matching worker is restarting. Try again.") from None


class RayWorkerPool:
    def __init__(self, settings: MatcherSettings, epochs_directory: Path) -> None:
        # Anyone who can reach an unprotected Ray port can run code with access to the ciphertexts.
        if any(os.environ.get(name) != value for name, value in _REQUIRED_ENVIRONMENT.items()):
            message = "Ray needs its token authentication and TLS: set RAY_AUTH_MODE=token and RAY_USE_TLS=1."
            raise FedidError(Reason.CONFIG_INVALID, message)
        ray.init(
            settings.ray_address, namespace=RAY_NAMESPACE, log_to_driver=False, logging_level=logging.ERROR
        )
        self._epochs_directory, self._targets = epochs_directory, dict[str, IndexTarget]()
        options: dict[str, Any] = {"concurrency_groups": {_ERASURE_GROUP: 1}}
        actor: Any = ray.remote(**options)(RayActorWorker)
        self._actors = [
            actor.options(
                name=f"worker-{actor_index}",
                num_cpus=settings.ray_worker_cpus,
                num_gpus=int(settings.ray_worker_gpu),
                max_restarts=-1,
                scheduling_strategy="SPREAD",
            ).remote(
                settings.ray_folder / f"worker-{actor_index}", "cuda" if settings.ray_worker_gpu else "cpu"
            )
            for actor_index in range(settings.ray_workers)
        ]

    def _get_actor_index(self, tile: TileName) -> int:
        return zlib.crc32(f"{tile.agency}.{tile.number}".encode()) % len(self._actors)

    def _get_shard(self, actor_index: int, target: IndexTarget) -> IndexTarget:
        return replace(
            target,
            tiles=frozenset(tile for tile in target.tiles if self._get_actor_index(tile) == actor_index),
        )

    def _get_shards(self, actor_index: int) -> dict[str, IndexTarget]:
        return {tag: self._get_shard(actor_index, target) for tag, target in self._targets.items()}

    def _synchronize_files(self, actor_index: int) -> None:
        required_paths = []
        for tag, target in self._get_shards(actor_index).items():
            required_paths.append(f"{tag}/{EVALUATION_KEYS_FILE}")
            required_paths += [
                str(path) for tile in target.tiles for path in DuckDbTileStore(Path(tag)).list_paths(tile)
            ]
        actor = self._actors[actor_index]
        for name in ray.get(actor.retain_files.remote(required_paths), timeout=_ACTOR_TIMEOUT_SECONDS):
            with (self._epochs_directory / name).open("rb") as file:
                while chunk := file.read(_CHUNK_BYTES):
                    ray.get(actor.append_chunk.remote(name, chunk))
            ray.get(actor.append_chunk.remote(name, b""))

    def _call_actors(self, actor_indices: Sequence[int], submit_call: Callable[[int], Any]) -> list[Any]:
        with translate_ray_errors():
            for actor_index in actor_indices:
                self._synchronize_files(actor_index)
            try:
                return list(ray.get([submit_call(actor_index) for actor_index in actor_indices]))
            except ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, DamagedTileError):
                    # Delete the actor's copy. It is copied again once the tile is back in the target.
                    damaged_tile = error.cause.tile
                    self._targets = {
                        tag: replace(target, tiles=target.tiles - {damaged_tile})
                        for tag, target in self._targets.items()
                    }
                    self._synchronize_files(self._get_actor_index(damaged_tile))
                raise

    def _scatter_call(
        self,
        key_tag: str,
        scope: Scope,
        target: IndexTarget,
        submit_call: Callable[[Any, Scope, IndexTarget], Any],
    ) -> list[Any]:
        """Call each actor whose shard has a tile in `scope`."""
        # A tile that was replaced since the snapshot is still on disk, and this search still needs it.
        target = replace(target, tiles=target.tiles.union(scope))
        self._targets[key_tag] = target

        def submit_shard(actor_index: int) -> Any:
            shard_scope = {
                tile: masks for tile, masks in scope.items() if self._get_actor_index(tile) == actor_index
            }
            return submit_call(self._actors[actor_index], shard_scope, self._get_shard(actor_index, target))

        return self._call_actors(sorted({self._get_actor_index(tile) for tile in scope}), submit_shard)

    def compute_indicators(self, query: EncryptedQuery, scope: Scope, target: IndexTarget) -> MatchIndicators:
        with translate_ray_errors():
            query_reference = ray.put(query)
        shard_results = self._scatter_call(
            query.key_tag,
            scope,
            target,
            lambda actor, *shard: actor.compute_indicators.remote(query_reference, *shard),
        )
        return MatchIndicators(
            [
                [x for result in shard_results for x in result.by_output[index]]
                for index in range(len(query.circuit.outputs))
            ],
            [x for result in shard_results for x in result.tiles_by_row],
        )

    def build_missing_blocks(
        self, key_tag: str, planes: Sequence[Plane], scope: Scope, target: IndexTarget
    ) -> bool:
        def submit_call(actor: Any, shard_scope: Scope, shard_target: IndexTarget) -> Any:
            return actor.build_missing_blocks.remote(key_tag, planes, shard_scope, shard_target)

        return any(self._scatter_call(key_tag, scope, target, submit_call))

    def prepare_batch(
        self, key_tag: str, planes: Sequence[Plane], scope: Scope, target: IndexTarget, should_build: bool
    ) -> int:
        def submit_call(actor: Any, shard_scope: Scope, shard_target: IndexTarget) -> Any:
            return actor.prepare_batch.remote(key_tag, planes, shard_scope, shard_target, should_build)

        return sum(self._scatter_call(key_tag, scope, target, submit_call))

    def run_maintenance(self, targets: Mapping[str, IndexTarget], is_idle: bool) -> bool:
        self._targets = dict(targets)
        return any(
            self._call_actors(
                range(len(self._actors)),
                lambda index: self._actors[index].run_maintenance.remote(self._get_shards(index), is_idle),
            )
        )

    def erase_overdue_files(self, targets: Mapping[str, IndexTarget]) -> None:
        with translate_ray_errors():
            calls = [
                actor.erase_overdue_files.options(concurrency_group=_ERASURE_GROUP) for actor in self._actors
            ]
            ray.get([call.remote(targets) for call in calls], timeout=_ACTOR_TIMEOUT_SECONDS)

    def scrub_indexes(self, targets: Mapping[str, IndexTarget]) -> None:
        self._targets = dict(targets)
        self._call_actors(
            range(len(self._actors)),
            lambda index: self._actors[index].scrub_indexes.remote(self._get_shards(index)),
        )
