"""A real kube-apiserver and etcd on loopback, with no controllers and no nodes."""

import secrets
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.federation import wait_until

# Other projects own these kinds' definitions, so the tests use stubs that accept any spec.
_CUSTOM_KINDS = {
    "cert-manager.io": ["Certificate", "CertificateRequest", "Issuer", "ClusterIssuer"],
    "monitoring.coreos.com": ["PodMonitor", "PrometheusRule"],
    "ray.io": ["RayCluster"],
}


def _build_resource_definition(group, kind):
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": "Cluster" if kind.startswith("Cluster") else "Namespaced",
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def _find_free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in sockets]


@contextmanager
def run_api_server(directory):
    """Start the API server, and yield a function that runs kubectl on it with `objects` as its input."""
    etcd_port, peer_port, port = _find_free_ports(3)
    etcd_url, token, key = f"http://127.0.0.1:{etcd_port}", secrets.token_hex(16), directory / "accounts.key"
    (directory / "tokens").write_text(f"{token},admin,1,system:masters\n")
    key.write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    servers = {
        "etcd": {
            "data-dir": directory / "etcd",
            "listen-client-urls": etcd_url,
            "advertise-client-urls": etcd_url,
            "listen-peer-urls": f"http://127.0.0.1:{peer_port}",
        },
        "kube-apiserver": {
            "etcd-servers": etcd_url,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": port,
            "cert-dir": directory,
            "authorization-mode": "RBAC",
            "token-auth-file": directory / "tokens",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "10.96.0.0/16",
            # No controller runs to create each namespace's service account.
            "disable-admission-plugins": "ServiceAccount",
        },
    }
    connection = {
        "kubeconfig": "/dev/null",
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority": directory / "apiserver.crt",
        "token": token,
        "cache-dir": directory / "cache",
    }

    def format_flags(options):
        return [f"--{name}={value}" for name, value in options.items()]

    def run_kubectl(*arguments, objects=(), check=True):
        command = ["kubectl", *format_flags(connection), *arguments]
        result = subprocess.run(command, input=yaml.safe_dump_all(objects), capture_output=True, text=True)
        assert not check or result.returncode == 0, result.stderr
        return result

    with ExitStack() as stack:
        for name, options in servers.items():
            log = stack.enter_context((directory / f"{name}.log").open("wb"))
            process = stack.enter_context(
                subprocess.Popen([name, *format_flags(options)], stdout=log, stderr=log)
            )
            stack.callback(process.kill)
        wait_until(lambda: run_kubectl("get", "--raw=/readyz", check=False).returncode == 0)
        definitions = [
            _build_resource_definition(group, kind)
            for group, kinds in _CUSTOM_KINDS.items()
            for kind in kinds
        ]
        run_kubectl("create", "-f-", objects=definitions)
        run_kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield run_kubectl
