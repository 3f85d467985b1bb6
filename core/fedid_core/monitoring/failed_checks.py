"""Counts the checks that fail during an outage. Only the node observes them, so it reports them."""

import threading
import uuid
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager

from fedid.errors import FedidError
from fedid.v1.authority_pb2 import AuthorizeRequest, ReportFailedChecksRequest
from fedid.v1.common_pb2 import Operation
from fedid_core.wire import MAX_REPORT_GROUPS, OUTAGE_REASONS

_RECENT_KEY_COUNT = 4096


class FailedCheckCounter:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[tuple[Operation.ValueType, str, str]] = Counter()
        self._recent_keys: deque[bytes] = deque(maxlen=_RECENT_KEY_COUNT)
        self._pending_report: ReportFailedChecksRequest | None = None

    @contextmanager
    def track_failure(self, request: AuthorizeRequest) -> Iterator[None]:
        try:
            yield
        except FedidError as error:
            self.record_failure(request, error)
            raise

    def record_failure(self, request: AuthorizeRequest, error: FedidError) -> None:
        """Count an outage error. A client's retries share an idempotency key, so they are counted once."""
        with self._lock:
            if error.reason.name in OUTAGE_REASONS and request.idempotency_key not in self._recent_keys:
                self._recent_keys.append(request.idempotency_key)
                self._counts[request.operation, request.purpose, error.reason.name] += 1

    def get_pending_report(self) -> ReportFailedChecksRequest | None:
        """Return the next report. It keeps its id and contents until `acknowledge_report` is called."""
        with self._lock:
            if self._pending_report is None and self._counts:
                self._pending_report = report = ReportFailedChecksRequest(id=uuid.uuid4().hex)
                for (operation, purpose, reason), count in self._counts.most_common(MAX_REPORT_GROUPS):
                    report.groups.add(operation=operation, purpose=purpose, reason=reason, count=count)
                    del self._counts[operation, purpose, reason]
            return self._pending_report

    def acknowledge_report(self) -> None:
        self._pending_report = None
