"""The state of a call across its attempts. Nothing here blocks, so `Client` and `AsyncClient` share it."""

import random
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import grpc
from google.protobuf.message import Message

from fedid.errors import FedidError, Reason
from fedid.v1.agency_pb2 import ListActivityRequest, ListRecordsRequest

T = TypeVar("T")
ItemT = TypeVar("ItemT")
Metadata = tuple[tuple[str, str], ...]

INITIAL_BACKOFF_SECONDS = 0.2
MAX_BACKOFF_SECONDS = 4.0
# An unreachable party is reported quickly. A busy or synchronizing party is retried for longer.
UNAVAILABLE_RETRY_TIMEOUT_SECONDS = 2.0
BUSY_RETRY_TIMEOUT_SECONDS = 30.0
LONG_RUNNING_TIMEOUT_SECONDS = 24 * 3600.0
# A batch stays in memory until all of its responses arrive, so that it can be resent.
MAX_BATCH_BYTES = 64 << 20


def to_string_list(names: Iterable[str]) -> list[str]:
    """Wrap a single string, since delete("123") must not delete the records 1, 2 and 3."""
    return [names] if isinstance(names, str) else list(names)


def check_page_size(page_size: int) -> int:
    """Return `page_size`, or raise FIELD_INVALID if it is 0, which would ask for the whole listing."""
    if page_size < 1:
        raise FedidError(Reason.FIELD_INVALID, f"page_size must be at least 1, not {page_size}.", "page_size")
    return page_size


def is_status_lost(rpc_error: grpc.RpcError) -> bool:
    """If a stream ends while grpc.aio is writing to it, this error replaces the node's own status."""
    return rpc_error.details() == "Internal error from Core"


class RetryState:
    """Exponential backoff with jitter, under one deadline for all attempts."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self.reset_deadline()

    def reset_deadline(self) -> None:
        self._deadline = time.monotonic() + self._timeout
        self._first_failure_at: float | None = None
        self._backoff_seconds = INITIAL_BACKOFF_SECONDS

    def get_remaining_seconds(self) -> float:
        return self._deadline - time.monotonic()

    def get_backoff_or_raise(self, rpc_error: grpc.RpcError) -> float:
        """Return the seconds to sleep before the next attempt, or raise `FedidError` if there is no retry."""
        error, now = FedidError.from_rpc(rpc_error, "the agency's node"), time.monotonic()
        if is_status_lost(rpc_error):
            error = FedidError(Reason.PARTY_UNAVAILABLE, "The agency's node broke off the call.")
        self._first_failure_at = self._first_failure_at or now
        retry_timeout = (
            UNAVAILABLE_RETRY_TIMEOUT_SECONDS
            if error.reason is Reason.PARTY_UNAVAILABLE
            else BUSY_RETRY_TIMEOUT_SECONDS
        )
        delay = self._backoff_seconds * random.uniform(0.8, 1.2)
        if not error.retryable or now + delay > min(self._deadline, self._first_failure_at + retry_timeout):
            raise error from rpc_error
        self._backoff_seconds = min(2 * self._backoff_seconds, MAX_BACKOFF_SECONDS)
        return delay


@dataclass
class RpcCall(Generic[T]):
    """A call with one request, and either one response or a stream of responses."""

    method_name: str
    request: Message
    parse_response: Callable[[Any], T]
    _delivered_count: int = 0
    _received_count: int = 0

    def start_attempt(self, stub: object, timeout: float, metadata: Metadata) -> Any:
        self._received_count = 0
        return getattr(stub, self.method_name)(self.request, timeout=timeout, metadata=metadata)

    def handle_response(self, response: Message) -> list[T]:
        """Return the parsed response, or an empty list if an earlier attempt already delivered it."""
        self._received_count += 1
        if self._received_count <= self._delivered_count:
            return []
        self._delivered_count += 1
        return [self.parse_response(response)]

    def check_completion(self) -> None:
        """Do nothing, since a stream of any length is valid."""


class ListRecordsCall(RpcCall[T]):
    """A retry resumes after the last id received, so that a concurrent write can't make it skip a record."""

    def handle_response(self, response: Any) -> list[T]:
        self.request = ListRecordsRequest(after=response.records[-1].id)
        return list(map(self.parse_response, response.records))


class ProgressCall(RpcCall[T]):
    """Streams the progress of an operation that may take hours. A retry restarts it and its reports."""

    def start_attempt(self, stub: object, timeout: float, metadata: Metadata) -> Any:
        self._delivered_count = 0
        return super().start_attempt(stub, LONG_RUNNING_TIMEOUT_SECONDS, metadata)


@dataclass
class PagedCall(Generic[T]):
    """A listing whose pages are separate unary calls."""

    method_name: str
    request: ListActivityRequest
    get_items: Callable[[Any], Iterable[T]]
    _is_complete: bool = False

    def build_next_call(self) -> RpcCall[Iterable[T]] | None:
        """Return the call for the next page, or None after the last page."""
        return None if self._is_complete else RpcCall(self.method_name, self.request, self._parse_page)

    def _parse_page(self, response: Any) -> Iterable[T]:
        self.request.page_token = response.next_page_token
        self._is_complete = not response.next_page_token
        return self.get_items(response)


@dataclass
class BatchCall(Generic[T]):
    """A stream of requests, each with one response, in order."""

    method_name: str
    requests: list[Message]
    parse_response: Callable[[Any], T]
    seconds_per_request: float
    _response_count: int = 0

    def start_attempt(self, stub: object, timeout: float, metadata: Metadata) -> Any:
        pending_requests = self.requests[self._response_count :]
        return getattr(stub, self.method_name)(
            iter(pending_requests),
            timeout=timeout + self.seconds_per_request * (len(pending_requests) - 1),
            metadata=metadata,
        )

    def handle_response(self, response: Message) -> list[T]:
        self._response_count += 1
        return [self.parse_response(response)]

    def check_completion(self) -> None:
        if self._response_count != len(self.requests):
            raise FedidError(Reason.INTERNAL, "The node didn't answer every record once.")

    def split_pending_requests(self) -> list["BatchCall[T]"]:
        """Split the pending requests into the first one and the rest. Return [] for fewer than two."""
        pending_requests = self.requests[self._response_count :]
        return [
            replace(self, requests=part, _response_count=0)
            for part in (pending_requests[:1], pending_requests[1:])
            if len(pending_requests) > 1
        ]


@dataclass
class RequestBatcher(Generic[ItemT, T]):
    """Splits any number of records into batches."""

    method_name: str
    build_request: Callable[[ItemT], Message]
    parse_response: Callable[[Any], T]
    batch_size: int
    seconds_per_request: float
    max_batch_multiple: int = 1
    """The first batch has `batch_size` requests, and later ones grow to at most this multiple of it."""
    _batch_multiple: int = 1
    _pending_requests: list[Message] = field(default_factory=list)
    _pending_bytes: int = 0

    def add_record(self, record: ItemT) -> bool:
        """Add a request for `record`, and return True if it is time to call `take_batch`."""
        self._pending_requests.append(request := self.build_request(record))
        self._pending_bytes += request.ByteSize()
        multiple, remainder = divmod(len(self._pending_requests), self.batch_size)
        # A batch over half of the byte limit ends here, since it may not reach the next multiple.
        is_full = multiple >= self._batch_multiple or self._pending_bytes >= MAX_BATCH_BYTES // 2
        return (is_full and not remainder) or self._pending_bytes >= MAX_BATCH_BYTES

    def __bool__(self) -> bool:
        return bool(self._pending_requests)

    def take_batch(self) -> BatchCall[T]:
        requests, self._pending_requests, self._pending_bytes = self._pending_requests, [], 0
        self._batch_multiple = min(4 * self._batch_multiple, self.max_batch_multiple)
        return BatchCall(self.method_name, requests, self.parse_response, self.seconds_per_request)


@dataclass
class UnaryBatcher(Generic[ItemT, T]):
    """Splits any number of items into unary calls, each of which returns one result per item."""

    build_call: Callable[[list[ItemT]], RpcCall[list[T]]]
    batch_size: int
    _pending_items: list[ItemT] = field(default_factory=list)

    def add_record(self, record: ItemT) -> bool:
        """Add `record`, and return True if it is time to call `take_batch`."""
        self._pending_items.append(record)
        return len(self._pending_items) >= self.batch_size

    def __bool__(self) -> bool:
        return bool(self._pending_items)

    def take_batch(self) -> RpcCall[list[T]]:
        items, self._pending_items = self._pending_items, []
        return self.build_call(items)


Batcher = RequestBatcher[ItemT, T] | UnaryBatcher[ItemT, T]
