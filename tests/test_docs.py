"""Runs the manual: each page's pointop commands and Python blocks, in order, with training cut to one small step."""

import glob
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv
import torch

import pointop
import published
from flows import change_mesh, ellipsoid, radii_of, write_runs
from periodic_flow import write_data_set, write_flows
from pointop.layering import complete, merge
from sizes import FEW_SOLVED, TINY

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    str(path.relative_to(ROOT)) for pattern in ("*.md", "docs/*.md", "zoo_cards/*.md") for path in ROOT.glob(pattern)
)
# They need a plugin that pip has installed, which .ci/check-packages does, or a library that takes long to build.
ELSEWHERE = re.compile(r"\bsmooth\b|torch-cluster")
AHMED = "--data DIR --files surface.vtp --target pMean --symmetry y --recipe quick --jobs 2"


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def commands(block):
    joined = re.sub(r"\\\n|(?<=,)\n", " ", block).replace("$AHMED", AHMED)
    lines = (line for line in joined.splitlines() if line.startswith("pointop ") and not ELSEWHERE.search(line))
    return [shlex.split(line, comments=True)[1:] for line in lines]


def shrunk(stated):
    layer = complete(stated)
    step = {"steps": 1, "validations": 1, "batch_size": 1, "accumulate": 1}
    points = {"volume_points": 32, "shape_points": 32, "predicted_points": 1024}
    if layer.get("sampling", {}).get("surface_points") != 0:
        points["surface_points"] = 32
    layer = merge({"subset": {"train": 4, "val": 1, "test": 2}}, layer)
    small = {"training": step, "pretraining": step | {"shapes": 2, "queries": 32}, "sampling": points}
    return merge(
        layer, small, {"data": FEW_SOLVED} if layer["data"]["name"] in ("electrostatics", "stress", "inductor") else {}
    )


def train_here(folder, jobs, *_):
    for job in jobs:
        job.folder.parent.mkdir(parents=True, exist_ok=True)
        pointop.train(job.recipe, job.folder)


def reference_car(path):
    given = json.loads((ROOT / "zoo_cards/mno-drivaer/reference.json").read_text())
    car = pv.PolyData.from_regular_faces(np.array(given["points"]), given["triangles"])
    car.save(path)
    return car


def in_parts(mesh, *names):
    for turn, name in enumerate(names):
        pv.PolyData.from_regular_faces(mesh.points, mesh.regular_faces[turn :: len(names)]).clean().save(name)


def lay_out_the_users_files(page, hub):
    """Whatever the page takes for granted."""
    text = (ROOT / page).read_text()
    header, *rows = (write_runs(Path("my_runs"), volume=False) / "cases.csv").read_text().splitlines()
    families = (f"{row},{'suv' if index % 2 else 'sedan'}" for index, row in enumerate(rows))
    Path("my_runs/cases.csv").write_text("\n".join([f"{header},family", *families]))
    for copy in ("other_runs", "my_cars", "DIR", "CARS"):
        shutil.copytree("my_runs", copy)
    for path in Path().glob("[CD]*/*/surface.vtp"):
        change_mesh(
            path, lambda mesh: [mesh.rename_array(name, f"{name}Mean") for name in ("p", "wallShearStress")] and None
        )
    for folder in ("designs", "stl_folder"):
        for index in range(3):
            ellipsoid(radii_of(50 + index), 8, (0, 0, 0.5)).save(published.folder(Path(folder)) / f"{index}.stl")
    car = reference_car("car.stl") if "mno-drivaer " in text else pv.read(shutil.copy("designs/0.stl", "car.stl"))
    in_parts(car, "body.obj", *(["frontWheels.obj", "rearWheels.obj"] if "rearWheels" in text else ["wheels.obj"]))
    if re.search(r"(predict|eval) RUN", text):
        pointop.train(merge(TINY, {"data": "my_runs"}), "RUN")
    if "runs/job-*" in text:
        for seed, name in enumerate(("job-0", "job-1", "a", "b")):
            pointop.train(merge(TINY, {"data": "my_runs", "seed": seed}), f"runs/{name}")
    write_data_set("flows", (2, 1, 1))
    write_flows("start.hdf5", [9])
    if "download ahmedml" in text:
        root = published.scale_resolving(Path("hub"), "ahmedml", (*range(1, 9), 401, 451))
        hub.add("neashton/ahmedml", {str(p.relative_to(root)): p.read_bytes() for p in root.glob("*/*")})


def as_typed(word, words):
    """With patterns expanded as a shell would, and a folder of the right benchmark for DIR."""
    if word == "data.root=DIR":
        name = max((name for name in published.WRITERS if name in " ".join(words)), key=len)
        root = published.folder(Path(name + "-files"))
        return [f"data.root={root if any(root.iterdir()) else published.WRITERS[name](root)}"]
    return sorted(glob.glob(word)) if "*" in word else ["16" if word == "2000" else word]  # noqa: PTH207


@pytest.mark.docs
@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks(page))])
def test_a_pages_commands_work(page, cli, hub, monkeypatch):
    monkeypatch.setattr("pointop.training.experiment.complete", shrunk)
    monkeypatch.setattr("pointop.comparison.running._train_all", train_here)
    monkeypatch.setattr("pointop.comparison.plan.DEFAULT_SEEDS", 1)
    if "families" in page:
        monkeypatch.setitem(published.DESIGNS, "test", [*published.DESIGNS["test"], "N_S_WW_WM_006"])
    lay_out_the_users_files(page, hub)
    names = {"pointop": pointop, "pos": torch.rand(1, 64, 3), "features": torch.rand(1, 64, 4)}
    for language, block in blocks(page):
        if language == "python" and not ELSEWHERE.search(block):
            exec(block, names)
        for words in commands(block) if language == "sh" else ():
            outcome = cli(*(each for word in words for each in as_typed(word, words)))
            assert outcome.code == 0, f"pointop {shlex.join(words)}\n{outcome.err}"


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor
