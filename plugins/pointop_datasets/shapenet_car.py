"""Umetani and Bickel's cars: the raw release, and GINO's surface-only one."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field as Limits

from pointop import Case, CaseSource, Field, PointopError
from pointop.data.assembly import Selection
from pointop.data.split import HELD_OUT_SHARE
from pointop.recipe import Names
from pointop_datasets.benchmark import (
    MNO_PAPER,
    Benchmark,
    Share,
    case_source,
    field_of,
    one_split_each,
    read_array,
    read_ids,
    within,
)

SURFACE, VOLUME = "quadpress_smpl.vtk", "hexvelo_smpl.vtk"
RAW_CARS, SURFACE_ONLY_CARS = 889, 611
STRAYS = slice(16, 112)
"""Points of the raw surface file that lie on no car. The surface-only release drops them, and keeps their pressures."""
SPEED = {"velocity": 20.0}

Protocol = Literal["mno", "gino"]


class ShapeNetCar(Benchmark):
    """Surface pressure and air velocity around 889 ShapeNet cars, or the pressure alone on 611 of them."""

    name = "shapenet-car"
    layout = (
        f"  param0/ID/{SURFACE} and {VOLUME}, up to param8, once each paramK.tar.gz is unpacked (protocol mno), or\n"
        "  train.txt, test.txt and data/001/tri_mesh.ply with press.npy, from Zenodo's record 13936501 (protocol gino)"
    )
    recipe = {
        "credit": {
            "title": "ShapeNet Car (Umetani and Bickel)",
            "licence": "not stated; the shapes are ShapeNet's",
            "source": "http://www.nobuyuki-umetani.com/publication/mlcfd_data.zip",
        },
        "physics": {"flow": "+z", "up": "+y", "pressure_kind": "kinematic", "symmetry": None},
    }
    recipes = {"paper": MNO_PAPER}

    def __init__(
        self,
        *,
        root: str | None = None,
        exclude: Names = (),
        validation: Share = HELD_OUT_SHARE,
        protocol: Protocol | None = None,
        fold: Annotated[int, Limits(ge=0, le=8)] = 0,
    ) -> None:
        super().__init__(root=root, exclude=exclude, validation=validation)
        self.protocol, self.fold = protocol or _protocol_in(self.root), fold

    @classmethod
    def recipe_for(cls, options: Mapping[str, Any], preset: str) -> dict[str, Any]:
        protocol = options["protocol"] or _protocol_in(cls.root_of(options))
        return {"data": {"protocol": protocol}, "targets": ["p", "U"] if protocol == "mno" else ["p"]}

    def find(self) -> list[CaseSource]:
        return self._raw() if self.protocol == "mno" else self._surface_only()

    def _raw(self) -> list[CaseSource]:
        self.expected, sources = RAW_CARS, []
        self.findings = [f"protocol mno: every air point, the surface without its 96 strays, param{self.fold} to test"]
        for folder in sorted(
            {file.parent for file in within(self.root, *(f"param?/*/{n}" for n in (SURFACE, VOLUME)))}
        ):
            if self.complete(files := [folder / SURFACE, folder / VOLUME]):
                fold, load = folder.parent.name, partial(_load_raw, *files)
                split: Any = "test" if fold == f"param{self.fold}" else "train"
                sources.append(case_source(f"{fold}/{folder.name}", load, files, split, self.name, columns=SPEED))
        return sources

    def _surface_only(self) -> list[CaseSource]:
        if not (lists := within(self.root, "train.txt")):
            return []
        self.expected, folder, sources = SURFACE_ONLY_CARS, lists[0].parent, []
        self.findings = [
            "protocol gino: pressure alone, on other cars than the MNO paper's, so its figures do not apply"
        ]
        ids = one_split_each(folder, {"train": read_ids(lists[0]), "test": read_ids(folder / "test.txt")})
        for number, split in sorted((name.zfill(3), split) for name, split in ids.items()):
            files = [folder / "data" / number / "tri_mesh.ply", folder / "data" / number / "press.npy"]
            if not files[0].parent.is_dir():
                files = [folder / f"data/mesh_{number}.ply", folder / f"data/press_{number}.npy"]
            if self.complete(files):
                load = partial(_load_surface_only, *files)
                sources.append(case_source(number, load, files, split, self.name, columns=SPEED))
        return sources


def _protocol_in(root: Path) -> Protocol:
    return "gino" if root.is_dir() and within(root, "train.txt") else "mno"


def _load_raw(surface: Path, volume: Path) -> Case:
    case = Selection((surface, volume))()
    vectors = [name for name, field in case.fields.items() if field.location == "volume" and field.values.shape[1] == 3]
    velocity = field_of(case, vectors[0] if len(vectors) == 1 else "volume:point_vectors", 3)
    case.fields = {"p": field_of(case, "point_scalars", 1), "U": velocity}
    return case


def _load_surface_only(mesh: Path, pressure: Path) -> Case:
    case, values = Selection((mesh,))(), read_array(pressure, None)
    count = len(case.surface.points) if case.surface and not case.surface.splats else 0
    if len(values) == count + STRAYS.stop - STRAYS.start:
        values = np.delete(values, STRAYS)
    elif len(values) != count:
        raise PointopError(f"{pressure}: it has {len(values):,} values, and the mesh {count:,} points, or 96 fewer")
    case.fields = {"p": Field(values[:, None], "point")}
    return case
