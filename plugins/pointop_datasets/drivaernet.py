"""DrivAerNet++."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pointop import Case, CaseSource, PointopError
from pointop.data.assembly import assemble, choose
from pointop.data.case import SPLITS
from pointop.data.case_table import read_case_table
from pointop.data.formats import read_parts
from pointop.data.part import Part
from pointop.data.split import HELD_OUT_SHARE
from pointop.errors import listing
from pointop.layering import merge
from pointop.recipe import Names
from pointop_datasets.benchmark import (
    LARGE_MNO,
    MNO_PAPER,
    Benchmark,
    Share,
    case_source,
    field_of,
    one_split_each,
    read_ids,
    within,
)

FAMILIES = {"E": "estate", "F": "fastback", "N": "notchback"}
SUFFIXES = (".vtk", ".vtp", ".npz")
TABLES = ("DrivAerNetPlusPlus_Cd*.csv", "DrivAerNetPlusPlus_CarDesign_Areas*.csv")
PUBLISHED_LISTS = "train_val_test_splits/ in https://github.com/Mohamedelrefaie/DrivAerNet"


class DrivAerNet(Benchmark):
    """Surface pressure on the 8,121 cars of DrivAerNet++. Not for commercial use."""

    name = "drivaernet"
    layout = (
        "  a .vtk for each design at any depth, such as PressureVTK/F_D_WM_WW/F_D_WM_WW_0001.vtk, and\n"
        f"  train_design_ids.txt, val_design_ids.txt and test_design_ids.txt, from {PUBLISHED_LISTS}"
    )
    recipe = {
        "credit": {
            "title": "DrivAerNet++ (Elrefaie et al.), whose publisher forbids training models for commercial tools",
            "licence": "CC-BY-NC-4.0",
            "source": "https://dataverse.harvard.edu/dataverse/DrivAerNet",
        },
        "targets": ["p"],
        "physics": {"pressure_kind": "kinematic", "density": 1.184, "reference_area": "projected"},
    }
    recipes = {"paper": merge(MNO_PAPER, {"subset": {"train": 200, "test": 50}})}
    presets = {"paper": Benchmark.presets["paper"] | {"half": True}}
    sizes = LARGE_MNO

    def __init__(
        self, *, root: str | None = None, exclude: Names = (), validation: Share = HELD_OUT_SHARE, half: bool = False
    ) -> None:
        super().__init__(root=root, exclude=exclude, validation=validation)
        self.half = half

    @classmethod
    def recipe_for(cls, options: Mapping[str, Any], preset: str) -> dict[str, Any]:
        return {"physics": {"symmetry": "y" if options["half"] else None}}

    def find(self) -> list[CaseSource]:
        designs: dict[str, Path] = {}
        for path in sorted(self.root.rglob("*[EFN]_[SD]_W*")):
            name = path.stem.removeprefix("DrivAer_")
            if path.suffix.lower() in SUFFIXES and name[0] in FAMILIES and designs.setdefault(name, path) != path:
                raise PointopError(f"{designs[name]} and {path} are one design. Let data.root hold the pressure alone.")
        if not designs:
            return []
        lists = {split: within(self.root, f"{split}_design_ids.txt") for split in SPLITS}
        if absent := [f"{split}_design_ids.txt" for split in SPLITS if not lists[split]]:
            raise PointopError(f"{self.root} lacks {listing(absent)}. Copy the official split from {PUBLISHED_LISTS}.")
        splits = one_split_each(self.root, {split: read_ids(paths[0]) for split, paths in lists.items()})
        if unlisted := sorted(designs.keys() - splits.keys()):
            self.warn(f"these designs are left out, since the official split lacks them: {listing(unlisted)}")
        self.expected, columns = len(splits), self._columns(designs)
        return [
            case_source(
                name,
                partial(_load, path, self.half),
                [path],
                splits[name],
                self.name,
                self.half,
                columns=columns[name],
                family=FAMILIES[name[0]],
            )
            for name, path in designs.items()
            if name in splits
        ]

    def _columns(self, designs: dict[str, Path]) -> dict[str, dict[str, float | str]]:
        """The speed, with Cd and the frontal area where the publisher's tables are there."""
        columns: dict[str, dict[str, float | str]] = {name: {"velocity": 30.0} for name in designs}
        for table in (path for pattern in TABLES for path in within(self.root, pattern)[:1]):
            try:
                rows = read_case_table(table, designs)
            except PointopError as error:
                raise PointopError(f"{table}: {error}.") from None
            for row in rows:
                columns.get(row.name, {}).update(row.columns)
        return columns


def _load(path: Path, half: bool) -> Case:
    parts = [_positive_side(part) if half else part for part in read_parts(path)]
    case = assemble(*choose(parts, (), chosen=True))
    return replace(case, fields={"p": field_of(case, "p", 1)})


def _positive_side(part: Part) -> Part:
    """The points with y >= 0, and the faces that have no other."""
    kept = {"point": part.points[:, 1] >= 0}
    half = replace(part, points=part.points[kept["point"]], segments=None)
    if part.sizes is not None and part.vertices is not None:
        kept["cell"] = np.logical_and.reduceat(kept["point"][part.vertices], np.cumsum(part.sizes) - part.sizes)
        half.sizes = part.sizes[kept["cell"]]
        half.vertices = (np.cumsum(kept["point"]) - 1)[part.vertices[np.repeat(kept["cell"], part.sizes)]]
    if not all(each.any() for each in kept.values()):
        raise PointopError("none of it lies at y > 0")
    half.fields = {name: replace(f, values=f.values[kept[f.location]]) for name, f in part.fields.items()}
    return half
