"""The ledger's quota counts and durability."""

import time
from dataclasses import replace

from fedid.v1.common_pb2 import Signed
from fedid.v1.federation_pb2 import Ticket
from fedid_authority.audit.history import CheckHistory
from fedid_authority.audit.log import AuditLog
from fedid_authority.storage.ledger import Ledger
from fedid_authority.trust.ledger_entry import BATCH_INCONCLUSIVE
from tests.support.authority_snapshots import AUTHORITY_KEY

HANDLE = bytes(32)


def test_usage_excludes_expired_unused_tickets_and_the_retried_check(tmp_path):
    ledger, now = Ledger(tmp_path / "ledger.sqlite"), int(time.time())
    for check_id, caller, expires_at, handle, outcome in [
        ("answered", "bank", 0, HANDLE, {"receipt": Signed(signature=b"s").SerializeToString()}),
        ("inconclusive", "bank", 0, b"", {"refusal": BATCH_INCONCLUSIVE}),
        ("open", "bank", now + 60, HANDLE, {}),
        ("expired", "bank", 0, HANDLE, {}),
        ("another's", "dmv", now + 60, HANDLE, {}),
    ]:
        ledger.store_ticket(
            Ticket(id=check_id, caller=caller, expires_at=expires_at, handle=handle), b"", b""
        )
        ledger.store_outcome(replace(ledger.find_entry_by_id(check_id), **outcome))
    usage = {
        check_id: ledger.get_usage("bank", check_id, HANDLE)
        for check_id in ("new", "open", "inconclusive", "expired")
    }
    assert usage == {"new": (3, 2), "open": (2, 1), "inconclusive": (2, 2), "expired": (3, 2)}
    assert ledger.get_usage("bank") == (3, 0)


def test_a_commit_syncs_the_directory_after_deleting_its_rollback_journal(tmp_path):
    """SQLite does that only with `synchronous = EXTRA`. Otherwise a power loss can roll the commit back."""
    ledger = Ledger(tmp_path / "ledger.sqlite")
    history = CheckHistory(
        tmp_path / "history.sqlite", AuditLog(tmp_path / "audit.jsonl", AUTHORITY_KEY), ledger
    )
    synchronous_extra = 3
    for connection in (ledger._db, history._db):
        assert connection.execute("PRAGMA synchronous").fetchone() == (synchronous_extra,)
