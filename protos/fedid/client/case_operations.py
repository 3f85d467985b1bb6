"""The clients' methods for cases."""

from collections.abc import Iterable
from typing import Literal

from fedid.client.calls import ProgressCall, RpcCall, check_page_size, to_string_list
from fedid.enums import parse_enum
from fedid.v1 import agency_pb2 as pb
from fedid.v1.common_pb2 import CaseReply


def find_duplicates() -> RpcCall[pb.FindDuplicatesResponse]:
    """Compare the agency's own records, and open a case for each duplicate, alias and impostor.

    It yields progress reports, and runs only while they are iterated. Then `list_cases` returns the pairs.
    """
    return ProgressCall("FindDuplicates", pb.FindDuplicatesRequest(), lambda response: response)


def list_cases(
    *,
    include_closed: bool = False,
    closed_only: bool = False,
    kinds: Iterable[str] = (),
    query: str = "",
    newest_first: bool = False,
) -> RpcCall[pb.Case]:
    """Yield the open cases, by number.

    `kinds` are names such as "review" and "lead". `query` is a receipt id, a case reference or a record id.
    """
    request = pb.ListCasesRequest(
        include_closed=include_closed,
        closed_only=closed_only,
        kinds=[parse_enum(pb.CaseKind, kind, "kind") for kind in to_string_list(kinds)],
        query=query,
        newest_first=newest_first,
    )
    return RpcCall("ListCases", request, lambda response: response.case)


def list_cases_page(
    *,
    include_closed: bool = False,
    closed_only: bool = False,
    kinds: Iterable[str] = (),
    query: str = "",
    newest_first: bool = False,
    page_size: int = 100,
    page_token: str = "",
) -> RpcCall[pb.ListCasesResponse]:
    """Return one page of `list_cases`: its `cases`, the `next_page_token` and the `total`."""
    request = list_cases(
        include_closed=include_closed,
        closed_only=closed_only,
        kinds=kinds,
        query=query,
        newest_first=newest_first,
    ).request
    request.MergeFrom(pb.ListCasesRequest(page_size=check_page_size(page_size), page_token=page_token))
    return RpcCall("ListCases", request, lambda response: response)


def get_case(number: int) -> RpcCall[pb.Case]:
    """Return one case, whether open or closed."""
    return RpcCall("GetCase", pb.GetCaseRequest(number=number), lambda response: response.case)


def close_case(
    number: int,
    *,
    decision: Literal["cleared", "confirmed"],
    by: str = "",
    note: str = "",
    fraudulent_ids: Iterable[str] = (),
    no_fraudulent_record: bool = False,
) -> RpcCall[pb.Case]:
    """Close a case. No new case is opened for its pair until one of the two records changes.

    `by` is required only of an agency's client certificate, which names no person. Confirming an alias or an
    impostor requires `fraudulent_ids`, which get the status "fraud", or `no_fraudulent_record`. A staff
    member's confirmation leaves the case open until a second person confirms it.
    """
    request = pb.CloseCaseRequest(
        number=number,
        decision=parse_enum(pb.CaseDecision, decision, "decision"),
        note=note,
        closed_by=by,
        fraudulent_ids=to_string_list(fraudulent_ids),
        no_fraudulent_record=no_fraudulent_record,
    )
    return RpcCall("CloseCase", request, lambda response: response.case)


def reopen_case(number: int) -> RpcCall[pb.Case]:
    """Reopen a closed case, and remove any status of fraud that closing it set."""
    return RpcCall("ReopenCase", pb.ReopenCaseRequest(number=number), lambda response: response.case)


def dispute_check(receipt_id: str, *, case_reference: str = "") -> RpcCall[pb.Case]:
    """Send a customer's dispute of a Verify to the record's owner, and return the case at this agency."""
    request = pb.DisputeCheckRequest(receipt_id=receipt_id, case_reference=case_reference)
    return RpcCall("DisputeCheck", request, lambda response: response.case)


def reply_to_case(number: int, *, reply: str) -> RpcCall[pb.Case]:
    """Send the decision on a lead or a dispute to the agency that made the check.

    `reply` is "fraud_confirmed", "no_fraud_found", "record_corrected", "record_is_correct" or "undetermined".
    """
    request = pb.ReplyToCaseRequest(number=number, reply=parse_enum(CaseReply, reply, "reply"))
    return RpcCall("ReplyToCase", request, lambda response: response.case)
