"""The layout of the PCNO paper's data sets: three arrays for each sample."""

from pathlib import Path

import numpy as np

from pointop import PointopError, Surface
from pointop_datasets.benchmark import read_array


def sample_files(folder: Path, number: int) -> list[Path]:
    """Nodes, elements and features. The publisher spells the second in two ways."""
    nodes, short, long, features = (folder / f"{n}_{number:05}.npy" for n in ("nodes", "elems", "elements", "features"))
    return [nodes, long if long.exists() and not short.exists() else short, features]


def read_sample(files: list[Path], columns: int) -> tuple[Surface, np.ndarray]:
    """The mesh, and the features [P, columns]. An element is `2, a, b, c` or, for a line, `1, -1, a, b`."""
    nodes = read_array(files[0], None, 3).astype(float)
    if not np.isfinite(nodes).all():
        raise PointopError("it has coordinates that are NaN or infinite")
    elements, features = read_array(files[1], None, 4), read_array(files[2], len(nodes), columns)
    kinds = elements[:, 0]
    triangles, lines = elements[kinds == 2, 1:], elements[kinds == 1, 2:]
    if len(triangles) + len(lines) < len(elements) or not len(triangles):
        raise PointopError(f"{files[1]}: each row must start with 2 for a triangle or 1 for a line, and some with 2")
    corners = np.r_[triangles.ravel(), lines.ravel()]
    if not ((corners >= 0) & (corners < len(nodes)) & (corners % 1 == 0)).all():
        span = f"{corners.min():g} to {corners.max():g}"
        raise PointopError(f"{files[1]}: it refers to the nodes {span}, and there are {len(nodes)}, counted from 0")
    surface = Surface(nodes, triangles.astype(np.int32), np.arange(len(triangles)), lines=lines.astype(np.int32))
    return surface, features
