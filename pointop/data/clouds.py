"""Between rows of a pool, in physical units, and the normalised tensors that a network sees and gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from pointop.cloud import Cloud, Dims
from pointop.data.pool import Pool
from pointop.data.schema import Schema, Spread, Target
from pointop.graph import SharedGraphs
from pointop.interfaces import NeighborSearch
from pointop.physics import Physics
from pointop.recipe import Frames, Recipe, Sampling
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
    frames: Frames | None
    graphs: SharedGraphs = field(default_factory=SharedGraphs, compare=False, repr=False)

    @classmethod
    def of(cls, schema: Schema, recipe: Recipe) -> "CloudMaker":
        return cls(schema, recipe.sampling, recipe.physics, recipe.frames)

    @property
    def seen_conditions(self) -> list[str]:
        """A condition that never varied tells the network nothing, and another value of it would only mislead."""
        spreads = self.schema.conditions
        return [name for name in spreads if spreads[name].std > 0 and name not in self.physics.scale_only]

    def dims(self, shape_encoder: ShapeEncoder | None) -> Dims:
        features, conditions = map(len, self.channel_names())
        outputs = sum(target.components for target in self.schema.targets)
        tokens = (shape_encoder.token_count, shape_encoder.token_width) if shape_encoder else (0, 0)
        return Dims(self.schema.dim, features, conditions, outputs, 0, *tokens)

    def channel_names(self) -> tuple[list[str], list[str]]:
        """Of a cloud's features, and of its conditions."""
        dim, targets = self.schema.dim, self.schema.targets
        blank = Pool(np.zeros((2, dim)), np.zeros(len(self.schema.slopes)), None, None)
        local, whole = self._features(blank, np.zeros((1, 2 * dim + 1), np.float32), 1), self._descriptors(blank)
        features, descriptors = (
            [f"{name} {index}" for name, values in groups.items() for index in range(values.shape[-1])]
            for groups in (local, whole)
        )
        ages = range(self.frames.past if self.frames else 0, 0, -1)
        past = [f"{t.name} {index}, {age} back" for age in ages for t in targets for index in range(t.components)]
        return features + past, [f"condition {name}" for name in self.seen_conditions] + descriptors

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
            areas = pool.numbers(surface)
            weights[:surface_count] = areas / areas.sum() if areas.any() else 1 / surface_count
        frame, features = self.schema.frame, [rows[:, :0], *self._features(pool, rows, surface_count).values()]
        if self.frames and volume is not None:
            features.append(self._past(pool.values(volume), conditions))
        arrays = (
            frame.normalise(pool.positions(rows)),
            np.concatenate(features, axis=1, dtype=np.float32),
            np.concatenate([self.conditions(conditions), *self._descriptors(pool).values()], dtype=np.float32),
            weights,
            frame.normalise(shape_points),
        )
        positions, local, given, shares, geometry = (torch.from_numpy(array)[None] for array in arrays)
        cloud = Cloud(positions, local, given, shares, surface_count, geometry, search)
        if periods := {str(axis): length / frame.scale for axis, length in self.physics.periods.items()}:
            cloud.periods = tuple(periods.get(axis, 0.0) for axis in "xyz"[: pool.dim])
        pairs = ((surface, pool.surface), (volume, pool.volume))
        if all(len(part) == len(every) for part, every in pairs if part is not None and every is not None):
            cloud.shared = self.graphs  # nothing was drawn at random, so the next case may have the same points
        return cloud

    def _past(self, values: np.ndarray, conditions: Mapping[str, float]) -> np.ndarray:
        """The past frames that lead some rows' values [n, C], standardised: [n, past O]. The latest comes last."""
        assert self.frames is not None
        columns = self.schema.columns()
        frames = values.reshape(len(values), -1, columns[-1][1].stop)[:, : self.frames.past].copy()
        for target, channels in columns:
            own = self.scaled(target, frames[..., channels], conditions) * target.rms
            frames[..., channels] = (own - np.array(target.mean, np.float32)) / target.std
            if self.frames.change:
                frames[:, :-1, channels] = np.diff(own, axis=1) / target.change
        return frames.reshape(len(values), -1)

    def conditions(self, conditions: Mapping[str, float]) -> np.ndarray:
        """[C], standardised."""
        return np.array([self._condition(name, conditions[name]) for name in self.seen_conditions], np.float32)

    def _condition(self, name: str, value: float) -> float:
        spread = self.schema.conditions[name]
        if name in self.physics.scaling_conditions:
            value = min(max(value, spread.low), spread.high)  # beyond its range the scaling alone carries it
        return (value - spread.mean) / spread.std

    def _descriptors(self, pool: Pool) -> dict[str, np.ndarray]:
        """Numbers of the whole shape, which join the conditions."""
        schema, wanted, groups = self.schema, self.sampling.features, {}
        if "box" in wanted:
            groups["box"] = _standardised(pool.bounds.ravel(), schema.bounds, SMALLEST_BOX_SPREAD * schema.frame.scale)
        if "slopes" in wanted and schema.has_surface:
            groups["slopes"] = _standardised(pool.slopes, schema.slopes, SMALLEST_SLOPE_SPREAD)
        return groups

    def _features(self, pool: Pool, rows: np.ndarray, surface_count: int) -> dict[str, np.ndarray]:
        """Each [n, C]."""
        schema, wanted, columns = self.schema, self.sampling.features, {}
        in_volume = np.arange(len(rows))[:, None] >= surface_count
        if "normals" in wanted and schema.has_surface:
            columns["normal"] = pool.directions(rows)
        if schema.has_surface and schema.has_volume:
            distance = pool.numbers(rows)[:, None] * in_volume / schema.frame.scale
            if "distance" in wanted:
                columns |= {"distance": distance, "in volume": in_volume}
            if "occupancy" in wanted:
                columns["occupancy"] = distance < ON_SURFACE
            if "shortest-vector" in wanted:
                columns["shortest vector"] = -distance * pool.directions(rows)
        if self.physics.lines:
            columns["on a line"] = (pool.numbers(rows)[:, None] == 0) & ~in_volume
        if "box" in wanted:
            sides = np.maximum(np.ptp(pool.bounds, axis=0), SMALLEST_BOX_SPREAD * schema.frame.scale)
            # Far from the body the place in its box would grow without bound.
            columns["place in box"] = np.arcsinh(2 * rows[:, : pool.dim] / sides - 1)
        return columns

    def scaled(self, target: Target, values: np.ndarray, conditions: Mapping[str, float]) -> np.ndarray:
        """Physical values [n, C] on the scale that losses see: a root mean square of 1 over training."""
        return (values - self.physics.offset(target.name)) / (self.physics.factor(target.name, conditions) * target.rms)

    def physical(self, target: Target, scaled: np.ndarray, conditions: Mapping[str, float]) -> np.ndarray:
        return scaled * (self.physics.factor(target.name, conditions) * target.rms) + self.physics.offset(target.name)


class OutputScale(nn.Module):
    """From a network's standardised output to the scale that losses see."""

    gain: Tensor  # [O]
    shift: Tensor  # [O]: the training mean
    change: Tensor  # [O]: a typical change between frames, standardised

    def __init__(self, maker: CloudMaker) -> None:
        super().__init__()
        self.adds_to_last_frame = bool(maker.frames and maker.frames.change)
        rows = [
            (target.std / target.rms, mean / target.rms, (target.change or 0) / target.std)
            for target in maker.schema.targets
            for mean in target.mean
        ]
        for name, column in zip(("gain", "shift", "change"), zip(*rows)):
            self.register_buffer(name, torch.tensor(column), persistent=False)

    def forward(self, output: Tensor, cloud: Cloud) -> Tensor:
        """[B, N, O] -> [B, N, O]"""
        if self.adds_to_last_frame:
            output = torch.addcmul(cloud.features[..., -len(self.change) :], output, self.change)
        return torch.addcmul(self.shift, output, self.gain)
