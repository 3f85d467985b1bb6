"""`fedid evaluate --encrypted`: compares plaintext and CKKS results for the same pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fedid.errors import FedidError, Reason
from fedid_core.comparator import TRANSITION_BAND
from fedid_core.rules.conditions import Condition
from fedid_core.rules.schema import MatchRules, Mode, Templates
from fedid_training.encoded_dataset import EncodedDataset, ScoreTable
from fedid_training.evaluation.evaluate import has_mated_and_nonmated_pairs, select_usable_rows
from fedid_training.evaluation.ranking import RankingMetrics, compute_ranking_metrics
from fedid_training.plaintext_reference import BoolArray
from fedid_training.progress import ProgressTracker, ignore_progress

EncryptedScoreFunction = Callable[[MatchRules, Sequence[Templates], Sequence[Templates]], ScoreTable]
EncryptedDecisionFunction = Callable[
    [MatchRules, Condition, Sequence[Templates], Sequence[Templates]], BoolArray
]

_FUSION_MODES = (Mode.SCORE, Mode.FEATURE)


@dataclass(frozen=True)
class EncryptedComparisonResult:
    plaintext: RankingMetrics
    ciphertext: RankingMetrics
    largest_score_error: float
    pairs: int
    in_band: int
    differ_in_band: int
    differ_outside_band: int
    """The last three fields count pairs. They compare encrypted Verify with the plaintext rule."""

    def as_json(self) -> dict[str, object]:
        rows = {"plaintext": self.plaintext, "ciphertext": self.ciphertext}
        return vars(self) | {
            side: {name: rate.value for name, rate in row.rates.items()} for side, row in rows.items()
        }


def compare_encrypted_with_plaintext(
    rules: MatchRules,
    gallery: EncodedDataset,
    probes: EncodedDataset,
    max_probe_count: int,
    encrypted_functions: tuple[EncryptedScoreFunction, EncryptedDecisionFunction],
    track_progress: ProgressTracker = ignore_progress,
) -> dict[Mode, EncryptedComparisonResult]:
    """Compare the paper's two fusion modes, on a seeded sample of the probes that have a mated record."""
    gallery, probes = (select_usable_rows(Mode.SCORE, dataset) for dataset in (gallery, probes))
    if not has_mated_and_nonmated_pairs(gallery, probes):
        raise FedidError(Reason.PHOTO_REQUIRED, "The encrypted rows need records and probes with photos.")
    mated_rows = np.flatnonzero(np.isin(probes.ids, gallery.ids))
    probes = probes.select_rows(np.random.default_rng(0).permutation(mated_rows)[:max_probe_count])
    is_mated = probes.ids[:, None] == gallery.ids
    record_rows = [encoding.merge_modalities().record for encoding in gallery.encodings]
    probe_rows = [encoding.merge_modalities().probe for encoding in probes.encodings]

    encrypted_scores, encrypted_decisions = encrypted_functions
    plaintext_scores = probes.score_all_pairs(gallery)
    decrypted = encrypted_scores(rules, record_rows, probe_rows)
    results = {}
    for mode in track_progress(
        [mode for mode in _FUSION_MODES if mode in rules.modes], "Deciding under encryption"
    ):
        rule = rules.modes[mode]
        margin = rule.verify.match.compute_margin(plaintext_scores)
        is_different = encrypted_decisions(rules, rule.verify.match, record_rows, probe_rows) != (margin > 0)
        is_in_band = abs(margin) <= TRANSITION_BAND
        score_names = rule.verify.match.score_names | rule.ranking.keys()
        results[mode] = EncryptedComparisonResult(
            compute_ranking_metrics(rules, mode, probes, [(plaintext_scores, is_mated)]),
            compute_ranking_metrics(rules, mode, probes, [(decrypted, is_mated)]),
            max(float(abs(decrypted[name] - plaintext_scores[name]).max()) for name in score_names),
            pairs=is_mated.size,
            in_band=int(is_in_band.sum()),
            differ_in_band=int((is_different & is_in_band).sum()),
            differ_outside_band=int((is_different & ~is_in_band).sum()),
        )
    return results
