"""Sanitizes a node's report of failed checks before it is written to the audit log."""

import re

from fedid.errors import FedidError, Reason
from fedid.v1.authority_pb2 import AuthorizeRequest, ReportFailedChecksRequest
from fedid.v1.common_pb2 import Operation
from fedid_authority.trust.policy import Policy
from fedid_core.wire import MAX_REPORT_GROUPS, OUTAGE_REASONS


def sanitize_report(policy: Policy, report: ReportFailedChecksRequest) -> ReportFailedChecksRequest:
    """Validate `report`, and replace each purpose that `policy` doesn't list."""
    if not re.fullmatch("[0-9a-f]{32}", report.id):
        raise FedidError(Reason.FIELD_INVALID, "The id must be 32 hexadecimal digits.", "id")
    if len(report.groups) > MAX_REPORT_GROUPS:
        message = f"The report has {len(report.groups)} groups, and the limit is {MAX_REPORT_GROUPS}."
        raise FedidError(Reason.FIELD_INVALID, message, "groups")
    sanitized = ReportFailedChecksRequest(id=report.id)
    for group in report.groups:
        if group.operation not in Operation.values() or group.reason not in OUTAGE_REASONS:
            raise FedidError(Reason.FIELD_INVALID, "A group has an unknown operation or reason.", "groups")
        purpose = policy.sanitize_request(AuthorizeRequest(purpose=group.purpose)).purpose
        sanitized.groups.add(
            operation=group.operation, purpose=purpose, reason=group.reason, count=group.count
        )
    return sanitized
