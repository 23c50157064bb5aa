"""Volume points for a bare surface, spread as those of the training cases were."""

from collections.abc import Iterable

import numpy as np

from pointop.data.pool import Pool
from pointop.errors import PointopError
from pointop.geometry.queries import signed_distance
from pointop.geometry.surface import Surface
from pointop.geometry.symmetry import fold, whole
from pointop.settings import Settings

BINS = 24
CANDIDATES_PER_POINT = 4


class VolumeSampler(Settings):
    quantiles: list[list[float]]
    """[dim + 1, BINS + 1]: of each coordinate, then of the signed distance. No training point is kept."""

    @classmethod
    def of(cls, pools: Iterable[Pool]) -> "VolumeSampler":
        tables = []
        for pool in pools:
            assert pool.volume is not None
            rows = pool.volume[:: 1 + len(pool.volume) // 1024]
            tables.append(np.c_[pool.positions(rows), pool.numbers(rows)])
        return cls(quantiles=np.quantile(np.concatenate(tables), np.linspace(0, 1, BINS + 1), axis=0).T.tolist())

    def share_outside(self, points: np.ndarray, symmetry: int | None) -> float:
        """The share of points [V, dim] that lie well outside the box of the training cases' volume points."""
        low, high = np.array(self.quantiles)[:-1, [0, -1]].T
        folded, margin = fold(points, symmetry), 0.1 * (high - low)
        return float(((folded < low - margin) | (folded > high + margin)).any(axis=1).mean())

    def sample(self, surface: Surface, count: int, symmetry: int | None) -> np.ndarray:
        """Up to `count` points [count, dim], on the positive side of a symmetric body."""
        rng, quantiles = np.random.default_rng(0), np.array(self.quantiles)
        half = CANDIDATES_PER_POINT * count // 2
        drawn = np.stack([np.interp(rng.random(half), np.linspace(0, 1, BINS + 1), row) for row in quantiles], axis=1)
        # Half of the candidates stand off the surface, where a solver's points crowd.
        feet = surface.sample(half, rng)
        candidates = fold(np.r_[drawn[:, :-1], feet.positions + drawn[:, -1:] * feet.normals], symmetry)
        table = np.c_[candidates, signed_distance(whole(surface, symmetry), candidates)[0]]
        table = table[((table >= quantiles[:, 0]) & (table <= quantiles[:, -1])).all(axis=1)]
        if not len(table):
            raise PointopError("The body leaves no room for volume points where the training cases had theirs.")
        weights = np.ones(len(table))
        for _ in range(8):  # iterative proportional fitting to the stored marginals
            for column, edges in zip(table.T, quantiles):
                bins = np.searchsorted(edges[1:-1], column)
                weights /= np.bincount(bins, weights)[bins]
        chosen = rng.choice(len(table), min(count, len(table)), replace=False, p=weights / weights.sum())
        return table[np.sort(chosen), :-1]
