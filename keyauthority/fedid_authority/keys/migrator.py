"""Executes the transitions of `trust.migration`, and the operator's start, approve and abandon commands."""

import time
from collections.abc import Callable

from fedid.v1.authority_pb2 import StartMigrationRequest
from fedid_authority.keys.keyring import Keyring
from fedid_authority.storage.registry import StateRegistry
from fedid_authority.trust import migration
from fedid_authority.trust.snapshot import AuthoritySnapshot
from fedid_core import limits, wire
from fedid_core.rules.schema import MatchRules
from fedid_core.settings import build_config_error


class MigrationCoordinator:
    """Decides under the registry's lock, so that no gallery write occurs before a decision takes effect."""

    def __init__(
        self, registry: StateRegistry, keyring: Keyring, take_snapshot: Callable[[], AuthoritySnapshot]
    ) -> None:
        self._registry, self._keyring, self._take_snapshot = registry, keyring, take_snapshot

    def start_migration(self, request: StartMigrationRequest, actor: dict[str, str]) -> None:
        try:
            rules = MatchRules.model_validate_json(request.rules)
        except ValueError as error:
            raise build_config_error(error, "The bundle's rules.json") from None
        with self._keyring.lock, self._registry.lock:
            new_migration = migration.build_migration(self._take_snapshot(), request.bundle, rules)
            audit_fields = {
                "bundle": new_migration.bundle,
                "encoders": rules.encoder_digest,
                "rules": rules.digest.hex(),
            }
            with self._registry.update_state("migration_started", **audit_fields, **actor) as state:
                state.migration.CopyFrom(new_migration)

    def approve_migration(self, max_dropped_records: int, actor: dict[str, str]) -> None:
        with self._registry.lock:
            snapshot = self._take_snapshot()
            approved_migration = migration.approve_migration(snapshot, max_dropped_records)
            audit_fields = {
                "bundle": approved_migration.bundle,
                "may_drop": migration.count_missing_records(snapshot),
            }
            with self._registry.update_state("migration_approved", **audit_fields, **actor) as state:
                state.migration.CopyFrom(approved_migration)

    def abandon_migration(self, actor: dict[str, str]) -> None:
        with self._keyring.lock, self._registry.lock:
            bundle = migration.require_pending_migration(self._take_snapshot()).bundle
            with self._registry.update_state("migration_abandoned", bundle=bundle, **actor) as state:
                migration.abandon_migration(state)

    def advance_migration(self) -> float:
        with self._keyring.lock:
            with self._registry.lock:
                snapshot = self._take_snapshot()
                transition, pending_migration = (
                    migration.get_next_transition(snapshot),
                    snapshot.state.migration,
                )
                if transition and transition.event == "migration_activated":
                    rules_digest = wire.decompress_rules(pending_migration.rules)[1].hex()
                    with self._registry.update_state(
                        transition.event, epoch=transition.epoch_number, rules=rules_digest
                    ) as state:
                        migration.activate_migration(state, time.time(), snapshot.config.rules.encoder_digest)
            # Key generation takes seconds, so it runs outside the registry's lock, which blocks writes.
            if transition and transition.event == "migration_prepared":
                key_tag = self._keyring.generate_keys(
                    transition.epoch_number, pending_migration.encoder_digest
                )
                with self._registry.update_state(transition.event, epoch=transition.epoch_number) as state:
                    migration.prepare_epoch(state, transition, time.time(), key_tag)
        return limits.RETRY_INTERVAL_SECONDS
