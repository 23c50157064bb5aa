"""Putting points in spatial order."""

import numpy as np


def spatial_order(points: np.ndarray) -> np.ndarray:
    """The permutation [P] that lays points [P, dim] along a Z-order curve, so that a run of them is a small patch."""
    dim, bits = points.shape[1], 16
    low = points.min(axis=0)
    cells = ((points - low) * ((2**bits - 1) / (np.ptp(points, axis=0).max() or 1))).astype(np.int64)
    spread = sum(((np.arange(256) >> bit) & 1) << (dim * bit) for bit in range(8))
    keys = np.zeros(len(points), np.int64)
    for axis, column in enumerate(cells.T):
        keys |= (np.take(spread, column & 255) | np.take(spread, column >> 8) << (8 * dim)) << axis
    return np.argsort(keys, kind="stable")
