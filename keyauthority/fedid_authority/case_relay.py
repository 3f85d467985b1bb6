"""Relays disputes and replies between agencies.

Neither is audited, even if refused: a reply to a lead shows a match, and a dispute suggests a non-match.
"""

import time
import uuid

from fedid.errors import FedidError, Reason
from fedid.formats import CASE_REPLY_FORMAT
from fedid.v1.authority_pb2 import CaseMessage, RelayCaseMessageRequest, RelayCaseMessageResponse
from fedid.v1.common_pb2 import CaseReply, CaseReplyStatement
from fedid_authority.authority import Authority
from fedid_authority.trust.case_messages import authorize_dispute, authorize_reply
from fedid_core import signing


def relay_case_message(
    authority: Authority, sender: str, request: RelayCaseMessageRequest
) -> RelayCaseMessageResponse:
    if request.reply not in CaseReply.values():
        raise FedidError(Reason.FIELD_INVALID, f"There is no such reply: {request.reply}.", field="reply")
    if request.reply:
        return _relay_reply(authority, sender, request.receipt_id, request.reply)
    return _relay_dispute(authority, sender, request.receipt_id)


def _relay_dispute(authority: Authority, sender: str, receipt_id: str) -> RelayCaseMessageResponse:
    check = authorize_dispute(authority.take_snapshot(), sender, authority.history.find_check(receipt_id))
    dispute = CaseMessage.Dispute(
        caller=sender,
        purpose=check.purpose,
        mode=check.mode,
        handle=authority.history.find_handle(receipt_id) or b"",
    )
    message = CaseMessage(id=uuid.uuid4().hex, receipt_id=receipt_id, dispute=dispute)
    (owner,) = check.agencies
    authority.case_messages.add_message(sender, owner, message)
    return RelayCaseMessageResponse(recipient=owner, check=check)


def _relay_reply(
    authority: Authority, sender: str, receipt_id: str, reply: CaseReply.ValueType
) -> RelayCaseMessageResponse:
    check = authorize_reply(
        authority.take_snapshot(),
        sender,
        authority.history.find_check(receipt_id),
        authority.case_messages.has_dispute(receipt_id),
    )
    statement = CaseReplyStatement(
        format=CASE_REPLY_FORMAT,
        receipt_id=receipt_id,
        owner=sender,
        caller=check.caller,
        reply=reply,
        relayed_at=int(time.time()),
    )
    signed_statement = signing.sign_message(authority.signing_key, statement)
    message = CaseMessage(id=uuid.uuid4().hex, receipt_id=receipt_id, reply=signed_statement, check=check)
    authority.case_messages.add_message(sender, check.caller, message, reply)
    return RelayCaseMessageResponse(recipient=check.caller)
