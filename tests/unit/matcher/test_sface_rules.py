"""The default bundle's rules under encryption, compared with the plaintext reference."""

from functools import cache
from itertools import cycle, permutations, product

import numpy as np
import pytest

from fedid.person_input import PersonInput
from fedid.v1.common_pb2 import OPERATION_IDENTIFY, OPERATION_SEARCH, OPERATION_VERIFY
from fedid_cli.demo import sample_people
from fedid_core import decoding
from fedid_core.ckks.circuits import verify_circuit
from fedid_core.ckks.circuits.verify_circuit import VerifyTarget
from fedid_core.comparator import TRANSITION_BAND
from fedid_core.rules.conditions import NO_PHOTO
from fedid_core.rules.plans import CheckPlan
from fedid_core.rules.schema import Mode
from fedid_core.slot_layout import LANE_COUNT, ROW_COUNT, SEARCH_BATCH_SIZE
from fedid_matcher.index.batch_search_index import BatchSearchIndex
from fedid_matcher.index.gallery_index import GalleryIndex
from fedid_models.bundles.bundle import Bundle
from fedid_models.encoding.encoder import PersonEncoder
from fedid_training.harness.circuit import (
    InMemoryGallery,
    build_encrypted_query,
    get_ephemeral_keys,
    get_ephemeral_reducer,
)

pytestmark = pytest.mark.slow

RULES = Bundle.from_name_or_path("sface").rules
FACE_PLANES = ("biometric", "fused")
MATED_WEIGHTS = (0, 0.3, 0.5, 0.65, 0.8, 0.9, 1, 1, 1, 1)
"""The weight of the probe's own record in a plane. An unrelated person's record has the remaining weight."""


class InterpolatedGallery:
    """Records interpolated between the probe's own and an unrelated one. One in four has no photo."""

    def __init__(self, directory):
        people = (
            sample_people.build_person(3),
            sample_people.build_record(3).person,
            sample_people.build_record(7).person,
        )
        fields = ("name", "address", "date_of_birth", "photo")
        probe, mated, nonmated = PersonEncoder(Bundle.from_name_or_path("sface")).encode_people(
            [PersonInput(**{field: getattr(person, field) for field in fields}) for person in people]
        )
        self.probe, self.lacks_photo = probe.probe, np.arange(LANE_COUNT) % 4 == 3
        weights = np.random.default_rng(0).choice(MATED_WEIGHTS, (LANE_COUNT, len(RULES.planes)))
        weights[:4] = 1
        records = [
            {
                plane: (weight * mated.record[plane] + (1 - weight) * nonmated.record[plane])
                * (not (lacks_photo and plane in FACE_PLANES))
                for plane, weight in zip(RULES.planes, row, strict=True)
            }
            for row, lacks_photo in zip(weights, self.lacks_photo, strict=True)
        ]
        scores = [RULES.compute_scores(self.probe, record) for record in records]
        self.scores = {name: np.array([row[name] for row in scores]) for name in RULES.scores}
        self.scores[NO_PHOTO] = self.lacks_photo * 1.0
        gallery, evaluator = InMemoryGallery(records), get_ephemeral_reducer().evaluator
        (self.tile,), read_plane = gallery.tiles, cache(gallery.read_plane)
        self.planes = {plane: read_plane(self.tile, plane) for plane in RULES.planes}
        self.index = GalleryIndex(directory, evaluator, read_plane)
        self.batch_search_index = BatchSearchIndex(directory, evaluator, read_plane)

    def compute_margins(self, conditions):
        """Return the plaintext margins, with shape (conditions, records)."""
        return np.array(
            [
                np.where(
                    self.lacks_photo > planned.applies_without_photo,
                    -9,
                    planned.condition.compute_margin(self.scores),
                )
                for planned in conditions
            ]
        )

    def decrypt_outputs(self, operation, outputs, lanes, people=None):
        query = build_encrypted_query(RULES, operation, outputs, people or [self.probe])
        scope = {self.tile: np.array([lanes & ~self.lacks_photo, lanes & self.lacks_photo])}
        indicators = (self.batch_search_index if people else self.index).compute_indicators(query, scope)
        return list(
            map(
                get_ephemeral_keys()[0].decrypt_slots,
                get_ephemeral_reducer().reduce_outputs(query, indicators.by_output),
            )
        )


@pytest.fixture(scope="module")
def interpolated(tmp_path_factory):
    return InterpolatedGallery(tmp_path_factory.mktemp("index"))


def assert_bits_match_margins(bits, margins):
    is_outside_band = abs(margins) > TRANSITION_BAND
    assert np.array_equal(bits[is_outside_band], margins[is_outside_band] > 0)
    assert 0 < bits[0].sum() < len(bits[0])


@pytest.mark.parametrize("mode", [mode for mode in RULES.modes if not mode.is_lead])
def test_verify_outcomes_and_findings_agree_with_the_plaintext_reference(interpolated, mode):
    plan = CheckPlan(RULES, OPERATION_VERIFY, mode, bool(RULES.modes[mode].verify.review), True)
    conditions, batch_size, reducer = plan.list_conditions(1), plan.max_batch_size, get_ephemeral_reducer()
    query = build_encrypted_query(RULES, OPERATION_VERIFY, [conditions], [interpolated.probe] * batch_size)
    targets = {
        lane: VerifyTarget(
            interpolated.planes, lane, np.array([False, True]) == interpolated.lacks_photo[lane]
        )
        for lane in range(batch_size)
    }
    (result,) = reducer.reduce_per_record(
        [verify_circuit.compute_indicators(reducer.evaluator, query, targets)]
    )
    by_lane = decoding.decode_record_bits(get_ephemeral_keys()[0].decrypt_slots(result))
    bits = (
        by_lane.reshape(ROW_COUNT, LANE_COUNT)[
            : len(conditions), : batch_size * len(plan.list_score_names(1))
        ]
        .reshape(len(conditions), batch_size, -1)
        .any(axis=2)
    )
    assert_bits_match_margins(bits, interpolated.compute_margins(conditions)[:, :batch_size])


def list_search_conditions(mode, tier_index):
    tier = RULES.modes[mode].search[tier_index]
    return CheckPlan(RULES, OPERATION_SEARCH, mode, bool(tier.review)).list_conditions(tier.up_to)


@pytest.mark.parametrize(("mode", "tier_index"), list(product(Mode, (0, -1))))
def test_record_bits_agree_in_the_first_and_last_threshold_tiers(interpolated, mode, tier_index):
    conditions = list_search_conditions(mode, tier_index)
    results = interpolated.decrypt_outputs(
        OPERATION_IDENTIFY, [[condition] for condition in conditions], np.ones(LANE_COUNT, bool)
    )
    assert_bits_match_margins(
        np.array([decoding.decode_record_bits(slots)[:LANE_COUNT] for slots in results]),
        interpolated.compute_margins(conditions),
    )


@pytest.mark.parametrize(
    ("mode", "batch_sizes"), list(zip(Mode, cycle(permutations((1, SEARCH_BATCH_SIZE)))))
)
def test_one_record_decides_single_and_batched_searches(interpolated, mode, batch_sizes):
    """The modes alternate in whether the search with a match or the one without is batched."""
    conditions = list_search_conditions(mode, 2)
    margins = interpolated.compute_margins(conditions)
    nonmatching_lanes = (margins < -4 * TRANSITION_BAND).all(axis=0)
    weakest_match_lane = np.where(
        (margins[0] > TRANSITION_BAND) & (abs(margins) > TRANSITION_BAND).all(axis=0), margins[0], 9
    ).argmin()
    matching_lanes = nonmatching_lanes | (np.arange(LANE_COUNT) == weakest_match_lane)
    for lanes, batch_size in zip((nonmatching_lanes, matching_lanes), batch_sizes, strict=True):
        people = [interpolated.probe] * 3 if batch_size > 1 else None
        slots = interpolated.decrypt_outputs(
            OPERATION_SEARCH, [[condition] for condition in conditions], lanes, people
        )
        for output, expected in enumerate((margins[:, lanes] > 0).any(axis=1)):
            bits = [
                decoding.decode_search_bit(*slots[2 * output : 2 * output + 2], batch_index, batch_size)
                for batch_index in range(batch_size)
            ]
            assert bits[0] == bits[2 % batch_size] == expected
