"""Disputes and replies, which the authority relays between the caller of a check and the record's owner.

A message is sent before it is noted in the sender's case, and the authority ignores a repeated one, so a
failed call can be retried. The recipient acknowledges a message only after storing it.
"""

from collections.abc import Sequence

from fedid import identifiers
from fedid.case_rules import REPLYABLE_KINDS
from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid.v1 import common_pb2
from fedid.v1.authority_pb2 import CaseMessage, RelayCaseMessageRequest
from fedid.v1.common_pb2 import AuditedCheck, CaseReply, CaseReplyStatement
from fedid_agency.federation.client import FederationClient
from fedid_agency.fraud.case_record import CaseRecord, build_case_record
from fedid_agency.fraud.case_store import CaseStore
from fedid_agency.gallery.store import GalleryStore


class CaseExchange:
    def __init__(self, federation: FederationClient, case_store: CaseStore) -> None:
        self._federation, self._case_store = federation, case_store

    def send_dispute(self, request: pb.DisputeCheckRequest, actor: str) -> pb.Case:
        receipt_id = identifiers.normalize_identifier(request.receipt_id, "receipt_id")
        case_reference = identifiers.check_length(request.case_reference, "case_reference").strip()
        with self._federation.authority() as authority:
            response = authority.RelayCaseMessage(RelayCaseMessageRequest(receipt_id=receipt_id))
        with self._case_store.lock:
            if record := self._case_store.find_record(pb.CASE_KIND_DISPUTE_SENT, receipt_id):
                return record.case
            record = _build_sent_record(receipt_id, response.check, response.recipient)
            record.case.check.case_reference, record.case.check.actor = case_reference, actor
            return self._case_store.save_records([record])[0]

    def send_reply(self, request: pb.ReplyToCaseRequest) -> pb.Case:
        case = self._case_store.get_record(request.number).case
        _validate_reply(case, request.reply)
        with self._federation.authority() as authority:
            authority.RelayCaseMessage(
                RelayCaseMessageRequest(receipt_id=case.lead.receipt_id, reply=request.reply)
            )
        with self._case_store.lock:
            record = self._case_store.get_record(request.number)
            if not record.case.kind:  # Its record was deleted during the call.
                return record.case
            return self._case_store.save_records([record.replace_case_fields(sent_reply=request.reply)])[0]

    def store_messages(self, messages: Sequence[CaseMessage], store: GalleryStore) -> None:
        """Open a case for each new dispute, and add each new reply to its case. The caller locks `store`."""
        disputed_handles = {message.dispute.handle for message in messages if message.HasField("dispute")}
        metadata_by_handle = {
            handle: store.find_metadata(key)
            for key in (store.location_by_key if disputed_handles else ())
            if (handle := self._federation.compute_own_handle(key)) in disputed_handles
        }
        with self._case_store.lock:
            for message in messages:
                if message.HasField("reply"):
                    self._store_reply(message)
                elif not self._case_store.find_record(pb.CASE_KIND_DISPUTE, message.receipt_id):
                    dispute = message.dispute
                    lead = pb.Case.Lead(
                        caller=dispute.caller,
                        purpose=dispute.purpose,
                        mode=dispute.mode,
                        receipt_id=message.receipt_id,
                    )
                    records = [metadata_by_handle.get(dispute.handle)]
                    self._case_store.save_records(
                        [build_case_record(pb.CASE_KIND_DISPUTE, records, message.receipt_id, lead=lead)]
                    )

    def _store_reply(self, message: CaseMessage) -> None:
        statement = CaseReplyStatement.FromString(message.reply.payload)
        # The case is missing if the node was killed before storing it, or the check predates such cases.
        new_record = _build_sent_record(message.receipt_id, message.check, statement.owner)
        record = self._case_store.find_record(new_record.case.kind, message.receipt_id) or new_record
        reply = pb.ReceivedReply(agency=statement.owner, reply=statement.reply, statement=message.reply)
        if reply not in record.case.replies:
            self._case_store.save_records([record.replace_case_fields(replies=[*record.case.replies, reply])])


def _build_sent_record(receipt_id: str, check: AuditedCheck, owner: str) -> CaseRecord:
    is_verify = check.operation == common_pb2.OPERATION_VERIFY
    case_check = pb.CaseCheck(
        receipt_id=receipt_id,
        operation=check.operation,
        mode=check.mode,
        purpose=check.purpose,
        agencies=[owner],
    )
    kind = pb.CASE_KIND_DISPUTE_SENT if is_verify else pb.CASE_KIND_LEAD_SENT
    return build_case_record(kind, deduplication_key=receipt_id, check=case_check)


def _validate_reply(case: pb.Case, reply: CaseReply.ValueType) -> None:
    if case.kind not in REPLYABLE_KINDS:
        message = f"Case {case.number} is not a lead or a dispute from another agency, so it takes no reply."
        raise FedidError(Reason.FIELD_INVALID, message, "number")
    if not reply or reply not in CaseReply.values():
        raise FedidError(Reason.FIELD_INVALID, "The reply must be one of the values of CaseReply.", "reply")
    is_confirmed = case.decision == pb.CASE_DECISION_CONFIRMED
    # Without this condition, one person could report fraud without a second person's confirmation.
    if reply == common_pb2.CASE_REPLY_FRAUD_CONFIRMED and not is_confirmed:
        message = f"Close case {case.number} as confirmed before you reply fraud_confirmed."
        raise FedidError(Reason.FIELD_INVALID, message, "reply")
    denies_fraud = reply in (common_pb2.CASE_REPLY_NO_FRAUD_FOUND, common_pb2.CASE_REPLY_RECORD_IS_CORRECT)
    if denies_fraud and is_confirmed and case.fraudulent_ids:
        message = f"Case {case.number} confirmed its record as fraudulent. Reopen it to send this reply."
        raise FedidError(Reason.FIELD_INVALID, message, "reply")
