"""The audit log's format and its offline verification. `fedid_authority.audit.log` writes the log.

The log has one JSON entry per line. Each entry is signed, and contains its number and the hash of the
previous line, so no entry can be edited, removed or reordered. Only a checkpoint reveals a truncated log.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fedid.errors import FedidError, Reason
from fedid.formats import check_format
from fedid.signatures import verify_bytes
from fedid.v1.federation_pb2 import AuditCheckpoint
from fedid_core.signing import compute_digest, sign_bytes

FORMAT = 1
_SIGNATURE_DOMAIN = "fedid.v1.AuditEntry"


def _encode_canonical_json(entry: Mapping[str, object]) -> bytes:
    return json.dumps(entry, sort_keys=True, separators=(",", ":")).encode()


def advance_checkpoint(checkpoint: AuditCheckpoint, line: bytes) -> AuditCheckpoint:
    return AuditCheckpoint(entries=checkpoint.entries + 1, head=compute_digest(line))


def build_signed_line(
    key: Ed25519PrivateKey, checkpoint: AuditCheckpoint, fields: Mapping[str, object]
) -> bytes:
    entry = {**fields, "format": FORMAT, "number": checkpoint.entries + 1, "previous": checkpoint.head.hex()}
    return (
        _encode_canonical_json(
            {**entry, "signature": sign_bytes(key, _SIGNATURE_DOMAIN, _encode_canonical_json(entry)).hex()}
        )
        + b"\n"
    )


def verify_log(public_key: bytes, lines: Iterable[bytes], checkpoint: AuditCheckpoint | None) -> int:
    """Return the number of entries, or raise an error that names the first invalid entry."""
    current = AuditCheckpoint()
    for line in lines:
        entry = _verify_entry(public_key, line, current.entries + 1)
        if (entry["number"], entry["previous"]) != (current.entries + 1, current.head.hex()):
            raise _build_corruption_error(
                f"Line {current.entries + 1} is out of sequence: an entry was removed or moved."
            )
        current = advance_checkpoint(current, line)
        if checkpoint and current.entries == checkpoint.entries and current != checkpoint:
            raise _build_corruption_error(f"Entry {current.entries} does not match the checkpoint.")
    if checkpoint and current.entries < checkpoint.entries:
        raise _build_corruption_error(
            f"The log is truncated: it has {current.entries} entries, and the checkpoint has "
            f"{checkpoint.entries}."
        )
    return current.entries


def _verify_entry(public_key: bytes, line: bytes, line_number: int) -> dict[str, Any]:
    try:
        entry: dict[str, Any] = json.loads(line)
        check_format(entry["format"], FORMAT, f"Line {line_number}")
        if _encode_canonical_json(entry) + b"\n" == line:
            signature = bytes.fromhex(entry.pop("signature"))
            verify_bytes(public_key, _SIGNATURE_DOMAIN, _encode_canonical_json(entry), signature)
            return entry
    except FedidError as error:
        if error.reason is Reason.FORMAT_TOO_NEW:
            raise
    except (ValueError, KeyError, TypeError):
        pass
    raise _build_corruption_error(f"Line {line_number} was edited, or was not signed with this key.")


def _build_corruption_error(message: str) -> FedidError:
    return FedidError(Reason.DATA_CORRUPT, message)
