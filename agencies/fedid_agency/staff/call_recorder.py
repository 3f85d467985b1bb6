"""Builds the activity log's entries for one call, from its requests, responses and receipts."""

from google.protobuf.message import Message

from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid_agency.staff.activity_log import ActivityLog
from fedid_agency.staff.actors import MAX_NAME_CHARACTERS, Actor
from fedid_core.monitoring.logs import get_storage_errno

# Monitoring and every page of the console call these, so they are logged only if they are denied.
_UNLOGGED_METHODS = ("GetStatus", "GetCaller", "ListActivity")
_SINGLE_CHECK_METHODS = ("Verify", "Search", "Identify")
_READ_ONLY_METHODS = (
    *_UNLOGGED_METHODS,
    *_SINGLE_CHECK_METHODS,
    *("Recheck", "Resolve", "ListRecords", "ListCases", "GetCase", "ListChecks", "ListStaff"),
)


class CallRecorder:
    def __init__(self, activity_log: ActivityLog, actor: Actor, method: str) -> None:
        self._activity_log, self._entry = activity_log, pb.ActivityEntry(actor=actor.name, method=method)
        self._pending_id, self._has_request, self._has_receipt = "", False, False
        self.is_write = method not in _READ_ONLY_METHODS

    def observe_request(self, request: Message) -> None:
        entry = self._entry
        match request:
            case pb.EnrollRequest() | pb.BulkEnrollRequest():
                # A stream is a dry run only if all of its requests are.
                entry.dry_run = request.options.dry_run and (entry.dry_run or not self._has_request)
            case pb.DeleteRequest():
                entry.record_count = len(request.ids)
            case (
                pb.GetCaseRequest() | pb.CloseCaseRequest() | pb.ReopenCaseRequest() | pb.ReplyToCaseRequest()
            ):
                entry.case_number = request.number
            case pb.AddStaffRequest() | pb.RemoveStaffRequest():
                entry.staff_name = " ".join(
                    filter(str.isprintable, request.name[:MAX_NAME_CHARACTERS].split())
                )
        self._has_request = True

    def observe_response(self, response: Message) -> None:
        """A check's case number is not recorded, since it would reveal the outcome."""
        entry = self._entry
        match response:
            case pb.EnrollResponse() | pb.ReconcileResponse():
                entry.record_count += 1
            case pb.BulkEnrollResponse():
                entry.record_count += not response.HasField("error")
            case pb.ListRecordsResponse():
                entry.record_count += len(response.records)
            case pb.RecheckResponse():
                entry.record_count = len(response.items)
            case pb.DisputeCheckResponse():
                entry.case_number = response.case.number

    def begin_call(self) -> None:
        """If the log can't be written, this raises before a write has any effect."""
        if self.is_write:
            self._pending_id = self._activity_log.begin_write(self._entry)

    def log_receipt(self, receipt_id: str, purpose: str) -> None:
        self._has_receipt = True
        self._activity_log.append_entry(
            pb.ActivityEntry(
                actor=self._entry.actor, method=self._entry.method, receipt_id=receipt_id, purpose=purpose
            )
        )

    def end_call(self, error: Exception | None) -> None:
        entry = self._entry
        if error is not None:
            entry.error = _get_reason(error).name
            entry.denied = entry.error == Reason.ROLE_DENIED.name
        # An error after the receipt, such as SEARCH_INCOMPLETE, can reveal the answer.
        is_logged_by_receipt = self._has_receipt and entry.method in _SINGLE_CHECK_METHODS
        is_retried_read = isinstance(error, FedidError) and error.retryable and not self.is_write
        if entry.denied or not (entry.method in _UNLOGGED_METHODS or is_logged_by_receipt or is_retried_read):
            self._activity_log.append_entry(entry, self._pending_id)


def _get_reason(error: Exception) -> Reason:
    if isinstance(error, FedidError):
        return error.reason
    return Reason.DISK_FULL if get_storage_errno(error) else Reason.INTERNAL
