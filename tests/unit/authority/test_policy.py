import json

import pytest

from fedid import FedidError
from fedid_authority.audit.log import AuditLog
from fedid_authority.policy.config_loader import ConfigLoader, read_policy
from fedid_authority.trust.policy import AccessRequest
from fedid_core.rules.conditions import Condition, Term
from fedid_core.rules.schema import Mode
from fedid_core.settings import read_rules
from tests.support.authority_snapshots import AUTHORITY_KEY, RULES, STRICTER_RULES
from tests.unit.authority.policy_cases import POLICY_CASES, POLICY_TOML


def write_and_read_policy(tmp_path, text):
    (tmp_path / "policy.toml").write_text(text)
    return read_policy(tmp_path / "policy.toml")


@pytest.mark.parametrize(
    ("caller", "targets", "operation", "mode", "purpose", "consent", "refusal"), POLICY_CASES
)
def test_only_what_is_listed_is_allowed(
    tmp_path, caller, targets, operation, mode, purpose, consent, refusal
):
    actual = None
    try:
        write_and_read_policy(tmp_path, POLICY_TOML).check_access(
            AccessRequest(caller, operation, Mode(mode), purpose, consent), targets
        )
    except FedidError as error:
        actual = error.reason, error.field
        assert ("purpose" in error.message) == (error.field == "purpose")
    assert actual == refusal


@pytest.mark.parametrize(
    ("old", "new"),
    [("consent_required", "consent"), ('["dmv"]', '["dvm"]'), ('"face"', '"fce"'), ("[[", "[")],
)
def test_a_mistyped_policy_is_refused(tmp_path, old, new):
    with pytest.raises(FedidError, match="policy file is not valid"):
        write_and_read_policy(tmp_path, POLICY_TOML.replace(old, new))


@pytest.mark.parametrize(("weight", "threshold"), [(0.1, 0.05), (2.0, 0.2), (1.0, 1.9)])
def test_rules_that_could_leave_the_comparators_range_are_refused(tmp_path, weight, threshold):
    rules = RULES.model_dump(mode="json")
    rules["modes"]["face"]["verify"]["match"] = Condition.from_comparisons(
        [Term.from_threshold({"face": weight}, threshold)]
    ).model_dump()
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    with pytest.raises(FedidError, match="threshold"):
        read_rules(tmp_path / "rules.json")


def test_changes_are_audited_and_an_invalid_file_keeps_the_last_valid_config(tmp_path):
    policy, rules, log = (tmp_path / name for name in ("policy.toml", "rules.json", "audit.jsonl"))
    policy.write_text(POLICY_TOML)
    rules.write_text(RULES.model_dump_json())
    loader = ConfigLoader(policy, rules, AuditLog(log, AUTHORITY_KEY))
    error_counts = []
    for path, text in [
        (policy, POLICY_TOML + "# A comment."),
        (policy, POLICY_TOML.replace("kyc", "loans")),
        (rules, STRICTER_RULES.model_dump_json()),
        (rules, STRICTER_RULES.model_copy(update={"encoder_digest": "other"}).model_dump_json()),
        (rules, STRICTER_RULES.model_dump_json()),
        (policy, "[["),
    ]:
        path.write_text(text)
        error_counts.append(len(loader.get_config().errors))
    assert error_counts == [0, 0, 0, 1, 0, 1] and loader.get_config().policy.allow[0].purposes == ["loans"]
    entries = [json.loads(line) for line in log.open()]
    assert [entry["event"] for entry in entries] == [
        "policy_loaded",
        "rules_loaded",
        "policy_changed",
        "rules_changed",
    ]
    assert (
        entries[2]["policy"]["allow"][0]["purposes"] == ["loans"]
        and entries[3]["rules"] == STRICTER_RULES.digest.hex()
    )
