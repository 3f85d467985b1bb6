"""The matcher's components, and its periodic tasks. Each task returns the seconds until its next run."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fedid.errors import FedidError, Reason
from fedid.v1.authority_pb2 import HeartbeatRequest
from fedid.v1.federation_pb2 import EPOCH_STAGE_ACTIVE
from fedid_core import limits, signing
from fedid_core.ckks.backends import get_backend
from fedid_core.monitoring.logs import log
from fedid_core.storage import files
from fedid_core.transport.authority_client import AuthorityClient
from fedid_core.transport.tls import TlsDirectory
from fedid_matcher.index.gallery_index import IndexTarget
from fedid_matcher.scheduling.scheduler import MAINTENANCE_OWNER, CheckScheduler
from fedid_matcher.settings import MatcherSettings
from fedid_matcher.storage import epochs
from fedid_matcher.storage.epochs import LoadedEpoch
from fedid_matcher.storage.galleries import GalleryCatalog
from fedid_matcher.storage.tiles import DamagedTileError
from fedid_matcher.workers.worker import LocalWorker, WorkerPool

_BLOCK_ERASURE_INTERVAL_SECONDS = 5.0


class Matcher:
    def __init__(self, settings: MatcherSettings, tls: TlsDirectory) -> None:
        self._epochs_directory = settings.data / "epochs"
        self.membership = AuthorityClient(settings.authority, tls, settings.data)
        self.scheduler = CheckScheduler(settings.queue_limit)
        # Results are used within seconds, so each process generates its own key and never stores it.
        self.signing_key = Ed25519PrivateKey.generate()
        self._device = settings.device
        self.backend = get_backend(settings.device)
        log.info("device_selected", device=self.backend.description)
        self.due_integrity_checks: dict[str, int] = {}
        # Other threads iterate over these two dictionaries, so they are replaced instead of mutated.
        self._loaded_epochs: dict[str, LoadedEpoch] = {}
        self._catalogs = {path.name: GalleryCatalog(path) for path in self._epochs_directory.glob("*")}
        self._heartbeat_acknowledged, self._heartbeat_lock = threading.Event(), threading.Lock()
        self.workers: WorkerPool = LocalWorker(self._epochs_directory, settings.device)
        if settings.ray_address:
            from fedid_matcher.workers.ray_workers import RayWorkerPool

            self.workers = RayWorkerPool(settings, self._epochs_directory)

    def get_epoch(self, key_tag: str) -> LoadedEpoch:
        if epoch := self._loaded_epochs.get(key_tag):
            return epoch
        raise FedidError(
            Reason.EPOCH_CHANGED, "The matcher hasn't loaded this epoch's keys. Try again shortly."
        )

    def is_ready(self) -> bool:
        return any(
            epoch.stage == EPOCH_STAGE_ACTIVE and epoch.key_tag in self._loaded_epochs
            for epoch in self.membership.state.epochs
        )

    def get_index_target(self, key_tag: str) -> IndexTarget:
        epoch = self.get_epoch(key_tag)
        return IndexTarget(epoch.catalog.get_live_tiles(), epoch.default_planes)

    def get_index_targets(self) -> dict[str, IndexTarget]:
        return {key_tag: self.get_index_target(key_tag) for key_tag in self._loaded_epochs}

    @contextmanager
    def discard_damaged_tiles(self) -> Iterator[None]:
        """A discarded tile makes its gallery incomplete, so its node sends it again."""
        try:
            yield
        except DamagedTileError as error:
            log.error("damaged_tile", tile=str(error.tile))
            for epoch in self._loaded_epochs.values():
                epoch.catalog.discard_tile(error.tile)
            raise

    def send_heartbeat(self) -> float:
        with self._heartbeat_lock:  # So that an older report never arrives after a newer one.
            request = HeartbeatRequest(
                result_key=signing.get_public_key_bytes(self.signing_key), device=self.backend.description
            )
            for catalog in self._catalogs.values():
                request.galleries.extend(catalog.list_signed_states())
            for key_tag, epoch in self._loaded_epochs.items():
                request.holdings[key_tag].CopyFrom(epoch.catalog.summarize_galleries())
            self.due_integrity_checks = dict(self.membership.send_heartbeat(request).canaries)
        self._heartbeat_acknowledged.set()
        return limits.HEARTBEAT_INTERVAL_SECONDS if self.is_ready() else limits.RETRY_INTERVAL_SECONDS

    def synchronize_epochs(self) -> float:
        self._heartbeat_acknowledged.wait()
        live_key_tags = [epoch.key_tag for epoch in self.membership.state.epochs]
        for key_tag in live_key_tags:
            if key_tag not in self._loaded_epochs:
                self._load_epoch(key_tag)
        # An authority that has lost its keys briefly lists no epochs. Until it has new keys, keep the
        # manifests, because it restores its gallery states from them.
        if self.is_ready() and (
            retired_key_tags := {path.name for path in self._epochs_directory.glob("*")} - set(live_key_tags)
        ):
            with (
                self.scheduler.long_job_queue.acquire_lock(MAINTENANCE_OWNER),
                self.scheduler.verify_queue.acquire_lock(MAINTENANCE_OWNER),
            ):
                self._unload_epochs(retired_key_tags)
        return limits.RETRY_INTERVAL_SECONDS

    def _load_epoch(self, key_tag: str) -> None:
        directory = self._epochs_directory / key_tag
        if key_tag not in self._catalogs:
            self._catalogs = self._catalogs | {key_tag: GalleryCatalog(directory)}
        self._loaded_epochs = self._loaded_epochs | {
            key_tag: epochs.load_epoch(self.membership, directory, self._catalogs[key_tag], self._device)
        }
        self.send_heartbeat()

    def _unload_epochs(self, retired_key_tags: set[str]) -> None:
        self._loaded_epochs = {
            key_tag: epoch
            for key_tag, epoch in self._loaded_epochs.items()
            if key_tag not in retired_key_tags
        }
        self._catalogs = {
            key_tag: catalog for key_tag, catalog in self._catalogs.items() if key_tag not in retired_key_tags
        }
        for key_tag in retired_key_tags:
            files.remove_path(self._epochs_directory / key_tag)

    def erase_overdue_tiles(self) -> float:
        """This runs outside the queue, so that no search delays an erasure."""
        for catalog in self._catalogs.values():
            catalog.erase_overdue_tiles()
        for epoch in self._loaded_epochs.values():
            epoch.tile_cache.evict_expired_entries(epoch.catalog.get_live_tiles())
        return 1.0

    def erase_overdue_blocks(self) -> float:
        """This is a separate task, so that an unresponsive Ray worker can't delay `erase_overdue_tiles`."""
        self.workers.erase_overdue_files(self.get_index_targets())
        return _BLOCK_ERASURE_INTERVAL_SECONDS

    def run_maintenance(self) -> float:
        with self.scheduler.long_job_queue.acquire_lock(MAINTENANCE_OWNER), self.discard_damaged_tiles():
            for catalog in self._catalogs.values():
                catalog.erase_discarded_tiles()
            targets = self.get_index_targets()
            self.backend.check_device()
            has_more_work = self.is_ready() and self.workers.run_maintenance(targets, self.scheduler.is_idle)
        return 0 if has_more_work else 0.5
