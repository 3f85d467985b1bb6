"""An interrupted sync on a real federation. `tests/unit/ingest/test_sync.py` covers the safety checks."""

import subprocess
import sys

import pytest

from tests.support.cli_runner import run_fedid
from tests.support.csv_exports import write_export
from tests.support.federation import wait_until
from tests.support.people import ANN, generate_people, list_matches


@pytest.mark.slow
def test_a_sync_that_is_killed_resumes_and_deletes_only_at_its_end(federation, tmp_path):
    people = [(f"n{index}", person) for index, person in enumerate(generate_people(1100, seed=7))]
    first_export, second_export = dict(people[:40]), dict(people[2:]) | {"n5": ANN}
    arguments = "enroll", tmp_path / "export.csv", "--sync", "--as", federation.directory / "dmv", "--json"

    def list_ids():
        with federation.create_client("dmv") as dmv:
            return {record.id for record in dmv.list_records()}

    write_export(tmp_path, first_export)
    assert run_fedid(*arguments).json["created"] == 40

    write_export(tmp_path, second_export)
    with subprocess.Popen([sys.executable, "-m", "fedid_cli", *arguments], stderr=subprocess.DEVNULL) as sync:
        wait_until(lambda: len(list_ids()) > 40)
        sync.kill()
        federation.kill_parties("dmv")
    federation.restart_stopped_parties()
    assert list_ids() > set(first_export)

    run = run_fedid(*arguments)
    assert (run.exit_code, run.json["deleted_ids"], list_ids()) == (0, ["n0", "n1"], set(second_export))
    claims = [people[0], people[5], ("n5", ANN), people[-1]]
    assert list_matches(federation, "dmv", claims) == [False, False, True, True]
