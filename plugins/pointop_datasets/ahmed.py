"""The bundled Ahmed bodies: 96 OpenFOAM runs, and a generator of unsolved shapes."""

from functools import partial
from pathlib import Path

import numpy as np

from pointop import Case, CaseSource, Dataset, Field, Surface
from pointop.data.case_table import read_case_table
from pointop.geometry.polygons import triangulate
from pointop_datasets.packing import unpack

ARCHIVE = Path(__file__).with_name("ahmed.npz")
TABLE = Path(__file__).with_name("ahmed.csv")
FIELDS = ("pMean", "wallShearStressMean")
RANGES = {  # in metres, as in the solved runs
    "length": (0.8, 1.2),
    "width": (0.3, 0.5),
    "height": (0.24, 0.336),
    "front_radius": (0.08, 0.12),
    "slant_length": (0.08, 0.26),
    "slant_height": (0.03, 0.21),
    "clearance": (0.04, 0.08),
}
NOSE_FACETS = 16


class Ahmed(Dataset):
    """96 coarse RANS runs on half Ahmed bodies, bundled; it also generates unsolved shapes."""

    recipe = {
        "preset": "quick",
        "credit": {"title": "Coarse RANS runs on Ahmed bodies, bundled with pointop", "licence": "Apache-2.0"},
        "targets": ["pMean"],
        "conditions": ["velocity"],
        "physics": {"symmetry": "y"},
    }
    folder_options = {"files": ["surface.vtp"]}

    def cases(self) -> list[CaseSource]:
        with np.load(ARCHIVE) as archive:
            names = {key.partition("/")[0] for key in archive}
        rows = read_case_table(TABLE, names)
        # No files are named, so each case is keyed by its own content and not by the whole archive's.
        return [CaseSource(row.name, partial(_load, row.name), split=row.split, columns=row.columns) for row in rows]

    def unsolved_shape(self, seed: int) -> Surface:
        rng = np.random.default_rng(seed)
        return ahmed_body(**{name: rng.uniform(*limits) for name, limits in RANGES.items()})


def _load(name: str) -> Case:
    with np.load(ARCHIVE) as archive:
        points, sizes, vertices, *fields = (
            unpack(archive[f"{name}/{key}"], archive[f"{name}/{key}.scale"])
            for key in ("points", "sizes", "vertices", *FIELDS)
        )
    surface = triangulate(points, sizes[:, 0].astype(int), vertices.ravel()[: int(sizes.sum())].astype(int))
    return Case(surface, fields={key: Field(values, "cell") for key, values in zip(FIELDS, fields)})


def ahmed_body(
    length: float,
    width: float,
    height: float,
    front_radius: float,
    slant_length: float,
    slant_height: float,
    clearance: float,
) -> Surface:
    """The whole body, closed and wound outward, with its base at x = 0 and the ground at z = 0."""
    turn = np.linspace(0, np.pi / 2, NOSE_FACETS + 1)
    # Rectangular cross-sections from nose to base.
    x = np.r_[front_radius * (1 - np.cos(turn)) - length, -slant_length, 0]
    inset = np.r_[front_radius * (1 - np.sin(turn)), 0, 0]
    side, floor, roof = width / 2 - inset, clearance + inset, clearance + height - inset
    roof[-1] -= slant_height
    points = np.stack([np.c_[x, y, z] for y, z in [(-side, floor), (side, floor), (side, roof), (-side, roof)]], axis=1)
    index = np.arange(4 * len(x)).reshape(-1, 4)
    following = np.roll(index, -1, axis=1)
    walls = np.stack([index[:-1], following[:-1], following[1:], index[1:]], axis=-1).reshape(-1, 4)
    quads = np.concatenate([index[:1, ::-1], walls, index[-1:]])
    return Surface.from_simplices(points.reshape(-1, 3), quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))
