"""Streams large payloads. Every message carries a `chunk`, and only the first has the other fields."""

from collections.abc import Iterator
from itertools import chain
from typing import Protocol, TypeVar

from fedid.errors import FedidError, Reason
from fedid_core.limits import CHUNK_BYTES


class _ChunkMessage(Protocol):
    chunk: bytes


_MessageT = TypeVar("_MessageT", bound=_ChunkMessage)


def split_stream(first_message: _MessageT, data: bytes | memoryview) -> Iterator[_MessageT]:
    view = memoryview(data).cast("B")
    for start in range(0, len(view), CHUNK_BYTES):
        message = type(first_message)() if start else first_message
        message.chunk = bytes(view[start : start + CHUNK_BYTES])
        yield message


def read_first_message(messages: Iterator[_MessageT]) -> _MessageT:
    for message in messages:
        return message
    raise FedidError(Reason.FIELD_MISSING, "The stream is empty.")


def join_stream(first_message: _MessageT, remaining_messages: Iterator[_MessageT], max_bytes: int) -> bytes:
    chunks, size = [], 0
    for chunk_message in chain([first_message], remaining_messages):
        chunks.append(chunk_message.chunk)
        size += len(chunks[-1])
        if size > max_bytes:
            message = f"The stream is longer than its ciphertexts can be: the limit is {max_bytes:,} bytes."
            raise FedidError(Reason.CIPHERTEXT_INVALID, message)
    return b"".join(chunks)
