"""The initial policy of a federation of separate institutions denies every check."""

import re
from pathlib import Path

import pytest

from fedid_authority.policy.config_loader import parse_policy, read_policy
from fedid_authority.storage.backup_configuration import is_generated_policy
from fedid_core.pki.party_files import INITIAL_POLICY_TEMPLATE, STARTER_POLICY_TEMPLATE, render_policy
from tests.support.cli_runner import run_fedid
from tests.support.join_workflow import JoinWorkflow, uncomment_policy_examples

KUBERNETES_POLICY = Path(__file__).parents[3] / "deploy/kubernetes/overlays/authority/policy.toml"


@pytest.mark.parametrize("members", [["dmv"], ["dmv", "bank"], None], ids=["one", "two", "kubernetes"])
def test_the_first_policy_denies_everything_and_its_examples_are_valid(tmp_path, members):
    path = KUBERNETES_POLICY
    if members:
        options = [f"--member={member}" for member in members]
        path = JoinWorkflow(tmp_path).join_federation("authority", *options) / "policy.toml"
    policy = read_policy(path)
    assert policy.agencies and not policy.allow and not policy.record_history
    search_options = ("--caller=dmv", "--operation=search", "--mode=face", "--purpose=kyc")
    assert "POLICY_DENIED" in run_fedid("policy", "check", path, *search_options).stdout

    (tmp_path / "edited.toml").write_text(uncomment_policy_examples(path))
    assert read_policy(tmp_path / "edited.toml").allow
    assert run_fedid("policy", "check", tmp_path / "edited.toml", *search_options).exit_code == 2


@pytest.mark.parametrize("template", [INITIAL_POLICY_TEMPLATE, STARTER_POLICY_TEMPLATE])
def test_restore_recognizes_an_unedited_policy_of_either_format(template):
    text = render_policy(template, ["dmv", "bank"]).decode()
    format_2_text = re.sub(r', "recheck"|^(case_messages|rechecks) = .*', "", text, flags=re.MULTILINE)
    format_2_text = format_2_text.replace("format = 3", "format = 2")
    documents = (text, format_2_text, format_2_text.replace("checks = 50000", "checks = 5"))
    actual = [is_generated_policy(parse_policy(document.encode())) for document in documents]
    assert actual == [True, True, False]
