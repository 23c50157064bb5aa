"""pointop pretrain"""

import os
import shlex

from pointop_cli import options as o
from pointop_cli.output import console, print_json, working
from pointop_cli.training import print_pretraining, run_command


def pretrain(
    data: o.Data = None,
    files: o.Files = None,
    patch: o.Patches = None,
    symmetry: o.Symmetry = None,
    shapes: o.Shapes = None,
    pretrainer: o.Pretrainer = None,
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
    """Train a shape encoder on shapes alone (stage 1)."""
    if shapes and not (data or recipe):  # they are not meant to join the bundled data's
        data, shapes = shapes, None
    flags = o.stated(
        data={"source": data, "files": files, "patches": patch},
        physics={"symmetry": symmetry},
        pretrainer=pretrainer,
        pretraining={"data": shapes, "epochs": epochs},
        minutes=minutes,
        seed=seed,
    )
    with working():
        run = run_command(
            "pretrain", {"pretrainer": o.DEFAULT_PRETRAINER}, recipe, flags, settings, out, resume, device
        )
    if int(os.environ.get("RANK", 0)):
        return
    given = {"--data": [data], "--files": files, "--patch": patch, "--symmetry": [symmetry]}
    same_data = [
        word for option, values in given.items() for value in values or [] if value for word in (option, value)
    ]
    command = shlex.join(["pointop", "train", *same_data, "--pretrainer", str(run.folder)])
    if as_json:
        return print_json({"run": str(run.folder), **run.results, "next": [command]})
    console.print()
    print_pretraining(run.results["pretraining"])
    console.print(f"The shape encoder and its pictures are in {run.folder}. Try next:\n  {command}")
