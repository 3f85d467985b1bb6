"""Writes the audit log. Each entry is synced to disk before the event that it records takes effect."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fedid.errors import Reason
from fedid.v1.authority_pb2 import AuthorizeRequest, ReportFailedChecksRequest
from fedid.v1.common_pb2 import OPERATION_RECHECK
from fedid.v1.federation_pb2 import AuditCheckpoint, RecheckTicket, ThresholdName, Ticket
from fedid_core import wire
from fedid_core.signing import compute_digest
from fedid_core.storage import audit


def _get_check_fields(check: AuthorizeRequest | ThresholdName) -> dict[str, object]:
    return {
        "operation": wire.get_operation_name(check.operation),
        "mode": None if check.operation == OPERATION_RECHECK else wire.decode_mode(check.mode).value,
        "extras": [extra for extra in ("review", "findings") if getattr(check, extra)],
    }


class AuditLog:
    def __init__(self, path: Path, signing_key: Ed25519PrivateKey) -> None:
        self._path, self._signing_key = path, signing_key
        self._lock = threading.Lock()
        path.touch(mode=0o600)
        # A crash can leave a partial last line. Its event never took effect, so it is overwritten.
        self._size_bytes, entry_count, last_line = 0, 0, b""
        with path.open("rb") as file:
            for line in file:
                if line.endswith(b"\n"):
                    self._size_bytes, entry_count, last_line = (
                        self._size_bytes + len(line),
                        entry_count + 1,
                        line,
                    )
        self.checkpoint = AuditCheckpoint(
            entries=entry_count, head=compute_digest(last_line) if last_line else b""
        )

    def record_event(self, event: str, **fields: object) -> None:
        with self._lock, self._path.open("r+b") as file:
            line = audit.build_signed_line(
                self._signing_key, self.checkpoint, {"time": int(time.time()), "event": event, **fields}
            )
            file.seek(self._size_bytes)
            file.write(line)
            file.truncate()
            os.fsync(file.fileno())
            self._size_bytes += len(line)
            self.checkpoint = audit.advance_checkpoint(self.checkpoint, line)

    def record_check(self, ticket: Ticket, receipt: bytes | None) -> None:
        """Record a check without revealing its result. The receipt's digest binds the entry to it."""
        self.record_event(
            "check",
            id=ticket.id,
            caller=ticket.caller,
            targets=sorted(ticket.gallery_versions),
            purpose=ticket.purpose,
            **_get_check_fields(ticket.thresholds),
            outcome="answered" if receipt else "no answer",
            receipt=compute_digest(receipt or b"").hex(),
        )

    def record_recheck(self, ticket: RecheckTicket, targets: Sequence[str], receipt_count: int) -> None:
        """Record a batch as one check. The ids of its receipts are omitted, since they would show matches."""
        self.record_event(
            "check",
            id=ticket.id,
            caller=ticket.caller,
            targets=targets,
            purpose=ticket.purpose,
            **_get_check_fields(AuthorizeRequest(operation=OPERATION_RECHECK)),
            outcome="answered",
            count=receipt_count,
        )

    def record_refusal(self, caller: str, reason: Reason, request: AuthorizeRequest) -> None:
        """Empty `targets` mean that the request named no agency, and so targeted all permitted ones."""
        self.record_event(
            "refused",
            caller=caller,
            reason=reason.name,
            targets=list(request.agencies),
            purpose=request.purpose,
            **_get_check_fields(request),
        )

    def record_failed_checks(self, caller: str, report: ReportFailedChecksRequest) -> None:
        groups = [
            {
                "operation": wire.get_operation_name(group.operation),
                "purpose": group.purpose,
                "reason": group.reason,
                "count": group.count,
            }
            for group in report.groups
        ]
        self.record_event("checks_failed", id=report.id, caller=caller, groups=groups)

    def read_lines(self, checkpoint: AuditCheckpoint) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            yield from islice(file, checkpoint.entries)

    def read_lines_from(self, byte_offset: int) -> Iterator[bytes]:
        """Yield the complete lines that start at or after `byte_offset`."""
        end = self._size_bytes
        with self._path.open("rb") as file:
            file.seek(byte_offset)
            while file.tell() < end:
                yield file.readline()
