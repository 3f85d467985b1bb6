"""Tests the manifests on a real API server, with restricted Pod Security and fedid's admission policy."""

import copy

import pytest

from tests.deploy.api_server import run_api_server
from tests.deploy.manifests import (
    ALL_COMPONENTS,
    DEPLOY_DIRECTORY,
    OVERLAYS,
    get_object,
    list_pod_templates,
    render_overlay,
    select_objects,
)
from tests.support.federation import wait_until

DRY_RUN = ("--dry-run=server", "--warnings-as-errors")
# The service account that Helm creates for a release named "pki", in a namespace of the same name.
CERT_MANAGER = "system:serviceaccount:pki:pki-cert-manager"
# This user has every permission, but only in the dmv's namespace.
DMV_OWNER = "dmv-owner"
DMV = "fedid-agency-dmv"
REQUEST = {
    "apiVersion": "cert-manager.io/v1",
    "kind": "CertificateRequest",
    "metadata": {"name": "direct", "namespace": DMV},
    "spec": {"issuerRef": {"kind": "ClusterIssuer", "name": "fedid-federation"}, "request": ""},
}


@pytest.fixture(scope="module")
def objects():
    return render_overlay("federation", ALL_COMPONENTS)


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory, objects):
    with run_api_server(tmp_path_factory.mktemp("api")) as run_kubectl:
        # A dry run creates no namespace, and these namespaces carry the Pod Security labels.
        run_kubectl("apply", "-f-", objects=select_objects(objects, "Namespace"))
        for name in ("cert-manager", "monitoring"):
            run_kubectl("create", "namespace", name)
        run_kubectl(
            "create", "rolebinding", "owner", "-n", DMV, "--clusterrole=cluster-admin", "--user", DMV_OWNER
        )
        # cert-manager's chart grants its controller both of these permissions.
        resources = "--resource=certificaterequests.cert-manager.io,clusterissuers.cert-manager.io/status"
        run_kubectl("create", "clusterrole", "controller", "--verb=create,update", resources)
        run_kubectl(
            "create", "clusterrolebinding", "controller", "--clusterrole=controller", "--user", CERT_MANAGER
        )
        run_kubectl("apply", "-k", DEPLOY_DIRECTORY / "kubernetes/overlays/trust")
        wait_until(lambda: "fedid-names" in request_certificate_as(run_kubectl, DMV_OWNER).stderr)
        yield run_kubectl


def request_certificate_as(kubectl, user):
    return kubectl("create", "-f-", "--as", user, *DRY_RUN, objects=[REQUEST], check=False)


def get_admission_error(kubectl, manifest):
    result = kubectl("apply", "-f-", *DRY_RUN, objects=[manifest], check=False)
    assert result.returncode != 0
    return result.stderr


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_overlay_is_accepted(kubectl, overlay):
    assert (
        "(server dry run)"
        in kubectl("apply", "-k", DEPLOY_DIRECTORY / "kubernetes/overlays" / overlay, *DRY_RUN).stdout
    )


def test_every_component_is_accepted(kubectl, objects):
    assert kubectl("apply", "-f-", *DRY_RUN, objects=objects).stdout.count("(server dry run)") == len(objects)


def test_the_pods_that_kuberay_would_make_are_accepted(kubectl, objects):
    metadata = {"generateName": "ray-", "namespace": "fedid-matcher"}
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
        for template in list_pod_templates(get_object(objects, "RayCluster"))
    ]
    assert kubectl("create", "-f-", *DRY_RUN, objects=pods).stdout.count("created") == 2


def test_the_restricted_level_is_on(kubectl, objects):
    for workload in copy.deepcopy(select_objects(objects, "StatefulSet")):
        del workload["spec"]["template"]["spec"]["securityContext"]["seccompProfile"]
        assert "restricted" in get_admission_error(kubectl, workload)


@pytest.mark.parametrize(
    ("namespace", "change", "expected_error"),
    [
        (DMV, {"uris": ["spiffe://fedid/node/bank"]}, "one URI name"),
        (DMV, {"uris": ["spiffe://fedid/operator"]}, "one URI name"),
        (DMV, {"uris": ["spiffe://fedid/node/dmv", "spiffe://fedid/matcher"]}, "one URI name"),
        (DMV, {"uris": []}, "one URI name"),
        ("default", {}, "one URI name"),
        ("fedid-matcher", {"uris": ["spiffe://fedid/authority"]}, "one URI name"),
        (DMV, {"dnsNames": ["authority.fedid"]}, "only DNS name"),
        (DMV, {"dnsNames": ["dmv.node.fedid", "*.node.fedid"]}, "only DNS name"),
        (DMV, {"commonName": "authority.fedid"}, "has a field"),
        (DMV, {"isCA": True}, "has a field"),
    ],
)
def test_an_institution_gets_only_its_own_names(kubectl, objects, namespace, change, expected_error):
    certificate = copy.deepcopy(get_object(objects, "Certificate", DMV, "fedid"))
    certificate["metadata"]["namespace"] = namespace
    certificate["spec"] |= change
    assert expected_error in get_admission_error(kubectl, certificate)


def test_only_cert_manager_sends_the_issuer_requests(kubectl):
    assert "Only cert-manager" in request_certificate_as(kubectl, DMV_OWNER).stderr
    assert "created" in request_certificate_as(kubectl, CERT_MANAGER).stdout
