"""AirfRANS: whole, and the near field of the pretraining paper."""

import zlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pointop import Case, CaseSource, Field, PointopError, Surface
from pointop.data.assembly import Selection
from pointop.data.formats import read_parts
from pointop.data.split import HELD_OUT_SHARE
from pointop.errors import UsageError, listing
from pointop.geometry import is_inside
from pointop.geometry.orientation import orient
from pointop.layering import merge
from pointop.recipe import Names
from pointop_datasets import naca
from pointop_datasets.benchmark import AS_PUBLISHED, Benchmark, Share, case_source, field_of, read_manifest, within
from pointop_datasets.generated import Generated, with_shapes

NEAR = np.array([[-0.6, -0.5], [1.6, 0.5]])
UNIFORM_QUERIES = 16384
VOLUME_FIELDS = {"p": 1, "U": 2, "nut": 1}

Region = Literal["whole", "near", "surface"]


class AirfRANS(Benchmark):
    """2D RANS around 1,000 NACA aerofoils, whole or near the foil; it also generates unsolved foils."""

    name = "airfrans"
    layout = "  manifest.json, and a folder NAME for each case, with NAME_aerofoil.vtp and NAME_internal.vtu"
    recipe = {
        "credit": {
            "title": "AirfRANS (Bonnet et al.)",
            "licence": "ODbL-1.0",
            "source": "https://data.isir.upmc.fr/extrality/NeurIPS_2022/Dataset.zip",
        },
        "conditions": ["velocity", "aoa"],
        "units": {"nut": "m²/s"},
        "physics": {"up": "+y", "pressure_kind": "kinematic", "reference_area": 1.0},
    }
    recipes = {"paper": {"training": AS_PUBLISHED, "physics": {"scaling": {}}}}
    sizes = {"paper": Generated.sizes["paper"]}

    def __init__(
        self,
        *,
        root: str | None = None,
        exclude: Names = (),
        validation: Share = HELD_OUT_SHARE,
        task: Literal["full", "scarce", "reynolds", "aoa"] = "full",
        region: Region | None = None,
        queries: Literal["mesh", "uniform"] = "mesh",
    ) -> None:
        super().__init__(root=root, exclude=exclude, validation=validation)
        self.task, self.region, self.queries = task, region or "whole", queries

    @classmethod
    def recipe_for(cls, options: Mapping[str, Any], preset: str) -> dict[str, Any]:
        root, usual = cls.root_of(options), "near" if preset == "paper" else "whole"
        region = options["region"] or ("surface" if _has_only_surfaces(root) else usual)
        if options["queries"] == "uniform" and region != "near":
            raise UsageError(f"data.queries=uniform needs data.region=near, and the region is '{region}'.")
        if region != "near":
            return {"data": {"region": region}, "targets": ["p"] + ["volume:p", "U", "nut"] * (region == "whole")}
        protocol = {key: value for key, value in Generated.recipe.items() if key not in ("preset", "credit")}
        papers = merge(with_shapes(1600)["paper"], {"sampling": {"shape_from": "surface"}}) if preset == "paper" else {}
        return merge(protocol, papers, {"data": {"region": region}, "targets": ["volume:p"]})

    def find(self) -> list[CaseSource]:
        if not (manifests := within(self.root, "manifest.json")):
            return []
        tested = "full" if self.task == "scarce" else self.task
        splits = read_manifest(manifests[0], {"train": f"{self.task}_train", "test": f"{tested}_test"})
        self.expected, self.findings, sources = len(splits), [f"task {self.task}, region {self.region}"], []
        if _has_only_surfaces(self.root):
            if self.region != "surface":
                raise PointopError(f"{self.root} has no _internal.vtu files, which data.region={self.region} needs.")
            self.warn("it has no _internal.vtu files, so only the pressure on the foils is learned")
        for name, split in sorted(splits.items()):
            ends = ["aerofoil.vtp"] + ["internal.vtu"] * (self.region != "surface")
            if self.complete(files := [manifests[0].parent / name / f"{name}_{end}" for end in ends]):
                speed, angle, *digits = _numbers_in(name, manifests[0])
                load, family = partial(_load, files, self.region, self.queries), f"{len(digits) + 1}-digit"
                about = {"columns": {"velocity": speed, "aoa": angle}, "family": family}
                sources.append(case_source(name, load, files, split, self.name, self.region, self.queries, **about))
        return sources

    def unsolved_shape(self, seed: int) -> Surface:
        return naca.aerofoil(naca.random_digits(np.random.default_rng(seed)))


def _has_only_surfaces(root: Path) -> bool:
    return root.is_dir() and bool(within(root, "*/*_aerofoil.vtp")) and not within(root, "*/*_internal.vtu")


def _numbers_in(name: str, manifest: Path) -> list[float]:
    try:
        if len(values := [float(word) for word in name.split("_")[2:]]) in (5, 6):
            return values
    except ValueError:
        pass
    raise PointopError(f"{manifest}: '{name}' does not end in a speed, an angle and three or four NACA numbers.")


def _load(files: list[Path], region: Region, queries: str) -> Case:
    case = Selection((files[0],))()
    if case.surface is None or case.surface.dim != 2:
        raise PointopError("it must hold the foil's outline, as lines in one plane")
    case.fields = {"p": field_of(case, "p", 1)}
    if region == "surface":
        return case
    grid = read_parts(files[1])[0].grid
    # The publisher's protocol is on the mesh's nodes, though the file has values on its cells too.
    held = {} if grid is None else {name: np.reshape(each, (len(each), -1)) for name, each in grid.point_data.items()}
    if lacking := [name for name, width in VOLUME_FIELDS.items() if name not in held or held[name].shape[1] < width]:
        raise PointopError(
            f"{files[1]}: it must be a mesh with the point arrays {listing(lacking)}; it has {listing(held)}"
        )
    points, fields = np.asarray(grid.points[:, :2], float), {n: held[n][:, :w] for n, w in VOLUME_FIELDS.items()}
    if queries == "uniform":
        points, fields = _uniform(case.surface, points, fields["p"], zlib.crc32(files[0].name.encode()))
    elif region == "near":
        near = ((points >= NEAR[0]) & (points <= NEAR[1])).all(axis=1)
        points, fields = points[near], {"p": fields["p"][near]}
    case.volume = points
    case.fields |= {f"volume:{name}": Field(values, "volume") for name, values in fields.items()}
    return case


def _uniform(
    foil: Surface, nodes: np.ndarray, pressure: np.ndarray, seed: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Queries anywhere in the near field, with a pressure of 0 inside the foil."""
    from scipy.interpolate import LinearNDInterpolator

    points = np.random.default_rng(seed).uniform(NEAR[0], NEAR[1], (UNIFORM_QUERIES, 2))
    points = points[np.lexsort((points[:, 0], points[:, 1].round(2)))]  # the search walks on from the last triangle
    values = LinearNDInterpolator(nodes, pressure)(points)
    return points, {"p": np.where(is_inside(orient(foil)[0], points)[:, None], 0, values)}
