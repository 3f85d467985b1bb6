"""Runs a party's gRPC service and periodic tasks, and drains its calls on SIGTERM."""

import signal
import threading
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol, TypeVar

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from fedid.errors import FedidError, Reason
from fedid_core import limits
from fedid_core.monitoring import logs, metrics
from fedid_core.monitoring.health import HealthMonitor
from fedid_core.monitoring.logs import log
from fedid_core.settings import PartySettings
from fedid_core.storage import files
from fedid_core.transport.admission import AdmissionController
from fedid_core.transport.health_server import run_health_server
from fedid_core.transport.identity import PartyIdentity, PartyRole, PeerCertificate
from fedid_core.transport.interceptor import AdmissionInterceptor
from fedid_core.transport.tls import TlsDirectory

PeriodicTask = Callable[[], float]
"""Runs one iteration of a background task, and returns the delay in seconds until the next."""

_SERVER_OPTIONS = [
    ("grpc.max_receive_message_length", limits.MAX_MESSAGE_BYTES),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.so_reuseport", 0),
]


class PartyService(Protocol):
    @property
    def service_name(self) -> str: ...

    @property
    def methods_without_idle_timeout(self) -> Collection[str]: ...

    @property
    def health(self) -> HealthMonitor: ...

    @property
    def periodic_tasks(self) -> Mapping[str, PeriodicTask]: ...
    def register_service(self, grpc_server: grpc.Server) -> None: ...
    def authorize_peer(self, peer: PeerCertificate, method: str) -> None: ...
    def is_ready(self) -> bool: ...


class StoppableServer(Protocol):
    def stop(self, grace: float) -> threading.Event:
        """Reject new calls, and give active ones `grace` seconds. The event is set when all have ended."""


_ServiceT = TypeVar("_ServiceT", bound=PartyService)


def run_server(
    settings: PartySettings,
    role: PartyRole,
    create_service: Callable[[PartyIdentity, TlsDirectory], _ServiceT],
    start_extra_server: Callable[[_ServiceT, AdmissionController, TlsDirectory], StoppableServer]
    | None = None,
) -> None:
    """Serve until SIGTERM or SIGINT. `start_extra_server` opens a second port to the same service."""
    tls = TlsDirectory(settings.tls)
    identity = tls.read_identity(role)
    logs.configure_logging(identity, settings.log_level)
    metrics.CERTIFICATE_EXPIRY.set_function(lambda: tls.read_certificate().expires_at)
    stopping, ready = threading.Event(), threading.Event()

    with (
        files.lock_data_directory(settings.data, str(identity)),
        run_health_server(settings.health_listen, ready.is_set),
    ):
        party = create_service(identity, tls)
        # This must follow `create_service`, because Ray installs its own signal handlers.
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: stopping.set())
        health_servicer = health.HealthServicer()

        def set_readiness(is_serving: bool) -> None:
            (ready.set if is_serving else ready.clear)()
            metrics.READY.set(is_serving)
            response = health_pb2.HealthCheckResponse
            for name in ("", party.service_name):
                health_servicer.set(name, response.SERVING if is_serving else response.NOT_SERVING)

        set_readiness(False)
        admission = AdmissionController(party.authorize_peer)
        listeners: list[StoppableServer] = [
            _start_grpc_server(party, admission, health_servicer, settings.listen, tls)
        ]
        if start_extra_server:
            listeners.append(start_extra_server(party, admission, tls))
        drained = threading.Event()
        probes = {
            "disk_probe": partial(party.health.probe_disk, role),
            "matcher_probe": party.health.probe_matcher,
        }
        for name, task in {**probes, **party.periodic_tasks}.items():
            threading.Thread(
                target=_run_periodically, args=(name, task, party.health, drained), daemon=True
            ).start()
        log.info("listening", address=settings.listen)
        has_started = False
        while not stopping.wait(0.1):
            set_readiness(party.is_ready() and party.health.is_healthy())
            # `fedid up` waits for this line, so it must not depend on a link or a disk that may stay faulty.
            if not has_started and party.is_ready():
                log.info("ready")
                has_started = True
        set_readiness(False)
        for stopped in [listener.stop(limits.DRAIN_TIMEOUT_SECONDS) for listener in listeners]:
            stopped.wait()
        drained.set()
        log.info("stopped")


def _start_grpc_server(
    party: PartyService,
    admission: AdmissionController,
    health_servicer: health.HealthServicer,
    address: str,
    tls: TlsDirectory,
) -> grpc.Server:
    server = grpc.server(
        ThreadPoolExecutor(limits.MAX_CONCURRENT_CALLS),
        interceptors=[
            AdmissionInterceptor(party.service_name, admission, party.methods_without_idle_timeout)
        ],
        options=_SERVER_OPTIONS,
        maximum_concurrent_rpcs=limits.MAX_CONCURRENT_CALLS,
    )
    party.register_service(server)
    health_pb2_grpc.add_HealthServicer_to_server(health_servicer, server)
    reflection.enable_server_reflection(
        [party.service_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    try:
        server.add_secure_port(address, tls.create_server_credentials())
    except RuntimeError:
        message = f"Can't listen on {address}: the port is taken, or the certificate and key don't match."
        raise FedidError(Reason.CONFIG_INVALID, message) from None
    server.start()
    return server


def _run_periodically(
    task_name: str, task: PeriodicTask, monitor: HealthMonitor, stop_event: threading.Event
) -> None:
    delay_seconds, last_error_message = 0.0, ""
    while not stop_event.wait(delay_seconds):
        try:
            delay_seconds, last_error_message = task(), ""
            monitor.record_task_success(task_name)
        except Exception as exception:
            error = monitor.record_task_failure(task_name, exception)
            if error.message != last_error_message:
                log.warning("chore_failed", chore=task_name, reason=error.reason.name, detail=error.message)
            delay_seconds, last_error_message = limits.RETRY_INTERVAL_SECONDS, error.message
