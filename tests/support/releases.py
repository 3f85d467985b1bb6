"""Reads the files of earlier releases from this checkout's Git history."""

import subprocess
from pathlib import Path

import pytest

FIRST_RELEASE, SECOND_RELEASE = "01ad2da", "92a3d1c"


def run_git(*arguments):
    result = subprocess.run(["git", *arguments], cwd=Path(__file__).parents[2], capture_output=True)
    if result.returncode:
        pytest.skip("this checkout lacks the release's commit")
    return result.stdout


def read_released_rules(release, bundle):
    return run_git("show", f"{release}:models/fedid_models/bundles/{bundle}/rules.json")
