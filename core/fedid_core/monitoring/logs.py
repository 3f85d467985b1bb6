"""JSON logging. Text from a caller is never logged, nor an unexpected error's message, which may quote it."""

import errno
import os
import sys
import traceback
from contextlib import suppress

import structlog

from fedid.errors import FedidError, Reason
from fedid_core.transport.identity import PartyIdentity
from fedid_core.wire import describe_disk_error

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()

_STORAGE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
# DuckDB and SQLite have no errno, only messages. SQLite reports EDQUOT and EFBIG as I/O errors.
_STORAGE_ERRNO_BY_PHRASE = {os.strerror(number): number for number in _STORAGE_ERRNOS} | {
    "database or disk is full": errno.ENOSPC,
    "attempt to write a readonly database": errno.EROFS,
    "disk I/O error": errno.EIO,
}

_party_description = "a party"


class _StderrLogger:
    """Discards lines that can't be written, so that a full log disk doesn't fail calls or end threads."""

    def write_line(self, line: str) -> None:
        with suppress(OSError):
            os.write(sys.stderr.fileno(), f"{line}\n".encode())

    debug = info = warning = error = write_line


def configure_logging(party: PartyIdentity, level: str) -> None:
    global _party_description
    _party_description = party.description
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            lambda _logger, _method, event: {"party": str(party), **event},
            structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=_StderrLogger,
    )


def get_storage_errno(error: Exception) -> int | None:
    """Return the errno if `error` means that this process can't write to its disk, and otherwise None."""
    if isinstance(error, FedidError):  # It may describe another party's disk.
        return None
    if isinstance(error, OSError) and error.errno in _STORAGE_ERRNOS:
        return error.errno
    return next((number for phrase, number in _STORAGE_ERRNO_BY_PHRASE.items() if phrase in str(error)), None)


def as_fedid_error(error: Exception) -> FedidError:
    """Convert `error` to one that is safe to return. An unexpected one is logged by type and stack trace."""
    if isinstance(error, FedidError):
        return error
    if storage_errno := get_storage_errno(error):
        return FedidError(Reason.DISK_FULL, describe_disk_error(_party_description, storage_errno))
    if isinstance(error, MemoryError):
        return FedidError(
            Reason.OVERLOADED, f"Memory ran out at {_party_description}. Try again, or give it more."
        )
    frames = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    log.error("unexpected_error", type=type(error).__name__, frames=frames)
    return FedidError(
        Reason.INTERNAL, f"An internal error occurred. The log of {_party_description} has its stack trace."
    )
