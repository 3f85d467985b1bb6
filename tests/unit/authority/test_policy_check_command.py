"""`fedid policy check` must agree with the authority's own decisions."""

import random
from itertools import product

import pytest

from fedid import FedidError
from fedid_authority.policy import policy_diff
from fedid_authority.policy.config_loader import parse_policy
from fedid_authority.trust.policy import AccessRequest, Grant, Policy
from fedid_core.rules.schema import Mode
from tests.support.cli_runner import run_fedid
from tests.unit.authority.policy_cases import POLICY_CASES, POLICY_TOML

AGENCIES, OPERATIONS, MODES, PURPOSES = ["a", "b"], ["verify", "search"], ["score", "face"], ["kyc", "fraud"]


@pytest.fixture
def live_policy_path(tmp_path):
    (tmp_path / "live.toml").write_text(POLICY_TOML)
    return tmp_path / "live.toml"


@pytest.mark.parametrize(
    ("caller", "targets", "operation", "mode", "purpose", "consent", "refusal"), POLICY_CASES
)
def test_decision_matches_the_authoritys(
    live_policy_path, caller, targets, operation, mode, purpose, consent, refusal
):
    check = ["--caller", caller, "--operation", operation, "--mode", mode, "--purpose", purpose]
    result = run_fedid(
        "policy",
        "check",
        live_policy_path,
        *check,
        *(f"--at={target}" for target in targets),
        *["--consent"] * consent,
    )
    if operation == "verify" and not targets:
        assert result.exit_code == 2 and "--at" in result.stderr
    elif refusal:
        assert result.exit_code == 2 and f"[{refusal[0].name}]" in result.stdout
    else:
        assert result.exit_code == 0 and f"Allowed at {', '.join(targets)}." in result.stdout


def test_json_lists_every_denied_field(live_policy_path):
    check = ["--caller=bank", "--operation=verify", "--at=dmv", "--purpose=loans", "--review"]
    assert run_fedid("policy", "check", live_policy_path, *check, "--json").json["check"]["grants"] == [
        {"agency": "dmv", "grant": 0, "lacks": ["purpose", "review", "consent_reference"]}
    ]


def test_error_names_the_invalid_file(live_policy_path, tmp_path):
    (tmp_path / "new.toml").write_text(POLICY_TOML.replace('"face"', '"fce"'))
    result = run_fedid("policy", "check", live_policy_path, "--against", tmp_path / "new.toml")
    assert result.exit_code == 2 and "new.toml" in result.stderr and "allow.1.modes.1" in result.stderr


def test_diff_lists_permission_agency_and_quota_changes(live_policy_path, tmp_path):
    edited = POLICY_TOML.replace("consent_required = true", "review = true").replace(
        '"self", "passport"', '"self"'
    )
    edited = edited.replace('"bank", "passport"]', '"bank", "passport", "library"]')
    (tmp_path / "new.toml").write_text(edited + "[agency_quotas.bank]\nchecks = 9")
    assert run_fedid(
        "policy", "check", tmp_path / "new.toml", "--against", live_policy_path
    ).stdout.splitlines()[2:] == [
        "Newly allowed:",
        "  bank: verify at dmv, when asked with no consent reference or with review",
        "    in score; for kyc",
        "Newly denied:",
        "  dmv: search at passport",
        "    in face, score; for fraud",
        "Added to agencies: library.",
        "The quota of checks goes from 50,000 to 9 for bank.",
    ]


def test_diff_lists_rechecks_and_case_messages(live_policy_path, tmp_path):
    edited = POLICY_TOML.replace("consent_required = true", "consent_required = true\ncase_messages = true")
    (tmp_path / "new.toml").write_text(edited.replace('["verify"]', '["verify", "recheck"]'))
    result = run_fedid("policy", "check", tmp_path / "new.toml", "--against", live_policy_path)
    assert result.stdout.splitlines()[2:] == [
        "Newly allowed:",
        "  bank: recheck at dmv, given consent",
        "    in score; for kyc",
        "  bank: verify at dmv, when disputed or replied to (case_messages)",
        "    in score; for kyc",
        "Newly denied: nothing.",
    ]
    assert policy_diff.is_more_permissive(parse_policy(edited.encode()), parse_policy(POLICY_TOML.encode()))
    check = ["--caller=bank", "--operation=recheck", "--at=dmv", "--purpose=kyc", "--consent"]
    paths = (tmp_path / "new.toml", live_policy_path)
    assert [run_fedid("policy", "check", path, *check).exit_code for path in paths] == [0, 2]


def generate_policy(rng):
    def sample_names(names):
        return rng.sample(names, rng.randint(1, 2))

    grants = [
        Grant(
            callers=sample_names(AGENCIES),
            targets=sample_names([*AGENCIES, "self"]),
            operations=sample_names(OPERATIONS),
            modes=sample_names(MODES),
            purposes=sample_names(PURPOSES),
            **{flag: rng.random() < 0.5 for flag in ("consent_required", "review", "findings")},
        )
        for _ in range(rng.randint(0, 5))
    ]
    return Policy(format=2, agencies=AGENCIES, allow=grants)


def list_allowed_checks(policy):
    for caller, target, operation, mode, purpose in product(AGENCIES, AGENCIES, OPERATIONS, MODES, PURPOSES):
        for flags in product([False, True], [False, True], {False, operation == "verify"}):
            try:
                policy.check_access(AccessRequest(caller, operation, Mode(mode), purpose, *flags), [target])
            except FedidError:
                continue
            yield (caller, target, operation, mode, purpose), flags


@pytest.mark.parametrize("seed", range(20))
def test_diff_contains_exactly_the_checks_whose_decision_changes(seed):
    rng = random.Random(seed)
    before, other = generate_policy(rng), generate_policy(rng)
    after = before.model_copy(update={"allow": [*other.allow[:2], *before.allow[1:]]})
    old, new = (set(list_allowed_checks(policy)) for policy in (before, after))
    diff = policy_diff.compare_policies(before, after)
    for permission_sets, expected in ((diff.newly_allowed, new - old), (diff.newly_denied, old - new)):
        assert sorted({check for check, _ in expected}) == sorted(
            (caller, caller if target == "self" else target, *rest)
            for permissions in permission_sets
            for caller, target, *rest in product(
                permissions.callers,
                permissions.targets,
                permissions.operations,
                permissions.modes,
                permissions.purposes,
            )
        )
