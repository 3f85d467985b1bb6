"""A federation of real processes for tests."""

import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc
import tomli

from fedid import Client, FedidError
from fedid_agency.gallery.store import GalleryStore
from fedid_cli.local import scaffold
from fedid_cli.local.supervisor import Supervisor
from fedid_cli.operator_client import get_federation_status
from fedid_core.storage.files import PARTIAL_SUFFIX
from fedid_core.storage.secret import RootSecret
from fedid_core.transport.tls import TlsDirectory
from fedid_models.bundles.bundle import Bundle

TIMEOUT_SECONDS = 400
"""Meant only to end a test that hangs. A federation takes minutes to start on a slow, shared processor."""


def wait_until(condition, timeout_seconds=TIMEOUT_SECONDS):
    """Poll `condition` and return its first truthy result. `FedidError` is retried until the timeout."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            if result := condition():
                return result
        except FedidError:
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_seconds} s"
        time.sleep(0.1)


class ProcessFederation(Supervisor):
    def __init__(self, directory):
        super().__init__(directory)
        self.agencies = self.parties[2:]
        self.bundle = Bundle.from_name_or_path(directory / "bundle")
        self.policy_path = directory / "authority/policy.toml"
        self._initial_policy_text = self.policy_path.read_text()

    def create_client(self, agency, timeout=TIMEOUT_SECONDS):
        return Client.from_folder(self.directory / agency, timeout=timeout)

    def open_channel(self, party, tls_directory):
        """Open a raw gRPC channel to `party`, with the certificate in `tls_directory`."""
        credentials = grpc.ssl_channel_credentials(
            *TlsDirectory(self.directory / tls_directory).read_credentials()
        )
        return grpc.secure_channel(scaffold.get_listen_address(self.directory, party), credentials)

    def get_health_address(self, party):
        return tomli.loads((self.directory / party / scaffold.CONFIG_FILE).read_text())["health_listen"]

    def run_cli(self, *arguments):
        """Run the `fedid` command in the federation's directory."""
        command = [sys.executable, "-m", "fedid_cli", *map(str, arguments)]
        return subprocess.run(command, cwd=self.directory, capture_output=True, text=True, timeout=300)

    def get_status(self):
        return get_federation_status(self.directory)

    def restart_stopped_parties(self, acknowledge_recovery=False):
        """Start the stopped parties, and wait until the status lists no problems.

        `acknowledge_recovery` also ends any recovery that is in progress.
        """
        self.reap_exited_parties()
        if stopped_parties := [party for party in self.parties if party not in self.pids]:
            self.start_parties(stopped_parties)
            self.wait_until_ready()
        if acknowledge_recovery and self.get_status().problems:
            for agency in self.agencies:
                with self.create_client(agency) as client:
                    wait_until(client.recover)
                    client.recover(settled=True)
        wait_until(lambda: not self.get_status().problems)

    def load_store(self, agency):
        """Load a copy of the node's files, because opening a store deletes unused files in its directory."""
        partial_files = shutil.ignore_patterns(f"*{PARTIAL_SUFFIX}")  # The node may rename one meanwhile.
        with TemporaryDirectory() as directory:
            copy = shutil.copytree(
                self.directory / agency / "data", Path(directory, "data"), ignore=partial_files
            )
            return GalleryStore(copy, RootSecret(self.directory / agency / "secret"), self.bundle)

    def list_record_ids(self, agency):
        store = self.load_store(agency)
        return {store.get_metadata(location).id for location in store.location_by_key.values()}

    def reset_state(self):
        self.policy_path.write_text(self._initial_policy_text)
        self.restart_stopped_parties(acknowledge_recovery=True)
        for agency in self.get_status().agencies:
            if agency.records:
                with self.create_client(agency.name) as client:
                    client.delete([record.id for record in client.list_records()])


@contextmanager
def run_federation(directory, model="sface", agencies=scaffold.DEFAULT_AGENCIES):
    scaffold.create_federation(directory, model, agencies, first_port=None)
    try:
        with ProcessFederation(directory) as federation:
            federation.start_parties()
            federation.wait_until_ready()
            yield federation
    finally:
        for epochs_directory in directory.glob(
            "*/data*/epochs"
        ):  # Keys take gigabytes. The logs stay for debugging.
            shutil.rmtree(epochs_directory)
