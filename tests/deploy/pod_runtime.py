"""Runs rendered manifests on loopback, emulating the kubelet, cert-manager and Services."""

import json
import math
import os
import re
import secrets
import shutil
from pathlib import Path

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from fedid_core.pki.certificates import CertificateAuthority
from fedid_core.transport.identity import PartyIdentity, PartyRole
from tests.deploy.loopback_runtime import BUNDLES_DIRECTORY, ContainerSpec, LoopbackRuntime
from tests.deploy.manifests import (
    DEPLOY_DIRECTORY,
    get_object,
    is_connection_allowed,
    list_pod_templates,
    matches_selector,
    resolve_port,
    select_objects,
)

_KEY_USAGE_NAMES = {
    ExtendedKeyUsageOID.SERVER_AUTH: "server auth",
    ExtendedKeyUsageOID.CLIENT_AUTH: "client auth",
}


class PodRuntime(LoopbackRuntime):
    """A party's host is named after its namespace."""

    def __init__(self, directory, objects):
        super().__init__(directory, self._resolve_service_address)
        self._objects = objects

    def _get_server_template(self, namespace):
        return get_object(self._objects, "StatefulSet", namespace)["spec"]["template"]

    def _resolve_target_port(self, namespace, name, port):
        service, server = (
            get_object(self._objects, "Service", namespace, name)["spec"],
            self._get_server_template(namespace),
        )
        assert matches_selector({"matchLabels": service["selector"]}, server["metadata"]["labels"])
        targets = {entry["port"]: entry["targetPort"] for entry in service["ports"]}
        assert port in targets, f"The Service in {namespace} has no port {port}"
        return resolve_port(server["spec"]["containers"][0], targets[port])

    def _resolve_service_address(self, container, name, port):
        service, namespace, zone = name.split(".")
        assert zone == "svc"
        port, source_namespace = (
            self._resolve_target_port(namespace, service, port),
            container.host.partition(".")[0],
        )
        endpoints = [
            (endpoint_namespace, self._get_server_template(endpoint_namespace)["metadata"]["labels"])
            for endpoint_namespace in (source_namespace, namespace)
        ]
        assert is_connection_allowed(self._objects, *endpoints, port), (
            f"No policy lets {source_namespace} reach {namespace}:{port}"
        )
        return namespace, port

    def _issue_certificate(self, namespace, secret_name, directory):
        """Issue a certificate from the local CA, and assert that the manifest requests an equivalent one."""
        (spec,) = [
            item["spec"]
            for item in self._objects
            if item["kind"] == "Certificate"
            and (item["metadata"]["namespace"], item["spec"]["secretName"]) == (namespace, secret_name)
        ]
        get_object(self._objects, spec["issuerRef"]["kind"], name=spec["issuerRef"]["name"])
        (uri,) = spec["uris"]
        role, _, agency = uri.removeprefix("spiffe://fedid/").partition("/")
        identity = PartyIdentity(PartyRole(role), agency)
        CertificateAuthority(self._directory / "ca").issue_certificate(identity, directory)
        extensions = x509.load_pem_x509_certificate((directory / "tls.crt").read_bytes()).extensions
        usages = {
            _KEY_USAGE_NAMES[item] for item in extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
        }
        assert usages <= set(spec["usages"]), f"{uri} needs {usages}"
        assert spec.get("dnsNames", []) == ([identity.server_name] if "server auth" in usages else [])

    def _provision_volume(self, namespace, volume):
        claim = volume.get("persistentVolumeClaim", {}).get("claimName")
        if claim == "models":
            return Path(os.environ["FEDID_MODEL_DIR"])
        directory = self._directory / namespace / (claim or volume["name"])
        if directory.exists():
            return directory
        directory.mkdir(parents=True)
        if source := volume.get("configMap"):
            if source.get("optional") and not select_objects(
                self._objects, "ConfigMap", namespace, source["name"]
            ):
                return directory
            for name, text in get_object(self._objects, "ConfigMap", namespace, source["name"])[
                "data"
            ].items():
                (directory / name).write_text(text)
        elif secret := volume.get("secret", {}).get("secretName"):
            if secret == "root":
                (directory / "secret").write_text(secrets.token_hex(32))
            else:
                self._issue_certificate(namespace, secret, directory)
        return directory

    def _build_environment(self, namespace, container):
        environment = {}
        for source in container["envFrom"]:
            environment |= get_object(self._objects, "ConfigMap", namespace, source["configMapRef"]["name"])[
                "data"
            ]
        for variable in container.get("env", []):
            if "valueFrom" in variable:
                bound, resource = variable["valueFrom"]["resourceFieldRef"]["resource"].split(".")
                environment[variable["name"]] = str(math.ceil(float(container["resources"][bound][resource])))
            else:
                environment[variable["name"]] = variable["value"]
        return environment

    def _build_container(self, host, workload, overrides):
        namespace = workload["metadata"]["namespace"]
        (template,) = list_pod_templates(workload)
        (container,) = template["spec"]["containers"]
        volumes = {volume["name"]: volume for volume in template["spec"]["volumes"]}
        for claim in workload["spec"].get("volumeClaimTemplates", []):
            name = claim["metadata"]["name"]
            volumes[name] = {
                "persistentVolumeClaim": {"claimName": f"{name}-{workload['metadata']['name']}-0"}
            }
        environment = self._build_environment(namespace, container) | overrides
        command = [
            re.sub(r"\$\((\w+)\)", lambda reference: environment[reference[1]], word)
            for word in (*container.get("command", ["fedid"]), *container.get("args", []))
        ]
        mounts = {mount["mountPath"]: mount for mount in container["volumeMounts"]}
        directories = {
            path: self._provision_volume(namespace, volumes[mount["name"]]) for path, mount in mounts.items()
        }
        container_spec = ContainerSpec(host, command, environment, directories)
        data = mounts[container_spec.find_mount(environment["FEDID_DATA"])]
        assert "persistentVolumeClaim" in volumes[data["name"]], "The data must outlive the pod"
        assert not data.get("readOnly") and data["mountPath"] != environment["FEDID_DATA"]
        return container_spec

    def _unpack_bundles(self, namespace, pod):
        """Run the init containers, with the built-in bundles as the files of the image fedid-bundles."""
        for container in pod.get("initContainers", []):
            assert container["image"] == "fedid-bundles"
            image_path = re.search(r"COPY .* (\S+)", (DEPLOY_DIRECTORY / "bundles.Dockerfile").read_text())[1]
            (mount,) = container["volumeMounts"]
            (volume,) = [pod_volume for pod_volume in pod["volumes"] if pod_volume["name"] == mount["name"]]
            directories = {
                image_path: BUNDLES_DIRECTORY,
                mount["mountPath"]: self._provision_volume(namespace, volume),
            }
            self.start_container(ContainerSpec(f"{namespace}.init", container["command"], {}, directories))
            self.wait_for_exit(f"{namespace}.init")

    def start_party(self, namespace):
        self._unpack_bundles(namespace, self._get_server_template(namespace)["spec"])
        self.start_container(
            self._build_container(namespace, get_object(self._objects, "StatefulSet", namespace), {})
        )

    def stop_party(self, namespace):
        self.stop_container(
            namespace, self._get_server_template(namespace)["spec"]["terminationGracePeriodSeconds"]
        )

    def wait_for_probes(self, namespace):
        (container,) = self._get_server_template(namespace)["spec"]["containers"]
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            request = container[probe]["httpGet"]
            self.fetch_body(namespace, resolve_port(container, request["port"]), request["path"])

    def scrape_metrics(self, namespace):
        (endpoint,) = get_object(self._objects, "PodMonitor", namespace)["spec"]["podMetricsEndpoints"]
        port = resolve_port(self._get_server_template(namespace)["spec"]["containers"][0], endpoint["port"])
        return self.fetch_body(namespace, port, "/metrics")

    def run_job(self, namespace, name, **overrides):
        host, job = f"{namespace}.{name}", get_object(self._objects, "CronJob", namespace, name)
        shutil.rmtree(self._directory / namespace / "own-bundles", ignore_errors=True)  # An emptyDir.
        self._unpack_bundles(namespace, list_pod_templates(job)[0]["spec"])
        self.start_container(self._build_container(host, job, overrides))
        self.wait_for_exit(host)

    def create_client_directory(self, namespace):
        """Create a directory for `fedid --as` that connects through the party's Service."""
        directory = self._directory / namespace / "user"
        self._issue_certificate(namespace, "client-tls", directory / "client")
        (server_name,) = get_object(self._objects, "Certificate", namespace, "fedid")["spec"]["dnsNames"]
        target = self.get_address(namespace, self._resolve_target_port(namespace, "fedid", 7300))
        settings = {"target": target, "server_name": server_name}
        if namespace.startswith("fedid-agency-"):
            port = self._resolve_target_port(namespace, "fedid", 7443)
            settings["http"] = f"https://{self.get_address(namespace, port)}"
        (directory / "client.json").write_text(json.dumps(settings))
        return directory
