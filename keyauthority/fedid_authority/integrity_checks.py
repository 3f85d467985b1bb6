"""Traces an inconclusive result to the agency whose tile caused it.

An integrity check (`canary` in the protos) runs the circuit on a random combination of one agency's
ciphertexts, and must decrypt to a valid "no match". The matcher learns the outcome, so the authority
evaluates only the integrity checks that it requested.
"""

import time
from collections.abc import Mapping

from fedid.errors import FedidError, Reason
from fedid.v1.authority_pb2 import JudgeCanaryRequest
from fedid_authority.audit.log import AuditLog
from fedid_authority.keys.keyring import Keyring
from fedid_authority.storage.registry import StateRegistry
from fedid_core import decoding, limits
from fedid_core.ckks.scheme import residues
from fedid_core.ckks.scheme.context import MULTIPLICATIVE_DEPTH


class IntegrityCheckScheduler:
    def __init__(self, registry: StateRegistry, keyring: Keyring, audit_log: AuditLog) -> None:
        self._registry, self._keyring, self._audit_log = registry, keyring, audit_log
        self._pending_versions: dict[str, int] = {}
        self._next_allowed_times: dict[str, float] = {}

    def schedule_checks(self, gallery_versions: Mapping[str, int]) -> None:
        """Keep a pending check's version, so that later requests can't keep invalidating its result."""
        for agency, version in gallery_versions.items():
            self._pending_versions.setdefault(agency, version)

    def get_due_checks(self) -> dict[str, int]:
        """Return the agencies to check, each with the minimum acceptable version of its gallery."""
        quarantined, now = self._registry.state.quarantined, time.monotonic()
        rewritten = {
            agency: quarantined[agency] + 1
            for agency in quarantined
            if self._registry.get_gallery(agency).version > quarantined[agency]
        }
        scheduled = {
            agency: version
            for agency, version in self._pending_versions.copy().items()
            if agency not in quarantined and self._next_allowed_times.get(agency, 0) < now
        }
        return scheduled | rewritten

    def evaluate_result(self, request: JudgeCanaryRequest) -> None:
        """Apply the result even if the gallery has changed since, or an agency could evade it by writing."""
        agency, min_version = request.agency, self.get_due_checks().get(request.agency)
        if min_version is None or request.gallery_version < min_version:
            message = f"No integrity check is due for that agency at version {request.gallery_version}."
            raise FedidError(Reason.TICKET_INVALID, message)
        slots = self._keyring[request.key_tag].secret_key.decrypt_slots(
            residues.parse_ciphertexts(request.ciphertext, MULTIPLICATIVE_DEPTH)[0]
        )
        self._pending_versions.pop(agency, None)
        self._next_allowed_times[agency] = time.monotonic() + limits.INTEGRITY_CHECK_INTERVAL_SECONDS
        if (bits := decoding.decode_record_bits(slots)) is None or bits.any():
            with self._registry.update_state("quarantined", agency=agency) as state:
                state.quarantined[agency] = request.gallery_version
        elif agency in self._registry.state.quarantined:
            with self._registry.update_state("quarantine_lifted", agency=agency) as state:
                del state.quarantined[agency]
        else:
            self._audit_log.record_event("canary_passed", agency=agency)
