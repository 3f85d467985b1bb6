"""Authorization, concurrency limits, metrics and logging for every incoming gRPC or HTTP call."""

import re
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import grpc
import structlog

from fedid.errors import FedidError, Reason
from fedid_core import limits
from fedid_core.monitoring import metrics
from fedid_core.monitoring.logs import as_fedid_error, log
from fedid_core.transport.identity import PartyIdentity, PeerCertificate

RpcContext: TypeAlias = grpc.ServicerContext
PeerAuthorizer = Callable[[PeerCertificate, str], None]
"""Raises FedidError unless the peer may call the named method."""

# A request id from the caller is used only if it matches this pattern, which excludes personal data.
_REQUEST_ID_PATTERN = re.compile(r"[0-9a-f-]{32,36}")
# This error replaces a "no match" result, so logging or counting it would reveal the result.
_UNLOGGED_REASON = Reason.SEARCH_INCOMPLETE
# A message about a case shows that an earlier check matched, so these calls are neither logged nor counted.
_UNLOGGED_METHODS = ("RelayCaseMessage", "ReplyToCase", "DisputeCheck")


def get_peer(context: RpcContext) -> PeerCertificate:
    return PeerCertificate.from_pem(next(iter(context.auth_context()["x509_pem_cert"])))


def get_caller_agency(context: RpcContext) -> str:
    return get_peer(context).identity.agency


def build_role_denied_error(method: str) -> FedidError:
    return FedidError(Reason.ROLE_DENIED, f"This certificate may not call {method}.")


class ClientDisconnected(Exception):
    """The connection closed before the request was complete, so no response can be sent."""


class AdmissionController:
    """Limits each caller's concurrent calls, since each occupies a thread. A party's ports share one."""

    def __init__(self, authorize_peer: PeerAuthorizer) -> None:
        self._authorize_peer = authorize_peer
        self._active_call_counts: Counter[PartyIdentity] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def limit_concurrency(self, caller: PartyIdentity) -> Iterator[None]:
        with self._lock:
            if self._active_call_counts[caller] >= limits.MAX_CALLS_PER_CALLER:
                message = (
                    "This caller has too many calls in progress: the limit is "
                    f"{limits.MAX_CALLS_PER_CALLER}. Try again."
                )
                raise FedidError(Reason.OVERLOADED, message)
            self._active_call_counts[caller] += 1
        try:
            yield
        finally:
            with self._lock:
                self._active_call_counts[caller] -= 1

    @contextmanager
    def admit_call(
        self, method: str, identify_peer: Callable[[], PeerCertificate], client_request_id: str
    ) -> Iterator[None]:
        """Wrap one call. Any exception is raised as a FedidError, unless the caller has disconnected."""
        structlog.contextvars.clear_contextvars()
        structlog.contextvars.bind_contextvars(
            request_id=client_request_id
            if _REQUEST_ID_PATTERN.fullmatch(client_request_id)
            else uuid.uuid4().hex,
            method=method,
        )
        start_time, error = time.monotonic(), None
        try:
            peer = identify_peer()
            structlog.contextvars.bind_contextvars(caller=str(peer.identity))
            self._authorize_peer(peer, method)
            with self.limit_concurrency(peer.identity):
                yield
        except (grpc.RpcError, ClientDisconnected):
            if method not in _UNLOGGED_METHODS:
                log.info("cancelled")
            raise
        except Exception as exception:
            error = as_fedid_error(exception)
        if method not in _UNLOGGED_METHODS:
            _report_call(method, error, time.monotonic() - start_time)
        if error:
            raise error


def _report_call(method: str, error: FedidError | None, seconds: float) -> None:
    # The series must exist even if every call fails, since an alert divides by it.
    durations = metrics.RPC_SECONDS.labels(method)
    if error and error.reason is not _UNLOGGED_REASON:
        metrics.RPC_ERRORS.labels(method, error.reason.name).inc()
        log.warning("refused", reason=error.reason.name)
    else:
        durations.observe(seconds)
        (log.debug if method == "Heartbeat" else log.info)("answered", seconds=round(seconds, 3))
