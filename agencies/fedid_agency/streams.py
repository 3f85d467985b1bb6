"""Reads a request stream on a separate thread, so that the node can detect when the caller is idle."""

import contextvars
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import TypeVar

_Item = TypeVar("_Item")

_IDLE_TIMEOUT_SECONDS = 0.25
# A caller that waits for each response before it sends the next row is delayed by this much per row.
_BATCH_TIMEOUT_SECONDS = 0.03
_BATCH_PREFETCH_DEPTH = 16


def batch_items(
    items: Iterable[_Item], can_extend_batch: Callable[[list[_Item], _Item], bool]
) -> Iterator[list[_Item]]:
    """Yield `items` in batches. A batch ends when `can_extend_batch` rejects an item, or on a timeout."""
    batch: list[_Item] = []
    for item in chain(prefetch_items(items, _BATCH_PREFETCH_DEPTH, _BATCH_TIMEOUT_SECONDS), [None]):
        if batch and (item is None or not can_extend_batch(batch, item)):
            yield batch
            batch = []
        if item is not None:
            batch.append(item)


def prefetch_items(
    items: Iterable[_Item], queue_size: int, idle_timeout_seconds: float = _IDLE_TIMEOUT_SECONDS
) -> Iterator[_Item | None]:
    """Yield `items`, and None after every `idle_timeout_seconds` without an item."""
    item_queue: queue.Queue[tuple[_Item] | Exception] = queue.Queue(queue_size)
    consumer_stopped = threading.Event()

    def enqueue_item(item: tuple[_Item] | Exception) -> bool:
        while not consumer_stopped.is_set():
            with suppress(queue.Full):
                item_queue.put(item, timeout=_IDLE_TIMEOUT_SECONDS)
                return True
        return False

    def produce_items() -> None:
        try:
            if all(enqueue_item((item,)) for item in items):
                enqueue_item(StopIteration())
        except Exception as error:
            enqueue_item(error)

    threading.Thread(target=contextvars.copy_context().run, args=(produce_items,), daemon=True).start()
    try:
        while True:
            try:
                item = item_queue.get(timeout=idle_timeout_seconds)
            except queue.Empty:
                yield None
                continue
            if isinstance(item, StopIteration):
                return
            if isinstance(item, Exception):
                raise item
            yield item[0]
    finally:
        consumer_stopped.set()
