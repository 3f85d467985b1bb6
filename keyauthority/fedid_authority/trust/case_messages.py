"""Decides who may send a dispute or a reply about a check.

No decision depends on the check's answer, which the authority doesn't keep beyond its ledger.
"""

from fedid.errors import FedidError, Reason
from fedid.v1.common_pb2 import OPERATION_IDENTIFY, OPERATION_VERIFY, AuditedCheck
from fedid_authority.trust.policy import AccessRequest
from fedid_authority.trust.snapshot import AuthoritySnapshot
from fedid_core import wire


def authorize_dispute(snapshot: AuthoritySnapshot, sender: str, check: AuditedCheck | None) -> AuditedCheck:
    """Return `check`, which is None if the authority knows no check with the request's receipt id."""
    if check is None or check.caller != sender or check.operation != OPERATION_VERIFY:
        message = f"The authority knows no Verify by {sender} with this receipt id."
        raise FedidError(Reason.POLICY_DENIED, message, field="receipt_id")
    _require_grant(snapshot, check, owner=check.agencies[0], recipient=check.agencies[0])
    return check


def authorize_reply(
    snapshot: AuthoritySnapshot, sender: str, check: AuditedCheck | None, is_disputed: bool
) -> AuditedCheck:
    """Return `check`, if it is an Identify or a disputed Verify of the sender's gallery."""
    if (
        check is None
        or sender not in check.agencies
        or not (is_disputed or check.operation == OPERATION_IDENTIFY)
    ):
        message = f"The authority knows no lead or dispute for {sender} with this receipt id."
        raise FedidError(Reason.POLICY_DENIED, message, field="receipt_id")
    _require_grant(snapshot, check, owner=sender, recipient=check.caller)
    return check


def _require_grant(snapshot: AuthoritySnapshot, check: AuditedCheck, owner: str, recipient: str) -> None:
    snapshot.config.require_valid()
    operation, mode = wire.get_operation_name(check.operation), wire.decode_mode(check.mode)
    access = AccessRequest(check.caller, operation, mode, check.purpose)
    grants = (grant for grant in snapshot.config.policy.allow if grant.matches_agencies(check.caller, owner))
    if not any(grant.allows_case_messages(access) for grant in grants):
        message = (
            f"The policy doesn't allow disputes and replies about this check. The operator can set "
            f"case_messages = true on the grant that lets {check.caller} {operation} at {owner}."
        )
        raise FedidError(Reason.POLICY_DENIED, message, field="case_messages")
    if recipient in snapshot.state.revoked:
        raise FedidError(Reason.AGENCY_REVOKED, f"{recipient} has been revoked, and can't receive messages.")
