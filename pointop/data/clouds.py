"""Between rows of a pool, in physical units, and the normalised tensors that a network sees and gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pointop.cloud import Cloud, Dims
from pointop.data.pool import Pool
from pointop.data.schema import Schema, Spread, Target
from pointop.interfaces import NeighborSearch
from pointop.physics import Physics
from pointop.recipe import Sampling
from pointop.shape_encoder import ShapeEncoder

SMALLEST_BOX_SPREAD = 0.02
"""Relative to the frame. A side that hardly moves in training must not be magnified into a large input."""
SMALLEST_SLOPE_SPREAD = 0.1
ON_SURFACE = 1e-6
"""Relative to the frame. A node on the surface counts as inside, whichever way it was rounded."""


def _standardised(values: np.ndarray, spreads: Sequence[Spread], floor: float) -> np.ndarray:
    mean, std = np.array([[spread.mean, max(spread.std, floor)] for spread in spreads]).T
    return (values - mean) / std


@dataclass(frozen=True)
class CloudMaker:
    schema: Schema
    sampling: Sampling
    physics: Physics

    @property
    def seen_conditions(self) -> list[str]:
        """A condition that never varied tells the network nothing, and another value of it would only mislead."""
        spreads = self.schema.conditions
        return [name for name in spreads if spreads[name].std > 0 and name not in self.physics.scale_only]

    def dims(self, shape_encoder: ShapeEncoder | None) -> Dims:
        dim = self.schema.dim
        blank = Pool(np.zeros((2, dim)), np.zeros(len(self.schema.slopes)), None, None)
        features = self._features(blank, np.zeros((1, 2 * dim + 1), np.float32), 1).shape[1]
        conditions = len(self.seen_conditions) + len(self._descriptors(blank))
        outputs = sum(target.components for target in self.schema.targets)
        tokens = (shape_encoder.token_count, shape_encoder.token_width) if shape_encoder else (0, 0)
        return Dims(dim, features, conditions, outputs, 0, *tokens)

    def cloud(
        self,
        pool: Pool,
        surface: np.ndarray | None,
        volume: np.ndarray | None,
        shape_points: np.ndarray,
        conditions: Mapping[str, float],
        search: NeighborSearch,
    ) -> Cloud:
        """One cloud, B = 1, from rows of the surface pool and of the volume pool."""
        head = 2 * pool.dim + 1
        rows = np.concatenate([part[:, :head] for part in (surface, volume) if part is not None])
        surface_count = 0 if surface is None else len(surface)
        weights = np.full(len(rows), 1 / max(1, len(rows) - surface_count), np.float32)
        if surface is not None:
            weights[:surface_count] = pool.numbers(surface) / pool.numbers(surface).sum()
        frame = self.schema.frame
        arrays = (
            frame.normalise(pool.positions(rows)),
            self._features(pool, rows, surface_count),
            np.r_[self.conditions(conditions), self._descriptors(pool)],
            weights,
            frame.normalise(shape_points),
        )
        positions, features, given, shares, geometry = (torch.from_numpy(array)[None] for array in arrays)
        return Cloud(positions, features, given, shares, surface_count, geometry, search)

    def conditions(self, conditions: Mapping[str, float]) -> np.ndarray:
        """[C], standardised."""
        return np.array([self._condition(name, conditions[name]) for name in self.seen_conditions], np.float32)

    def _condition(self, name: str, value: float) -> float:
        spread = self.schema.conditions[name]
        if name in self.physics.scaling_conditions:
            value = min(max(value, spread.low), spread.high)  # beyond its range the scaling alone carries it
        return (value - spread.mean) / spread.std

    def _descriptors(self, pool: Pool) -> np.ndarray:
        """Numbers of the whole shape, which join the conditions."""
        schema, wanted = self.schema, self.sampling.features
        groups = [np.empty(0)]
        if "box" in wanted:
            groups.append(_standardised(pool.bounds.ravel(), schema.bounds, SMALLEST_BOX_SPREAD * schema.frame.scale))
        if "slopes" in wanted and schema.has_surface:
            groups.append(_standardised(pool.slopes, schema.slopes, SMALLEST_SLOPE_SPREAD))
        return np.concatenate(groups, dtype=np.float32)

    def _features(self, pool: Pool, rows: np.ndarray, surface_count: int) -> np.ndarray:
        schema, wanted = self.schema, self.sampling.features
        columns: list[np.ndarray] = [np.empty((len(rows), 0))]
        if "normals" in wanted and schema.has_surface:
            columns.append(pool.directions(rows))
        if schema.has_surface and schema.has_volume:
            in_volume = np.arange(len(rows))[:, None] >= surface_count
            distance = pool.numbers(rows)[:, None] * in_volume / schema.frame.scale
            columns += [distance, in_volume] * ("distance" in wanted)
            columns += [distance < ON_SURFACE] * ("occupancy" in wanted)
            if "shortest-vector" in wanted:
                columns.append(-distance * pool.directions(rows))
        if "box" in wanted:
            sides = np.maximum(np.ptp(pool.bounds, axis=0), SMALLEST_BOX_SPREAD * schema.frame.scale)
            # Far from the body the place in its box would grow without bound.
            columns.append(np.arcsinh(2 * rows[:, : pool.dim] / sides - 1))
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def scaled(self, target: Target, values: np.ndarray, conditions: Mapping[str, float]) -> np.ndarray:
        """Physical values [n, C] on the scale that losses see: a root mean square of 1 over training."""
        return (values - self.physics.offset(target.name)) / (self.physics.factor(target.name, conditions) * target.rms)

    def physical(self, target: Target, scaled: np.ndarray, conditions: Mapping[str, float]) -> np.ndarray:
        return scaled * (self.physics.factor(target.name, conditions) * target.rms) + self.physics.offset(target.name)

    def output_map(self) -> tuple[Tensor, Tensor]:
        """The gain and the shift, each [O], from the network's standardised output to that scale."""
        targets = self.schema.targets
        gain = [target.std / target.rms for target in targets for _ in target.mean]
        return torch.tensor(gain), torch.tensor([mean / target.rms for target in targets for mean in target.mean])
