"""A Ray cluster on loopback, with token authentication and TLS.

As in the Kubernetes component, two nodes do the work, and the matcher's own node has no cores.
"""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from fedid import FedidError, Record
from fedid_cli.local import scaffold
from tests.support.federation import wait_until
from tests.support.people import (
    ANN,
    BEN,
    BIOGRAPHIC_OPTIONS,
    CAI,
    DEE,
    delete_records,
    enroll_people,
    generate_people,
    search_matches,
)

pytestmark = pytest.mark.slow

ROWS = [Record(id=f"row{n}", person=person) for n, person in enumerate([ANN, BEN, CAI, DEE] * 4)]

CLUSTER_SCRIPT = """
import sys
from ray.cluster_utils import Cluster

cluster, node = Cluster(), {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 500_000_000}
cluster.add_node(gcs_server_port=int(sys.argv[1]), include_dashboard=False, **node | {"num_cpus": 0})
cluster.add_node(**node)
cluster.add_node(**node)
print("started", flush=True)
sys.stdin.read()
cluster.shutdown()
"""


def list_actor_pids(session):
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (
                os.getsid(int(process.name)) == session
                and b"ray::RayActorWorker" in (process / "cmdline").read_bytes()
            ):
                pids.append(int(process.name))
    return pids


@pytest.fixture
def cluster(federation, monkeypatch):
    """Start a Ray cluster and yield its process session id. A matcher that starts afterwards joins it."""
    tls, port = federation.directory / "matcher/tls", scaffold.find_free_port_range(1)
    with tempfile.TemporaryDirectory() as scratch:  # Unix socket paths must be short, so avoid `tmp_path`.
        for name, value in {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USE_TLS": 1,
            "RAY_TLS_SERVER_CERT": tls / "tls.crt",
            "RAY_TLS_SERVER_KEY": tls / "tls.key",
            "RAY_TLS_CA_CERT": tls / "ca.crt",
            "RAY_USAGE_STATS_ENABLED": 0,
            "RAY_worker_niceness": 0,  # At the default of 15, concurrent tests starve the actors.
            "RAY_TMPDIR": scratch,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0,  # Keeps Ray on loopback.
            "FEDID_RAY_FOLDER": f"{scratch}/workers",
        }.items():
            monkeypatch.setenv(name, str(value))
        command = [sys.executable, "-c", CLUSTER_SCRIPT, str(port)]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        ) as ray:
            try:
                assert b"started\n" in ray.stdout
                monkeypatch.setenv("FEDID_RAY_ADDRESS", f"127.0.0.1:{port}")
                yield ray.pid
            finally:
                monkeypatch.undo()
                federation.stop_parties(["matcher"])
                ray.stdin.close()


def run_all_checks(federation):
    with federation.create_client("dmv") as dmv:
        return [
            [search_matches(federation, person) for person in (ANN, BEN)],
            search_matches(federation, CAI, "dmv", "bank"),
            dmv.verify(BEN, agency="bank", id="b", **BIOGRAPHIC_OPTIONS).match,
            sorted(dmv.resolve(dmv.identify(ANN, **BIOGRAPHIC_OPTIONS).references)),
            [row.result.match for row in dmv.reconcile(ROWS, **BIOGRAPHIC_OPTIONS)],
            [row.duplicate_ids for row in dmv.reconcile(ROWS, agencies=["dmv"], **BIOGRAPHIC_OPTIONS)],
        ]


def test_ray_takes_over_the_galleries_and_survives_a_lost_actor(federation, cluster):
    enroll_people(
        federation,
        "dmv",
        a=ANN,
        **{f"n{n}": person for n, person in enumerate(generate_people(300, seed=2))},
        z=ANN,
    )
    enroll_people(federation, "bank", b=BEN)
    enroll_people(federation, "passport", c=CAI)
    federation.kill_parties("matcher")
    federation.restart_stopped_parties()
    assert run_all_checks(federation) == [
        [True, True],
        False,
        True,
        ["a", "z"],
        [False, True, True, False] * 4,
        [("a", "z"), (), (), ()] * 4,
    ]
    actors = list_actor_pids(cluster)
    assert len(actors) == 2

    with ThreadPoolExecutor(1) as pool:
        search = pool.submit(search_matches, federation, CAI)
        time.sleep(0.5)
        os.kill(actors[0], signal.SIGKILL)
        assert isinstance(search.exception(), FedidError) or search.result()
    assert [search_matches(federation, person) for person in (ANN, CAI)] == [True, True]
    assert actors[0] not in list_actor_pids(cluster)

    delete_records(federation, "passport", "c")
    assert not search_matches(federation, CAI)
    wait_until(lambda: not list(Path(os.environ["FEDID_RAY_FOLDER"]).rglob("passport.*")))


def test_ray_without_authentication_is_refused(federation, monkeypatch):
    federation.kill_parties("matcher")
    with monkeypatch.context() as patch, pytest.raises(FedidError, match="RAY_AUTH_MODE"):
        patch.setenv("FEDID_RAY_ADDRESS", "127.0.0.1:1")
        federation.restart_stopped_parties()
