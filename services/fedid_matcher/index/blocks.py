"""The index on disk: a directory for each block, with a file of diagonals for each plane.

The files are memory-mapped, so the operating system caches as much of the index as fits and streams the rest,
and a restart rebuilds nothing.
"""

import json
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from fedid_core.ckks.arithmetic.evaluator import Ciphertext, Evaluator
from fedid_core.ckks.backends.interface import Diagonals
from fedid_core.ckks.circuits import matrix_product
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.concurrency import CORE_COUNT, parallel_map
from fedid_core.rules.schema import Plane
from fedid_core.storage import files
from fedid_matcher.index import row_allocation
from fedid_matcher.index.block_planning import get_block_width
from fedid_matcher.storage.tiles import TileName

BLOCK_FORMAT_VERSION = 3
_METADATA_FILE = "block.json"

TileReader = Callable[[TileName, Plane], Residues]


def _compute_checksum(diagonals: Residues) -> str:
    return f"{zlib.crc32(diagonals.data):08x}"


class IndexBlock:
    def __init__(
        self,
        directory: Path,
        evaluator: Evaluator,
        tiles: Sequence[TileName],
        offset: int,
        baby_step_count: int,
    ) -> None:
        self.directory, self.tiles = directory, tuple(tiles)
        self._offset, self.baby_step_count = offset, baby_step_count
        self._evaluator, self._tile_indices = evaluator, {tile: index for index, tile in enumerate(tiles)}
        self.width = get_block_width(len(tiles))
        self.planes: dict[Plane, Diagonals] = {}
        for path in directory.glob("*.npy"):
            self._map_plane(path)

    @classmethod
    def create_block(
        cls,
        index_directory: Path,
        evaluator: Evaluator,
        tiles: Sequence[TileName],
        offset: int,
        baby_step_count: int,
    ) -> "IndexBlock":
        """The directory's name is a timestamp, so that blocks sort by age."""
        block = cls(index_directory / str(time.time_ns()), evaluator, tiles, offset, baby_step_count)
        metadata = {
            "format": BLOCK_FORMAT_VERSION,
            "tiles": list(map(str, tiles)),
            "offset": offset,
            "baby_steps": baby_step_count,
        }
        files.write_file(block.directory / _METADATA_FILE, json.dumps(metadata).encode())
        return block

    @classmethod
    def open_blocks(cls, index_directory: Path, evaluator: Evaluator) -> Iterator["IndexBlock"]:
        """The index is only a cache, so a block that is damaged or of another format is removed."""
        for directory in sorted(index_directory.glob("*")):
            try:
                metadata = json.loads((directory / _METADATA_FILE).read_bytes())
                if metadata["format"] != BLOCK_FORMAT_VERSION:
                    raise ValueError
                tiles = list(map(TileName.from_string, metadata["tiles"]))
                yield cls(directory, evaluator, tiles, metadata["offset"], metadata["baby_steps"])
            except (OSError, ValueError, KeyError, EOFError):
                files.remove_path(directory)

    def get_row_set(self, tiles: Iterable[TileName]) -> row_allocation.BlockRowSet:
        return row_allocation.build_row_set(
            self.width, self._offset, map(self._tile_indices.__getitem__, tiles)
        )

    def _map_plane(self, path: Path) -> None:
        mapped = np.asarray(np.load(path, mmap_mode="r"))
        diagonals = Diagonals.from_interleaved(mapped, self.baby_step_count)
        self.planes[path.name.split(".")[0]] = self._evaluator.backend.cache_diagonals(diagonals)

    def build_plane(self, plane: Plane, read_tile: TileReader) -> Iterator[None]:
        """Build `plane`, yielding after each short step. It is added to `planes` only when it is complete."""
        evaluator, tiles = self._evaluator, list[Ciphertext]()
        for start in range(0, len(self.tiles), 4 * CORE_COUNT):
            names = self.tiles[start : start + 4 * CORE_COUNT]
            tiles += parallel_map(lambda tile: evaluator.backend.to_device(read_tile(tile, plane)), names)
            yield
        diagonals = matrix_product.allocate_diagonals(self.width)
        yield from matrix_product.build_diagonals(
            evaluator, tiles, self._offset, self.baby_step_count, diagonals
        )
        path = self.directory / f"{plane}.{_compute_checksum(diagonals)}.npy"
        with files.replace_file(path) as temporary_path, temporary_path.open("wb") as file:
            np.save(file, diagonals)
        self._map_plane(path)

    def is_intact(self) -> bool:
        paths = self.directory.glob("*.npy")
        return all(
            path.name.split(".")[1] == _compute_checksum(np.load(path, mmap_mode="r")) for path in paths
        )
