"""The three calls of a recheck: AuthorizeRecheck, ReadStatuses and DecideRecheck."""

from fedid import identifiers
from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid.v1.authority_pb2 import AuthorizeRecheckRequest, DecideRecheckRequest
from fedid.v1.common_pb2 import RecheckReceipt, Signed
from fedid.v1.matcher_pb2 import ReadStatusesRequest
from fedid_agency import validation
from fedid_agency.federation.client import FederationClient
from fedid_agency.item_errors import to_item_error
from fedid_core import limits


def recheck_receipts(federation: FederationClient, request: pb.RecheckRequest) -> pb.RecheckResponse:
    """Return an item per receipt, in order: its record's current status, or why it was refused."""
    validation.check_count(len(request.receipts), "receipts", limits.MAX_RECHECK_RECEIPTS)
    authorize_request = AuthorizeRecheckRequest(
        purpose=identifiers.normalize_identifier(request.purpose, "purpose"),
        # The salts are omitted: with one, the authority could test guesses against the commitments.
        receipts=[Signed(payload=signed.payload, signature=signed.signature) for signed in request.receipts],
    )
    if not request.receipts:
        return pb.RecheckResponse()
    with federation.authority() as authority:
        authorization = authority.AuthorizeRecheck(authorize_request)
    errors = {
        refusal.index: to_item_error(FedidError(Reason[refusal.reason], refusal.message, "receipts"))
        for refusal in authorization.refusals
    }
    has_ticket = authorization.HasField("ticket")
    signed_receipts = iter(_redeem_ticket(federation, authorization.ticket) if has_ticket else ())
    response = pb.RecheckResponse()
    for index in range(len(request.receipts)):
        if index in errors:
            response.items.add(error=errors[index])
        else:
            signed = next(signed_receipts)
            response.items.add(
                record_status=RecheckReceipt.FromString(signed.payload).record_status, receipt=signed
            )
    return response


def _redeem_ticket(federation: FederationClient, ticket: Signed) -> list[Signed]:
    """Return a signed RecheckReceipt for each item of `ticket`."""
    with federation.matcher() as matcher:
        result = matcher.ReadStatuses(ReadStatusesRequest(ticket=ticket)).result
    with federation.authority() as authority:
        return list(authority.DecideRecheck(DecideRecheckRequest(ticket=ticket, result=result)).receipts)
