"""Renders the Kustomize overlays, and queries the rendered objects."""

import ipaddress
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml

DEPLOY_DIRECTORY = Path(__file__).parents[2] / "deploy"
OVERLAYS = sorted(path.name for path in (DEPLOY_DIRECTORY / "kubernetes/overlays").iterdir())
PARTIES = ("authority", "matcher", "dmv", "bank", "passport")
ALL_COMPONENTS = {party: ["backup", "own-bundles", "monitoring"] for party in PARTIES} | {
    "matcher": ["ray", "backup", "monitoring"],
    "dmv": ["console", "backup", "own-bundles", "monitoring"],
}


def render_overlay(overlay, components=None, additions=None):
    """Render `overlay` after extending each party's kustomization.

    `components` maps a party to the names of extra components, and `additions` to any other extra lists.
    """
    with tempfile.TemporaryDirectory() as scratch:
        overlays = shutil.copytree(DEPLOY_DIRECTORY / "kubernetes", Path(scratch, "copy")) / "overlays"
        for party in PARTIES:
            path = overlays / party / "kustomization.yaml"
            kustomization = yaml.safe_load(path.read_text())
            paths = [f"../../components/{name}" for name in (components or {}).get(party, [])]
            for key, items in {"components": paths, **(additions or {}).get(party, {})}.items():
                kustomization.setdefault(key, []).extend(items)
            path.write_text(yaml.safe_dump(kustomization))
        return parse_manifests(subprocess.check_output(["kubectl", "kustomize", overlays / overlay]))


def parse_manifests(text):
    return list(yaml.load_all(text, yaml.CSafeLoader))


def select_objects(objects, kind, namespace=None, name=None):
    return [
        manifest
        for manifest in objects
        if manifest["kind"] == kind
        and namespace in (None, manifest["metadata"].get("namespace"))
        and name in (None, manifest["metadata"]["name"])
    ]


def get_object(objects, kind, namespace=None, name=None):
    matches = select_objects(objects, kind, namespace, name)
    assert len(matches) == 1, (
        f"expected one {kind} named {name} in namespace {namespace}, found {len(matches)}"
    )
    return matches[0]


def get_namespace(party):
    return f"fedid-{party}" if party in ("authority", "matcher") else f"fedid-agency-{party}"


def list_pod_templates(workload):
    spec = workload.get("spec", {})
    if workload["kind"] == "RayCluster":
        return [group["template"] for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"])]
    spec = spec.get("jobTemplate", workload).get("spec", {})
    return [spec["template"]] if "template" in spec else []


def list_containers(template):
    return [*template["spec"].get("initContainers", []), *template["spec"]["containers"]]


def resolve_port(container, port):
    return {entry["name"]: entry["containerPort"] for entry in container["ports"]}.get(port, port)


def matches_selector(selector, labels):
    expressions = selector.get("matchExpressions", [])
    assert all(expression["operator"] == "In" for expression in expressions)
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(expression["key"]) in expression["values"] for expression in expressions
    )


def is_connection_allowed(objects, source, target, port):
    """Return whether the NetworkPolicies allow `source` to connect to `target` on `port`.

    Each endpoint is (namespace name, pod labels), or (None, IP address) for a host outside the cluster.
    """

    def matches_peer(peer, policy_namespace, namespace, labels):
        if namespace is None:
            block = peer.get("ipBlock")
            return bool(block) and ipaddress.ip_address(labels) in ipaddress.ip_network(block["cidr"])
        if "ipBlock" in peer:
            return False
        namespaces = select_objects(objects, "Namespace", name=namespace)
        namespace_labels = namespaces[0]["metadata"]["labels"] if namespaces else {}
        in_namespace = (
            matches_selector(
                peer["namespaceSelector"], namespace_labels | {"kubernetes.io/metadata.name": namespace}
            )
            if "namespaceSelector" in peer
            else namespace == policy_namespace
        )
        return in_namespace and matches_selector(peer.get("podSelector", {}), labels)

    def allows_traffic(endpoint, remote_endpoint, direction, peer_key):
        policies = [
            policy["spec"]
            for policy in select_objects(objects, "NetworkPolicy", endpoint[0] or "")
            if direction in policy["spec"]["policyTypes"]
            and matches_selector(policy["spec"]["podSelector"], endpoint[1])
        ]
        return not policies or any(
            ("ports" not in rule or any(entry["port"] == port for entry in rule["ports"]))
            and (
                peer_key not in rule
                or any(matches_peer(peer, endpoint[0], *remote_endpoint) for peer in rule[peer_key])
            )
            for policy in policies
            for rule in policy.get(direction.lower(), [])
        )

    return allows_traffic(source, target, "Egress", "to") and allows_traffic(
        target, source, "Ingress", "from"
    )
