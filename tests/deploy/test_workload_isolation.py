"""The manifests isolate the parties' networks, namespaces and containers."""

import itertools
import re

import pytest

from tests.deploy.manifests import (
    ALL_COMPONENTS,
    DEPLOY_DIRECTORY,
    PARTIES,
    get_namespace,
    is_connection_allowed,
    list_containers,
    list_pod_templates,
    render_overlay,
    select_objects,
)

SERVER = {"app.kubernetes.io/name": "fedid"}


@pytest.fixture(scope="module")
def objects():
    return render_overlay("federation", ALL_COMPONENTS)


def test_a_party_that_is_not_ready_stays_reachable(objects):
    services = select_objects(objects, "Service", name="fedid")
    assert [service["spec"].get("publishNotReadyAddresses") for service in services] == [True] * len(PARTIES)


def test_only_the_protocols_connections_are_allowed(objects):
    agencies = PARTIES[2:]
    endpoints = {party: (get_namespace(party), SERVER) for party in PARTIES}
    endpoints["matcher"] = ("fedid-matcher", SERVER | {"fedid/ray": "true"})
    endpoints |= {f"{party} client": (get_namespace(party), {"fedid/client": "true"}) for party in PARTIES}
    endpoints |= {
        "ray": ("fedid-matcher", {"fedid/ray": "true"}),
        "prometheus": ("monitoring", {"app.kubernetes.io/name": "prometheus"}),
        "outside": ("default", SERVER | {"fedid/client": "true", "fedid/ray": "true"}),
    }
    ports = (443, 6379, 7300, 7301, 7443)
    allowed_connections = {
        (source, target, port)
        for source, target in itertools.permutations(endpoints, 2)
        for port in ports
        if {source, target} != {"prometheus", "outside"}
        and is_connection_allowed(objects, endpoints[source], endpoints[target], port)
    }
    assert allowed_connections == {
        ("matcher", "authority", 7300),
        *((agency, server, 7300) for agency in agencies for server in ("authority", "matcher")),
        *((f"{agency} client", agency, port) for agency in agencies for port in (7300, 7443)),
        *(("prometheus", party, 7301) for party in PARTIES),
        *((*pair, port) for pair in itertools.permutations(("ray", "matcher")) for port in ports),
    }


@pytest.mark.parametrize(
    ("server", "open_ports"),
    [
        (("kube-system", {"k8s-app": "kube-dns"}), {53}),
        (("kube-system", {"k8s-app": "node-local-dns"}), {53}),
        ((None, "169.254.20.10"), {53}),
        (("openshift-dns", {"dns.operator.openshift.io/daemonset-dns": "default"}), {5353}),
        (("default", {"k8s-app": "kube-dns"}), set()),
        ((None, "192.0.2.1"), set()),
    ],
)
def test_a_party_reaches_the_clusters_dns_and_no_other(objects, server, open_ports):
    for party in PARTIES:
        source = (get_namespace(party), SERVER)
        assert {
            port for port in (53, 443, 5353) if is_connection_allowed(objects, source, server, port)
        } == open_ports


@pytest.mark.parametrize("party", PARTIES)
def test_an_institutions_overlay_contains_only_its_own_namespace(party):
    namespaces = {
        manifest["metadata"].get("namespace", manifest["metadata"]["name"])
        for manifest in render_overlay(party)
    }
    assert namespaces == {get_namespace(party)}


def test_every_container_is_confined_and_has_an_image_of_the_dockerfile(objects):
    targets = re.findall(r"FROM runtime AS (\S+)", (DEPLOY_DIRECTORY / "Dockerfile").read_text())
    images = set()
    for template in itertools.chain.from_iterable(map(list_pod_templates, objects)):
        assert template["spec"]["automountServiceAccountToken"] is False
        assert len({container["image"] for container in list_containers(template)} - {"fedid-bundles"}) == 1
        for container in list_containers(template):
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["resources"]["limits"]["memory"]
            images.add(container["image"])
    for components in ([], ["gpu"]):
        (matcher,) = select_objects(render_overlay("matcher", {"matcher": components}), "StatefulSet")
        images.add(list_containers(matcher["spec"]["template"])[0]["image"])
    assert images == {f"fedid-{target}" for target in (*targets, "bundles")}


def test_no_secret_is_in_the_manifests(objects):
    assert select_objects(objects, "Secret") == []
