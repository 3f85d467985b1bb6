"""The blocking and the asyncio client, which differ only in how they wait for I/O."""

import asyncio
import inspect
import time
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
)
from contextlib import aclosing
from functools import cached_property
from typing import Any, Concatenate, ParamSpec, TypeVar

import grpc

from fedid.client import case_operations, operations, staff_operations
from fedid.client.base import BaseClient
from fedid.client.calls import BatchCall, Batcher, ItemT, PagedCall, RetryState, RpcCall, is_status_lost
from fedid.errors import FedidError, Reason
from fedid.v1.agency_pb2_grpc import AgencyServiceStub

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])
AnyIterable = Iterable[ItemT] | AsyncIterable[ItemT]


def _call_with_argument_errors(operation: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    try:
        return operation(*args, **kwargs)
    except (TypeError, ValueError) as error:
        message = "An argument is missing, has the wrong type or isn't valid Unicode."
        raise FedidError(Reason.FIELD_INVALID, message) from error


def _copy_signature(operation: Callable[..., object], method: F, *leading: str) -> F:
    """Give `method` the name, docstring and parameters of `operation`, for help() and editors."""
    leading_parameters = [
        inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in ("self", *leading)
    ]
    signature = inspect.Signature([*leading_parameters, *inspect.signature(operation).parameters.values()])
    method.__name__, method.__doc__ = operation.__name__, operation.__doc__
    vars(method)["__signature__"] = signature
    return method


def _create_unary_method(operation: Callable[P, RpcCall[T]]) -> Callable[Concatenate["Client", P], T]:
    def call_unary(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._call_unary(_call_with_argument_errors(operation, *args, **kwargs))

    return _copy_signature(operation, call_unary)


def _create_streaming_method(
    operation: Callable[P, RpcCall[T]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    def call_streaming(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        return self._stream_responses(_call_with_argument_errors(operation, *args, **kwargs))

    return _copy_signature(operation, call_streaming)


def _create_single_page_method(operation: Callable[P, RpcCall[T]]) -> Callable[Concatenate["Client", P], T]:
    """Wrap a streaming RPC that sends one response when its request has a page size."""

    def get_page(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        call = _call_with_argument_errors(operation, *args, **kwargs)
        return _get_only_page(list(self._stream_responses(call)))

    return _copy_signature(operation, get_page)


def _get_only_page(pages: list[T]) -> T:
    if len(pages) != 1:
        message = f"The node sent {len(pages)} responses for one page. It may be an older fedid."
        raise FedidError(Reason.CONFIG_INVALID, message)
    return pages[0]


def _create_all_pages_method(
    operation: Callable[P, PagedCall[T]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    def iterate_pages(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        pages = _call_with_argument_errors(operation, *args, **kwargs)
        while call := pages.build_next_call():
            yield from self._call_unary(call)

    return _copy_signature(operation, iterate_pages)


def _create_bulk_method(
    operation: Callable[P, Batcher[ItemT, T]],
) -> Callable[Concatenate["Client", Iterable[ItemT], P], Iterator[T]]:
    def call_bulk(
        self: "Client", records: Iterable[ItemT], /, *args: P.args, **kwargs: P.kwargs
    ) -> Iterator[T]:
        batcher = _call_with_argument_errors(operation, *args, **kwargs)
        for record in records:
            if _call_with_argument_errors(batcher.add_record, record):
                yield from self._send_batch(batcher.take_batch())
        if batcher:
            yield from self._send_batch(batcher.take_batch())

    return _copy_signature(operation, call_bulk, "records")


class Client(BaseClient):
    """Calls an agency's node over mutual TLS. Every failure is a `FedidError`. Threads may share one."""

    enroll = _create_unary_method(operations.enroll)
    bulk_enroll = _create_bulk_method(operations.bulk_enroll)
    update_status = _create_unary_method(operations.update_status)
    delete = _create_unary_method(operations.delete)
    erase = _create_unary_method(operations.erase)
    list_records = _create_streaming_method(operations.list_records)
    list_records_page = _create_single_page_method(operations.list_records_page)
    verify = _create_unary_method(operations.verify)
    search = _create_unary_method(operations.search)
    identify = _create_unary_method(operations.identify)
    resolve = _create_unary_method(operations.resolve)
    reconcile = _create_bulk_method(operations.reconcile)
    recheck = _create_bulk_method(operations.recheck)
    list_checks = _create_streaming_method(operations.list_checks)
    list_checks_page = _create_single_page_method(operations.list_checks_page)
    recover = _create_unary_method(operations.recover)
    status = _create_unary_method(operations.status)
    find_duplicates = _create_streaming_method(case_operations.find_duplicates)
    list_cases = _create_streaming_method(case_operations.list_cases)
    list_cases_page = _create_single_page_method(case_operations.list_cases_page)
    get_case = _create_unary_method(case_operations.get_case)
    close_case = _create_unary_method(case_operations.close_case)
    reopen_case = _create_unary_method(case_operations.reopen_case)
    dispute_check = _create_unary_method(case_operations.dispute_check)
    reply_to_case = _create_unary_method(case_operations.reply_to_case)
    add_staff = _create_unary_method(staff_operations.add_staff)
    list_staff = _create_unary_method(staff_operations.list_staff)
    remove_staff = _create_unary_method(staff_operations.remove_staff)
    get_caller = _create_unary_method(staff_operations.get_caller)
    list_activity = _create_all_pages_method(staff_operations.list_activity)
    list_activity_page = _create_unary_method(staff_operations.list_activity_page)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._channel_owner is self:
            self._is_closed = True
            self._channel.close()

    @cached_property
    def _channel(self) -> grpc.Channel:
        return grpc.secure_channel(self._target, self._credentials, self._channel_options)

    def _create_stub(self) -> object:
        self._require_open()
        return AgencyServiceStub(self._channel_owner._channel)

    def _call_unary(self, call: RpcCall[T]) -> T:
        retries = RetryState(self._timeout)
        while True:
            try:
                return call.parse_response(
                    call.start_attempt(self._create_stub(), retries.get_remaining_seconds(), self._metadata)
                )
            except grpc.RpcError as failure:
                time.sleep(retries.get_backoff_or_raise(failure))

    def _send_batch(self, batch: BatchCall[T] | RpcCall[list[T]]) -> Iterable[T]:
        return self._stream_responses(batch) if isinstance(batch, BatchCall) else self._call_unary(batch)

    def _stream_responses(self, call: RpcCall[T] | BatchCall[T]) -> Iterator[T]:
        retries = RetryState(self._timeout)
        while True:
            responses = call.start_attempt(
                self._create_stub(), retries.get_remaining_seconds(), self._metadata
            )
            try:
                for response in responses:
                    for item in call.handle_response(response):
                        yield item
                        retries.reset_deadline()
                return call.check_completion()
            except grpc.RpcError as failure:
                time.sleep(retries.get_backoff_or_raise(failure))
            finally:
                responses.cancel()


def _create_async_unary_method(
    operation: Callable[P, RpcCall[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def call_unary(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._call_unary(_call_with_argument_errors(operation, *args, **kwargs))

    return _copy_signature(operation, call_unary)


def _create_async_streaming_method(
    operation: Callable[P, RpcCall[T]],
) -> Callable[Concatenate["AsyncClient", P], AsyncIterator[T]]:
    def call_streaming(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        return self._stream_responses(_call_with_argument_errors(operation, *args, **kwargs))

    return _copy_signature(operation, call_streaming)


def _create_async_single_page_method(
    operation: Callable[P, RpcCall[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def get_page(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        call = _call_with_argument_errors(operation, *args, **kwargs)
        return _get_only_page([page async for page in self._stream_responses(call)])

    return _copy_signature(operation, get_page)


def _create_async_all_pages_method(
    operation: Callable[P, PagedCall[T]],
) -> Callable[Concatenate["AsyncClient", P], AsyncIterator[T]]:
    async def iterate_pages(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        pages = _call_with_argument_errors(operation, *args, **kwargs)
        while call := pages.build_next_call():
            for item in await self._call_unary(call):
                yield item

    return _copy_signature(operation, iterate_pages)


def _create_async_bulk_method(
    operation: Callable[P, Batcher[ItemT, T]],
) -> Callable[Concatenate["AsyncClient", AnyIterable[ItemT], P], AsyncIterator[T]]:
    async def call_bulk(
        self: "AsyncClient", records: AnyIterable[ItemT], /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncIterator[T]:
        async for batch in _iterate_batches(_call_with_argument_errors(operation, *args, **kwargs), records):
            if isinstance(batch, BatchCall):
                async with aclosing(self._stream_responses(batch)) as items:
                    async for item in items:
                        yield item
            else:
                for item in await self._call_unary(batch):
                    yield item

    return _copy_signature(operation, call_bulk, "records")


async def _iterate_batches(
    batcher: Batcher[ItemT, T], records: AnyIterable[ItemT]
) -> AsyncIterator[BatchCall[T] | RpcCall[list[T]]]:
    async for record in records if isinstance(records, AsyncIterable) else _to_async_iterator(records):
        if _call_with_argument_errors(batcher.add_record, record):
            yield batcher.take_batch()
    if batcher:
        yield batcher.take_batch()


async def _to_async_iterator(records: Iterable[ItemT]) -> AsyncIterator[ItemT]:
    for record in records:
        yield record


class AsyncClient(BaseClient):
    """`Client` for asyncio. Await its methods, and use `async for` on those that yield."""

    enroll = _create_async_unary_method(operations.enroll)
    bulk_enroll = _create_async_bulk_method(operations.bulk_enroll)
    update_status = _create_async_unary_method(operations.update_status)
    delete = _create_async_unary_method(operations.delete)
    erase = _create_async_unary_method(operations.erase)
    list_records = _create_async_streaming_method(operations.list_records)
    list_records_page = _create_async_single_page_method(operations.list_records_page)
    verify = _create_async_unary_method(operations.verify)
    search = _create_async_unary_method(operations.search)
    identify = _create_async_unary_method(operations.identify)
    resolve = _create_async_unary_method(operations.resolve)
    reconcile = _create_async_bulk_method(operations.reconcile)
    recheck = _create_async_bulk_method(operations.recheck)
    list_checks = _create_async_streaming_method(operations.list_checks)
    list_checks_page = _create_async_single_page_method(operations.list_checks_page)
    recover = _create_async_unary_method(operations.recover)
    status = _create_async_unary_method(operations.status)
    find_duplicates = _create_async_streaming_method(case_operations.find_duplicates)
    list_cases = _create_async_streaming_method(case_operations.list_cases)
    list_cases_page = _create_async_single_page_method(case_operations.list_cases_page)
    get_case = _create_async_unary_method(case_operations.get_case)
    close_case = _create_async_unary_method(case_operations.close_case)
    reopen_case = _create_async_unary_method(case_operations.reopen_case)
    dispute_check = _create_async_unary_method(case_operations.dispute_check)
    reply_to_case = _create_async_unary_method(case_operations.reply_to_case)
    add_staff = _create_async_unary_method(staff_operations.add_staff)
    list_staff = _create_async_unary_method(staff_operations.list_staff)
    remove_staff = _create_async_unary_method(staff_operations.remove_staff)
    get_caller = _create_async_unary_method(staff_operations.get_caller)
    list_activity = _create_async_all_pages_method(staff_operations.list_activity)
    list_activity_page = _create_async_unary_method(staff_operations.list_activity_page)

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._channel_owner is self:
            self._is_closed = True
            await self._channel.close()

    # Created lazily, because a channel is bound to the event loop that is running when it is created.
    @cached_property
    def _channel(self) -> grpc.aio.Channel:
        return grpc.aio.secure_channel(self._target, self._credentials, self._channel_options)

    def _create_stub(self) -> object:
        self._require_open()
        return AgencyServiceStub(self._channel_owner._channel)

    async def _call_unary(self, call: RpcCall[T]) -> T:
        retries = RetryState(self._timeout)
        while True:
            try:
                return call.parse_response(
                    await call.start_attempt(
                        self._create_stub(), retries.get_remaining_seconds(), self._metadata
                    )
                )
            except grpc.RpcError as failure:
                await asyncio.sleep(retries.get_backoff_or_raise(failure))

    async def _stream_responses(self, call: RpcCall[T] | BatchCall[T]) -> AsyncGenerator[T, None]:
        retries = RetryState(self._timeout)
        while True:
            responses = call.start_attempt(
                self._create_stub(), retries.get_remaining_seconds(), self._metadata
            )
            try:
                async for response in responses:
                    for item in call.handle_response(response):
                        yield item
                        retries.reset_deadline()
                call.check_completion()
                return
            except grpc.RpcError as failure:
                if (
                    is_status_lost(failure)
                    and isinstance(call, BatchCall)
                    and (parts := call.split_pending_requests())
                ):
                    break
                await asyncio.sleep(retries.get_backoff_or_raise(failure))
            finally:
                responses.cancel()
        # A stream with one request finishes writing before the node rejects it, so its status isn't lost.
        for part in parts:
            async for item in self._stream_responses(part):
                yield item
