"""Deciding whether a batch costs less than checking its people one at a time."""

from collections.abc import Callable

from fedid_core import limits

# The unit of cost is one unbatched check against a small gallery.
_BATCH_BASE_COST, _BATCH_COST_PER_TILE, _INDEX_COST_PER_TILE = 1.0, 0.25, 2.0


class BatchCostModel:
    """Builds the batch index once the savings lost to declined batches reach the cost of building it.

    A short file therefore pays for no index, and a long file loses at most the time of building it.
    """

    def __init__(self) -> None:
        self._accumulated_cost = 0.0

    def admit_batch(
        self, batch_size: int, tile_count: int, plane_count: int, prepare_index: Callable[[bool], int]
    ) -> bool:
        """`prepare_index(should_build)` counts the unindexed tiles, after indexing one if `should_build`."""
        saving = batch_size - _BATCH_BASE_COST - _BATCH_COST_PER_TILE * tile_count
        if saving <= 0 or tile_count * plane_count > limits.MAX_BATCH_BLOCKS:
            return False
        if missing_tile_count := prepare_index(False):
            self._accumulated_cost += saving
            if self._accumulated_cost < _INDEX_COST_PER_TILE * missing_tile_count:
                return False
            self._accumulated_cost = 0
        for _ in range(missing_tile_count):  # One tile per call, so that other checks can run in between.
            prepare_index(True)
        return True
