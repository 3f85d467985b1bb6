"""Selecting the records that a check compares. It does no I/O."""

from collections.abc import Collection, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from fedid.v1.federation_pb2 import Ticket
from fedid_core.slot_layout import LANE_COUNT
from fedid_matcher.storage.galleries import CatalogSnapshot, LaneMasks
from fedid_matcher.storage.tiles import TileName

Scope = Mapping[TileName, LaneMasks]


class LocatedRecord(NamedTuple):
    """The location of the record that a Verify's handle refers to."""

    tile: TileName
    lane: int
    photo_mask: LaneMasks
    """The column of the tile's masks at `lane`."""


def compute_scope(ticket: Ticket, snapshot: CatalogSnapshot) -> Scope:
    """Return the scope of a Search or an Identify. `snapshot` must hold only the ticket's galleries."""
    without_photo = any(any(output.without_photo) for output in ticket.circuit.outputs)
    photo_filter = np.array([[True], [without_photo]])
    comparable = (
        np.array([lanes.masks for lanes in snapshot.tiles.values()], bool).reshape(-1, 2, LANE_COUNT)
        & photo_filter
    )
    return dict(compress(zip(snapshot.tiles, comparable, strict=True), comparable.any(axis=(1, 2))))


def locate_records(handles: Collection[bytes], snapshot: CatalogSnapshot) -> dict[bytes, LocatedRecord]:
    """An unknown handle gets a decoy that is masked out, so that it takes as long as a known one."""
    tiles, requested_handles, records = list(snapshot.tiles), set(handles), {}
    for handle in handles if tiles else ():
        tile_index, lane = divmod(int.from_bytes(handle, "big") % (len(tiles) * LANE_COUNT), LANE_COUNT)
        records[handle] = LocatedRecord(tiles[tile_index], lane, np.zeros(2, bool))
    for tile, lanes in snapshot.tiles.items():
        for handle in lanes.lane_by_handle.keys() & requested_handles:
            records[handle] = LocatedRecord(
                tile, lanes.lane_by_handle[handle], lanes.masks[:, lanes.lane_by_handle[handle]]
            )
    return records
