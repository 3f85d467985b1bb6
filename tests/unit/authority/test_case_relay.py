"""The authority's relay of disputes and replies. The nodes are stopped, so only the tests acknowledge."""

import pytest

from fedid import Reason
from fedid.signatures import verify_message
from fedid.v1.authority_pb2 import RelayCaseMessageRequest
from fedid.v1.common_pb2 import (
    CASE_REPLY_FRAUD_CONFIRMED,
    CASE_REPLY_NO_FRAUD_FOUND,
    CASE_REPLY_UNSPECIFIED,
    CaseReplyStatement,
)
from fedid_authority.case_relay import relay_case_message
from fedid_core import limits
from tests.support.people import ANN, BEN, BIOGRAPHIC_OPTIONS, assert_raises_reason, enroll_people

IDENTIFY_GRANT = """
[[allow]]
callers = ["bank"]
targets = ["dmv"]
operations = ["identify"]
modes = ["biographic"]
purposes = ["kyc"]
case_messages = true
"""


@pytest.fixture
def receipt_ids(simulator):
    """The ids of the bank's checks at dmv, by operation."""
    simulator.policy_path.write_text(simulator.policy_path.read_text() + IDENTIFY_GRANT)
    enroll_people(simulator, "dmv", ann=ANN)
    with simulator.create_client("bank") as bank:
        results = {
            "verify": bank.verify(BEN, agency="dmv", id="ann", **BIOGRAPHIC_OPTIONS),
            "search": bank.search(ANN, agencies=["dmv"], **BIOGRAPHIC_OPTIONS),
            "identify": bank.identify(ANN, agencies=["dmv"], **BIOGRAPHIC_OPTIONS),
        }
    simulator.kill_parties(*simulator.agencies)
    return {operation: result.receipt_id for operation, result in results.items()}


def send_message(simulator, sender, receipt_id, reply=CASE_REPLY_UNSPECIFIED):
    request = RelayCaseMessageRequest(receipt_id=receipt_id, reply=reply)
    return relay_case_message(simulator.authority, sender, request).recipient


def poll_messages(simulator, agency, acknowledged_messages=()):
    return simulator.authority.case_messages.poll_messages(
        agency, [message.id for message in acknowledged_messages]
    )


def restart_authority(simulator, downtime_seconds=0):
    simulator.authority.run_maintenance()
    simulator.kill_parties("authority")
    simulator.clock.now += downtime_seconds
    simulator.start_parties(["authority"])
    simulator.authority.run_maintenance()


def test_a_dispute_and_its_replies_are_delivered_once_each_across_restarts(simulator, receipt_ids):
    receipt_id, handle = receipt_ids["verify"], simulator.authority.ledger.get_handle(receipt_ids["verify"])
    restart_authority(simulator, limits.IDEMPOTENCY_TTL_SECONDS + 1)
    assert simulator.authority.ledger.get_handle(receipt_id) is None
    assert [send_message(simulator, "bank", receipt_id) for _ in range(2)] == ["dmv", "dmv"]
    restart_authority(simulator)
    (message,) = poll_messages(simulator, "dmv")
    assert (message.receipt_id, message.dispute.caller, message.dispute.handle) == (
        receipt_id,
        "bank",
        handle,
    )
    assert not poll_messages(simulator, "passport", [message]) and poll_messages(simulator, "dmv") == [
        message
    ]
    assert not poll_messages(simulator, "dmv", [message])
    send_message(simulator, "bank", receipt_id)
    assert not poll_messages(simulator, "dmv")

    restart_authority(simulator, limits.IDEMPOTENCY_TTL_SECONDS + 1)
    replies = [CASE_REPLY_NO_FRAUD_FOUND, CASE_REPLY_FRAUD_CONFIRMED, CASE_REPLY_NO_FRAUD_FOUND]
    for reply in replies:
        assert [send_message(simulator, "dmv", receipt_id, reply) for _ in range(2)] == ["bank", "bank"]
    restart_authority(simulator, limits.IDEMPOTENCY_TTL_SECONDS + 1)
    messages = poll_messages(simulator, "bank")
    statements = [
        verify_message(simulator.authority.public_key, item.reply, CaseReplyStatement) for item in messages
    ]
    assert [(item.owner, item.caller, item.reply) for item in statements] == [
        ("dmv", "bank", reply) for reply in replies
    ]
    assert not poll_messages(simulator, "bank", messages)
    simulator.authority.run_maintenance()
    assert (
        statements[0].SerializeToString()
        not in (simulator.directory / "authority/data/case_messages.sqlite").read_bytes()
    )


def test_only_a_checks_own_parties_send_messages_and_nothing_is_audited(simulator, receipt_ids):
    checkpoint, reply = simulator.authority.audit_log.checkpoint, CASE_REPLY_FRAUD_CONFIRMED
    for arguments in [
        ("passport", receipt_ids["verify"]),
        ("dmv", receipt_ids["verify"]),
        ("bank", receipt_ids["search"]),
        ("bank", receipt_ids["identify"]),
        ("bank", "unknown"),
        ("dmv", receipt_ids["verify"], reply),
        ("dmv", receipt_ids["search"], reply),
        ("passport", receipt_ids["identify"], reply),
        ("bank", receipt_ids["identify"], reply),
    ]:
        with assert_raises_reason(Reason.POLICY_DENIED):
            send_message(simulator, *arguments)
    with assert_raises_reason(Reason.FIELD_INVALID):
        send_message(simulator, "dmv", receipt_ids["identify"], 99)
    assert not any(poll_messages(simulator, agency) for agency in simulator.agencies)
    assert send_message(simulator, "dmv", receipt_ids["identify"], reply) == "bank"
    assert send_message(simulator, "bank", receipt_ids["verify"]) == "dmv"
    assert simulator.authority.audit_log.checkpoint == checkpoint

    simulator.policy_path.write_text(simulator.policy_path.read_text().replace("case_messages = true", ""))
    for arguments in [("bank", receipt_ids["verify"]), ("dmv", receipt_ids["identify"], reply)]:
        with assert_raises_reason(Reason.POLICY_DENIED) as raised:
            send_message(simulator, *arguments)
        assert "case_messages = true" in raised.value.message
