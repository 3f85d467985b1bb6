"""Backs up and restores one party of a test federation, through the command line."""

from tests.support.cli_runner import run_fedid


def run_on_party(federation, command, party, archive):
    role = party if party in ("authority", "matcher") else "agency"
    run = run_fedid(command, role, archive, "--config", federation.directory / party / "config.toml")
    assert run.exit_code == 0, run.stderr


def back_up_party(federation, party, archive):
    run_on_party(federation, "backup", party, archive)


def restore_party(federation, party, archive):
    if party in federation.pids:
        federation.kill_parties(party)
    run_on_party(federation, "restore", party, archive)
    archive.unlink()
