"""Listing past checks from the authority's audit log, with their actors from the node's activity log."""

from collections.abc import Callable, Iterator
from itertools import dropwhile, islice

from fedid import identifiers
from fedid.v1 import agency_pb2 as pb
from fedid.v1.authority_pb2 import ListGalleryChecksRequest
from fedid.v1.common_pb2 import AuditedCheck
from fedid_agency import paging
from fedid_agency.federation.client import FederationClient

_LIST_TIMEOUT_SECONDS = 3600


def list_checks(
    federation: FederationClient, request: pb.ListChecksRequest, find_actor: Callable[[str], str]
) -> Iterator[pb.ListChecksResponse]:
    """A page token is the time and the receipt id of the page's first check."""
    token_time, token_receipt_id = -1, ""
    if request.page_token:
        time_text, _, token_receipt_id = request.page_token.partition(":")
        token_time = paging.parse_token_number(time_text)

    def add_actor(check: AuditedCheck) -> AuditedCheck:
        if request.filter.made:
            check.actor = find_actor(check.receipt_id)
        return check

    checks = dropwhile(
        lambda check: check.decided_at == token_time and check.receipt_id != token_receipt_id,
        _fetch_checks(federation, request, max(request.since, token_time)),
    )
    if not request.page_size:
        yield from (pb.ListChecksResponse(check=add_actor(check)) for check in checks)
        return
    response = pb.ListChecksResponse(checks=map(add_actor, islice(checks, request.page_size)))
    if next_check := next(checks, None):
        response.next_page_token = f"{next_check.decided_at}:{next_check.receipt_id}"
    yield response


def _fetch_checks(
    federation: FederationClient, request: pb.ListChecksRequest, since: int
) -> Iterator[AuditedCheck]:
    handle = federation.compute_own_handle(identifiers.normalize_record_id(request.id)) if request.id else b""
    query = ListGalleryChecksRequest(since=since, filter=request.filter, handle=handle)
    for field in ("purpose", "agency"):
        if text := getattr(request.filter, field):
            setattr(query.filter, field, identifiers.normalize_identifier(text, field))
    with federation.authority() as authority:
        responses = authority.ListGalleryChecks(query, timeout=_LIST_TIMEOUT_SECONDS)
        try:
            yield from (response.check for response in responses)
        finally:
            responses.cancel()  # A page reads only the start of the stream.
