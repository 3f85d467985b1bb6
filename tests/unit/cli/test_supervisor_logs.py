"""Under `fedid up`, a party keeps running while its log can't be written."""

import sys
import threading

from fedid_cli.local.supervisor import LOG_FILE, Supervisor
from tests.support.federation import wait_until

# It prints more than a pipe holds, and one more line on SIGTERM.
PARTY_SCRIPT = """#!/bin/sh
trap 'echo last line; exit' TERM
yes '{"event": "answered"}' | head -n 20000
echo '{"event": "ready"}'
read -r input
"""


def test_a_full_disk_drops_log_lines_and_logging_resumes(tmp_path, monkeypatch):
    for party in ("authority", "matcher"):
        (tmp_path / party).mkdir()
        (tmp_path / party / "config.toml").touch()
    script, log = tmp_path / "party.sh", tmp_path / "matcher" / LOG_FILE
    script.write_text(PARTY_SCRIPT)
    script.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(script))
    log.symlink_to("/dev/full")
    with Supervisor(tmp_path) as supervisor:
        supervisor.start_parties(["matcher"])
        waiter = threading.Thread(target=supervisor.wait_until_ready, daemon=True)
        waiter.start()
        waiter.join(timeout=20)
        assert not waiter.is_alive(), "the party is blocked on its output pipe"
        log.unlink()
    wait_until(lambda: log.exists() and log.read_text().endswith("last line\n"), 10)
    assert '"event": "log_lines_dropped", "count": 20001' in log.read_text()
