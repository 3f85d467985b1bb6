"""The audit log's hash chain, encryption at rest, backups and format versions."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fedid import FedidError, Reason
from fedid_authority.audit.log import AuditLog
from fedid_authority.policy.config_loader import read_policy
from fedid_core import signing
from fedid_core.settings import read_rules
from fedid_core.storage import audit, backup, files
from fedid_core.storage.secret import RootSecret

SIGNING_KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
PUBLIC_KEY = signing.get_public_key_bytes(SIGNING_KEY)


def get_error_reason(function, *arguments):
    with pytest.raises(FedidError) as raised:
        function(*arguments)
    return raised.value.reason


@pytest.fixture
def log(tmp_path):
    log = AuditLog(tmp_path / "audit.jsonl", SIGNING_KEY)
    for index in range(5):
        log.record_event("revoked", subject=f"agency-{index}")
    return log


@pytest.fixture
def root_secret(tmp_path):
    (tmp_path / "secret").write_text("0" * 64 + "\n")
    return RootSecret(tmp_path / "secret")


TAMPERING = {
    "edited": lambda lines: [*lines[:2], lines[2].replace(b"agency-2", b"agency-9"), *lines[3:]],
    "last edited": lambda lines: [*lines[:4], lines[4].replace(b"revoked", b"started")],
    "first removed": lambda lines: lines[1:],
    "removed": lambda lines: lines[:2] + lines[3:],
    "reordered": lambda lines: [lines[0], lines[2], lines[1], *lines[3:]],
    "repeated": lambda lines: [*lines, lines[-1]],
    "truncated": lambda lines: lines[:4],
    "emptied": lambda lines: [],
    "not an entry": lambda lines: [*lines, b"[]\n"],
}


@pytest.mark.parametrize("tamper", TAMPERING.values(), ids=TAMPERING)
def test_audit_log_tampering_is_detected(log, tamper):
    lines = list(log.read_lines(log.checkpoint))
    assert audit.verify_log(PUBLIC_KEY, lines, log.checkpoint) == 5
    assert (
        get_error_reason(audit.verify_log, PUBLIC_KEY, tamper(lines), log.checkpoint) is Reason.DATA_CORRUPT
    )


def test_a_log_that_the_authority_rewrote_fails_an_earlier_checkpoint(log, tmp_path):
    rewritten = AuditLog(tmp_path / "other.jsonl", SIGNING_KEY)
    for _ in range(6):
        rewritten.record_event("started")
    lines = rewritten.read_lines(rewritten.checkpoint)
    assert get_error_reason(audit.verify_log, PUBLIC_KEY, lines, log.checkpoint) is Reason.DATA_CORRUPT


def test_partial_last_line_is_overwritten(log, tmp_path):
    with (tmp_path / "audit.jsonl").open("ab") as file:
        file.write(b'{"event":"che' * 99)
    AuditLog(tmp_path / "audit.jsonl", SIGNING_KEY).record_event("started")
    lines = (tmp_path / "audit.jsonl").read_bytes().splitlines(keepends=True)
    assert audit.verify_log(PUBLIC_KEY, lines, log.checkpoint) == 6


def test_unsealing_requires_intact_data_and_the_same_name(root_secret):
    sealed = root_secret.seal_data(b"templates", "tiles/0")
    assert b"templates" not in sealed and root_secret.unseal_data(sealed, "tiles/0") == b"templates"
    for damaged, name in ((sealed, "tiles/1"), (sealed[:-1], "tiles/0"), (b"", "tiles/0")):
        assert get_error_reason(root_secret.unseal_data, damaged, name) is Reason.DATA_CORRUPT


def test_newer_formats_are_refused(tmp_path, root_secret):
    directory = tmp_path / "data"
    files.write_file(directory / "FORMAT", b"2 matcher\n")
    backup.create_backup(directory, tmp_path / "backup.tar")
    (tmp_path / "policy.toml").write_text("format = 4\nnovelty = true")
    (tmp_path / "rules.json").write_text('{"format": 4, "novelty": true}')
    reasons = [
        get_error_reason(files.lock_data_directory(directory, "matcher").__enter__),
        get_error_reason(backup.restore_backup, tmp_path / "backup.tar", tmp_path / "other", "matcher"),
        get_error_reason(read_policy, tmp_path / "policy.toml"),
        get_error_reason(read_rules, tmp_path / "rules.json"),
        get_error_reason(root_secret.unseal_data, b"\2" + root_secret.seal_data(b"", "key")[1:], "key"),
        get_error_reason(audit.verify_log, PUBLIC_KEY, [json.dumps({"format": 2}).encode()], None),
    ]
    assert set(reasons) == {Reason.FORMAT_TOO_NEW}


def test_data_directory_is_locked_to_one_process_and_one_owner(tmp_path):
    with files.lock_data_directory(tmp_path, "node/dmv"):
        assert (
            get_error_reason(files.lock_data_directory(tmp_path, "node/dmv").__enter__)
            is Reason.CONFIG_INVALID
        )
    assert (
        get_error_reason(files.lock_data_directory(tmp_path, "node/bank").__enter__) is Reason.CONFIG_INVALID
    )


def test_failed_write_keeps_the_old_file_and_removes_temporary_files(tmp_path):
    files.write_file(tmp_path / "tile", b"old")
    with pytest.raises(OSError, match="full"), files.replace_file(tmp_path / "tile") as temporary_path:
        temporary_path.write_bytes(b"new")
        temporary_path.with_name(f"{temporary_path.name}.wal").write_bytes(b"new")
        raise OSError("full")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"tile": b"old"}


KILLED_BACKUP_SCRIPT = """
import os, pathlib, sys, tarfile
from fedid_core.storage import backup
tarfile.TarFile.close = lambda self: os.kill(os.getpid(), 9)
backup.create_backup(*map(pathlib.Path, sys.argv[1:]))
"""


def test_killed_backup_leaves_no_file_and_a_complete_backup_restores(tmp_path):
    directory, archive = tmp_path / "data", tmp_path / "backup.tar"
    files.write_file(directory / "FORMAT", b"1 matcher\n")
    files.write_file(directory / "tiles/0", b"a record")
    with closing(sqlite3.connect(directory / "ledger.sqlite")) as db:
        db.executescript("CREATE TABLE checks (id); INSERT INTO checks VALUES (7)")
    original_paths = set(tmp_path.rglob("*"))
    assert subprocess.run([sys.executable, "-c", KILLED_BACKUP_SCRIPT, directory, archive]).returncode == -9
    assert set(tmp_path.rglob("*")) == original_paths

    backup.create_backup(directory, archive)
    backup.restore_backup(archive, tmp_path / "restored", "matcher")
    assert (tmp_path / "restored/tiles/0").read_bytes() == b"a record" and archive.stat().st_mode & 0o77 == 0
    with closing(sqlite3.connect(tmp_path / "restored/ledger.sqlite")) as db:
        assert db.execute("SELECT id FROM checks").fetchall() == [(7,)]


def test_rules_of_format_1_keep_their_thresholds(tmp_path):
    mode_rule = {
        "comparisons": [{"biometric": 0.3, "biographic": 0.5}, {"biometric": 0.5}],
        "verify": [0.26, 0.31],
    }
    legacy_rules = {
        "format": 1,
        "encoder_digest": "d",
        "score_ranges": dict.fromkeys(["biometric", "biographic", "fused_first", "fused_second"], (-1, 1)),
        "modes": {"score": mode_rule | {"search": [{"up_to": 20, "thresholds": [0.4, 0.31]}]}},
    }
    (tmp_path / "rules.json").write_text(json.dumps(legacy_rules))
    rule = read_rules(tmp_path / "rules.json").modes["score"]
    scores = {"biometric": [0.63, 0.61, 0.7, 0.7, 1], "biographic": [0.6, 0.6, 0.11, 0.09, 1]}
    assert (rule.verify.match.compute_margin(scores) > 0).tolist() == [True, False, True, False, True]
    assert (rule.get_tier(20).match.compute_margin(scores) > 0).tolist() == [True, False, False, False, True]
