"""A surface as simplices: triangles in 3D, segments in 2D."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

Site = Literal["cell", "point"]
CHUNK = 1 << 18


def vector_areas(corners: np.ndarray) -> np.ndarray:
    """Normal times area of simplices [T, dim, dim] -> [T, dim]. Counter-clockwise winding points outward."""
    edge = corners[:, 1] - corners[:, 0]
    if corners.shape[-1] == 2:
        return np.stack([edge[:, 1], -edge[:, 0]], axis=1)
    return 0.5 * np.cross(edge, corners[:, 2] - corners[:, 0])


def lengths(vectors: np.ndarray) -> np.ndarray:
    """[..., dim] -> [...]"""
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def unit(vectors: np.ndarray) -> np.ndarray:
    """[..., dim] scaled to length 1; a zero vector stays zero."""
    return vectors / np.maximum(lengths(vectors), np.finfo(vectors.dtype).tiny)[..., None]


def sum_by(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Sums the rows of values [T, C] that share a group [T] -> [count, C]."""
    return np.stack([np.bincount(groups, column, count) for column in values.T], axis=1)


class Samples(NamedTuple):
    positions: np.ndarray  # [S, dim]
    normals: np.ndarray  # [S, dim]
    simplices: np.ndarray  # [S]: the simplex that each lies on
    barycentric: np.ndarray  # [S, dim]


class Sites(NamedTuple):
    """The places where a field has its values: the faces, or the points."""

    positions: np.ndarray  # [n, dim]
    vector_areas: np.ndarray  # [n, dim]
    areas: np.ndarray  # [n]


@dataclass(frozen=True, eq=False)
class Surface:
    points: np.ndarray
    """[P, dim], float64."""
    simplices: np.ndarray
    """[T, dim]: indices of points."""
    faces: np.ndarray
    """[T], ascending: the face of the user's mesh that each simplex is part of. Every face has at least one."""
    splats: bool = False
    """Whether the faces are small patches that stand in for the points of a bare cloud."""
    lines: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int32))
    """[L, 2]: in 3D, segments such as ropes, which have no area and no normal."""

    @classmethod
    def from_simplices(cls, points: np.ndarray, simplices: np.ndarray) -> Self:
        return cls(np.asarray(points, np.float64), np.asarray(simplices), np.arange(len(simplices)))

    @classmethod
    def from_polygons(cls, points: np.ndarray, sizes: np.ndarray, vertices: np.ndarray) -> Self:
        """Fans each polygon (3D) or splits each polyline (2D). `vertices` lists them in turn, `sizes` [F] each."""
        dim = points.shape[1]
        pieces = sizes - (dim - 1)
        faces = np.repeat(np.arange(len(sizes), dtype=np.int32), pieces)
        vertices = vertices.astype(np.int32)
        at = np.arange(len(faces)) + (dim - 1) * faces
        first = at if dim == 2 else (np.cumsum(sizes) - sizes)[faces]
        simplices = np.stack([vertices[first], *(vertices[at + step] for step in range(1, dim))], axis=1)
        return cls(np.asarray(points, np.float64), simplices, faces)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        first_point = np.cumsum([0, *(len(part.points) for part in parts)])
        first_face = np.cumsum([0, *(part.face_count for part in parts)])
        return cls(
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.simplices + first for part, first in zip(parts, first_point)]),
            np.concatenate([part.faces + first for part, first in zip(parts, first_face)]),
            any(part.splats for part in parts),
            np.concatenate([part.lines + first for part, first in zip(parts, first_point)]),
        )

    @property
    def dim(self) -> int:
        return self.points.shape[1]

    @property
    def face_count(self) -> int:
        return int(self.faces[-1]) + 1

    def chunks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Runs of simplices with their corners [t, dim, dim], so that a huge mesh is never unpacked whole."""
        for start in range(0, len(self.simplices), CHUNK):
            run = slice(start, start + CHUNK)
            yield run, self.points.take(self.simplices[run], axis=0)

    @cached_property
    def areas(self) -> np.ndarray:
        """[T]"""
        return np.concatenate([lengths(vector_areas(corners)) for _, corners in self.chunks()])

    @cached_property
    def area(self) -> float:
        return float(self.areas.sum())

    @cached_property
    def used_points(self) -> np.ndarray:
        """[P]: whether any simplex or line touches the point. Some files carry stray ones."""
        used = np.zeros(len(self.points), bool)
        used[self.simplices] = used[self.lines] = True
        return used

    @cached_property
    def bounds(self) -> np.ndarray:
        """[2, dim]: the lowest and the highest corner."""
        if self.splats:  # the patches reach beyond the points that they stand for
            columns = self.sites("cell").positions.T
        else:
            columns = np.ascontiguousarray(self.points[self.used_points].T)
        return np.stack([columns.min(axis=1), columns.max(axis=1)])

    @property
    def size(self) -> float:
        """The longest side of the bounding box."""
        return float(np.ptp(self.bounds, axis=0).max())

    def spacing(self, count: int) -> float:
        """The distance between `count` points that are spread evenly over the surface."""
        return float((self.area / count) ** (1 / (self.dim - 1)))

    def with_points(self, points: np.ndarray) -> "Surface":
        return replace(self, points=points)

    def flipped(self, which: np.ndarray | bool = True) -> "Surface":
        """With the winding reversed on the simplices where `which` [T] holds."""
        simplices = np.where(np.reshape(which, (-1, 1)), self.simplices[:, ::-1], self.simplices)
        return replace(self, simplices=simplices)

    def without_lines(self) -> "Surface":
        return replace(self, lines=self.lines[:0]) if len(self.lines) else self

    def sample(self, count: int, rng: np.random.Generator) -> Samples:
        """Points spread evenly by area, whatever the tessellation."""
        cumulative = np.cumsum(self.areas)
        picks = (np.arange(count) + rng.random(count)) * (cumulative[-1] / count)
        simplices = np.searchsorted(cumulative, picks, side="right").clip(max=len(cumulative) - 1)
        # An additive recurrence keeps the run of samples that lands in one large simplex from clumping.
        steps = [0.6180339887498949] if self.dim == 2 else [0.7548776662466927, 0.5698402909980532]
        inner = (np.arange(count)[:, None] * steps + rng.random(self.dim - 1)) % 1
        inner = np.where(inner.sum(axis=1, keepdims=True) > 1, 1 - inner, inner)
        barycentric = np.c_[1 - inner.sum(axis=1), inner]
        corners = self.points[self.simplices[simplices]]
        positions = np.einsum("sc,sci->si", barycentric, corners)
        return Samples(positions, unit(vector_areas(corners)), simplices, barycentric)

    def interpolate(self, values: np.ndarray, site: Site, samples: Samples) -> np.ndarray:
        """A field [n, C] at the samples -> [S, C]: constant on a face, or linear between points."""
        if site == "cell":
            return values[self.faces[samples.simplices]]
        return np.einsum("sc,scv->sv", samples.barycentric, values[self.simplices[samples.simplices]])

    def sites(self, site: Site) -> Sites:
        """Faces with their centroids, or points with an equal share of each simplex that they touch."""
        return self._faces if site == "cell" else self._points

    @cached_property
    def _points(self) -> Sites:
        dim = self.dim
        totals = np.zeros((len(self.points), dim + 1))
        for run, corners in self.chunks():
            shares = np.c_[vector_areas(corners), self.areas[run]] / dim
            for column, share in zip(totals.T, shares.T):
                np.add.at(column, self.simplices[run].ravel(), np.repeat(share, dim))
        return Sites(self.points, totals[:, :dim], totals[:, dim])

    @cached_property
    def _faces(self) -> Sites:
        dim = self.dim
        totals = np.zeros((self.face_count, 2 * dim + 1))
        for run, corners in self.chunks():
            weights = self.areas[run, None] + 1e-150  # a face without area still has a place
            faces = self.faces[run]
            rows = np.c_[corners.mean(axis=1) * weights, vector_areas(corners), weights]
            totals[faces[0] : faces[-1] + 1] += sum_by(faces - faces[0], rows, faces[-1] - faces[0] + 1)
        totals[:, :dim] /= totals[:, -1:]
        # A warped face's area is that of its vector area, as finite-volume solvers count it.
        return Sites(totals[:, :dim], totals[:, dim:-1], lengths(totals[:, dim:-1]))
