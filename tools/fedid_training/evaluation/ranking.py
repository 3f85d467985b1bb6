"""The paper's threshold-free metrics, computed from a mode's ranking score on the usable rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from fedid_core.comparator import Floats
from fedid_core.rules.conditions import Term
from fedid_core.rules.schema import MatchRules, Mode
from fedid_training.calibration.term_builders import compute_max_distance
from fedid_training.encoded_dataset import EncodedDataset, ScoreTable
from fedid_training.evaluation.curves import DetCurve, compute_histogram
from fedid_training.evaluation.rate_estimate import RateEstimate
from fedid_training.plaintext_reference import BoolArray

MAX_RANK = 20
METRIC_TITLES = {
    "eer": "EER",
    "tpr_at_fmr_1e-2": "TPR at FMR 1e-2",
    "tpr_at_fmr_1e-3": "TPR at FMR 1e-3",
    "rank1": "Rank 1",
    "rank5": "Rank 5",
}
_FMR_BY_METRIC = {"tpr_at_fmr_1e-2": 1e-2, "tpr_at_fmr_1e-3": 1e-3}


@dataclass(frozen=True)
class RankingMetrics:
    rates: dict[str, RateEstimate]
    """The keys are those of `METRIC_TITLES`."""
    curve: DetCurve
    cmc: Floats


def compute_ranking_metrics(
    rules: MatchRules,
    mode: Mode,
    probes: EncodedDataset,
    score_chunks: Iterable[tuple[ScoreTable, BoolArray]],
) -> RankingMetrics:
    """`score_chunks` yields the scores and the mask of mated pairs for consecutive chunks of `probes`."""
    ranking = Term(weights=rules.modes[mode].ranking, centre=0)
    max_score = compute_max_distance([ranking], rules.scores)
    genuine, impostor = compute_histogram(np.empty(0)), compute_histogram(np.empty(0))
    mate_scores, mate_counts, ranks_by_chunk = [], [], []
    for scores, is_mated in score_chunks:
        score = np.broadcast_to(ranking.compute_value(scores) / max_score, is_mated.shape)
        genuine += compute_histogram(score[is_mated])
        impostor += compute_histogram(score[~is_mated])
        mate_scores.append(score[is_mated])
        mate_counts.append(is_mated.sum(axis=1))
        best_mate = np.where(is_mated, score, -np.inf).max(axis=1, keepdims=True)
        # A tie ranks the non-mated record first.
        ranks_by_chunk.append(1 + ((score >= best_mate) & ~is_mated).sum(axis=1))
    curve = DetCurve.from_histograms(genuine, impostor)
    mates, counts = np.concatenate(mate_scores), np.concatenate(mate_counts)
    person_ids, ranks = np.repeat(probes.ids, counts), np.concatenate(ranks_by_chunk)[counts > 0]

    # These intervals treat the threshold as fixed. Mated pairs are far fewer, so their variance dominates.
    fnmr_at_eer, eer = RateEstimate.from_trials(mates < curve.eer_threshold, 1, person_ids), curve.eer
    rates = {
        "eer": replace(
            fnmr_at_eer,
            value=eer,
            lower_bound=min(fnmr_at_eer.lower_bound, eer),
            upper_bound=max(fnmr_at_eer.upper_bound, eer),
        )
    }
    rates |= {
        name: RateEstimate.from_trials(mates >= curve.find_threshold(fmr), 1, person_ids)
        for name, fmr in _FMR_BY_METRIC.items()
    }
    rates |= {f"rank{k}": RateEstimate.from_trials(ranks <= k, 1, probes.ids[counts > 0]) for k in (1, 5)}
    return RankingMetrics(rates, curve, (ranks[:, None] <= np.arange(1, MAX_RANK + 1)).mean(axis=0))
