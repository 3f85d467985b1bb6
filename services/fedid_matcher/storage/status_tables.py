"""The status tables of one epoch. The matcher can read only their document handles."""

from collections import Counter
from pathlib import Path

from fedid.errors import FedidError, Reason
from fedid.formats import check_format
from fedid.identifiers import MAX_DOCUMENT_NUMBERS
from fedid.v1.federation_pb2 import StatusTable
from fedid_core.signing import compute_digest
from fedid_core.slot_layout import LANE_COUNT
from fedid_core.status.entries import ENCRYPTED_ENTRY_BYTES
from fedid_core.status.envelopes import HANDLE_BYTES
from fedid_core.storage import files
from fedid_matcher.storage.tiles import REVISION_PATTERN, TileName

MAX_SEALED_COPY_BYTES = 128 << 10

_FORMAT = 1
_DIGEST_BYTES = 32


class LoadedStatusTable:
    """The parts of a table that checks read."""

    def __init__(self, table: StatusTable) -> None:
        self.lane_by_document_handle = {item.handle: item.lane for item in table.document_handles}
        self._entries = b"".join(table.entries)

    def get_encrypted_entry(self, lane: int) -> bytes:
        return self._entries[lane * ENCRYPTED_ENTRY_BYTES : (lane + 1) * ENCRYPTED_ENTRY_BYTES]


def validate_status_table(name: TileName, table: StatusTable) -> None:
    handle_counts = Counter(item.lane for item in table.document_handles)
    if not (
        REVISION_PATTERN.fullmatch(name.revision)
        and len(table.entries) == LANE_COUNT
        and all(len(entry) == ENCRYPTED_ENTRY_BYTES for entry in table.entries)
        and all(len(item.handle) == HANDLE_BYTES for item in table.document_handles)
        and all(lane < LANE_COUNT and count <= MAX_DOCUMENT_NUMBERS for lane, count in handle_counts.items())
        and len(table.sealed_copy) <= MAX_SEALED_COPY_BYTES
    ):
        raise FedidError(
            Reason.FIELD_INVALID,
            f"A status table needs a revision of 32 hexadecimal digits, {LANE_COUNT} entries of "
            f"{ENCRYPTED_ENTRY_BYTES} bytes, at most {MAX_DOCUMENT_NUMBERS} handles of {HANDLE_BYTES} bytes "
            f"for each lane, and a sealed_copy of at most {MAX_SEALED_COPY_BYTES:,} bytes.",
            field="table",
        )


class StatusTableStore:
    """Each file holds a format byte, a SHA-256 digest and a serialized table, and is never modified.

    A table's name is its tile's, with the table's own revision.
    """

    def __init__(self, epoch_directory: Path) -> None:
        self._directory = epoch_directory / "statuses"

    def _get_path(self, name: TileName) -> Path:
        return self._directory / f"{name}.table"

    def list_tables(self) -> set[TileName]:
        return {TileName.from_string(path.stem) for path in self._directory.glob("*.table")}

    def write_table(self, name: TileName, table: StatusTable) -> None:
        data = table.SerializeToString()
        files.write_file(self._get_path(name), bytes([_FORMAT]) + compute_digest(data) + data)

    def read_table(self, name: TileName) -> StatusTable | None:
        """Return None if the file is missing or damaged."""
        try:
            content = self._get_path(name).read_bytes()
        except FileNotFoundError:
            return None
        digest, data = content[1 : 1 + _DIGEST_BYTES], content[1 + _DIGEST_BYTES :]
        if compute_digest(data) != digest:
            return None
        check_format(content[0], _FORMAT, f"Status table {name}")
        return StatusTable.FromString(data)

    def remove_table(self, name: TileName) -> None:
        files.remove_path(self._get_path(name))
