"""Unedited built-in rules upgrade automatically. Custom rules without Verify are reported until upgraded."""

import json
import shutil
import zlib
from dataclasses import replace

import pytest

from fedid import FedidError, Reason
from fedid.v1.authority_pb2 import AuthorizeRequest
from fedid.v1.common_pb2 import OPERATION_SEARCH, OPERATION_VERIFY
from fedid.v1.federation_pb2 import FederationState, Migration
from fedid_authority.audit.log import AuditLog
from fedid_authority.policy.config_loader import ConfigLoader
from fedid_authority.trust import migration, status
from fedid_core.rules import built_in_rules
from fedid_core.rules.plans import CheckPlan
from fedid_core.rules.schema import Mode
from fedid_models.bundles.bundle import Bundle
from tests.support.authority_snapshots import AUTHORITY_KEY, OPERATOR, build_snapshot
from tests.support.cli_runner import run_fedid
from tests.support.releases import FIRST_RELEASE, SECOND_RELEASE, read_released_rules

UPGRADABLE = [(FIRST_RELEASE, "resnet"), (SECOND_RELEASE, "resnet"), (SECOND_RELEASE, "sface")]


def load_config(directory, document):
    (directory / "policy.toml").write_text("format = 2\nagencies = []")
    (directory / "rules.json").write_bytes(document)
    audit_log = AuditLog(directory / "audit.jsonl", AUTHORITY_KEY)
    return ConfigLoader(directory / "policy.toml", directory / "rules.json", audit_log).get_config()


def read_custom_rules(release, bundle):
    fields = json.loads(read_released_rules(release, bundle))
    fields["modes"]["score"]["search"].pop()
    return json.dumps(fields).encode()


def activate_migration(config, document):
    state = FederationState(
        migrated=Migration(bundle="new", rules=zlib.compress(document)),
        former_encoders=[config.rules.encoder_digest],
    )
    return migration.get_effective_config(config, state)


def get_status(config):
    snapshot = build_snapshot()
    snapshot = replace(snapshot, config=replace(config, policy=snapshot.config.policy))
    return status.build_federation_status(snapshot, OPERATOR, b"", {}, snapshot.now + 1e8)


def test_the_digests_of_the_built_in_rules_are_recorded():
    paths = built_in_rules.list_rules_paths()
    digests = {built_in_rules.compute_document_digest(path.read_bytes()) for path in paths}
    assert len(digests) == 3
    assert digests <= set(built_in_rules.DIGESTS_PATH.read_text().split()), (
        "Run scripts/record_built_in_rules.py"
    )


@pytest.mark.parametrize(("release", "bundle"), UPGRADABLE)
def test_an_unedited_rules_file_is_upgraded_automatically(tmp_path, release, bundle):
    document, expected = read_released_rules(release, bundle), Bundle.from_name_or_path(bundle)
    reformatted = json.dumps(json.loads(document), indent=4).replace("\n", "\r\n").encode("utf-8-sig")
    for variant in (reformatted, document):
        config = load_config(tmp_path, variant)
        assert (config.rules, config.rules_digest) == (expected.rules, expected.rules.digest)
    assert not get_status(config).problems
    for name in ("bundle.json", "heads.safetensors"):
        shutil.copy(expected.directory / name, tmp_path)
    assert Bundle.from_name_or_path(tmp_path).rules == expected.rules


@pytest.mark.parametrize("bundle", ["resnet", "sface"])
def test_the_rules_in_a_migrations_state_are_upgraded_automatically(tmp_path, bundle):
    before = load_config(tmp_path, read_released_rules(FIRST_RELEASE, "clip"))
    config = activate_migration(before, read_released_rules(SECOND_RELEASE, bundle))
    assert (
        config.uses_migration_rules and config.rules_digest == Bundle.from_name_or_path(bundle).rules.digest
    )


def plan_check(rules, operation):
    return CheckPlan.from_request(rules, AuthorizeRequest(operation=operation))


@pytest.mark.parametrize(("release", "bundle"), UPGRADABLE)
def test_custom_rules_refuse_verify_until_the_named_command_has_run(tmp_path, release, bundle):
    document = read_custom_rules(release, bundle)
    before = load_config(tmp_path, document)
    assert plan_check(before.rules, OPERATION_SEARCH).list_conditions(10)
    with pytest.raises(FedidError, match="fedid rules upgrade") as raised:
        plan_check(before.rules, OPERATION_VERIFY)
    assert raised.value.reason is Reason.RULE_MISSING
    (problem,) = get_status(before).problems
    assert "fedid rules upgrade" in problem

    for _ in range(2):
        assert run_fedid("rules", "upgrade", tmp_path / "rules.json").exit_code == 0
    assert (tmp_path / "rules.json.before-upgrade").read_bytes() == document
    after = load_config(tmp_path, (tmp_path / "rules.json").read_bytes())
    assert plan_check(after.rules, OPERATION_VERIFY).list_conditions(0) and not get_status(after).problems
    assert after.rules.same_face and after.rules.modes[Mode.FACE] == before.rules.modes[Mode.FACE]
    assert all(rule.search == before.rules.modes[mode].search for mode, rule in after.rules.modes.items())


def test_an_upgrade_keeps_a_stricter_face_threshold(tmp_path):
    fields = json.loads(read_released_rules(SECOND_RELEASE, "sface"))
    face, _ = fields["modes"]["score"]["verify"]["match"]["comparisons"]
    face[0]["centre"] += 0.3
    (tmp_path / "rules.json").write_text(json.dumps(fields))
    assert run_fedid("rules", "upgrade", tmp_path / "rules.json").exit_code == 0
    match = json.loads((tmp_path / "rules.json").read_text())["modes"]["score"]["verify"]["match"]
    assert face in match["comparisons"] and "family_name" in json.dumps(match)


def test_custom_rules_in_a_migrations_state_are_reported_until_the_file_replaces_them(tmp_path):
    document = read_custom_rules(SECOND_RELEASE, "sface")
    config = activate_migration(load_config(tmp_path, read_released_rules(FIRST_RELEASE, "resnet")), document)
    (problem,) = get_status(config).problems
    assert "fedid rules upgrade" in problem and "the new bundle's" in problem

    (tmp_path / "new.json").write_bytes(document)
    assert run_fedid("rules", "upgrade", tmp_path / "new.json").exit_code == 0
    config = activate_migration(load_config(tmp_path, (tmp_path / "new.json").read_bytes()), document)
    assert not get_status(config).problems


def test_clip_rejects_verify_and_the_status_has_a_note_but_no_problem(tmp_path):
    config = load_config(tmp_path, read_released_rules(FIRST_RELEASE, "clip"))
    with pytest.raises(FedidError, match="fedid migrate"):
        plan_check(config.rules, OPERATION_VERIFY)
    report = get_status(config)
    assert not report.problems and "fedid migrate start sface" in report.notes[0]
    assert "fedid migrate start sface" in run_fedid("rules", "upgrade", tmp_path / "rules.json").stderr


def test_rules_for_custom_encoders_require_calibration(tmp_path):
    document = json.dumps(
        json.loads(read_released_rules(SECOND_RELEASE, "sface")) | {"encoder_digest": "own"}
    )
    assert "fedid calibrate" in get_status(load_config(tmp_path, document.encode())).problems[0]
    run = run_fedid("rules", "upgrade", tmp_path / "rules.json")
    assert (
        run.exit_code == 2
        and "fedid calibrate" in run.stderr
        and (tmp_path / "rules.json").read_text() == document
    )
