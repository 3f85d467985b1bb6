"""Error rates at every threshold, from histograms, so that the matrix of all pairs is never in memory."""

from dataclasses import dataclass

import numpy as np

from fedid_core.comparator import Floats

_BIN_COUNT = 1 << 16
# Scores are scaled to at most 1, apart from encryption noise.
_SCORE_RANGE = (-1.1, 1.1)
_BIN_EDGES = np.linspace(*_SCORE_RANGE, _BIN_COUNT + 1)


def compute_histogram(scores: Floats) -> Floats:
    return np.histogram(scores, _BIN_COUNT, _SCORE_RANGE)[0].astype(float)


@dataclass(frozen=True)
class DetCurve:
    """The false match and false non-match rates at each threshold in `_BIN_EDGES`."""

    fmr: Floats
    fnmr: Floats

    @classmethod
    def from_histograms(cls, genuine_counts: Floats, impostor_counts: Floats) -> "DetCurve":
        rejected_genuine, rejected_impostors = (
            np.append(0, counts.cumsum()) for counts in (genuine_counts, impostor_counts)
        )
        return cls(
            (rejected_impostors[-1] - rejected_impostors) / rejected_impostors[-1],
            rejected_genuine / rejected_genuine[-1],
        )

    @property
    def eer(self) -> float:
        index = self._eer_index
        return float(self.fmr[index] + self.fnmr[index]) / 2

    @property
    def eer_threshold(self) -> float:
        return float(_BIN_EDGES[self._eer_index])

    def find_threshold(self, fmr: float) -> float:
        return float(_BIN_EDGES[np.argmax(self.fmr <= fmr)])

    @property
    def _eer_index(self) -> int:
        return int(np.argmin(abs(self.fmr - self.fnmr)))
