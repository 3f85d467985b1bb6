"""The comparator's plaintext reference implementation, and the decoding of its results."""

import numpy as np
import pytest

from fedid_core import decoding
from fedid_core.comparator import (
    CLEAR_NONMATCH_DISTANCE,
    MAX_DISTANCE,
    MULTI_RECORD_TRANSITION_BAND,
    PER_RECORD_COMPARATOR,
    SEARCH_COMPARATOR,
    TRANSITION_BAND,
)
from fedid_core.slot_layout import SLOT_COUNT

DISTANCES = np.linspace(0, MAX_DISTANCE, 641)
CLEAR_DISTANCES = DISTANCES[abs(DISTANCES - 1) >= TRANSITION_BAND - 1e-9]
MAX_OFFSET = 0.24


def compute_raw_output(comparator, indicator):
    """Return the output of the last squaring iteration, before noise is added."""
    value_range = comparator.match_value - comparator.nonmatch_value
    return comparator.nonmatch_value + comparator.compute_bit(indicator) * value_range


@pytest.mark.parametrize("comparator", [SEARCH_COMPARATOR, PER_RECORD_COMPARATOR], ids=["search", "record"])
@pytest.mark.parametrize("has_two_comparisons", [False, True])
def test_noise_cannot_flip_a_result_outside_the_transition_band(comparator, has_two_comparisons):
    distances = np.meshgrid(CLEAR_DISTANCES, CLEAR_DISTANCES) if has_two_comparisons else [CLEAR_DISTANCES]
    expected = np.max(distances, axis=0) < 1
    assert (
        abs(comparator.compute_bit(comparator.compute_indicators(distances)) - expected).max()
        < 0.5 - MAX_OFFSET
    )


@pytest.mark.parametrize("has_two_comparisons", [False, True])
def test_records_outside_the_multi_record_band_do_not_sum_to_a_match(has_two_comparisons):
    distances = DISTANCES[DISTANCES >= 1 + MULTI_RECORD_TRANSITION_BAND]
    max_indicator = max(
        abs(
            SEARCH_COMPARATOR.compute_indicators([distances, other] if has_two_comparisons else [distances])
        ).max()
        for other in DISTANCES
    )
    assert abs(SEARCH_COMPARATOR.compute_bit(5 * max_indicator)) < 0.5 - MAX_OFFSET


def test_ten_million_nonmatches_do_not_sum_to_a_match():
    max_indicator = SEARCH_COMPARATOR.compute_indicators(
        [DISTANCES[DISTANCES >= CLEAR_NONMATCH_DISTANCE]]
    ).max()
    assert abs(SEARCH_COMPARATOR.compute_bit(1e7 * max_indicator)) < 0.05


def test_no_match_count_decodes_as_a_nonmatch():
    random_bytes = np.random.default_rng(0).bytes
    indicators = SEARCH_COMPARATOR.compute_indicators([DISTANCES[DISTANCES <= 1 - TRANSITION_BAND]])
    for count in np.linspace(indicators.min(), 200 * indicators.max(), 1500):
        bit, guard = (
            compute_raw_output(SEARCH_COMPARATOR, total) + decoding.generate_search_noise(random_bytes)
            for total in (count, 2 * count)
        )
        assert decoding.decode_search_bit(bit, guard) is not False


def compute_best_accuracy(first, second):
    """Return the accuracy of the threshold that best separates two equally likely samples."""
    thresholds = np.sort(np.concatenate([first, second]))
    fractions_below = [
        np.searchsorted(np.sort(sample), thresholds) / len(sample) for sample in (first, second)
    ]
    return 0.5 + abs(fractions_below[0] - fractions_below[1]).max() / 2


@pytest.fixture(scope="module")
def noise():
    """Two noise samples for each comparator: per-slot offsets, and a Search's means over all slots."""
    random_bytes = np.random.default_rng(1).bytes
    slot_samples = [decoding.generate_slot_noise(random_bytes).real for _ in range(2)]
    search_samples = [
        np.array([decoding.generate_search_noise(random_bytes).real.mean() for _ in range(3000)])
        for _ in range(2)
    ]
    return {PER_RECORD_COMPARATOR: slot_samples, SEARCH_COMPARATOR: search_samples}


@pytest.mark.parametrize(
    ("comparator", "first", "second"),
    [
        (PER_RECORD_COMPARATOR, (0.1, 1), (0.3, 1)),
        (SEARCH_COMPARATOR, (0.1, 1), (0.3, 1)),
        (SEARCH_COMPARATOR, (0.1, 1), (0.1, 10)),
        (SEARCH_COMPARATOR, (0.3, 1), (0.3, 10)),
    ],
    ids=["verify and identify", "search", "1 or 10 weak matches", "1 or 10 strong matches"],
)
@pytest.mark.parametrize("comparison_count", [1, 2])
def test_decrypted_values_hide_scores_and_counts(noise, comparator, first, second, comparison_count):
    values = [
        compute_raw_output(
            comparator, count * comparator.compute_indicators([1 - margin / 0.375] * comparison_count)
        )
        for margin, count in (first, second)
    ]
    assert (
        compute_best_accuracy(
            *(value + offsets for value, offsets in zip(values, noise[comparator], strict=True))
        )
        <= 0.55
    )


@pytest.mark.parametrize(
    "slots",
    [
        np.full(SLOT_COUNT, 3.0),
        np.full(SLOT_COUNT, np.nan),
        np.full(SLOT_COUNT, 1j),
        np.linspace(-50, 50, SLOT_COUNT),
    ],
    ids=["too large", "not a number", "imaginary", "noise"],
)
def test_invalid_slots_decode_as_none(slots):
    slots = slots.astype(complex)
    assert decoding.decode_search_bit(slots, slots) is None
    assert decoding.decode_record_bits(slots) is None
