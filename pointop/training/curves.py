"""The loss curve."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pointop.files import replacing


def draw_curves(history: Sequence[Mapping[str, float]], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for key, label in (("loss", "training"), ("val_loss", "validation")):
        if key in history[0]:
            axes.plot([row["epoch"] for row in history], [row[key] for row in history], marker=".", label=label)
    if all(row["loss"] > 0 for row in history):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "2357" else "")
    axes.set(title=title, xlabel="epoch", ylabel="loss")
    axes.grid(which="both", alpha=0.25)
    axes.legend()
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)
