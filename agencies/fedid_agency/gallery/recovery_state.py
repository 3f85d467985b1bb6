"""The records that a recovery left missing or unconfirmed.

A record stays in this state until it is enrolled again or deleted. The authority refuses checks of the
gallery until the state is empty.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from fedid.formats import check_format
from fedid_core.storage import files
from fedid_core.storage.secret import RootSecret

FORMAT_VERSION = 2
UNKNOWN_CHECKSUM = b"unknown"
"""No gallery has this id checksum, so only `recover --settled` ends such a recovery."""
_FILE_NAME = "doubts.sealed"


@dataclass(frozen=True)
class RecoveryState:
    """Records are identified by handle, since the node does not know the ids of the missing ones."""

    unconfirmed_handles: frozenset[bytes] = frozenset()
    missing_handles: frozenset[bytes] = frozenset()
    unidentified_count: int = 0
    """The number of missing records whose handles were lost too. Each new record decrements it."""
    expected_id_checksum: bytes = b""
    """Set if the matcher's copy was incomplete. The recovery lasts until the ids and statuses match it."""

    def __bool__(self) -> bool:
        return bool(self.unconfirmed_handles or self.missing_count)

    @property
    def missing_count(self) -> int:
        is_only_checksum_left = bool(self.expected_id_checksum and not self.unconfirmed_handles)
        return max(len(self.missing_handles) + self.unidentified_count, int(is_only_checksum_left))

    def apply_writes(
        self, written_handles: Collection[bytes], created_handles: Collection[bytes]
    ) -> "RecoveryState":
        """Return the state after `written_handles`, which include `created_handles`, were written."""
        unidentified_count = max(
            0, self.unidentified_count - len(set(created_handles) - self.missing_handles)
        )
        unconfirmed, missing = (
            self.unconfirmed_handles.difference(written_handles),
            self.missing_handles.difference(written_handles),
        )
        return RecoveryState(unconfirmed, missing, unidentified_count, self.expected_id_checksum)


def _serialize_recovery_state(recovery_state: RecoveryState) -> bytes:
    fields = {
        "format": FORMAT_VERSION,
        "unconfirmed": [handle.hex() for handle in recovery_state.unconfirmed_handles],
        "missing": [handle.hex() for handle in recovery_state.missing_handles],
        "unnamed": recovery_state.unidentified_count,
        "expected_id_checksum": recovery_state.expected_id_checksum.hex(),
    }
    return json.dumps(fields).encode()


def _parse_recovery_state(data: bytes) -> RecoveryState:
    fields = json.loads(data)
    if isinstance(fields, list):  # Format 1.
        fields = dict(zip(("unconfirmed", "missing", "unnamed"), fields, strict=True), format=1)
        fields["expected_id_checksum"] = UNKNOWN_CHECKSUM.hex() if fields["unnamed"] else ""
    check_format(fields["format"], FORMAT_VERSION, _FILE_NAME)
    unconfirmed, missing = (frozenset(map(bytes.fromhex, fields[key])) for key in ("unconfirmed", "missing"))
    return RecoveryState(
        unconfirmed, missing, fields["unnamed"], bytes.fromhex(fields["expected_id_checksum"])
    )


class RecoveryStateFile:
    def __init__(self, data_directory: Path, root_secret: RootSecret) -> None:
        self._path, self._root_secret, self.state = data_directory / _FILE_NAME, root_secret, RecoveryState()
        if self._path.exists():
            self.state = _parse_recovery_state(root_secret.unseal_data(self._path.read_bytes(), _FILE_NAME))

    def save_state(self, recovery_state: RecoveryState) -> None:
        if recovery_state:
            files.write_file(
                self._path, self._root_secret.seal_data(_serialize_recovery_state(recovery_state), _FILE_NAME)
            )
        else:
            files.remove_path(self._path)
        self.state = recovery_state
