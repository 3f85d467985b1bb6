"""Separate institutions create a federation, use it, and renew their certificates while it runs."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from fedid_cli.demo import sample_people
from fedid_cli.local import scaffold
from tests.support.federation import wait_until
from tests.support.join_workflow import JoinWorkflow, uncomment_policy_examples
from tests.system.joining.network_namespaces import create_hosts

FEDID = [sys.executable, "-m", "fedid_cli"]
SERVERS = {"authority": "authority", "matcher": "matcher", "node/dmv": "dmv", "node/bank": "bank"}


def join_parties(workflow, hosts):
    authority, matcher = (f"--{name}={hosts[name].address}" for name in ("authority", "matcher"))
    options_by_name = {"authority": ["--member=dmv", "--member=bank"], "matcher": [authority]}
    for name, host_name in SERVERS.items():
        options = [
            *options_by_name.get(name, [authority, matcher]),
            f"--listen={hosts[host_name].listen_address}",
        ]
        workflow.join_federation(name, *options, hosts=[hosts[host_name].host])
    for agency in ("dmv", "bank"):
        workflow.join_federation(f"client/{agency}", "--node", hosts[agency].address)
    workflow.join_federation("operator", authority)


def start_server(stack, directory, party, host):
    """Start a server, and return a function that reports whether it is ready."""
    command = [
        *host.command_prefix,
        *FEDID,
        "serve",
        party,
        "--config",
        directory / "config.toml",
        "--stop-with-input",
    ]
    with (directory / "log.jsonl").open("wb") as log:
        server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)
    stack.callback(shutil.rmtree, directory / "data", ignore_errors=True)  # The keys are gigabytes.
    stack.enter_context(server)
    stack.callback(server.kill)

    def is_ready():
        log_text = (directory / "log.jsonl").read_text()
        assert server.poll() is None, log_text
        return '"event": "ready"' in log_text

    return is_ready


@pytest.mark.slow
def test_institutions_create_a_federation_without_sharing_a_private_key(tmp_path):
    workflow, host_names = JoinWorkflow(tmp_path), [*SERVERS.values(), "operator"]
    with create_hosts(host_names, tmp_path, scaffold.find_free_port_range(10)) as hosts, ExitStack() as stack:
        print("The machines:", *(host.address for host in hosts.values()))

        def run_cli(name, *arguments):
            command = [*FEDID, *map(str, arguments), "--as", workflow.get_party_directory(name)]
            command_prefix = hosts[name.rpartition("/")[2]].command_prefix
            return subprocess.run([*command_prefix, *command], capture_output=True, text=True, timeout=120)

        def run_verify(name, purpose="kyc"):
            person = ["--name", name, "--dob", "1980-03-04", "--photo", tmp_path / "selfie.jpg"]
            options = ["--purpose", purpose, "--consent", "form-1"]
            return run_cli("client/bank", "verify", "--at", "dmv", "--id", "007", *options, *person)

        join_parties(workflow, hosts)
        readiness_checks = [
            start_server(
                stack,
                workflow.get_party_directory(name),
                name if name == host_name else "agency",
                hosts[host_name],
            )
            for name, host_name in SERVERS.items()
        ]
        (tmp_path / "007.jpg").write_bytes(sample_people.read_photo(3, sample_people.PORTRAIT_PHOTO))
        (tmp_path / "selfie.jpg").write_bytes(sample_people.read_photo(3, sample_people.STANDING_PHOTO))
        (tmp_path / "people.csv").write_text("id,name,dob,photo\n007,Ana Ruiz,1980-03-04,007.jpg\n")
        wait_until(lambda: all([is_ready() for is_ready in readiness_checks]), timeout_seconds=180)  # noqa: C419 - any may have died
        enrolled = run_cli("client/dmv", "enroll", tmp_path / "people.csv")
        assert enrolled.returncode == 0, enrolled.stderr
        assert "POLICY_DENIED" in run_verify("Ana Ruiz").stderr
        policy = workflow.get_party_directory("authority") / "policy.toml"
        policy.write_text(uncomment_policy_examples(policy))
        assert run_verify("Dana Moss").returncode == 1

        for name, host_name in SERVERS.items():
            workflow.renew_certificate(name, [hosts[host_name].host])
        workflow.renew_certificate("client/bank")
        matched = run_verify("Ana Ruiz")
        assert matched.returncode == 0, matched.stderr

        assert "POLICY_DENIED" in run_verify("Ana Ruiz", purpose="marketing").stderr
        usage = json.loads(run_cli("operator", "usage", "--json").stdout)["usage"]
        assert [(row["agency"], row["purpose"], row["checks"], row["refusals"]) for row in usage] == [
            ("bank", "(unlisted)", 0, 2),
            ("bank", "kyc", 2, 0),
        ]

    pem_pattern = r"-----BEGIN (CERTIFICATE(?: REQUEST)?)-----\n[\w+/=\n]+-----END \1-----\n"
    assert len(workflow.transferred_contents) == 24
    assert all(re.fullmatch(f"(?:{pem_pattern})+", text) for text in workflow.transferred_contents)
    private_contents = [
        path.read_text() for pattern in ("*.key", "secret") for path in tmp_path.rglob(pattern)
    ]
    assert (
        len(set(private_contents)) == len(private_contents) == 11
    )  # Seven parties' keys, the CA's, and three secrets.
