"""`fedid backup` and `fedid restore`, on the same host and on a new one, without starting a party."""

import json
import shutil
import tarfile

import pytest
import tomli

from fedid_authority.audit.log import AuditLog
from fedid_authority.policy.config_loader import read_policy
from fedid_cli.local import scaffold
from fedid_core.settings import read_rules
from fedid_core.storage import files
from fedid_core.storage.secret import RootSecret
from fedid_models.bundles.bundle import Bundle
from tests.support.cli_runner import run_fedid
from tests.support.join_workflow import JoinWorkflow, run_fedid_checked

POLICY = """# Agreed in March.
format = 2
agencies = ["dmv", "bank"]

[[allow]]
callers = ["bank"]
targets = ["dmv"]
operations = ["verify"]
modes = ["score"]
purposes = ["kyc", "loans"]
"""
STRICTER_POLICY = POLICY.replace(', "loans"', "")
WIDER_POLICIES = [
    POLICY.replace('"loans"', '"fraud"'),
    POLICY.replace("format = 2", 'format = 2\nrecord_history = ["dmv"]'),
    POLICY + "[quotas]\nverifies_of_one_record = 1000",
]


class PartyHost:
    """A party's directory, from `fedid join` or `fedid init`."""

    def __init__(self, root, origin="join", party="authority"):
        self.party = party
        if origin == "join":
            self.directory = JoinWorkflow(root).join_federation("authority", "--member=dmv", "--member=bank")
            self.public_key, self.rules = self.directory / "authority.pub", self.directory / "rules.json"
        else:
            scaffold.create_federation(root, "sface", ["dmv", "bank"], 7300)
            self.directory = root / ("dmv" if party == "agency" else party)
            self.public_key, self.rules = root / "authority.pub", root / "bundle/rules.json"
        self.data, self.policy, self.secret = (
            self.directory / name for name in ("data", "policy.toml", "secret")
        )

    def record_event(self, event, **fields):
        with files.lock_data_directory(self.data, "authority"):
            AuditLog(self.data / "audit.jsonl", RootSecret(self.secret).derive_signing_key()).record_event(
                event, **fields
            )

    def run_command(self, command, archive, *options):
        return run_fedid(command, self.party, archive, "--config", self.directory / "config.toml", *options)

    def read_files(self):
        return {path: path.read_bytes() for path in self.directory.rglob("*") if path.is_file()}


@pytest.fixture
def old_host(tmp_path):
    host = PartyHost(tmp_path / "old")
    host.policy.write_text(POLICY)
    rules = json.loads(host.rules.read_text())
    rules["modes"]["score"]["search"].pop()
    host.rules.write_text(json.dumps(rules))
    host.record_event("started")
    return host


@pytest.fixture
def archive(old_host, tmp_path):
    assert old_host.run_command("backup", tmp_path / "backup.tar").exit_code == 0
    return tmp_path / "backup.tar"


def replace_host(old_host, root, origin="join"):
    new_host = PartyHost(root / "new", origin)
    shutil.copy(old_host.secret, new_host.secret)
    return new_host


def write_released_backup(data, archive):
    """Write an archive as fedid 0.1 and 0.2 did: only the files of the data directory."""
    with tarfile.open(archive, "w") as tar:
        for path in data.iterdir():
            tar.add(path, path.name)
    return archive


@pytest.mark.parametrize("origin", ["join", "init"])
def test_a_new_host_gets_the_policy_the_rules_and_the_public_key(old_host, archive, tmp_path, origin):
    new_host = replace_host(old_host, tmp_path, origin)
    assert new_host.run_command("restore", archive).exit_code == 0
    assert new_host.policy.read_text() == POLICY and read_rules(new_host.rules) == read_rules(old_host.rules)
    assert new_host.public_key.read_text() == old_host.public_key.read_text()
    assert {path.name for path in new_host.data.iterdir()} == {"FORMAT", "RESTORED", "audit.jsonl"}


@pytest.mark.parametrize("policy", [STRICTER_POLICY, WIDER_POLICIES[0]])
def test_a_rollback_on_the_same_host_keeps_the_newer_policy_and_rules(old_host, archive, policy):
    old_host.policy.write_text(policy)
    shutil.copy(Bundle.from_name_or_path("sface").directory / "rules.json", old_host.rules)
    assert old_host.run_command("restore", archive).exit_code == 0
    assert (
        old_host.policy.read_text() == policy
        and read_rules(old_host.rules) == Bundle.from_name_or_path("sface").rules
    )


def test_a_grant_withdrawn_since_the_backup_stays_withdrawn_after_the_data_is_lost(old_host, archive):
    old_host.policy.write_text(STRICTER_POLICY)
    shutil.rmtree(old_host.data)
    assert (
        old_host.run_command("restore", archive).exit_code == 0
        and old_host.policy.read_text() == STRICTER_POLICY
    )


@pytest.mark.parametrize("policy", [*WIDER_POLICIES, "[["])
def test_another_policy_on_a_new_host_needs_a_choice(old_host, archive, tmp_path, policy):
    new_host = replace_host(old_host, tmp_path)
    new_host.policy.write_text(policy)
    files_before, result = new_host.read_files(), new_host.run_command("restore", archive)
    assert (
        result.exit_code == 2 and "--configuration" in result.stderr and new_host.read_files() == files_before
    )
    for choice, expected in (("current", policy), ("backup", POLICY)):
        assert new_host.run_command("restore", archive, f"--configuration={choice}").exit_code == 0
        assert new_host.policy.read_text() == expected


def test_the_installed_packages_rules_are_never_overwritten(old_host, archive, tmp_path, monkeypatch):
    new_host, packaged_rules_path = (
        replace_host(old_host, tmp_path),
        shutil.copy(Bundle.from_name_or_path("sface").directory / "rules.json", tmp_path),
    )
    monkeypatch.setenv("FEDID_RULES", packaged_rules_path)
    monkeypatch.setattr(
        "fedid_authority.storage.backup_configuration.list_rules_paths", lambda: [tmp_path / "rules.json"]
    )
    result = new_host.run_command("restore", archive)
    assert (
        result.exit_code == 2
        and "configuration/rules.json" in result.stderr
        and not any(new_host.data.glob("*"))
    )
    assert read_rules(tmp_path / "rules.json") == Bundle.from_name_or_path("sface").rules


def test_a_released_backup_gets_its_policy_from_its_audit_log(old_host, tmp_path):
    old_host.record_event("policy_loaded", policy=tomli.loads(WIDER_POLICIES[0]))
    old_host.record_event("policy_changed", policy=read_policy(old_host.policy).model_dump(mode="json"))
    new_host = replace_host(old_host, tmp_path, "init")
    result = new_host.run_command("restore", write_released_backup(old_host.data, tmp_path / "released.tar"))
    assert result.exit_code == 0 and read_policy(new_host.policy) == read_policy(old_host.policy)
    assert (
        "holds no rules" in result.stdout
        and new_host.public_key.read_text() == old_host.public_key.read_text()
    )


def test_a_released_backup_without_a_policy_never_serves_the_starter(old_host, tmp_path):
    new_host = replace_host(old_host, tmp_path, "init")
    result = new_host.run_command("restore", write_released_backup(old_host.data, tmp_path / "released.tar"))
    assert result.exit_code == 0 and "denies everything" in result.stdout
    assert (read_policy(new_host.policy).agencies, read_policy(new_host.policy).allow) == (
        ["dmv", "bank"],
        [],
    )


def test_the_authoritys_wrong_secret_is_refused(old_host, archive, tmp_path):
    new_host = PartyHost(tmp_path / "new")
    new_host.record_event("started")
    files_before = new_host.read_files()
    for archive_path in (archive, write_released_backup(old_host.data, tmp_path / "released.tar")):
        result = new_host.run_command("restore", archive_path)
        assert (
            result.exit_code == 2
            and str(new_host.secret) in result.stderr
            and new_host.read_files() == files_before
        )


@pytest.fixture
def node(tmp_path):
    host = PartyHost(tmp_path / "fed", "init", "agency")
    with files.lock_data_directory(host.data, "node/dmv"):
        files.write_file(
            host.data / "tiles/0.a", RootSecret(host.secret).seal_data(b"backed up", "tiles/0.a")
        )
    assert host.run_command("backup", tmp_path / "dmv.tar").exit_code == 0
    files.write_file(host.data / "tiles/0.b", b"deleted later")
    return host


def test_a_nodes_wrong_secret_is_refused(node, tmp_path):
    node.secret.write_text("0" * 64)
    files_before, result = node.read_files(), node.run_command("restore", tmp_path / "dmv.tar")
    assert result.exit_code == 2 and str(node.secret) in result.stderr and node.read_files() == files_before


@pytest.mark.parametrize("size", [0, 700, 2100])
def test_a_truncated_backup_replaces_nothing(node, tmp_path, size):
    (tmp_path / "cut.tar").write_bytes((tmp_path / "dmv.tar").read_bytes()[:size])
    files_before = node.read_files()
    assert (
        "not a whole" in node.run_command("restore", tmp_path / "cut.tar").stderr
        and node.read_files() == files_before
    )


def test_a_backup_that_ends_between_two_files_replaces_nothing(node, tmp_path):
    with tarfile.open(tmp_path / "dmv.tar") as tar:
        size = tar.getmembers()[-1].offset
    test_a_truncated_backup_replaces_nothing(node, tmp_path, size)


def test_a_restore_keeps_no_copy_of_the_replaced_data(node, tmp_path):
    files.write_file(node.directory / "data.before-restore-1767225600/tiles/0.c", b"deleted later")
    assert node.run_command("restore", tmp_path / "dmv.tar").exit_code == 0
    assert b"deleted later" not in node.read_files().values() and (node.data / "tiles/0.a").exists()


def test_a_restore_keeps_the_audit_entries_that_the_backup_lacks(old_host, archive):
    old_host.record_event("revoked", subject="bank")
    expected = (old_host.data / "audit.jsonl").read_bytes()
    for _ in range(2):
        assert old_host.run_command("restore", archive).exit_code == 0
    assert [path.read_bytes() for path in old_host.directory.glob("audit-*.jsonl")] == [expected]


def test_an_interrupted_restore_cannot_be_served_and_can_be_repeated(node, tmp_path, monkeypatch):
    def raise_os_error(path, target):
        raise OSError("interrupted")

    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.rename", raise_os_error)
        assert node.run_command("restore", tmp_path / "dmv.tar").exit_code == 2
    assert (
        "unfinished restore"
        in run_fedid("serve", "agency", "--config", node.directory / "config.toml").stderr
    )
    assert (
        node.run_command("restore", tmp_path / "dmv.tar").exit_code == 0
        and (node.data / "tiles/0.a").exists()
    )


def test_serve_removes_pre_restore_copies_from_earlier_releases(node, monkeypatch):
    for name in ("data.before-restore-1767225600", "data.before-restore-notes"):
        files.write_file(node.directory / name / "tiles/0.c", b"deleted later")
    monkeypatch.setattr("fedid_agency.server.serve", lambda settings: None)
    monkeypatch.setattr("os._exit", lambda code: None)
    run_fedid_checked("serve", "agency", "--config", node.directory / "config.toml")
    assert [path.name for path in node.directory.glob("data.*")] == ["data.before-restore-notes"]
