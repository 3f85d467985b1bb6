"""Runs every shell command in the guides, exactly as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from fedid_cli.demo import sample_people

DOCS = Path(__file__).parents[2] / "docs"
PEOPLE = """id,name,address,dob,photo
007,Ana Ruiz,"12 Elm St, Boston MA 02134",1980-03-04,007.jpg
008,Ana Ruiz,"4 Oak Rd, Albany NY 12207",1980-03-04,ana.jpg
"""


# A migration would change the shared federation's model, so `test_release_upgrade.py` covers that guide.
GUIDES = [page for page in sorted(DOCS.glob("guides/*.md")) if page.stem != "migration"]


@pytest.mark.slow
@pytest.mark.parametrize("page", [*GUIDES, DOCS / "fraud.md"], ids=lambda page: page.stem)
def test_a_guides_commands_run(federation, tmp_path, page):
    (tmp_path / "fed").symlink_to(federation.directory)
    (tmp_path / "people.csv").write_text(PEOPLE)
    (tmp_path / "007.jpg").write_bytes(sample_people.read_photo(3, sample_people.PORTRAIT_PHOTO))
    (tmp_path / "ana.jpg").write_bytes(sample_people.read_photo(3, sample_people.STANDING_PHOTO))
    federation.policy_path.write_text(
        federation.policy_path.read_text().replace("record_history = []", 'record_history = ["dmv"]')
    )
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    # Other tests may have opened cases at this node, so the guide's case 1 has a higher number here.
    with federation.create_client("dmv") as dmv:
        first_case = len(list(dmv.list_cases(include_closed=True))) + 1
    script = "fedid enroll --as fed/dmv people.csv\n" + "".join(blocks).replace("dmv 1", f"dmv {first_case}")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    run = subprocess.run(
        ["bash", "-exo", "pipefail", "-c", script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert blocks and run.returncode == 0, run.stderr
