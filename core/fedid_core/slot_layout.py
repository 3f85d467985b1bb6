"""The layout of templates in a ciphertext: a grid of rows and lanes, with one lane per record of a tile."""

from fedid_core.rules.schema import DIMENSIONS, MAX_SCORES

SLOT_COUNT = 16_384
ROW_COUNT = DIMENSIONS // 2
"""Two real coordinates share a complex slot."""
LANE_COUNT = SLOT_COUNT // ROW_COUNT

SEARCH_BATCH_SIZE = 16
"""The people in a batch of Searches or Identifies. Batch index p has the lanes congruent to p modulo this."""

VERIFY_LANE_PERIOD = MAX_SCORES
"""A single Verify's probe repeats after this many lanes."""


def get_verify_batch_size(score_count: int) -> int:
    """Return the number of people in a full batch of Verifies. Each has `score_count` adjacent lanes."""
    return LANE_COUNT // score_count


def get_last_lane(batch_index: int, score_count: int) -> int:
    """Return the last lane of the person at `batch_index` in a batch of Verifies."""
    return (batch_index + 1) * score_count - 1


def get_batch_slot_index(slot_index: int, batch_index: int) -> int:
    """Return the slot of a record's score for `batch_index`, given its slot in the first copy of its tile."""
    lane = slot_index % LANE_COUNT
    shift = (lane - batch_index) % SEARCH_BATCH_SIZE
    return slot_index - lane + shift * LANE_COUNT + (lane - shift) % LANE_COUNT
