"""The component `console` and its image."""

import json
import ssl

import httpx2
import pytest
import tomli
import tomli_w
from yarl import URL

from tests.deploy.loopback_runtime import ContainerSpec
from tests.deploy.manifests import (
    DEPLOY_DIRECTORY,
    get_namespace,
    get_object,
    is_connection_allowed,
    matches_selector,
    render_overlay,
    resolve_port,
)
from tests.deploy.pod_runtime import PodRuntime
from tests.support.federation import wait_until
from tests.support.office_console import CLIENT_SECRET, write_https_certificate

DMV = get_namespace("dmv")
SERVER = {"app.kubernetes.io/name": "fedid"}
CONSOLE_HOST = f"{DMV}.console"


@pytest.fixture(scope="module")
def objects():
    settings_text = (DEPLOY_DIRECTORY / "kubernetes/components/console/office.toml").read_text()
    generators = {"configMapGenerator": [{"name": "console", "literals": [f"office.toml={settings_text}"]}]}
    return render_overlay("federation", {"dmv": ["console"], "bank": ["console"]}, {"dmv": generators})


def get_pod_template(objects):
    return get_object(objects, "Deployment", DMV, "console")["spec"]["template"]


class ConsolePodRuntime(PodRuntime):
    """Also provides the console's volumes, whose files hold addresses and paths that need translation."""

    def start_console(self):
        pod = get_pod_template(self._objects)["spec"]
        (container,) = pod["containers"]
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        directories = {name: self._directory / CONSOLE_HOST / name for name in volumes}
        mounts = {mount["mountPath"]: directories[mount["name"]] for mount in container["volumeMounts"]}
        spec = ContainerSpec(CONSOLE_HOST, ["fedid", *container["args"]], {}, mounts)
        for name, volume in volumes.items():
            directories[name].mkdir(parents=True)
            for source in volume.get("projected", {}).get("sources", [volume]):
                self._write_volume_source(spec, source, directories[name])
        self.start_container(spec)

    def _write_volume_source(self, spec, source, directory):
        secret = source.get("secret", {})
        if "configMap" in source:
            config_map = get_object(self._objects, "ConfigMap", DMV, source["configMap"]["name"])
            for name, text in config_map["data"].items():
                (directory / name).write_text(self._translate_file(spec, name, text))
        elif secret.get("secretName") == "console-tls":
            write_https_certificate(directory, "console.agency.example")
        elif secret.get("secretName") == "console-oidc":
            (directory / "client-secret").write_text(CLIENT_SECRET)
        elif secret:
            issued_directory = self._directory / CONSOLE_HOST / "issued"
            self._issue_certificate(DMV, secret["name"], issued_directory)
            for item in secret["items"]:
                (directory / item["path"]).parent.mkdir(exist_ok=True)
                (issued_directory / item["key"]).rename(directory / item["path"])

    def _translate_file(self, spec, name, text):
        if name == "client.json":
            client = json.loads(text)
            service, port = client["target"].split(":")
            target = self.get_address(DMV, self._resolve_target_port(DMV, service, int(port)))
            return json.dumps(client | {"target": target})
        office = tomli.loads(text)
        office["oidc"]["issuer"] = "http://127.0.0.1:1"  # This test never signs in.
        for table, key in ((office, "listen"), (office, "tls"), (office["oidc"], "client_secret_file")):
            table[key] = self._translate_value(spec, table[key])
        return tomli_w.dumps(office)


def test_the_console_starts_from_the_manifests_and_requires_a_sign_in(tmp_path, objects):
    template = get_pod_template(objects)
    (container,) = template["spec"]["containers"]
    service = get_object(objects, "Service", DMV, "console")["spec"]
    assert matches_selector({"matchLabels": service["selector"]}, template["metadata"]["labels"])
    with ConsolePodRuntime(tmp_path, objects) as pods:
        pods.start_party(DMV)
        pods.fetch_body(DMV, 7301, "/healthz")
        pods.start_console()
        log_path = tmp_path / f"{CONSOLE_HOST}.log"
        public_url = URL(wait_until(log_path.read_text).strip())
        assert public_url.scheme == "https", log_path.read_text()
        context = ssl.create_default_context(cafile=tmp_path / CONSOLE_HOST / "https/tls.crt")

        def fetch_page(port, path, **options):
            url = f"https://{pods.get_address(CONSOLE_HOST, resolve_port(container, port))}{path}"
            with httpx2.Client(verify=context, trust_env=False, timeout=60) as client:
                return client.get(url, extensions={"sni_hostname": public_url.host}, **options)

        for probe in ("startupProbe", "livenessProbe"):
            request = container[probe]["httpGet"]
            assert request["scheme"] == "HTTPS"
            assert fetch_page(request["port"], request["path"]).status_code == 200
        page = fetch_page(service["ports"][0]["targetPort"], "/console/", headers={"Host": public_url.host})
        assert page.status_code == 401 and "Sign in" in page.text
        pods.stop_container(CONSOLE_HOST, template["spec"]["terminationGracePeriodSeconds"])


def test_each_console_names_its_own_node(objects):
    for agency in ("dmv", "bank"):
        config_map = get_object(objects, "ConfigMap", get_namespace(agency), "console-client")
        assert json.loads(config_map["data"]["client.json"])["server_name"] == f"{agency}.node.fedid"


def test_the_console_reaches_only_its_node_and_https_hosts(objects):
    console, outside = (DMV, get_pod_template(objects)["metadata"]["labels"]), (None, "192.0.2.1")
    targets = {party: (get_namespace(party), SERVER) for party in ("authority", "matcher", "dmv", "bank")}
    ports = (80, 443, 7300, 7301, 7443, 8443)
    assert {
        (name, port)
        for name, target in (targets | {"outside": outside}).items()
        for port in ports
        if is_connection_allowed(objects, console, target, port)
    } == {("dmv", 7300), ("dmv", 7443), ("outside", 443)}
    assert [port for port in ports if is_connection_allowed(objects, outside, console, port)] == [8443]
    assert not any(is_connection_allowed(objects, outside, targets["dmv"], port) for port in ports)


def test_the_build_context_has_every_package_of_the_wheel():
    root = DEPLOY_DIRECTORY.parent
    wheel = tomli.loads((root / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert {f"!{package}" for package in wheel["packages"]} <= set(
        (root / ".dockerignore").read_text().split()
    )
