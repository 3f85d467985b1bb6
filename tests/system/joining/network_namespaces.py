"""Simulated hosts for tests. Each has its own network namespace, and can reach only the other hosts."""

import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from typing import NamedTuple


class IsolatedHost(NamedTuple):
    host: str
    port: int
    listen_address: str
    command_prefix: list[str]
    """The arguments to put before a command so that it runs on this host."""

    @property
    def address(self):
        return f"{self.host}:{self.port}"


def _create_namespaces(stack, *command):
    """Create namespaces that last until a pipe closes, which also happens if the test process is killed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = stack.enter_context(subprocess.Popen([*command, "sh", "-c", "echo && exec cat"], **pipes))
    if not process.stdout.readline():
        raise subprocess.CalledProcessError(process.wait(), command)
    command_prefix = [
        "nsenter",
        f"--target={process.pid}",
        "--user",
        "--preserve-credentials",
        "--net",
        "--mount",
    ]
    return process.pid, command_prefix


def _run_script(command_prefix, script):
    subprocess.run([*command_prefix, "sh", "-ec", script], check=True)


def _create_namespace_hosts(stack, names, directory):
    """Create a namespace for the bridge and a private /etc/hosts per host, so the real ones never change."""
    addresses = {name: f"192.0.2.{number}" for number, name in enumerate(names, 1)}
    hosts_path = directory / "hosts"
    hosts_path.write_text("".join(f"{address} {name}.example\n" for name, address in addresses.items()))
    _, switch = _create_namespaces(stack, "unshare", "--user", "--map-root-user", "--net", "--mount")
    _run_script(switch, "ip link add switch up type bridge")
    hosts = {}
    for name, address in addresses.items():
        pid, command_prefix = _create_namespaces(stack, *switch, "unshare", "--net", "--mount")
        _run_script(switch, f"ip link add {name} up master switch type veth peer name cable netns {pid}")
        _run_script(
            command_prefix, f"ip address add {address}/24 dev cable; ip link set cable up; ip link set lo up"
        )
        _run_script(command_prefix, f"mount --bind '{hosts_path}' /etc/hosts")
        hosts[name] = IsolatedHost(f"{name}.example", 7300, "", command_prefix)
    return hosts


@contextmanager
def create_hosts(names, directory, first_free_port):
    """Yield an `IsolatedHost` per name. If namespaces are unavailable, each gets two loopback ports."""
    with ExitStack() as stack:
        try:
            has_tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
            hosts = _create_namespace_hosts(stack, names, directory) if has_tools else None
        except subprocess.CalledProcessError:
            hosts = None
        ports = {name: first_free_port + 2 * number for number, name in enumerate(names)}
        yield hosts or {
            name: IsolatedHost("localhost", port, f"127.0.0.1:{port}", []) for name, port in ports.items()
        }
