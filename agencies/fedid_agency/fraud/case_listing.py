"""The filters and the pages of ListCases."""

from collections.abc import Iterator, Sequence
from itertools import islice

from fedid import identifiers
from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid_agency.fraud.case_record import CaseRecord

_MAX_PAGE_TOKEN_DIGITS = 20


def build_list_responses(
    records: Sequence[CaseRecord], request: pb.ListCasesRequest
) -> Iterator[pb.ListCasesResponse]:
    """`records` are ordered by number. A page token is the last number of its page, so that opening or
    closing a case between two requests makes no other case repeat or disappear.
    """
    cases = _filter_cases(records, request)
    remaining_cases = iter(cases)
    if token := request.page_token:
        if not (token.isascii() and token.isdecimal() and len(token) <= _MAX_PAGE_TOKEN_DIGITS):
            message = "The page_token is not a next_page_token of ListCases."
            raise FedidError(Reason.FIELD_INVALID, message, "page_token")
        last_number, direction = int(token), -1 if request.newest_first else 1
        remaining_cases = (case for case in cases if (case.number - last_number) * direction > 0)
    if not request.page_size:
        return (pb.ListCasesResponse(case=case) for case in remaining_cases)
    page = list(islice(remaining_cases, request.page_size))
    next_token = "" if next(remaining_cases, None) is None else str(page[-1].number)
    return iter([pb.ListCasesResponse(cases=page, next_page_token=next_token, total=len(cases))])


def _filter_cases(records: Sequence[CaseRecord], request: pb.ListCasesRequest) -> list[pb.Case]:
    if request.query.strip():
        query = identifiers.normalize_identifier(request.query, "query")
        records = [record for record in records if query in record.search_terms]
    cases = [record.case for record in records]
    if request.closed_only or not request.include_closed:
        is_closed = request.closed_only
        cases = [case for case in cases if case.closed == is_closed]
    if kinds := set(request.kinds):
        cases = [case for case in cases if case.kind in kinds]
    return cases[::-1] if request.newest_first else cases
