"""Conversions, digests and error messages that every party must derive identically from the protos."""

import errno
import os
import zlib
from functools import lru_cache

from fedid.errors import FedidError, Reason
from fedid.v1 import common_pb2
from fedid.v1.authority_pb2 import AuthorizeRequest
from fedid.v1.federation_pb2 import EPOCH_STAGE_ACTIVE, FederationState, Manifest, Ticket
from fedid_core import limits
from fedid_core.comparator import PER_RECORD_COMPARATOR, SEARCH_COMPARATOR, Comparator
from fedid_core.rules.built_in_rules import resolve_rules
from fedid_core.rules.schema import MatchRules, Mode
from fedid_core.signing import compute_digest

OUTAGE_REASONS = frozenset(
    reason.name for reason in Reason if reason.retryable or reason in (Reason.DISK_FULL, Reason.INTERNAL)
)
"""These reasons are independent of a check's result, so they are safe to write to the audit log."""
MAX_REPORT_GROUPS = 100
"""The maximum number of `groups` in one ReportFailedChecksRequest."""

_MODES_BY_PROTO_VALUE = {common_pb2.Mode.Value(f"MODE_{mode.name}"): mode for mode in Mode}


def decode_mode(value: common_pb2.Mode.ValueType) -> Mode:
    if mode := _MODES_BY_PROTO_VALUE.get(value or common_pb2.MODE_SCORE):
        return mode
    raise FedidError(Reason.FIELD_INVALID, f"There is no such mode: {value}.", field="mode")


def encode_mode(mode: Mode) -> common_pb2.Mode.ValueType:
    return common_pb2.Mode.Value(f"MODE_{mode.name}")


def get_operation_name(operation: common_pb2.Operation.ValueType) -> str:
    return common_pb2.Operation.Name(operation).removeprefix("OPERATION_").lower()


def get_comparator(operation: common_pb2.Operation.ValueType) -> Comparator:
    return SEARCH_COMPARATOR if operation == common_pb2.OPERATION_SEARCH else PER_RECORD_COMPARATOR


def is_batched(check: Ticket | AuthorizeRequest) -> bool:
    return check.HasField("seat")


def compute_manifest_digest(manifest: Manifest) -> bytes:
    """A manifest without status tables has the digest that earlier releases recorded for it."""
    lines = [f"{index} {revision}\n" for index, revision in sorted(manifest.revisions.items())]
    lines += [f"status {index} {revision}\n" for index, revision in sorted(manifest.status_revisions.items())]
    return compute_digest("".join(lines).encode())


def get_active_epoch(state: FederationState) -> FederationState.LiveEpoch:
    for epoch in state.epochs:
        if epoch.stage == EPOCH_STAGE_ACTIVE:
            return epoch
    raise FedidError(Reason.PARTY_UNAVAILABLE, "The key authority has no active keys yet. Try again.")


def check_encoders(node_digest: str, federation_digest: str) -> None:
    if node_digest != federation_digest:
        message = "This node's bundle has other encoders than the federation's. Install the same bundle."
        raise FedidError(Reason.ENCODER_MISMATCH, message)


def build_model_changed_error() -> FedidError:
    return FedidError(Reason.EPOCH_CHANGED, "The federation's model changed during this call. Try again.")


def compress_rules(rules: MatchRules) -> bytes:
    """Serialize `rules` for a `Migration`. They are compressed because every heartbeat carries them."""
    return zlib.compress(rules.model_dump_json().encode())


@lru_cache(maxsize=4)
def decompress_rules(compressed: bytes) -> tuple[MatchRules, bytes]:
    """Return the rules and their digest."""
    document = zlib.decompress(compressed)
    rules = resolve_rules(MatchRules.model_validate_json(document), document)
    return rules, rules.digest


def count_remaining_days(expires_at: float, now: float) -> int:
    return int((expires_at - now) // (24 * 3600))


def describe_expiry(party: str, expires_at: float, now: float) -> str | None:
    """Return a warning if the certificate has expired, or expires within CERTIFICATE_WARNING_DAYS."""
    if (days := count_remaining_days(expires_at, now)) >= limits.CERTIFICATE_WARNING_DAYS:
        return None
    status = "has expired" if days < 0 else "has under 2 days left" if days < 2 else f"has {days} days left"
    return f"The certificate of {party} {status}. Renew it."


def describe_clock_skew(party: str, skew_seconds: float) -> str | None:
    """Return a warning if the skew is excessive. A positive `skew_seconds` means ahead of the authority."""
    if abs(skew_seconds) <= limits.MAX_CLOCK_SKEW_SECONDS:
        return None
    direction = "ahead of" if skew_seconds > 0 else "behind"
    return (
        f"The clock of {party} is {abs(skew_seconds):,.0f} seconds {direction} the authority's. "
        "Correct the skew."
    )


def describe_disk_error(party: str, error_number: int) -> str:
    """Return the message for a party whose writes fail with the errno `error_number`."""
    if error_number == errno.ENOSPC:
        return f"The disk of {party} is full. Free some space."
    cause = os.strerror(error_number) if error_number in errno.errorcode else "Unknown error"
    return f"The disk of {party} can't be written to: {cause}. Check its volume, quota and file-size limit."


def build_search_incomplete_error() -> FedidError:
    return FedidError(
        Reason.SEARCH_INCOMPLETE,
        "Nobody with a photo matched, but records without one were skipped. Ask for reviews, search again in "
        "biographic mode, or ask for records with photos only.",
    )
