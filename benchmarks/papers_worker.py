"""The steps of `papers`. Each prints JSON."""

import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyvista as pv

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from processes import BYTES_IN_MAXRSS_UNIT

import published
from pointop.data.pool import prepare_pools
from pointop.data.store import read_cases
from pointop.layering import as_layer, complete, merge, resolved
from pointop.options import build

ONE_CAR = {"train": published.DESIGNS["train"][:1]}
REAL_SIZES: dict[str, Callable[[Path], Any]] = {
    "parachute": lambda root: published.parachute(root, 123, [0]),
    "shapenet-car": lambda root: published.shapenet_car(root, 43, [("param1", 0)], (31, 31, 31)),
    "ahmed-body": lambda root: published.ahmed_body(root, 316, [0]),
    "mhd": lambda root: published.mhd(root, 64, 6, ["train"], 1),
    "drivaernet": lambda root: published.drivaernet(root, 490, ONE_CAR),
    "airfrans": lambda root: published.airfrans(root, (600, 300)),
}


def write(card: str) -> dict[str, Any]:
    """The data set's options, for one case or a few."""
    name = as_layer(card)["data"]["name"]
    if name not in REAL_SIZES:
        return {"train": 4, "val": 0, "test": 0}
    return {"root": str(REAL_SIZES[name](published.folder(Path(name))))}


def step(card: str, data: str, device: str) -> list[dict[str, Any]]:
    import pointop
    from pointop.data.survey import survey
    from pointop.training.field_stage import FieldStage, prepare_fields

    one = {"steps": 1, "validations": 1}
    changes = {"data": json.loads(data), "subset": {"test": 0}, "training": one, "pretraining": one | {"shapes": 7}}
    run = pointop.train(merge(as_layer(card), changes), device=device)
    fields = prepare_fields(survey(complete(as_layer(run.recipe))))
    cloud = FieldStage(fields, run.recipe, run.load("cpu").shape_encoder).example(0, np.random.default_rng(0)).cloud
    sizes = {"points": cloud.positions.shape[1], "clouds": run.recipe.training.batch_size}
    stages = [
        {"title": "fields", **sizes, "seconds": run.results["seconds"], "gigabytes": run.results["peak_gigabytes"]}
    ]
    if run.recipe.pretrainer:
        sizes = {"points": run.recipe.sampling.shape_points, "clouds": run.recipe.pretraining.batch_size}
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * BYTES_IN_MAXRSS_UNIT / 1e9
        stages.insert(0, {"title": "shapes", **sizes, "seconds": run.results["pretraining_seconds"], "gigabytes": peak})
    return stages


def car() -> dict[str, float]:
    root = published.drivaernet(published.folder(Path("car")), 448, ONE_CAR)
    recipe = resolved(complete({"data": {"name": "drivaernet", "root": str(root)}}))
    (source,) = build("dataset", recipe.data).cases()
    time.sleep(2)  # a file that has only just been written is hashed at every start

    def prepare() -> None:
        (case,), _ = read_cases([source], recipe.physics, recipe.targets)
        prepare_pools([case], recipe.targets, recipe.sampling, recipe.physics)[0].open()
        case.open()

    def timed(work: Callable[[], Any]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    reading = min(timed(lambda: pv.read(source.files[0])) for _ in range(2))
    return {"reading the file": reading, "preparing it": timed(prepare), "opening it from the cache": timed(prepare)}


if __name__ == "__main__":
    print(json.dumps({"write": write, "step": step, "car": car}[sys.argv[1]](*sys.argv[2:])))
