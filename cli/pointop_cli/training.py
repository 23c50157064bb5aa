"""What `train`, `pretrain` and `compare` share."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pointop.errors import PointopError, UsageError
from pointop_cli.options import DEFAULT_DATA, edited
from pointop_cli.output import console, number

if TYPE_CHECKING:
    from pointop.training.experiment import Run


def run_command(
    command: str,
    defaults: dict[str, Any],
    recipe: str | None,
    flags: dict[str, Any],
    settings: list[str] | None,
    out: Path | None,
    resume: bool,
    device: str,
) -> "Run":
    import pointop
    from pointop.training.interruption import Interrupted
    from pointop.training.run import RECIPE

    if resume and out and (out / RECIPE).is_file() and not (recipe or flags or settings):
        recipe = str(out / RECIPE)
    layer = stated_recipe("training" if command == "train" else "pretraining", defaults, recipe, flags, settings)
    try:
        return getattr(pointop, command)(layer, out, resume=resume, device=device)
    except Interrupted as stop:
        again = shlex.join(["pointop", command, "--out", str(stop.folder), "--resume"])
        raise PointopError(f"{stop} Go on with:\n  {again}") from None


def stated_recipe(
    stage: str, defaults: dict[str, Any], recipe: str | None, flags: dict[str, Any], settings: list[str] | None
) -> dict[str, Any]:
    """`flags` is a recipe in which "data" holds the data set's options, and under "source" what --data says."""
    from pointop.layering import as_layer, merge

    has_epochs = "epochs" in flags.get(stage, {})
    if "minutes" in flags and has_epochs:
        raise UsageError("Give --epochs or --minutes, not both.")
    base = as_layer(recipe) if recipe else {}
    source = flags.get("data", {}).pop("source", None)
    chosen = as_layer({"data": source} if source else {})
    if source:  # which may well be someone else's
        base.pop("credit", None)
    if "minutes" in flags:
        chosen |= {"training": {"steps": None}, "pretraining": {"steps": None}}
    elif has_epochs:
        chosen |= {"minutes": None}
    if "pretrainer" in flags:
        chosen |= {"pretrained": None}
    flags = {key: value for key, value in flags.items() if value != {}}
    layer = edited(merge(base, chosen), as_layer(flags), settings)
    if layer.get("init"):
        defaults = {key: value for key, value in defaults.items() if key != "processor"}
    data = layer.get("data") or {}
    unnamed = isinstance(data, dict) and not {"name", "root"} & data.keys()
    return merge(as_layer(defaults | ({"data": DEFAULT_DATA} if unnamed else {})), layer)


def print_pretraining(scores: dict[str, Any]) -> None:
    names = {"iou": "IoU", "kl": "KL"}
    figures = [f"{names.get(key, key)} {number(value)}" for key, value in scores.items() if key != "unseen_shapes"]
    if figures:
        console.print(f"Stage 1, on {scores['unseen_shapes']} unseen shapes: {', '.join(figures)}")
