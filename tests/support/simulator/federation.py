"""The simulated federation: its parties' lifecycles, and the scheduler of their periodic tasks."""

import os
import shutil
import threading
from contextlib import ExitStack
from dataclasses import dataclass, replace

from fedid import Client, FedidError
from fedid_agency.api.grpc.service import AgencyService
from fedid_agency.federation.peers import connect_peers
from fedid_agency.settings import AgencySettings
from fedid_authority.authority import Authority
from fedid_authority.server import AuthorityService
from fedid_authority.settings import AuthoritySettings
from fedid_cli.local import scaffold
from fedid_cli.operator_client import get_federation_status
from fedid_core import limits
from fedid_core.storage import files
from fedid_core.storage.backup import RESTORED_MARKER
from fedid_core.transport.tls import TlsDirectory
from fedid_matcher.settings import MatcherSettings
from tests.support.cli_runner import run_fedid
from tests.support.federation import wait_until
from tests.support.simulator.clock import VirtualClock
from tests.support.simulator.feature_cache import install_feature_cache
from tests.support.simulator.matcher import PlaintextTileFiles, SimulatedMatcher
from tests.support.simulator.plaintext import PlaintextKeyring, PlaintextPublicKey
from tests.support.simulator.transport import SimulatedNetwork, UnavailableRpcError

_SETTINGS_TYPES = {"authority": AuthoritySettings, "matcher": MatcherSettings}
_MIN_TASK_INTERVAL_SECONDS = 0.01


@dataclass
class _RunningParty:
    address: str
    service: object
    resources: ExitStack
    task_due_times: dict[str, float]


class SimulatedFederation:
    """Periodic tasks run only in `advance_clock`, which `wait_until` and a client's retries also call."""

    def __init__(self, directory, monkeypatch, model="sface", agencies=scaffold.DEFAULT_AGENCIES):
        monkeypatch.setattr(os, "fsync", lambda _descriptor: None)
        monkeypatch.setattr(os, "sync", lambda: None)
        scaffold.create_federation(directory, model, agencies, first_port=20_000)  # No port is bound.
        self.directory, self.agencies = directory, sorted(agencies)
        self.parties = ["authority", "matcher", *self.agencies]
        self.policy_path = directory / "authority/policy.toml"
        self.network, self.clock = SimulatedNetwork(), VirtualClock(self._simulate_sleep)
        self.network.patch_grpc(monkeypatch)
        self.clock.patch_modules(monkeypatch)
        self.embedded_photos = install_feature_cache(monkeypatch)
        monkeypatch.setattr("fedid_authority.authority.Keyring", PlaintextKeyring)
        monkeypatch.setattr("fedid_matcher.storage.galleries.DuckDbTileStore", PlaintextTileFiles)
        self._running_parties = {}

    def create_client(self, agency, timeout=2):
        """`timeout` bounds the virtual seconds that the client spends on retries."""
        return Client.from_folder(self.directory / agency, timeout=timeout)

    def run_cli(self, *arguments, as_party=None):
        """Run the `fedid` command, with `--as` set to the directory of `as_party`."""
        return run_fedid(*arguments, *(("--as", self.directory / as_party) if as_party else ()))

    def get_status(self):
        return get_federation_status(self.directory)

    def list_record_ids(self, agency):
        with self.create_client(agency) as client:
            return {record.id for record in client.list_records()}

    def start_parties(self, parties=None):
        """Start `parties`, by default all stopped ones. They connect during the next `advance_clock`."""
        for party in parties or [party for party in self.parties if party not in self._running_parties]:
            settings = _SETTINGS_TYPES.get(party, AgencySettings).from_file(
                self.directory / party / scaffold.CONFIG_FILE
            )
            tls = TlsDirectory(settings.tls)
            with ExitStack() as resources:
                resources.enter_context(
                    files.lock_data_directory(settings.data, str(tls.read_certificate().identity))
                )
                service = self._create_service(party, settings, tls)
                due_times = dict.fromkeys(service.periodic_tasks, self.clock.now)
                self._running_parties[party] = _RunningParty(
                    settings.listen, service, resources.pop_all(), due_times
                )
            self.network.services[settings.listen] = service

    def _create_service(self, party, settings, tls):
        if party == "authority":
            self.authority = Authority(settings, tls)
            return AuthorityService(self.authority)
        if party == "matcher":
            self.matcher = SimulatedMatcher(
                settings, tls, lambda: self.authority.take_snapshot().config.rules
            )
            return self.matcher
        peers = replace(connect_peers(settings, tls), load_public_key=PlaintextPublicKey)
        return AgencyService(
            settings.model_copy(update={"embedding_processes": 1}), tls.read_certificate().identity, peers
        )

    def kill_parties(self, *parties):
        """Discard the parties' memory and keep their files. A party that is already stopped is skipped."""
        for party in self._running_parties.keys() & parties:
            running = self._running_parties.pop(party)
            del self.network.services[running.address]
            running.resources.close()

    def restart_stopped_parties(self):
        """Start every stopped party, and advance the clock until `get_status` reports no problem."""
        self.start_parties()
        self.advance_clock(2 * limits.HEARTBEAT_INTERVAL_SECONDS)
        wait_until(lambda: not self.get_status().problems)

    def back_up_party(self, party):
        """Return a snapshot of the party's data directory, for `restore_party`."""
        snapshot = self.directory.parent / f"snapshot-{party}-{len(list(self.directory.parent.iterdir()))}"
        return shutil.copytree(self.directory / party / "data", snapshot)

    def restore_party(self, party, snapshot=None):
        """Kill the party and replace its data directory with `snapshot`. None simulates a lost disk."""
        self.kill_parties(party)
        shutil.rmtree(self.directory / party / "data")
        if snapshot:
            shutil.copytree(snapshot, self.directory / party / "data")
            (self.directory / party / "data" / RESTORED_MARKER).touch()

    def fail_next_call(self, method, *, is_delivered=False):
        """Fail the next call of `method` with UNAVAILABLE. If `is_delivered`, its handler runs first."""

        def fail_call(invoke):
            if is_delivered:
                invoke()
            raise UnavailableRpcError

        self.network.hooks[method] = fail_call

    def advance_clock(self, seconds):
        """Move the clock, and run each periodic task when it is due."""
        end_time = self.clock.now + seconds
        with self.network.enter_handler():
            while tasks := [
                (due_time, party, name)
                for party, running in self._running_parties.items()
                for name, due_time in running.task_due_times.items()
                if due_time <= end_time
            ]:
                due_time, party, name = min(tasks, key=lambda task: task[0])
                self.clock.now = max(self.clock.now, due_time)
                self._run_task(self._running_parties[party], name)
        self.clock.now = max(self.clock.now, end_time)

    def _run_task(self, running_party, task_name):
        try:
            interval = running_party.service.periodic_tasks[task_name]()
        except FedidError:
            interval = limits.RETRY_INTERVAL_SECONDS
        running_party.task_due_times[task_name] = self.clock.now + max(interval, _MIN_TASK_INTERVAL_SECONDS)

    def _simulate_sleep(self, seconds):
        """Inside a handler only the clock moves, since the handler may hold a lock that a task needs."""
        if self.network.is_in_handler or threading.current_thread() is not threading.main_thread():
            self.clock.now += seconds
        else:
            self.advance_clock(seconds)
