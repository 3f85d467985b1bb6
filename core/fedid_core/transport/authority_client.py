"""The authority's client in a node or the matcher. Heartbeats keep its copy of the state current."""

import threading
import time
from pathlib import Path

from fedid.errors import FedidError, Reason
from fedid.v1.authority_pb2 import (
    GetEpochRequest,
    GetFederationStatusRequest,
    HeartbeatRequest,
    HeartbeatResponse,
)
from fedid.v1.authority_pb2_grpc import AuthorityServiceStub
from fedid.v1.common_pb2 import FederationStatus, Signed
from fedid.v1.federation_pb2 import Epoch, FederationState
from fedid_core import limits
from fedid_core.monitoring.failed_checks import FailedCheckCounter
from fedid_core.monitoring.health import HealthMonitor
from fedid_core.storage import files
from fedid_core.transport.channel import GrpcChannel
from fedid_core.transport.identity import PartyRole
from fedid_core.transport.tls import TlsDirectory

_STARTUP_GRACE_SECONDS = 4.0
"""Long enough for a node to reconnect, probe this party and send its next heartbeat."""


class AuthorityClient:
    def __init__(self, address: str, tls: TlsDirectory, data_directory: Path) -> None:
        self.channel = GrpcChannel(address, PartyRole.AUTHORITY, tls, AuthorityServiceStub)
        self.health, self.failed_checks = HealthMonitor(data_directory), FailedCheckCounter()
        self.authority_key = self.status_key = self.rules_digest = b""
        self.clock_skew_seconds = 0.0
        """How many seconds this party's clock is ahead of the authority's."""
        self.staff_revision = self.recorded_staff_revision = 0
        """The revision of a node's staff registry, and the highest one that the authority has recorded."""
        self._state_path = data_directory / "federation.pb"
        self._signed_state = Signed.FromString(
            self._state_path.read_bytes() if self._state_path.exists() else b""
        )
        self.state = FederationState.FromString(self._signed_state.payload)
        self._lock = threading.Lock()
        self._first_heartbeat_at: float | None = None

    def send_heartbeat(self, request: HeartbeatRequest) -> HeartbeatResponse:
        with self._lock:
            if self._signed_state.signature:
                request.state.CopyFrom(self._signed_state)
            response = self._call_heartbeat_rpc(request)
            if request.health.heartbeat_failed:  # That report is now outdated, so replace it immediately.
                response = self._call_heartbeat_rpc(request)
            self.status_key = response.status_key  # Set first: other threads wait for `authority_key`.
            self.authority_key, self.rules_digest = response.authority_key, response.rules_digest
            self.recorded_staff_revision = response.staff_revision
            self.clock_skew_seconds = request.clock - response.clock
            self.state = FederationState.FromString(response.state.payload)
            if response.state != self._signed_state:
                files.write_file(self._state_path, response.state.SerializeToString())
                self._signed_state = response.state
            return response

    def _call_heartbeat_rpc(self, request: HeartbeatRequest) -> HeartbeatResponse:
        request.clock, request.staff_revision = time.time(), self.staff_revision
        self._first_heartbeat_at = self._first_heartbeat_at or time.monotonic()
        request.is_starting = time.monotonic() - self._first_heartbeat_at < _STARTUP_GRACE_SECONDS
        request.health.CopyFrom(self.health.build_report())
        try:
            with self.channel() as authority:
                response = authority.Heartbeat(request, timeout=limits.OFFLINE_TIMEOUT_SECONDS)
        except FedidError:
            self.health.has_heartbeat_failed = True
            raise
        self.health.has_heartbeat_failed = False
        return response

    def fetch_epoch(self, key_tag: str) -> Epoch:
        with self.channel() as authority:
            return authority.GetEpoch(GetEpochRequest(key_tag=key_tag)).epoch

    def fetch_status(self) -> FederationStatus:
        """Clients retry TIMED_OUT for 30 s, so a node reports a timeout here as PARTY_UNAVAILABLE."""
        try:
            with self.channel() as authority:
                request = GetFederationStatusRequest()
                return authority.GetFederationStatus(request, timeout=limits.OFFLINE_TIMEOUT_SECONDS).status
        except FedidError as error:
            if error.reason not in (Reason.TIMED_OUT, Reason.PARTY_UNAVAILABLE):
                raise
        message = (
            "This agency's node can't reach the authority. The authority is down, the link is cut, or it "
            "rejected the node's certificate."
        )
        raise FedidError(Reason.PARTY_UNAVAILABLE, message)

    def report_failed_checks(self) -> float:
        if report := self.failed_checks.get_pending_report():
            with self.channel() as authority:
                authority.ReportFailedChecks(report)
            self.failed_checks.acknowledge_report()
        return limits.HEARTBEAT_INTERVAL_SECONDS
