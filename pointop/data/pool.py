"""The points that clouds are drawn from. Training and prediction build them the same way.

A pool lies in spatial order, so taking one point from each of N equal runs gives a cloud that covers the case evenly.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from pointop.data.bare import as_bare_points
from pointop.data.cache import Built, Entry, cache_root, cached, digest, in_parallel
from pointop.data.case import Case, Field, Location
from pointop.data.store import StoredCase
from pointop.geometry.descriptors import INCLINATIONS, OUTLINE_POINTS, inclinations, outline
from pointop.geometry.order import spatial_order
from pointop.geometry.queries import points_inside, signed_distance
from pointop.geometry.surface import Site, Surface, sum_by, unit
from pointop.geometry.symmetry import fold, fold_bounds, is_half, mirror, whole
from pointop.physics import Physics
from pointop.recipe import Sampling

FEWEST_CLOUDS = 4
SMALL_CLOUD = 256
"""Clouds of fewer points are no more in number, since each has a cost of its own."""
FEWEST_SHAPE_POINTS = 512
MAX_DEPTH = 256
"""A pool holds at most this many clouds."""

Count = int | Literal["all"]


@dataclass(frozen=True)
class Pool:
    """Rows of float32: position less `bounds[0]` [dim], direction [dim], one number, then the targets' values.

    On the surface the direction is the normal and the number an area, both zero on a line; in the volume they are the
    signed distance's gradient and the distance. A symmetric body is folded onto its positive side.
    """

    bounds: np.ndarray
    """[2, dim], float64."""
    slopes: np.ndarray
    """[13]: the surface's `inclinations`."""
    surface: np.ndarray | None
    volume: np.ndarray | None
    inside: np.ndarray | None = None
    """Positions alone, where points inside the shape stand for it."""
    origins: np.ndarray | None = None
    """For a trajectory, the volume point that each row of `volume` is."""

    @property
    def dim(self) -> int:
        return self.bounds.shape[1]

    def positions(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, : self.dim] + self.bounds[0]

    def directions(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, self.dim : 2 * self.dim]

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, 2 * self.dim]

    def values(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, 2 * self.dim + 1 :]

    def shape_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Exactly `count` points [count, dim] that stand for the shape."""
        rows = next(rows for rows in (self.inside, self.surface, self.volume) if rows is not None)
        return self.positions(rows[np.resize(draw(len(rows), count, rng), count)])

    def outline(self) -> np.ndarray:
        return outline(replace(self, inside=None).shape_points(OUTLINE_POINTS, np.random.default_rng(0)), self.bounds)

    def queried(self, sampling: Sampling, rate: float) -> list[tuple[np.ndarray | None, int]]:
        """For the surface and for the volume, the rows that a cloud draws from, and how many at that sampling rate."""
        surface = self.surface if sampling.surface_points else None
        return [
            (
                rows,
                0 if rows is None else max(1, round(rate * (len(rows) if count == "all" else min(count, len(rows))))),
            )
            for rows, count in ((surface, sampling.surface_points), (self.volume, sampling.volume_points))
        ]

    def with_frames(self, frames: np.ndarray) -> "Pool":
        """With a trajectory's frames [T, V, C] as the values, one after the other."""
        assert self.volume is not None and self.origins is not None
        values = (frame.take(self.origins, axis=0) for frame in frames)
        return replace(self, volume=np.concatenate([self.volume[:, : 2 * self.dim + 1], *values], axis=1))


def clouds_to_predict(count: Count, sampling: Sampling) -> int:
    """How many clouds of `count` points a surface is predicted on."""
    return 1 if count == "all" else max(FEWEST_CLOUDS, sampling.predicted_points // max(count, SMALL_CLOUD))


def _runs(size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    count = min(count, size)
    edges = np.arange(count + 1) * size // count
    return edges[:-1], np.diff(edges)


def draw(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """The rows of one cloud: `count` of them, or all of a smaller pool."""
    starts, sizes = _runs(size, count)
    return starts + (rng.random(len(starts)) * sizes).astype(np.int64)


def cover(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """The rows [clouds, N] of the fewest such clouds that take in every row."""
    starts, sizes = _runs(size, count)
    turns = rng.random((sizes.max(), len(starts))).argsort(axis=0)
    return starts + turns % sizes


def build_pool(
    case: Case,
    targets: Sequence[Field],
    sampling: Sampling,
    physics: Physics,
    site: Site,
    with_volume: bool,
    for_training: bool,
) -> Pool:
    """`site` says which of the mesh's own places to take, where `sampling` asks for those."""
    rng, symmetry = np.random.default_rng(0), physics.symmetry_axis
    points = case.surface.bounds if case.surface else case.volume
    assert points is not None
    bounds = fold_bounds(np.stack([points.min(axis=0), points.max(axis=0)]), symmetry)
    surface = volume = inside = None
    if case.surface:
        on_surface = [field for field in targets if field.location != "volume"]
        if sampling.surface_points == "all" or (sampling.mode == "mesh" and sampling.surface_points):
            columns = _mesh_columns(case.surface, on_surface, site)
            side = _one_side(columns[0], symmetry)
            columns = [column[side] for column in columns]
        else:
            # Training draws on all the detail that a fine mesh has. Prediction costs the same for any mesh.
            count = sampling.surface_points or max(sampling.shape_points, FEWEST_SHAPE_POINTS)
            detail = min(case.surface.face_count // count, MAX_DEPTH) if for_training else 0
            depth = max(clouds_to_predict(count, sampling), detail) if sampling.surface_points else FEWEST_CLOUDS
            samples = case.surface.sample(depth * count, rng)
            values = [case.surface.interpolate(f.values, f.location, samples) for f in on_surface]  # type: ignore[arg-type]
            columns = [samples.positions, samples.normals, np.ones((len(samples.positions), 1)), *values]
        surface = _rows(columns, bounds, symmetry)
        if sampling.shape_from == "inside":
            within = points_inside(whole(case.surface, symmetry), FEWEST_CLOUDS * sampling.shape_points, rng)
            inside = _rows([within], bounds, symmetry)
    if with_volume and case.volume is not None:
        if sampling.volume_points == "all":
            taken = np.flatnonzero(_one_side(case.volume, symmetry))
        else:
            taken = np.sort(rng.permutation(len(case.volume))[: MAX_DEPTH * sampling.volume_points])
        positions = case.volume[taken]
        distance, direction = np.zeros(len(taken)), np.zeros_like(positions)
        if case.surface:
            distance, direction = signed_distance(whole(case.surface, symmetry), positions)
        values = [field.values[taken] for field in targets if field.location == "volume"]
        volume = _rows([positions, direction, distance[:, None], *values], bounds, symmetry)
    flow = physics.flow_axis[: bounds.shape[1]]
    slopes = inclinations(case.surface, flow) if case.surface else np.zeros(INCLINATIONS)
    return Pool(bounds, slopes, surface, volume, inside)


def trajectory_pool(points: np.ndarray) -> Pool:
    """Of all the points [V, dim], as yet without values."""
    bounds, order = np.stack([points.min(axis=0), points.max(axis=0)]), spatial_order(points)
    rows = np.pad((points - bounds[0]).astype(np.float32)[order], [(0, 0), (0, points.shape[1] + 1)])
    return Pool(bounds, np.zeros(INCLINATIONS), None, rows, origins=order)


def _one_side(positions: np.ndarray, symmetry: int | None) -> np.ndarray:
    """Which of a mesh's own places [n, dim] to take. A whole body, folded, would be twice as dense as a half."""
    if symmetry is None or is_half(np.stack([positions.min(axis=0), positions.max(axis=0)]), symmetry):
        return np.ones(len(positions), bool)
    return positions[:, symmetry] >= 0


def _mesh_columns(surface: Surface, fields: Sequence[Field], site: Site) -> list[np.ndarray]:
    sites = surface.sites(site)
    values = [field.values if field.location == site else _moved(surface, field.values, site) for field in fields]
    real = sites.areas > 0
    if site == "point":
        real[surface.lines] = True
    return [column[real] for column in (sites.positions, unit(sites.vector_areas), sites.areas[:, None], *values)]


def _moved(surface: Surface, values: np.ndarray, to: Site) -> np.ndarray:
    """Point values as area-weighted means over faces, or face values as such means around points."""
    points, faces = surface.simplices.ravel(), np.repeat(surface.faces, surface.dim)
    source, target, count = (
        (points, faces, surface.face_count) if to == "cell" else (faces, points, len(surface.points))
    )
    weights = np.repeat(surface.areas, surface.dim)[:, None]
    totals = sum_by(target, np.c_[values[source] * weights, weights], count)
    return totals[:, :-1] / np.maximum(totals[:, -1:], 1e-300)


def _rows(columns: list[np.ndarray], bounds: np.ndarray, symmetry: int | None) -> np.ndarray:
    positions, *rest = columns
    if symmetry is not None:
        beyond = positions[:, symmetry] < 0
        rest = [mirror(column, symmetry, beyond) if column.shape[1] > 1 else column for column in rest]
    positions = fold(positions, symmetry) - bounds[0]
    return np.concatenate([positions, *rest], axis=1, dtype=np.float32)[spatial_order(positions)]


@dataclass(frozen=True)
class StoredPool:
    entry: Entry

    def open(self) -> Pool:
        arrays = (self.entry.array(name) if name in self.entry.layouts else None for name in _ARRAYS)
        return Pool(np.array(self.entry.facts["bounds"]), np.array(self.entry.facts["slopes"]), *arrays)


_ARRAYS = ("surface", "volume", "inside", "origins")


def site_of(locations: Iterable[Location]) -> Site:
    """Where the first surface field lives."""
    return next((location for location in locations if location != "volume"), "cell")


def prepare_pools(
    cases: Sequence[StoredCase], keys: Sequence[str], sampling: Sampling, physics: Physics, bare: bool = False
) -> list[StoredPool]:
    """A cached pool for each case, with the fields `keys`. With `bare`, of the case as a bare point cloud."""
    prepare = partial(_prepare, root=cache_root(), keys=list(keys), sampling=sampling, physics=physics, bare=bare)
    return in_parallel(prepare, cases, "Sampling cases")


def _prepare(
    stored: StoredCase, root: Path, keys: list[str], sampling: Sampling, physics: Physics, bare: bool
) -> StoredPool:
    def build() -> Built:
        case = stored.open()
        fields = [case.fields[key] for key in keys]
        if bare:
            case, fields = as_bare_points(
                case, fields, physics, np.random.default_rng(int(stored.summary.shape_id, 16))
            )
        with_volume = case.surface is None or any(field.location == "volume" for field in fields)
        site = site_of(field.location for field in fields)
        if stored.source.trajectory and case.volume is not None:
            pool = trajectory_pool(case.volume)
        else:
            pool = build_pool(case, fields, sampling, physics, site, with_volume, for_training=True)
        arrays = {name: array for name in _ARRAYS if (array := getattr(pool, name)) is not None}
        return arrays, {"bounds": pool.bounds.tolist(), "slopes": pool.slopes.tolist()}

    assert stored.entry is not None
    if stored.source.trajectory:  # those on one grid share their pool
        return StoredPool(cached(root, digest("grid", stored.summary.shape_id, stored.entry.layouts["volume"]), build))
    for_shape = sampling.shape_from == "inside" or not sampling.surface_points
    counts = {"surface_points", "volume_points", "predicted_points", *["shape_points"] * for_shape}
    settings = sampling.model_dump(include={"mode", "shape_from", *counts})
    return StoredPool(
        cached(root, digest("pool", stored.entry.key, keys, settings, bare, physics.symmetry, physics.flow), build)
    )
