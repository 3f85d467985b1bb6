"""What a device must provide to `Evaluator`: memory, scheduling and six kernels.

Every back end uses the word layout of `residues` and returns fully reduced residues, so all give identical
results. Kernels do not check shapes: `evaluator` and `basis_conversion` do that before they call one.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from fedid_core.ckks.scheme.context import RING_DIMENSION
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.ckks.scheme.rns import Basis, Integers

INTERLEAVE_LENGTH = 512
"""A block interleaves its diagonals in runs of this many words, whose partial sums fit in the L1 cache."""


class Polynomials(Protocol):
    """An array of shape (parts, rows, RING_DIMENSION) in a back end's memory. Slicing returns a view.

    If the back end's `max_batch_size` exceeds 1, it may hold a batch of such arrays, which `shape` and
    slicing do not expose. Kernels apply to each element of a batch, and broadcast a batch of one.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, key: Any, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class TowerConstants:
    """A kernel's constants. Hashed by identity, so that a back end can cache its own copy cheaply."""

    basis: Basis
    values: Integers
    """For each tower of `basis`: a factor, an offset and any limb weights, all modulo its prime."""

    @cached_property
    def towers(self) -> Integers:
        return np.array(self.basis)


@dataclass(frozen=True)
class Diagonals:
    """One plane of a block."""

    residues: Any
    """Shape (width, 2, rows, runs, INTERLEAVE_LENGTH): a NumPy view, or what `cache_diagonals` returned."""
    baby_step_count: int

    @classmethod
    def from_interleaved(cls, words: Residues, baby_step_count: int) -> "Diagonals":
        """View `words` as interleaved diagonals, so that a product reads all of them sequentially."""
        runs = words.reshape(-1, RING_DIMENSION // INTERLEAVE_LENGTH, len(words), 2, INTERLEAVE_LENGTH)
        return cls(runs.transpose(2, 3, 0, 1, 4), baby_step_count)

    @classmethod
    def from_tile(cls, tile: Residues) -> "Diagonals":
        """A single tile is a block of width 1, with no preprocessing."""
        return cls(
            tile.reshape(1, *tile.shape[:2], RING_DIMENSION // INTERLEAVE_LENGTH, INTERLEAVE_LENGTH), 1
        )

    @property
    def width(self) -> int:
        return len(self.residues)

    @property
    def giant_steps(self) -> range:
        """The index of the first diagonal of each giant step."""
        return range(0, self.width, self.baby_step_count)


Array = TypeVar("Array", bound=Polynomials)
Item = TypeVar("Item")
Result = TypeVar("Result")


class Backend(Hashable, Protocol[Array]):
    description: str
    """The device, for the log and `fedid status`."""
    max_batch_size: int
    """The number of score ciphertexts that a circuit should evaluate in one call."""
    plaintext_cache_size: int
    """The number of encoded masks to keep between searches."""

    def to_device(self, residues: Residues) -> Array:
        """Copy from host memory, unless the back end computes there."""

    def to_host(self, x: Array) -> Residues:
        """Copy a batch of one to host memory. Raises if any kernel that computed `x` has failed."""

    def allocate_array(self, part_count: int, row_count: int, *operands: Array) -> Array:
        """Return uninitialized memory, with the largest batch size among `operands`."""

    def load_repeated_words(self, runs: Residues) -> Array:
        """Load `runs`, repeating each word of its last axis so that the axis has RING_DIMENSION words."""

    def concatenate_arrays(self, arrays: Sequence[Array]) -> Array:
        """Join at most `max_batch_size` arrays into one batch."""

    def split_batch(self, x: Array) -> list[Array]:
        """Return the elements of a batch."""

    def cache_diagonals(self, diagonals: Diagonals) -> Diagonals:
        """Keep `diagonals` in the device's memory, if they fit, until the result is garbage collected."""

    def release_memory(self) -> None:
        """Free the device memory that holds intermediate results of finished circuits."""

    def check_device(self) -> None:
        """Raise if the device has failed."""

    def map_parallel(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Map `function` over `items`, concurrently if that is faster on this device."""

    def map_batched(
        self, create: Callable[[Item], Array], process: Callable[[Array], Result], items: Iterable[Item]
    ) -> list[Result]:
        """Return `process(create(item))` for each item. `process` may be called on concatenated arrays.

        `create` must return arrays of one shape, and `process` an array or a list of arrays.
        """

    def combine_parts(self, x: Array, y: Array, factor: int, offset: int, out: Array) -> None:
        """x + factor * y + offset. Parts of `x` that `y` lacks are copied."""

    def to_coefficients(self, constants: TowerConstants, x: Array, out: Array) -> None:
        """factor * RING_DIMENSION * inverse_ntt(x) + offset."""

    def from_coefficients(self, constants: TowerConstants, limbs: Array, x: Array, out: Array) -> None:
        """ntt(offset + the weighted sum of the rows of `limbs`) + factor * x. Factor 0 leaves `x` unread."""

    def multiply_key(
        self,
        constants: TowerConstants,
        source: Array,
        digits: Array,
        key: Array,
        x: Array,
        exponent: int,
        out: Array,
    ) -> None:
        """For each half of `key`: its inner product with `digits` + factor * x, under X -> X^exponent.

        A digit's own towers are read from `source`, the polynomial that was decomposed.
        """

    def sum_products(self, sums: Sequence[Sequence[tuple[Array, Array]]], outs: Sequence[Array]) -> None:
        """For each list of pairs, the sum of their tensor products, over the rows of the right factors."""

    def multiply_diagonals(
        self, products: Sequence[tuple[Sequence[Diagonals], Sequence[Array]]]
    ) -> list[list[Array]]:
        """For each batch of equally shaped blocks and its probe's baby steps, a sum for each giant step."""
