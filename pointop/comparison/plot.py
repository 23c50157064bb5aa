"""Error against time."""

from collections.abc import Sequence
from itertools import cycle, product
from pathlib import Path

import numpy as np

from pointop.comparison.records import Group
from pointop.files import replacing

CURVE_POINTS = 200


def draw_errors(entries: Sequence[tuple[Group, np.ndarray]], label: str, path: Path) -> None:
    """Each entry comes with its final errors [seeds]. Bands and bars span the seeds."""
    from matplotlib import colormaps, rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    longest = max(len(group.name) for group, _ in entries)
    with rc_context({"text.parse_math": False}):  # a name with dollar signs is text
        figure = Figure(figsize=(10.5 + 0.075 * longest, max(4.6, 0.24 * len(entries))), layout="constrained")
        during, after = figure.subplots(1, 2, width_ratios=(3, 2))
        styles = cycle(product(zip(("-", "--", ":", "-."), "osD^"), colormaps["tab10"](range(10))))
        marks = []
        for (group, errors), ((line, marker), colour) in zip(entries, styles):
            if curves := [
                _curve(record.history, record.results) for record in group.records if "val" in record.results
            ]:
                minutes = np.linspace(max(c[0][0] for c in curves), max(c[0][-1] for c in curves), CURVE_POINTS)
                losses = np.array([np.interp(minutes, *curve) for curve in curves])
                during.plot(minutes, losses.mean(axis=0), line, color=colour, marker=marker, markevery=[-1])
                during.fill_between(minutes, losses.min(axis=0), losses.max(axis=0), color=colour, alpha=0.15, lw=0)
            seconds = np.mean([record.results["prediction_seconds"] for record in group.records])
            after.vlines(seconds, errors.min(), errors.max(), color=colour)
            marks += after.plot(seconds, errors.mean(), linestyle=line, color=colour, marker=marker)
        during.set(title="While training", xlabel="training time, minutes", ylabel="validation loss", xlim=(0, None))
        after.set(title="Trained", xlabel="prediction time for a case, seconds", ylabel=label)
        after.set_xlim(0, 1.05 * after.get_xlim()[1])
        during.set_yscale("log")
        low, high = during.get_ylim()
        during.yaxis.set_major_locator(
            LogLocator(subs=(1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 7) if high < 20 * low else (1, 2, 5))
        )
        during.yaxis.set_major_formatter("{x:g}")
        during.minorticks_off()
        for axes in (during, after):
            axes.grid(which="both", alpha=0.25)
        figure.legend(marks, [group.name for group, _ in entries], loc="outside right upper", frameon=False)
        with replacing(path) as scratch:
            figure.savefig(scratch, dpi=110)


def _curve(history: list[dict[str, float]], results: dict[str, float]) -> tuple[list[float], list[float]]:
    return [(results["pretraining_seconds"] + row["seconds"]) / 60 for row in history], [
        row["val_loss"] for row in history
    ]
