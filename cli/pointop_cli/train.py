"""pointop train"""

import os
import shlex
from typing import TYPE_CHECKING

from pointop_cli import options as o
from pointop_cli.output import console, print_json, print_scores, working
from pointop_cli.training import print_pretraining, run_command

if TYPE_CHECKING:
    from pointop.training.experiment import Run

USED_FROM_RATIO = 1.1


def train(
    data: o.Data = None,
    files: o.Files = None,
    patch: o.Patches = None,
    target: o.Targets = None,
    condition: o.Columns = None,
    symmetry: o.Symmetry = None,
    shapes: o.Shapes = None,
    processor: o.Processor = None,
    pretrainer: o.Reusable = None,
    encoder: o.Encoder = None,
    decoder: o.Decoder = None,
    init: o.Init = None,
    recipe: o.Recipe = None,
    settings: o.Settings = None,
    epochs: o.Epochs = None,
    minutes: o.Minutes = None,
    seed: o.Seed = None,
    device: o.Device = "auto",
    out: o.Out = None,
    resume: o.Resume = False,
    as_json: o.Json = False,
) -> None:
    """Train a surrogate on solved runs."""
    flags = o.stated(
        **o.data_flags(data, files, patch, target, condition, symmetry),
        processor=processor,
        pretrainer=pretrainer,
        encoder=encoder,
        decoder=decoder,
        init=init,
        pretraining={"data": shapes},
        training={"epochs": epochs},
        minutes=minutes,
        seed=seed,
    )
    with working():
        defaults = o.stated(processor=o.DEFAULT_PROCESSOR, pretrainer=o.DEFAULT_PRETRAINER if shapes else None)
        run = run_command("train", defaults, recipe, flags, settings, out, resume, device)
        commands = _next_commands(run)
    if int(os.environ.get("RANK", 0)):
        return
    if as_json:
        return print_json({"run": str(run.folder), **run.results, "next": commands})
    console.print()
    print_pretraining(run.results.get("pretraining", {}))
    if swapped := run.results.get("loss_with_other_tokens"):
        own = run.results["chosen"]["val_loss"]
        verdict = ": the network hardly uses them" * (swapped < USED_FROM_RATIO * own)
        console.print(
            f"With another shape's tokens, the validation loss goes from {own:.3g} to {swapped:.3g}{verdict}."
        )
    if split := next((split for split in ("test", "val") if split in run.results), None):
        console.print(f"Stage 2, on the {'test' if split == 'test' else 'validation'} cases:\n")
        print_scores(run.results[split])
    console.print(f"\nThe model, the recipe and the pictures are in {run.folder}. Try next:")
    for command in commands:
        console.print(f"  {command}")


def _next_commands(run: "Run") -> list[str]:
    from pointop.inference.outputs import free_name
    from pointop.options import build
    from pointop.zoo.folder import load_trained
    from pointop.zoo.readme import use_command

    model, dataset = load_trained(run.folder, "cpu"), build("dataset", run.recipe.data)
    if dataset.unsolved_shape(0) is not None:
        shape = str(free_name(run.folder / f"shape.{'stl' if model.schema.dim == 3 else 'vtp'}"))
        sample = ["pointop", "sample", run.recipe.data.name, "--out", shape]
        return [shlex.join(sample), shlex.join(use_command(model, str(run.folder), shape))]
    scoring = [["pointop", "eval", str(run.folder)]] * ("test" in run.results)
    return [shlex.join(words) for words in (*scoring, use_command(model, str(run.folder)))]
