"""Runs several checks with one encrypted probe. Each check has its own ticket, quota charge and receipt."""

from collections.abc import Sequence
from typing import TypeAlias

from grpc import StatusCode

from fedid.errors import FedidError, Reason
from fedid.v1.common_pb2 import Signed
from fedid_agency.checks.session import CheckResult, CheckSession, EncodedCheck
from fedid_agency.federation.client import FederationClient
from fedid_core.monitoring.logs import log

CheckOutcome: TypeAlias = CheckResult | FedidError | EncodedCheck
"""An `EncodedCheck` has no result yet, and must be run outside the batch."""

# Another check of the batch overflowed, or the keys, a gallery or the thresholds changed between tickets.
_RETRY_UNBATCHED_REASONS = (
    Reason.INCONCLUSIVE,
    Reason.EPOCH_CHANGED,
    Reason.GALLERY_STALE,
    Reason.TICKET_INVALID,
)


def is_row_error(error: FedidError) -> bool:
    """Return True if `error` concerns only one row. Any other error would recur for the next row."""
    is_result_error = error.reason in (Reason.SEARCH_INCOMPLETE, Reason.INCONCLUSIVE)
    is_record_quota_error = error.reason is Reason.QUOTA_EXCEEDED and error.field == "id"
    return is_result_error or is_record_quota_error or error.reason.code is StatusCode.INVALID_ARGUMENT


def run_batch(federation: FederationClient, checks: Sequence[EncodedCheck]) -> list[CheckOutcome]:
    """Run `checks`, which must fit in one batch, be of one kind and target the same galleries."""
    outcomes: list[CheckOutcome] = list(checks)
    if len(checks) < 2:
        return outcomes
    session = CheckSession(federation, checks)

    def record_failure(batch_index: int, error: FedidError) -> None:
        if error.reason not in _RETRY_UNBATCHED_REASONS:
            outcomes[batch_index] = error
            federation.authority_client.failed_checks.record_failure(checks[batch_index].request, error)

    tickets: dict[int, Signed] = {}
    for index in range(len(checks)):
        try:
            authorization = session.authorize_check(index)
        except FedidError as error:
            if is_row_error(error):
                record_failure(index, error)
                continue
            for remaining_index in range(index, len(checks)):
                record_failure(remaining_index, error)
            break
        if isinstance(authorization, CheckResult):
            outcomes[index] = authorization
        else:
            tickets[index] = authorization
    if tickets and _try_match(session, list(tickets.values())):
        for index, ticket in tickets.items():
            try:
                outcomes[index] = session.request_decision(index, ticket)
            except FedidError as error:
                record_failure(index, error)
    return outcomes


def _try_match(session: CheckSession, tickets: Sequence[Signed]) -> bool:
    try:
        return session.match_probe(tickets)
    except FedidError as error:
        log.warning("batch_failed", reason=error.reason.name)
        return False
