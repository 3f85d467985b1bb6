"""The paper's Figure 3: DET, ROC and CMC curves."""

import io
import itertools
from collections.abc import Mapping

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from fedid_core.rules.schema import Mode
from fedid_training.evaluation.ranking import MAX_RANK, RankingMetrics

_LINE_STYLES = ("-", "--", "-.", ":")
_MIN_PLOTTED_FMR = 1e-6


def render_curves_svg(results: Mapping[Mode, RankingMetrics]) -> str:
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    det, roc, cmc = figure.subplots(1, 3)
    for (mode, result), style in zip(results.items(), itertools.cycle(_LINE_STYLES)):
        # Twenty points for each power of ten are enough, and keep the file small.
        levels = np.round(20 * np.log10(np.maximum(result.curve.fmr, _MIN_PLOTTED_FMR / 2)))
        steps = np.flatnonzero(np.diff(levels, prepend=np.inf))
        fmr, fnmr = result.curve.fmr[steps], result.curve.fnmr[steps]
        det.plot(fmr, fnmr, style, label=mode.value)
        roc.plot(fmr, 1 - fnmr, style)
        cmc.plot(range(1, MAX_RANK + 1), result.cmc, style)
    for axes in (det, roc):
        axes.set(xlim=(_MIN_PLOTTED_FMR, 1), xscale="log", xlabel="False match rate")
    det.set(title="DET", ylim=(5e-4, 1), yscale="log", ylabel="False non-match rate")
    roc.set(title="ROC", ylabel="True match rate")
    cmc.set(title="CMC", xlabel="Rank", ylabel="Found within the rank", xlim=(1, MAX_RANK))
    cmc.xaxis.set_major_locator(MaxNLocator(integer=True))
    det.legend()
    for axes in (det, roc, cmc):
        axes.grid(alpha=0.3)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_minor_locator(NullLocator())
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fedid"}):
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()[svg.getvalue().index("<svg") :]
