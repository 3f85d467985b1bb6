"""The encoder models that the node can load. The federation uses one, or two during a migration."""

import threading
from collections.abc import Collection
from functools import cache

from fedid.errors import FedidError, Reason
from fedid.v1.authority_pb2 import HeartbeatRequest
from fedid_agency.encoding.pool import EncoderPool
from fedid_agency.settings import AgencySettings
from fedid_core import signing, wire
from fedid_core.concurrency import CORE_COUNT
from fedid_core.monitoring.logs import as_fedid_error, log
from fedid_core.rules.schema import MatchRules
from fedid_core.transport.authority_client import AuthorityClient
from fedid_models.bundles.bundle import BUILT_IN_BUNDLE_NAMES, EncoderModel

_IDLE_CHECK_INTERVAL_SECONDS = 5


@cache
def _load_built_in_models() -> tuple[EncoderModel, ...]:
    return tuple(map(EncoderModel.from_name_or_path, BUILT_IN_BUNDLE_NAMES))


class BundleRegistry:
    """Models are loaded only from local files. The authority only selects one, by its encoder digest."""

    def __init__(
        self, settings: AgencySettings, model: EncoderModel, authority_client: AuthorityClient
    ) -> None:
        self.configured_models = (
            (model, EncoderModel.from_name_or_path(settings.next_bundle))
            if settings.next_bundle
            else (model,)
        )
        self.readiness = HeartbeatRequest.Readiness()
        self._authority_client = authority_client
        self._process_count = min(CORE_COUNT, settings.embedding_processes)
        self._pools_by_digest: dict[str, EncoderPool] = {}
        self._load_lock = threading.Lock()

    def find_model(self, encoder_digest: str) -> EncoderModel | None:
        """Search the configured bundles, and the built-in ones only if a migration names `encoder_digest`.

        Outside a migration, an unknown digest means that the `bundle` setting is wrong.
        """
        state = self._authority_client.state
        is_migration_target = encoder_digest in (
            state.migration.encoder_digest,
            state.migrated.encoder_digest,
        )
        models = self.configured_models + (_load_built_in_models() if is_migration_target else ())
        return next((model for model in models if model.digest == encoder_digest), None)

    def get_model(self, encoder_digest: str) -> EncoderModel:
        if model := self.find_model(encoder_digest):
            return model
        if encoder_digest in self._authority_client.state.former_encoders:
            raise wire.build_model_changed_error()
        raise FedidError(
            Reason.ENCODER_MISMATCH,
            "This node's bundle has other encoders than the federation's. Install the same bundle, as its "
            "`bundle` or, for a migration, as its `next_bundle`.",
        )

    def require_compatible_rules(self, rules: MatchRules) -> None:
        model = self.get_model(rules.encoder_digest)
        if rules.planes != model.planes or not rules.scores.items() <= model.scores.items():
            message = (
                "The federation's rules use planes or scores that this node's encoders lack. Upgrade it."
            )
            raise FedidError(Reason.ENCODER_MISMATCH, message)

    def get_encoder_pool(self, encoder_digest: str) -> EncoderPool:
        """A pool that is already loaded is returned without the lock, so loading one blocks no other."""
        if pool := self._pools_by_digest.get(encoder_digest):
            return pool
        with self._load_lock:
            if encoder_digest not in self._pools_by_digest:
                self._pools_by_digest[encoder_digest] = EncoderPool(
                    self.get_model(encoder_digest), self._process_count
                )
            return self._pools_by_digest[encoder_digest]

    def load_migration_pool(self, should_retry: bool = False) -> EncoderPool | None:
        """Return the current migration's pool, or None. If it fails to load, writes continue without it."""
        migration = self._authority_client.state.migration
        if not migration.encoder_digest:
            self.readiness = HeartbeatRequest.Readiness()
            return None
        readiness = HeartbeatRequest.Readiness(rules_digest=signing.compute_digest(migration.rules))
        pool = None
        if (
            self.readiness.fault
            and self.readiness.rules_digest == readiness.rules_digest
            and not should_retry
        ):
            return None
        try:
            self.require_compatible_rules(wire.decompress_rules(migration.rules)[0])
            pool = self.get_encoder_pool(migration.encoder_digest)
        except Exception as failure:
            error = as_fedid_error(failure)
            readiness.fault = error.reason.name
            if readiness != self.readiness:
                log.warning("bundle_not_loaded", reason=readiness.fault, detail=error.message)
        self.readiness = readiness
        return pool

    def evict_unused_pools(self, digests_in_use: Collection[str]) -> None:
        with self._load_lock:
            self._pools_by_digest = {
                digest: pool for digest, pool in self._pools_by_digest.items() if digest in digests_in_use
            }

    def stop_idle_processes(self) -> float:
        for pool in list(self._pools_by_digest.values()):
            pool.stop_idle_processes()
        return _IDLE_CHECK_INTERVAL_SECONDS
