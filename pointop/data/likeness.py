"""Recognising a test case's shape on another mesh, such as the STL that it was meshed from."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree

from pointop.data.split import Splits
from pointop.data.store import StoredCase

SAME_BODY = 0.004
"""How far, relative to a body's size, its landmarks may move between its CAD surface and a coarse solver's."""


def leaked_shapes(shapes: Mapping[str, Sequence[float]], splits: Splits) -> dict[str, StoredCase]:
    """Of shapes, given as their landmarks by `shape_id`, those that are a test case's, each with that case."""
    seen = {case.summary.shape_id: case.summary.landmarks for case in splits["train"] + splits["val"]}
    # A test shape that is also a training shape is no secret to begin with.
    secret = [case for case in splits["test"] if case.summary.shape_id not in seen and case.summary.landmarks]
    if not shapes or not secret:
        return {}
    same_mesh = {case.summary.shape_id: case for case in secret if case.summary.shape_id in shapes}
    if not (ids := [key for key, landmarks in shapes.items() if landmarks]):
        return same_mesh
    tested = [case.summary.landmarks for case in secret]
    # Where designs differ in a small detail, a shape must be much more like the test case than any other design is.
    reach = np.minimum(
        SAME_BODY * np.array([case.summary.size for case in secret]),
        KDTree(list(seen.values())).query(tested, p=np.inf)[0] / 2,
    )
    alike = KDTree([shapes[key] for key in ids]).query_ball_point(tested, reach, p=np.inf)
    found = {ids[index]: case for case, own, radius in zip(secret, alike, reach) for index in own if radius}
    return found | same_mesh
