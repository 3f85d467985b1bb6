"""The parties start from the manifests and from the Compose file, and serve requests."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from fedid import Client, Person
from fedid_authority.audit.log import AuditLog
from fedid_cli.local import scaffold
from fedid_cli.operator_client import get_federation_status
from fedid_core.storage import files
from fedid_core.storage.secret import RootSecret
from tests.deploy.loopback_runtime import ContainerSpec, LoopbackRuntime
from tests.deploy.manifests import (
    DEPLOY_DIRECTORY,
    PARTIES,
    get_namespace,
    get_object,
    parse_manifests,
    render_overlay,
)
from tests.deploy.pod_runtime import PodRuntime
from tests.support.federation import wait_until
from tests.support.http_client import NodeHttpClient

FACES = Path(find_spec("openpeople").origin).parent / "data/curated"
NAME, ADDRESS = "Ana Ruiz", "12 Elm St, Boston MA 02134"
OWN_BUNDLE_SETTINGS = {
    "bank": "FEDID_BUNDLE=/own-bundles/sface",
    "authority": "FEDID_RULES=/own-bundles/sface/rules.json",
}
GRANT = """
[[allow]]
callers = ["bank"]
targets = ["dmv"]
operations = ["search"]
modes = ["score"]
purposes = ["kyc"]
"""


@pytest.fixture
def work_directory(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # The keys take gigabytes.


@pytest.fixture(scope="module")
def objects():
    """The bank and the authority mount their own copy of the bundle. The others use their image's copy."""
    components, additions = {party: ["backup", "monitoring"] for party in PARTIES}, {}
    for party, setting in OWN_BUNDLE_SETTINGS.items():
        components[party].append("own-bundles")
        additions[party] = {
            "configMapGenerator": [{"name": "settings", "behavior": "merge", "literals": [setting]}]
        }
    rendered = render_overlay("federation", components, additions)
    get_object(rendered, "ConfigMap", get_namespace("authority"), "policy")["data"]["policy.toml"] += GRANT
    return rendered


def get_portrait_path(face):
    return FACES / face / "assets/studio_portrait.jpg"


def enroll_person(client_directory):
    table = client_directory / "people.csv"
    table.write_text(f'id,name,address,photo\n1,{NAME},"{ADDRESS}",{get_portrait_path("P001")}\n')
    subprocess.run([sys.executable, "-m", "fedid_cli", "enroll", "--as", client_directory, table], check=True)


def search_matches(client_directory, face):
    with Client.from_folder(client_directory) as client:
        person = Person(name=NAME, address=ADDRESS, photo=get_portrait_path(face).read_bytes())
        return bool(client.search(person, purpose="kyc"))


def get_agency_over_http(client_directory):
    settings = json.loads((client_directory / "client.json").read_text())
    return (
        NodeHttpClient(settings["http"], settings["server_name"], client_directory / "client")
        .call_method("GetStatus")
        .body["agency"]
    )


def test_the_manifests_run_a_federation_and_restore_its_backup(work_directory, objects):
    namespaces = authority, _, dmv, bank, _ = [get_namespace(party) for party in PARTIES]
    with PodRuntime(work_directory, objects) as pods:
        for step in (pods.start_party, pods.wait_for_probes):
            for namespace in namespaces:
                step(namespace)
        operator, bank_directory = pods.create_client_directory(authority), pods.create_client_directory(bank)
        wait_until(lambda: not get_federation_status(operator).problems)
        enroll_person(pods.create_client_directory(dmv))
        assert not search_matches(bank_directory, "P002")
        assert get_agency_over_http(bank_directory) == "bank"

        pods.run_job(dmv, "backup")
        pods.stop_party(dmv)
        shutil.rmtree(work_directory / dmv / "data-fedid-0/data")
        (archive,) = (work_directory / dmv / "backups").iterdir()
        pods.run_job(dmv, "restore", DAY=archive.stem)
        pods.start_party(dmv)
        pods.wait_for_probes(dmv)
        wait_until(lambda: not get_federation_status(operator).problems)
        with Client.from_folder(pods.create_client_directory(dmv)) as client:
            assert search_matches(bank_directory, "P001")
            assert client.delete(["1"])

        exported = "".join(pods.scrape_metrics(namespace) for namespace in namespaces)
        rules = json.dumps(get_object(render_overlay("alerts"), "PrometheusRule"))
        assert {name for name in re.findall(r"fedid_\w+", rules) if name not in exported} == set()


def test_the_authoritys_jobs_archive_its_policy_and_rules_and_check_its_secret(work_directory, objects):
    namespace = get_namespace("authority")
    files.write_file(work_directory / namespace / "data-fedid-0/data/FORMAT", b"1 authority\n")
    files.write_file(work_directory / namespace / "root/secret", b"0" * 64)
    key = RootSecret(work_directory / namespace / "root/secret").derive_signing_key()
    AuditLog(work_directory / namespace / "data-fedid-0/data/audit.jsonl", key).record_event("started")
    with PodRuntime(work_directory, objects) as pods:
        pods.run_job(namespace, "backup")
        (archive,) = (work_directory / namespace / "backups").iterdir()
        with tarfile.open(archive) as tar:
            assert {"configuration/policy.toml", "configuration/rules.json"} <= set(tar.getnames())
        pods.run_job(namespace, "restore", DAY=archive.stem)
        files.write_file(work_directory / namespace / "root/secret", b"1" * 64)
        with pytest.raises(AssertionError, match="is not the secret"):
            pods.run_job(namespace, "restore", DAY=archive.stem)


@pytest.mark.parametrize(
    ("party", "original", "replacement", "expected_error"),
    [
        ("authority", "- serve\n", "- serve\n        - --verbose\n", "No such option"),
        ("authority", "FEDID_POLICY:", "FEDID_POLICIES:", "policy: Field required"),
        ("authority", "/own-bundles/sface/rules.json", "/own-bundles/rules.json", "No such file"),
        ("authority", "mountPath: /etc/fedid/root", "mountPath: /etc/root", "unmounted"),
        ("matcher", "FEDID_DATA: /var/lib/fedid/data", "FEDID_DATA: /tmp/data", "must outlive the pod"),
        ("matcher", "authority.svc:7300", "authority.svc:7400", "has no port 7400"),
        ("matcher", "targetPort: grpc", "targetPort: health", "No policy lets"),
        ("matcher", "- server auth\n", "- any\n", "needs"),
    ],
)
def test_an_error_in_a_manifest_is_detected(
    work_directory, objects, party, original, replacement, expected_error
):
    text = yaml.dump_all(objects, Dumper=yaml.CSafeDumper)
    assert original in text
    invalid_objects = parse_manifests(text.replace(original, replacement))
    with (
        PodRuntime(work_directory, invalid_objects) as pods,
        pytest.raises(AssertionError, match=expected_error),
    ):
        pods.start_party(get_namespace(party))
        pods.wait_for_probes(get_namespace(party))


def test_the_compose_file_runs_a_federation(work_directory):
    federation = work_directory / "federation"
    subprocess.run([sys.executable, "-m", "fedid_cli", "init", federation], check=True)
    rendered = subprocess.check_output(
        ["docker-compose", "--file", DEPLOY_DIRECTORY / "compose.yaml", "config", "--format", "json"],
        env=os.environ | {"FEDERATION": str(federation), "OWNER": "1000:1000"},
    )
    services = json.loads(rendered)["services"]
    assert sorted(services) == sorted(scaffold.list_parties(federation))
    with LoopbackRuntime(work_directory, lambda _, host, port: (host, port)) as loopback:
        published = {}
        for name, service in services.items():
            # The settings file has relative paths, so the mounts must keep their relative layout.
            root = work_directory / name
            for volume in service["volumes"]:
                source, target = Path(volume["source"]), root / volume["target"].lstrip("/")
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copytree(source, target, copy_function=lambda old, new: Path(new).symlink_to(old))
            command = ["fedid", *service["command"]]
            loopback.start_container(ContainerSpec(name, command, service["environment"], {"/": root}))
            for port in service.get("ports", []):
                published[f"{port['host_ip']}:{port['published']}"] = loopback.get_address(
                    name, port["target"]
                )
        for name, service in services.items():
            port, path = re.search(r"127\.0\.0\.1:(\d+)(/\w+)", service["healthcheck"]["test"][-1]).groups()
            loopback.fetch_body(f"inside {name}", port, path)
        for path in federation.glob("*/client.json"):
            settings = json.loads(path.read_text())
            if "http" in settings:
                settings["http"] = published[settings["http"].removeprefix("https://")]
            path.write_text(json.dumps(settings | {"target": published[settings["target"]]}))
        wait_until(lambda: not get_federation_status(federation).problems)
        enroll_person(federation / "dmv")
        assert search_matches(federation / "bank", "P001")
        agencies = scaffold.DEFAULT_AGENCIES
        assert tuple(get_agency_over_http(federation / agency) for agency in agencies) == agencies
