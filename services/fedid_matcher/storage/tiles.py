"""The three ciphertext databases. Each is a directory of DuckDB files, one for each tile.

Files are written once and never changed. DuckDB retains deleted bytes, and slows down as a table of large
values grows. Small files are therefore faster, and deleting a whole file is the only complete erasure.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import duckdb
import numpy as np

from fedid.errors import FedidError, Reason
from fedid.formats import check_format
from fedid.v1.federation_pb2 import Lane
from fedid_core.ckks.circuits.packing import TILE_LEVEL
from fedid_core.ckks.scheme import residues
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.rules.schema import DATABASES, Plane, get_database_name
from fedid_core.signing import compute_digest
from fedid_core.storage import files

TILE_FORMAT_VERSION = 1
REVISION_PATTERN = re.compile("[0-9a-f]{32}")
"""Revisions become parts of file names."""

_LANES_DATABASE = "biographic"
_DUCKDB_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "force_compression": "uncompressed",
    "storage_compatibility_version": "v1.0.0",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
}


_idle_connections: SimpleQueue[duckdb.DuckDBPyConnection] = SimpleQueue()


@contextmanager
def _attach_database(path: Path, *, read_only: bool) -> Iterator[duckdb.DuckDBPyConnection]:
    """Starting DuckDB for each file would take six times as long as reading it, so connections are reused."""
    try:
        db = _idle_connections.get_nowait()
    except Empty:
        db = duckdb.connect(config=_DUCKDB_CONFIG)
    try:
        db.execute(f"ATTACH {duckdb.ConstantExpression(str(path))} AS tile (READ_ONLY {read_only}); USE tile")
        yield db
        db.execute("USE memory; DETACH tile")
    except BaseException:
        db.close()
        raise
    _idle_connections.put(db)


class TileName(NamedTuple):
    agency: str
    number: int
    revision: str

    def __str__(self) -> str:
        return f"{self.agency}.{self.number}.{self.revision}"

    @classmethod
    def from_string(cls, text: str) -> "TileName":
        agency, number, revision = text.split(".")
        return cls(agency, int(number), revision)


class DamagedTileError(FedidError):
    """A tile is missing or corrupt. The error is retryable, because the tile's node sends it again."""

    def __init__(self, tile: TileName) -> None:
        super().__init__(Reason.GALLERY_STALE, f"A tile of {tile.agency} is damaged, and is being replaced.")
        self.tile, self.args = tile, (tile,)


class DuckDbTileStore:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def _get_path(self, database: str, tile: TileName) -> Path:
        return self._directory / database / f"{tile}.duckdb"

    def list_paths(self, tile: TileName) -> list[Path]:
        return [self._get_path(database, tile) for database in DATABASES]

    def list_tiles(self) -> set[TileName]:
        """Return every tile that has at least one file, even if its other files are missing."""
        return {TileName.from_string(path.stem) for path in self._directory.glob("*/*.duckdb")}

    def write_tile(
        self, tile: TileName, lanes: Sequence[Lane], ciphertexts: Mapping[Plane, Residues]
    ) -> None:
        for path in self.list_paths(tile):
            database = path.parent.name
            with (
                files.replace_file(path) as temporary_path,
                _attach_database(temporary_path, read_only=False) as db,
            ):
                db.begin()
                db.execute(
                    "CREATE TABLE ciphertexts (format INT, codec TEXT, plane TEXT, sha256 BLOB, data BLOB)"
                )
                for plane, ciphertext in ciphertexts.items():
                    if get_database_name(plane) == database:
                        row = [
                            TILE_FORMAT_VERSION,
                            residues.get_codec_name(),
                            plane,
                            compute_digest(ciphertext.data),
                            ciphertext.tobytes(),
                        ]
                        db.execute("INSERT INTO ciphertexts VALUES (?, ?, ?, ?, ?)", row)
                if database == _LANES_DATABASE:
                    fields = Lane.DESCRIPTOR.fields_by_name
                    db.execute("CREATE TABLE lanes (number INT, handle BLOB, reference TEXT, has_photo BOOL)")
                    db.execute(
                        "INSERT INTO lanes SELECT unnest(?), unnest(?), unnest(?), unnest(?)",
                        [[getattr(lane, field) for lane in lanes] for field in fields],
                    )
                db.commit()
                db.execute("CHECKPOINT tile")  # DETACH also checkpoints, but hides a disk-full error.

    def read_plane(self, tile: TileName, plane: Plane) -> Residues:
        query = "SELECT format, codec, sha256, data FROM ciphertexts WHERE plane = ?"
        for version, codec, expected_digest, data in self._execute_query(
            get_database_name(plane), tile, query, plane
        ):
            check_format(version, TILE_FORMAT_VERSION, f"Tile {tile}")
            if codec == residues.get_codec_name() and compute_digest(data) == expected_digest:
                return np.frombuffer(data, np.uint32).reshape(residues.get_ciphertext_shape(TILE_LEVEL))
        raise DamagedTileError(tile)

    def read_lanes(self, tile: TileName) -> list[Lane]:
        if not all(path.exists() for path in self.list_paths(tile)):
            raise DamagedTileError(tile)
        rows = self._execute_query(
            _LANES_DATABASE, tile, "SELECT number, handle, reference, has_photo FROM lanes"
        )
        return [Lane(**dict(zip(Lane.DESCRIPTOR.fields_by_name, row, strict=True))) for row in rows]

    def _execute_query(
        self, database: str, tile: TileName, query: str, *values: str
    ) -> list[tuple[Any, ...]]:
        try:
            with _attach_database(self._get_path(database, tile), read_only=True) as db:
                return db.execute(query, values).fetchall()
        except (duckdb.IOException, duckdb.CatalogException, duckdb.SerializationException):
            raise DamagedTileError(tile) from None

    def remove_tile(self, tile: TileName) -> None:
        for path in self.list_paths(tile):
            files.remove_path(path)
