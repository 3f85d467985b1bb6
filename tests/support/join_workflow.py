"""Runs `fedid join` for institutions with separate directories, which share only the files that they send."""

import re
import shutil

from tests.support.cli_runner import run_fedid


def run_fedid_checked(*arguments):
    result = run_fedid(*arguments)
    assert result.exit_code == 0, result.stderr
    return result


def build_identity_options(name, hosts=()):
    """Return the command-line options for an identity such as node/dmv."""
    role, _, agency = name.partition("/")
    return ["--role", role, *(["--agency", agency] if agency else []), *(f"--host={host}" for host in hosts)]


def uncomment_policy_examples(policy_path):
    """Uncomment the lines that are TOML, as an operator would."""
    return re.sub(r"^# (?=\[\[|\w+ = )", "", policy_path.read_text(), flags=re.MULTILINE)


class JoinWorkflow:
    def __init__(self, root_directory):
        self.root_directory = root_directory
        self.ca_directory = root_directory / "holder/ca"
        self.transferred_contents = []
        self.ca_fingerprint = run_fedid_checked("join", "found", self.ca_directory).stdout.strip()

    def get_party_directory(self, name):
        return self.root_directory / name.replace("/", "-") / "own"

    def transfer_file(self, source_path, recipient_directory):
        self.transferred_contents.append(source_path.read_text())
        return shutil.copyfile(source_path, recipient_directory.parent / f"received{source_path.suffix}")

    def create_request(self, name, hosts=()):
        """Return the path of the CA holder's copy of the request, and the request's fingerprint."""
        request_path = self.get_party_directory(name).with_name("request.csr")
        request_path.parent.mkdir(exist_ok=True)
        result = run_fedid_checked(
            "join",
            "request",
            self.get_party_directory(name),
            *build_identity_options(name, hosts),
            "--out",
            request_path,
        )
        return self.transfer_file(request_path, self.ca_directory), result.stdout.strip()

    def approve_request(self, request_path, fingerprint, name, hosts=()):
        options = [
            "--ca",
            self.ca_directory,
            "--fingerprint",
            fingerprint,
            "--out",
            self.ca_directory.with_name("answer.pem"),
        ]
        return run_fedid("join", "approve", request_path, *build_identity_options(name, hosts), *options)

    def obtain_certificate(self, name, hosts=(), requested_hosts=None):
        result = self.approve_request(
            *self.create_request(name, hosts if requested_hosts is None else requested_hosts), name, hosts
        )
        assert result.exit_code == 0, result.stderr
        return self.transfer_file(self.ca_directory.with_name("answer.pem"), self.get_party_directory(name))

    def join_federation(self, name, *options, hosts=()):
        response_path = self.obtain_certificate(name, hosts)
        run_fedid_checked(
            "join",
            "finish",
            self.get_party_directory(name),
            response_path,
            "--ca-fingerprint",
            self.ca_fingerprint,
            *options,
        )
        return self.get_party_directory(name)

    def renew_certificate(self, name, hosts=()):
        """Renew without passing the hosts to `join request`, or the CA's fingerprint to `join finish`."""
        run_fedid_checked(
            "join",
            "finish",
            self.get_party_directory(name),
            self.obtain_certificate(name, hosts, requested_hosts=()),
        )
