"""Searches and Identifies, compared with the plaintext reference, with the production CKKS parameters."""

import numpy as np
import pytest

from fedid_core.comparator import SEARCH_COMPARATOR, TRANSITION_BAND
from fedid_core.rules.schema import Mode
from fedid_core.slot_layout import LANE_COUNT, ROW_COUNT
from fedid_training.harness.circuit import (
    compute_encrypted_decisions,
    get_ephemeral_keys,
    get_ephemeral_reducer,
)
from tests.support.scored_gallery import (
    ABOVE_THRESHOLD,
    BELOW_THRESHOLD,
    CONDITIONS,
    PROBE,
    RULES,
    THRESHOLD,
    ScoredGallery,
    add_ciphertexts,
    build_records_with_scores,
    compute_plaintext_margin,
    decrypt_search_result,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("mode", CONDITIONS)
def test_an_empty_gallery_has_no_match(mode, tmp_path):
    assert ScoredGallery(np.zeros((0, 4)), tmp_path).run_search(mode, np.zeros(0, bool)) is False


def test_the_slots_of_an_empty_result_agree():
    secret_key, _ = get_ephemeral_keys()
    for _ in range(3):
        assert (
            max(
                secret_key.decrypt_slots(result).real.std()
                for result in get_ephemeral_reducer().reduce_search([])
            )
            < 0.05
        )


@pytest.mark.parametrize("mode", CONDITIONS)
def test_one_record_flips_at_the_threshold(mode, tmp_path):
    for score, expected in ((ABOVE_THRESHOLD, True), (BELOW_THRESHOLD, False)):
        assert ScoredGallery(np.full((1, 4), score), tmp_path).run_search(mode, np.ones(1, bool)) is expected


@pytest.mark.parametrize("size", [LANE_COUNT, LANE_COUNT + 1, ROW_COUNT * LANE_COUNT + LANE_COUNT + 1])
def test_search_agrees_with_the_plaintext_reference(size, tmp_path):
    """The gallery has random non-matches, near matches, stolen details and a lookalike.

    Only the last record matches in every mode.
    """
    scores = np.random.default_rng(size).uniform(-0.9, 0.25, (size, 4))
    scores[0:4] = THRESHOLD - 0.055
    scores[4], scores[5] = (0.3, 1, 0.3, 1), (1, -0.4, 1, -0.4)
    scores[-1] = ABOVE_THRESHOLD
    gallery = ScoredGallery(scores, tmp_path)
    for mode, condition in CONDITIONS.items():
        matching = compute_plaintext_margin(mode, scores) > 0
        assert matching[-1] and matching.sum() == (1 if len(condition.comparisons) == 2 else 2)
        assert gallery.run_search(mode, ~matching) is False
        assert gallery.run_search(mode, ~matching | (np.arange(size) == size - 1)) is True
    if size > ROW_COUNT * LANE_COUNT:
        assert gallery.run_search(mode, ~matching | (np.arange(size) == size - 2 * LANE_COUNT)) is False


@pytest.mark.parametrize("mode", CONDITIONS)
def test_record_bits_agree_with_the_plaintext_reference(mode):
    scores = np.random.default_rng(2).uniform(-1, 1, (3 * LANE_COUNT + 1, 4))
    scores[:LANE_COUNT] = THRESHOLD + np.random.default_rng(3).normal(0, 0.04, (LANE_COUNT, 4))
    (decisions,) = compute_encrypted_decisions(
        RULES, CONDITIONS[mode], build_records_with_scores(scores), [PROBE]
    )
    margins = compute_plaintext_margin(mode, scores)
    is_outside_band = abs(margins) > TRANSITION_BAND
    assert np.array_equal(decisions[is_outside_band], margins[is_outside_band] > 0)


def test_no_match_count_decodes_as_a_nonmatch(tmp_path):
    """The plaintext reference is checked at every count, in `test_comparator.py`."""
    counts = (1, 2, 10, 21, 32, 42, 43, 44, 45, 46, 47, 64, 65, 200)
    (row_sum,) = ScoredGallery(np.full((1, 4), 0.7), tmp_path).compute_row_sums(Mode.SCORE, np.ones(1, bool))
    results = {count: decrypt_search_result([add_ciphertexts(*[row_sum] * count)]) for count in counts}
    assert False not in results.values()
    assert all(results[count] for count in counts if count <= 21)


def test_two_hundred_real_matches_are_inconclusive(tmp_path):
    assert ScoredGallery(np.full((200, 4), 0.7), tmp_path).run_search(Mode.FACE, np.ones(200, bool)) is None


def test_decrypted_values_vary_more_by_chance_than_by_score_or_count(tmp_path):
    secret_key, _ = get_ephemeral_keys()
    gallery = ScoredGallery(np.array([[THRESHOLD + 0.1] * 4] + [[THRESHOLD + 0.3] * 4] * 10), tmp_path)
    for included in (np.arange(11) == 0, np.arange(11) == 1, np.arange(11) > 0):
        row_sums = gallery.compute_row_sums(Mode.FACE, included)
        values = [
            SEARCH_COMPARATOR.to_bit(
                secret_key.decrypt_slots(get_ephemeral_reducer().reduce_search(row_sums)[0]).real
            ).mean()
            for _ in range(7)
        ]
        assert abs(np.array(values) - 1).max() < 0.27 and np.ptp(values) > 0.05
