"""`find_pairs`, compared with a brute-force scoring of every pair."""

import numpy as np
import pytest

from fedid_agency.fraud import pair_search
from fedid_core.rules.conditions import Condition, Term
from fedid_core.rules.schema import ScoreDefinition

SCORES = {
    name: ScoreDefinition(plane=plane, range=(-1, 1))
    for name, plane in (("face", "biometric"), ("name", "biographic"))
}
CONDITIONS = [
    Condition.from_comparisons(
        [Term.from_threshold({"face": 1}, 0.6)], [Term.from_threshold({"name": 1}, 0.3)]
    ),
    Condition.from_comparisons(
        [Term.from_threshold({"face": 1}, 0.7), Term.from_range({"name": 1}, -0.9, 0.2)]
    ),
    Condition.from_comparisons([Term.from_range({"face": -1, "name": -0.5}, -2, -1.0)]),
]


@pytest.mark.parametrize(("record_count", "changed_count"), [(1, 1), (2600, 2600), (2600, 30)])
def test_find_pairs_returns_exactly_the_pairs_that_match_in_both_directions(record_count, changed_count):
    rng = np.random.default_rng(record_count)
    records = {
        score.plane: rng.normal(0, 0.27, (record_count, 12)).astype(np.float32) for score in SCORES.values()
    }
    probes = {
        name: records[score.plane] * rng.uniform(0.9, 1.1, (record_count, 1)).astype(np.float32)
        for name, score in SCORES.items()
    }
    rows = np.arange(record_count)
    steps = list(
        pair_search.find_pairs(
            CONDITIONS, pair_search.GalleryVectors(SCORES, records, probes), rows[:changed_count], rows
        )
    )
    assert sum(count for count, _ in steps) == changed_count
    scores = {name: probes[name] @ records[score.plane].T for name, score in SCORES.items()}
    for condition_index, condition in enumerate(CONDITIONS):
        margins = condition.compute_margin(scores)
        margins = np.minimum(margins, margins.T)
        match_counts = np.zeros((record_count, record_count), int)
        for matches in (
            matches
            for _, results in steps
            for matches in results
            if matches.condition_index == condition_index
        ):
            np.add.at(match_counts, (matches.first_rows, matches.second_rows), 1)
        expected = np.triu(margins > 0, 1) & (rows < changed_count)[:, None]
        assert (match_counts == expected)[abs(margins) > 1e-4].all() and (
            record_count == 1 or expected.sum() > 20
        )
