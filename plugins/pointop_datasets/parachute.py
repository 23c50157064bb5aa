"""Parachutes that inflate, from the PCNO paper."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field as Limits

from pointop import Case, CaseSource, Field, PointopError
from pointop.data.case import STEP_MARK
from pointop.data.split import HELD_OUT_SHARE
from pointop.layering import merge
from pointop.recipe import Names
from pointop_datasets.benchmark import MNO_PAPER, Benchmark, Share, case_source, within
from pointop_datasets.pcno_files import read_sample, sample_files

FAMILIES = ("DGB", "Arc", "Ribbon")
EACH, TRAIN, TEST = 2000, 1000, 200
STEPS, TIME_STEP = 51, 0.004


class Parachute(Benchmark):
    """The displacement of inflating parachutes at several times, on meshes of triangles and lines."""

    name = "parachute"
    layout = "  DGB/, Arc/ and Ribbon/, each with nodes_00000.npy, elems_00000.npy, features_00000.npy and so on"
    recipe = {
        "credit": {
            "title": "Parachute dynamics (Zeng et al., PCNO)",
            "licence": "not stated",
            "source": "https://disk.pku.edu.cn/link/AA34CF034A452D4DEE9CEB7671567C4E62",
        },
        "targets": ["displacement"],
        "units": {"displacement": "m"},
        "physics": {"lines": True, "symmetry": None},
        "sampling": {"mode": "mesh", "features": ["box"]},
    }
    recipes = {"paper": merge(MNO_PAPER, {"sampling": {"features": []}})}

    def __init__(
        self,
        *,
        root: str | None = None,
        exclude: Names = (),
        validation: Share = HELD_OUT_SHARE,
        steps: Annotated[Sequence[Annotated[int, Limits(ge=1, lt=STEPS)]], Limits(min_length=1)] = (10, 20, 30, 40),
    ) -> None:
        super().__init__(root=root, exclude=exclude, validation=validation)
        self.steps = sorted(set(steps))

    def find(self) -> list[CaseSource]:
        folders = {path.name: path for path in within(self.root, *FAMILIES)}
        order = [(number, family) for number in range(EACH) for family in FAMILIES]
        self.expected, sources = TRAIN + TEST, []
        self.findings = [f"of the {len(order):,} samples, the first {TRAIN:,} train and the last {TEST} test"]
        for index, (number, family) in enumerate(order[:TRAIN] + order[-TEST:]):
            if family in folders and self.complete(files := sample_files(folders[family], number)):
                name, load = f"{family}-{number:05}", partial(_load, files, self.steps)
                split = "train" if index < TRAIN else "test"
                sources.append(case_source(name, load, files, split, self.name, self.steps, family=family))  # type: ignore[arg-type]
        return sources


def _load(files: list[Path], steps: Sequence[int]) -> Case:
    surface, features = read_sample(files, 3 * STEPS + 1)
    on_line, on_fabric = (np.isin(np.arange(len(features)), cells) for cells in (surface.lines, surface.simplices))
    # The network's marker comes from the mesh, so that a new one needs none. Only where a line joins the fabric may
    # the file's differ.
    if (features[:, -1] != on_line)[on_line != on_fabric].any():
        raise PointopError(f"{files[2]}: its last column must be 1 on the nodes of lines, and 0 on those of fabric")
    fields = {
        f"displacement{STEP_MARK}{step * TIME_STEP:g}": Field(features[:, 3 * step : 3 * step + 3], "point")
        for step in steps
    }
    return Case(surface, fields=fields)
