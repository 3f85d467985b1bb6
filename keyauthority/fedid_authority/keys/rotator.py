"""Executes the transitions of `trust.rotation`: generates keys, records each stage and deletes old keys."""

import time
from collections.abc import Callable

from fedid.v1.federation_pb2 import EPOCH_STAGE_PREPARED, EPOCH_STAGE_RETIRING
from fedid_authority.keys.keyring import Keyring
from fedid_authority.storage.ledger import Ledger
from fedid_authority.storage.registry import StateRegistry
from fedid_authority.trust import rotation
from fedid_authority.trust.snapshot import MATCHER, AuthoritySnapshot
from fedid_core import limits


class KeyRotator:
    def __init__(
        self,
        registry: StateRegistry,
        keyring: Keyring,
        ledger: Ledger,
        take_snapshot: Callable[[], AuthoritySnapshot],
    ) -> None:
        self._registry, self._keyring, self._ledger = registry, keyring, ledger
        self._take_snapshot = take_snapshot

    def start_rotation(self, actor: dict[str, str]) -> int:
        """Start a rotation, unless one is in progress, and return its epoch number."""
        with self._keyring.lock:
            snapshot = self._take_snapshot()
            snapshot.require_matcher_heartbeat()
            if prepared := snapshot.find_epoch(EPOCH_STAGE_PREPARED):
                return prepared.number
            transition = rotation.build_prepare_transition(snapshot)
            self._execute_transition(transition, actor)
            return transition.epoch_number

    def advance_rotation(self) -> float:
        with self._keyring.lock:
            snapshot = self._take_snapshot()
            retiring_tags = (
                epoch.key_tag for epoch in snapshot.state.epochs if epoch.stage == EPOCH_STAGE_RETIRING
            )
            if transition := rotation.get_next_transition(
                snapshot, self._keyring, set(filter(self._ledger.has_open_tickets, retiring_tags))
            ):
                self._execute_transition(transition, {})
            if MATCHER in snapshot.heartbeat_records:
                self._keyring.delete_keys_except({epoch.key_tag for epoch in self._registry.state.epochs})
        return 0 if transition else limits.RETRY_INTERVAL_SECONDS

    def _execute_transition(self, transition: rotation.EpochTransition, actor: dict[str, str]) -> None:
        encoder_digest = self._take_snapshot().config.rules.encoder_digest
        key_tag = (
            self._keyring.generate_keys(transition.epoch_number, encoder_digest)
            if transition.event == "epoch_prepared"
            else ""
        )
        with self._registry.update_state(transition.event, epoch=transition.epoch_number, **actor) as state:
            rotation.apply_transition(state, transition, time.time(), key_tag)
