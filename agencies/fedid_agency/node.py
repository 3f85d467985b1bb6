"""The node's components, wired together, and its periodic tasks."""

from fedid.errors import FedidError, Reason
from fedid_agency.checks.executor import NodeCheckExecutor
from fedid_agency.checks.reconciler import Reconciler
from fedid_agency.enrollment.deletion import RecordDeleter
from fedid_agency.enrollment.enroller import Enroller
from fedid_agency.federation.client import FederationClient
from fedid_agency.federation.peers import PeerConnections
from fedid_agency.fraud.case_manager import CaseManager
from fedid_agency.fraud.case_store import CaseStore
from fedid_agency.fraud.scanner import DuplicateScanner
from fedid_agency.gallery.reader import GalleryReader
from fedid_agency.gallery.recovery_state import RecoveryStateFile
from fedid_agency.gallery.recovery_tracker import RecoveryTracker
from fedid_agency.gallery.store import GalleryStore, count_records_by_encoder
from fedid_agency.gallery.synchronizer import GallerySynchronizer
from fedid_agency.gallery.uploader import TileUploader
from fedid_agency.gallery.writer import GalleryWriter
from fedid_agency.lifecycle.migration import NodeMigrationWorker
from fedid_agency.lifecycle.recovery import GalleryRecovery
from fedid_agency.lifecycle.repair import GalleryRepairer
from fedid_agency.settings import AgencySettings
from fedid_agency.staff.startup import confirm_registry_revision, open_staff_data
from fedid_core import limits
from fedid_core.storage.secret import RootSecret
from fedid_models.bundles.bundle import EncoderModel


class AgencyNode:
    def __init__(self, agency: str, settings: AgencySettings, peers: PeerConnections) -> None:
        root_secret = RootSecret(settings.secret)
        model = EncoderModel.from_name_or_path(settings.bundle)
        self.federation = federation = FederationClient(agency, settings, peers, model)
        store = GalleryStore(settings.data, root_secret, *federation.bundle_registry.configured_models)
        self._preload_active_model(store, model)

        self.case_store = case_store = CaseStore(settings.data, root_secret, store)
        recovery_file = RecoveryStateFile(settings.data, root_secret)
        self.synchronizer = synchronizer = GallerySynchronizer(store, federation, recovery_file, case_store)
        uploader = TileUploader(synchronizer, federation)
        writer = GalleryWriter(synchronizer, uploader, federation)
        tracker = RecoveryTracker(synchronizer, writer, federation)

        self.reader = GalleryReader(federation, synchronizer, case_store.list_keys_with_cases)
        self.enroller = Enroller(federation, synchronizer, writer, tracker, case_store, root_secret)
        self.deleter = RecordDeleter(
            federation, synchronizer, writer, tracker, case_store, root_secret, settings.data
        )
        self.scanner = DuplicateScanner(synchronizer.lock_synchronized_store, case_store)
        self.check_executor = NodeCheckExecutor(federation, synchronizer, root_secret)
        self.reconciler = Reconciler(federation, self.check_executor, self.reader)
        self.recovery = GalleryRecovery(federation, synchronizer, writer, tracker, uploader, case_store)
        self.case_manager = CaseManager(federation, synchronizer, case_store, writer.set_fraud_flags)
        repairer = GalleryRepairer(federation, synchronizer, writer, tracker, uploader)
        migration_worker = NodeMigrationWorker(federation, synchronizer, writer, tracker, case_store)
        self.staff_registry, self.activity_log = open_staff_data(agency, settings.data, root_secret)

        self.is_ready = False
        """True once the active epoch's key, its encoder and the rules have been loaded."""
        self.periodic_tasks = {
            "heartbeat": self._run_heartbeat_task,
            "failed_checks": federation.authority_client.report_failed_checks,
            "repair": repairer.repair_gallery,
            "cases": self.case_manager.run_maintenance,
            "deletions": self.deleter.evict_expired_entries,
            "embedders": federation.bundle_registry.stop_idle_processes,
            "bundles": migration_worker.refresh_bundles,
            "migration": migration_worker.run_maintenance,
            "activity_flush": self.activity_log.flush_entries,
            "activity_verification": self.activity_log.verify_next_entries,
        }

    def _preload_active_model(self, store: GalleryStore, configured_model: EncoderModel) -> None:
        """Load the model that was active at the last heartbeat, so that a wrong setting fails at startup."""
        bundle_registry = self.federation.bundle_registry
        stored_encoders = count_records_by_encoder(store.encoded_lanes.values())
        if stored_encoders and not any(map(bundle_registry.find_model, stored_encoders)):
            raise FedidError(
                Reason.ENCODER_MISMATCH,
                "This node's records were made with other encoders than its bundle's. Put that bundle back. "
                "If they date from before a migration, empty the data directory and run `fedid recover`.",
            )
        last_migration = self.federation.authority_client.state.migrated
        bundle_registry.get_encoder_pool(last_migration.encoder_digest or configured_model.digest)

    def _run_heartbeat_task(self) -> float:
        authority_client = self.federation.authority_client
        authority_client.staff_revision = self.staff_registry.revision
        self.synchronizer.send_heartbeat()
        confirm_registry_revision(
            self.federation.agency,
            self.staff_registry,
            self.activity_log,
            authority_client.recorded_staff_revision,
        )
        # Fill the caches now, so that no check waits for them.
        self.federation.get_active_encoder_pool()
        self.federation.get_rules()
        self.is_ready = True
        return limits.HEARTBEAT_INTERVAL_SECONDS
