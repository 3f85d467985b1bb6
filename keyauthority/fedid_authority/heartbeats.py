"""Tracks the latest heartbeat of each party since the authority started."""

import time
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from fedid.v1.authority_pb2 import HeartbeatRequest
from fedid_authority.trust.snapshot import AUTHORITY, HeartbeatRecord, get_node_identity
from fedid_core.monitoring.health import HealthMonitor
from fedid_core.storage import files
from fedid_core.storage.backup import RESTORED_MARKER
from fedid_core.transport.identity import PartyIdentity, PeerCertificate


class _ReceivedHeartbeat(NamedTuple):
    request: HeartbeatRequest
    received_at: float
    """In `time.monotonic()` seconds."""
    clock_skew_seconds: float
    certificate_expires_at: float


class HeartbeatTracker:
    def __init__(self, data_directory: Path) -> None:
        self._restored_marker_path = data_directory / RESTORED_MARKER
        self.authority_health = HealthMonitor(data_directory)
        self._last_heartbeats: dict[PartyIdentity, _ReceivedHeartbeat] = {}

    def record_heartbeat(
        self, caller: PeerCertificate, request: HeartbeatRequest, agencies: Collection[str]
    ) -> None:
        skew = request.clock - time.time() if request.clock else 0
        self._last_heartbeats[caller.identity] = _ReceivedHeartbeat(
            request, time.monotonic(), skew, caller.expires_at
        )
        if self.is_rolled_back and all(self.has_heartbeat(get_node_identity(agency)) for agency in agencies):
            self._restored_marker_path.unlink(missing_ok=True)

    def has_heartbeat(self, party: PartyIdentity) -> bool:
        return party in self._last_heartbeats

    def get_records(self) -> dict[PartyIdentity, HeartbeatRecord]:
        now = time.monotonic()
        return {AUTHORITY: HeartbeatRecord(HeartbeatRequest(health=self.authority_health.build_report()))} | {
            party: HeartbeatRecord(request, now - received_at, skew, expires_at)
            for party, (request, received_at, skew, expires_at) in self._last_heartbeats.copy().items()
        }

    def record_rollback(self) -> None:
        """Treat a lost disk, or one that was restored without `fedid restore`, like a restore."""
        files.write_file(self._restored_marker_path, b"")

    @property
    def is_rolled_back(self) -> bool:
        return self._restored_marker_path.exists()
