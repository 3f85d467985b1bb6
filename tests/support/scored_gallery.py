"""Synthetic rules, and galleries whose records have exactly the scores that a test specifies."""

from functools import cache

import numpy as np

from fedid.v1.common_pb2 import OPERATION_SEARCH
from fedid_core import decoding
from fedid_core.ckks.arithmetic.evaluator import Evaluator
from fedid_core.ckks.backends import get_backend
from fedid_core.rules.conditions import Condition, Term
from fedid_core.rules.plans import PlannedCondition
from fedid_core.rules.schema import DIMENSIONS, MatchCriteria, MatchRules, Mode, ModeRule, ScoreDefinition
from fedid_core.slot_layout import LANE_COUNT
from fedid_matcher.index.gallery_index import GalleryIndex
from fedid_training.harness.circuit import (
    InMemoryGallery,
    build_encrypted_query,
    build_index_and_search,
    get_ephemeral_keys,
    get_ephemeral_reducer,
)

PLANES = FACE_PLANE, BIOGRAPHIC_PLANE, FIRST_FUSED_PLANE, SECOND_FUSED_PLANE = (
    "biometric",
    "biographic",
    "fused_first",
    "fused_second",
)
THRESHOLD = 0.4
ABOVE_THRESHOLD, BELOW_THRESHOLD = THRESHOLD + 0.025, THRESHOLD - 0.025
"""Scores just outside the comparator's transition band."""
_FACE_TERMS = [Term.from_threshold({FACE_PLANE: 1}, THRESHOLD)]
CONDITIONS = {
    Mode.SCORE: Condition.from_comparisons(
        [Term.from_threshold({FACE_PLANE: 0.5, BIOGRAPHIC_PLANE: 0.5}, THRESHOLD)], _FACE_TERMS
    ),
    Mode.FEATURE: Condition.from_comparisons(
        [Term.from_threshold({FIRST_FUSED_PLANE: 0.5, SECOND_FUSED_PLANE: 0.5}, THRESHOLD)], _FACE_TERMS
    ),
    Mode.FACE: Condition.from_comparisons(_FACE_TERMS),
    Mode.BIOGRAPHIC: Condition.from_comparisons([Term.from_threshold({BIOGRAPHIC_PLANE: 1}, THRESHOLD)]),
}
RULES = MatchRules(
    encoder_digest="",
    planes=PLANES,
    scores={plane: ScoreDefinition(plane=plane, range=(-1, 1)) for plane in PLANES},
    modes={
        mode: ModeRule(ranking={}, verify=MatchCriteria(match=condition), search=())
        for mode, condition in CONDITIONS.items()
    },
)
PROBE = dict(
    zip(PLANES, np.linalg.qr(np.random.default_rng(0).normal(size=(DIMENSIONS, 4)))[0].T, strict=True)
)


def build_records_with_scores(scores):
    """Return random templates with exactly `scores` against PROBE. `scores` has shape (records, planes)."""
    vectors = np.random.default_rng(1).normal(size=(len(scores), 4, DIMENSIONS)) / DIMENSIONS**0.5
    probes = np.array(list(PROBE.values()))
    vectors += (scores - (vectors * probes).sum(axis=2))[..., None] * probes
    return [dict(zip(PLANES, planes, strict=True)) for planes in vectors]


def compute_plaintext_margin(mode, scores):
    return CONDITIONS[mode].compute_margin(dict(zip(PLANES, scores.T, strict=True)))


def build_query(mode, operation=OPERATION_SEARCH, probes=(PROBE,)):
    return build_encrypted_query(RULES, operation, [[PlannedCondition(CONDITIONS[mode], False)]], probes)


def add_ciphertexts(*ciphertexts):
    return Evaluator({}, get_backend("cpu")).add_ciphertexts(*ciphertexts)


def build_photo_masks(lanes):
    return np.array([lanes, np.zeros(LANE_COUNT)], bool)


def decrypt_search_result(row_sums):
    return decoding.decode_search_bit(
        *map(get_ephemeral_keys()[0].decrypt_slots, get_ephemeral_reducer().reduce_search(row_sums))
    )


class ScoredGallery:
    def __init__(self, scores, directory):
        self.gallery = InMemoryGallery(build_records_with_scores(scores))
        self.index = GalleryIndex(
            directory, get_ephemeral_reducer().evaluator, cache(self.gallery.read_plane)
        )

    def compute_row_sums(self, mode, record_mask):
        masks = np.pad(record_mask, (0, -len(record_mask) % LANE_COUNT)).reshape(-1, LANE_COUNT)
        tiles = self.gallery.tiles
        scope = {tile: build_photo_masks(mask) for tile, mask in zip(tiles, masks, strict=True) if mask.any()}
        return build_index_and_search(self.index, build_query(mode), scope, tiles).by_output[0]

    def run_search(self, mode, record_mask):
        return decrypt_search_result(self.compute_row_sums(mode, record_mask))
