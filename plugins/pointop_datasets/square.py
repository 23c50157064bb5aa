"""Shapes in the unit square, and triangle meshes that follow their outlines."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import Delaunay, KDTree

from pointop import Surface
from pointop.geometry import is_inside
from pointop_datasets.generated import Samples

CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])
CLEARANCE = 0.7
"""Between an outline and any other node, in spacings. Above 1/2, Delaunay's triangles tend to follow the outline."""


def spaced(curve: np.ndarray, spacing: float) -> np.ndarray:
    """Points [n, 2] at equal steps of at most `spacing` along a polyline [m, 2], from its start and without its end."""
    along = np.r_[0, np.linalg.norm(np.diff(curve, axis=0), axis=1).cumsum()]
    steps = np.linspace(0, along[-1], int(np.ceil(along[-1] / spacing)), endpoint=False)
    return np.stack([np.interp(steps, along, column) for column in curve.T], axis=1)


def sides(corners: np.ndarray, spacing: float) -> np.ndarray:
    """As `spaced`, with every corner [m, 2] but the last kept."""
    return np.concatenate([spaced(np.array(side), spacing) for side in pairwise(corners)])


def loop(points: np.ndarray) -> Surface:
    """Closed, through the points [n, 2]. The shape lies to the left."""
    index = np.arange(len(points))
    return Surface.from_simplices(points, np.c_[index, np.roll(index, -1)])


@dataclass(frozen=True)
class SquareMesh:
    delaunay: Delaunay
    inside: np.ndarray
    """[T]: whether each triangle lies in the shape."""

    @classmethod
    def around(cls, shape: Surface, spacing: float, rng: np.random.Generator) -> "SquareMesh":
        """Every segment of the shape's outline is an edge, or several."""
        steps = np.arange(-2, 1.2 / spacing + 2)
        column, row = (each.ravel() for each in np.meshgrid(steps, steps))
        lattice = spacing * (np.c_[column + row % 2 / 2, row * 3**0.5 / 2] + rng.random(2))
        lattice = lattice[(np.abs(lattice - 0.5) < 0.5 - CLEARANCE * spacing).all(axis=1)]
        others = np.r_[sides(np.r_[CORNERS, CORNERS[:1]], spacing), lattice]
        gaps = KDTree(shape.points).query(others)[0]
        needed = (others[:, None] == CORNERS).all(axis=2).any(axis=1) & (gaps > 0)
        points, segments = np.r_[shape.points, others[needed | (gaps > CLEARANCE * spacing)]], shape.simplices
        while True:
            delaunay = Delaunay(points)
            edges = np.sort(delaunay.simplices[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2))
            crossed = segments[~np.isin(np.sort(segments) @ [1, len(points)], edges @ [1, len(points)])]
            if not len(crossed):
                return cls(delaunay, is_inside(shape, points[delaunay.simplices].mean(axis=1)))
            middles = len(points) + np.arange(len(crossed))
            whole = segments[~np.isin(segments[:, 0], crossed[:, 0])]  # one segment starts at each point
            segments = np.r_[whole, np.c_[crossed[:, 0], middles], np.c_[middles, crossed[:, 1]]]
            points = np.r_[points, points[crossed].mean(axis=1)]

    def part(self, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nodes [n] of the chosen triangles [T], and those triangles [t, 3] numbered by them."""
        nodes, corners = np.unique(self.delaunay.simplices[triangles], return_inverse=True)
        return nodes, corners.reshape(-1, 3)

    def samples(self, triangles: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> Samples:
        """Of a field [n] on the nodes of the chosen triangles [T]. It is zero on the others."""
        points, (nodes, _) = self.delaunay.points, self.part(triangles)
        everywhere, uniform = np.bincount(nodes, values, len(points)), rng.random(points.shape)
        between = LinearNDInterpolator(self.delaunay, everywhere)(uniform)
        between *= triangles[self.delaunay.find_simplex(uniform)]
        return {"mesh": np.c_[points[nodes], values], "uniform": np.c_[uniform, between]}
