"""The manifests meet the requirements of third-party Kubernetes operators, which these tests don't run."""

import pytest

from tests.deploy.manifests import (
    ALL_COMPONENTS,
    get_object,
    list_containers,
    list_pod_templates,
    render_overlay,
    select_objects,
)


@pytest.fixture(scope="module")
def objects():
    return render_overlay("federation", ALL_COMPONENTS)


def test_every_ray_container_has_its_settings_in_env(objects):
    """KubeRay's wait-gcs-ready container gets a worker's env and mounts, but not its envFrom."""
    matcher = get_object(objects, "StatefulSet", "fedid-matcher")["spec"]["template"]
    templates = [matcher, *list_pod_templates(get_object(objects, "RayCluster"))]
    containers = [
        container
        for pod in templates
        for container in list_containers(pod)
        if container["name"] != "ray-certificate"
    ]
    assert [container["name"] for container in containers] == ["ray-node", "fedid", "ray", "ray"]
    for container in containers:
        env = {variable["name"]: variable.get("value") for variable in container["env"]}
        assert (env["RAY_AUTH_MODE"], env["RAY_USE_TLS"], env["RAY_worker_niceness"]) == ("token", "1", "0")
        mounts = tuple(f"{mount['mountPath']}/" for mount in container["volumeMounts"])
        for name in ("AUTH_TOKEN_PATH", "TLS_CA_CERT", "TLS_SERVER_CERT", "TLS_SERVER_KEY"):
            assert env[f"RAY_{name}"].startswith(mounts)


def test_the_gpu_component_gives_the_matcher_a_gpu_and_requires_it():
    objects = render_overlay("matcher", {"matcher": ["gpu"]})
    (container,) = list_containers(get_object(objects, "StatefulSet")["spec"]["template"])
    assert (
        container["image"] == "fedid-matcher-gpu" and container["resources"]["limits"]["nvidia.com/gpu"] == 1
    )
    assert get_object(objects, "ConfigMap")["data"]["FEDID_DEVICE"] == "cuda"


def test_cert_manager_is_asked_for_keys_that_java_reads(objects):
    specs = [certificate["spec"] for certificate in select_objects(objects, "Certificate")]
    assert {spec["privateKey"].get("encoding") for spec in specs if not spec.get("isCA")} == {"PKCS8"}


def test_kube_prometheus_stack_finds_the_monitors_and_the_rules(objects):
    manifests = [
        *select_objects(objects, "PodMonitor"),
        get_object(render_overlay("alerts"), "PrometheusRule"),
    ]
    assert [manifest["metadata"]["labels"]["release"] for manifest in manifests] == [
        "kube-prometheus-stack"
    ] * 6


def test_an_overlay_can_name_another_release():
    renamed = {"labels": [{"pairs": {"release": "metrics"}}]}
    monitor = get_object(
        render_overlay("matcher", {"matcher": ["monitoring"]}, {"matcher": renamed}), "PodMonitor"
    )
    assert monitor["metadata"]["labels"] == {"release": "metrics"}
    assert "release" not in monitor["spec"]["selector"]["matchLabels"]
