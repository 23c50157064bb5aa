"""A model of trajectories: from past frames to the next, and on from there."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pointop.data import well
from pointop.data.pool import Pool, trajectory_pool
from pointop.data.schema import field_names
from pointop.data.trajectory import same_periods
from pointop.errors import PointopError, UsageError, listing
from pointop.forces import COEFFICIENTS
from pointop.inference.fields import run_network
from pointop.inference.guard import flag_conditions
from pointop.inference.outputs import STAMP, require_replaceable
from pointop.inference.placement import Placement
from pointop.inference.surrogate import Surrogate, SurrogateConfig, TrainedModel
from pointop.model import Network
from pointop.physics import Physics
from pointop.progress import track
from pointop.shape_encoder import ShapeEncoder

MAX_VALUES = 1 << 32
"""In all the frames of one roll-out."""


@dataclass(frozen=True)
class Forecast:
    """What `predict` gives for a trajectory."""

    fields: dict[str, np.ndarray]
    """By target: [steps, *grid] or [steps, *grid, C], in physical units."""
    times: np.ndarray
    """[steps]"""
    conditions: dict[str, float]
    warnings: list[str]
    given: dict[str, np.ndarray] = field(repr=False)
    """The last frame that the model was given."""
    source: well.WellTrajectory = field(repr=False)
    physics: Physics = field(repr=False)
    suffix = well.SUFFIXES[0]

    def as_dict(self) -> dict[str, Any]:
        facts = {"times": self.times.tolist(), "conditions": self.conditions, "warnings": self.warnings}
        return dict.fromkeys(COEFFICIENTS) | facts

    def save(self, path: str | PathLike[str], stamp: str = STAMP) -> list[Path]:
        """Writes the frames in The Well's layout. It replaces an earlier prediction and no other file."""
        if (path := Path(path)).suffix not in well.SUFFIXES:
            raise UsageError(f"{path}: frames are written as {' or '.join(well.SUFFIXES)}.")
        require_replaceable(path)
        well.write_well(self.source, self.times, self.fields, path, stamp)
        return [path]

    def draw(self, path: str | PathLike[str], title: str = "") -> None:
        """Writes a PNG of the last given frame and up to three predicted ones, under the same rule as `save`."""
        from pointop.inference.pictures import draw_frames

        require_replaceable(Path(path))
        points, frames = self.source.points(), {"the last given frame": self.given}
        for step in np.unique(np.linspace(0, len(self.times) - 1, 3).astype(int)):
            frames[f"step {step + 1}, t = {self.times[step]:.4g}"] = {k: v[step] for k, v in self.fields.items()}
        flat = {key: {k: v.reshape(len(points), -1) for k, v in frame.items()} for key, frame in frames.items()}
        draw_frames(points, flat, self.physics, title, Path(path))


class Forecaster(TrainedModel):
    """What `pointop.load` gives for a model that trained on trajectories."""

    @property
    def past(self) -> int:
        """How many frames it reads."""
        assert self.maker.frames is not None
        return self.maker.frames.past

    @property
    def names(self) -> list[str]:
        return field_names(target.key for target in self.schema.targets)

    def advance(self, pool: Pool, frames: np.ndarray, conditions: Mapping[str, float], rate: float = 1.0) -> np.ndarray:
        """The frame [V, O] that follows the frames [past, V, O] on a trajectory's pool."""
        precision = self.config.recipe.training.precision
        _, output = run_network(pool.with_frames(frames), conditions, self.network, None, self.maker, precision, rate)
        assert output is not None
        following = np.empty_like(frames[0])
        for target, channels in self.schema.columns():
            following[pool.origins, channels] = self.maker.physical(target, output[:, channels], conditions)
        return following

    def predict(
        self,
        path: str | PathLike[str],
        conditions: Mapping[str, float] | None = None,
        /,
        *,
        steps: int = 1,
        trajectory: int | None = None,
        frame: int | None = None,
        **named_conditions: float,
    ) -> Forecast:
        """`steps` frames on from the file's `frame`, or from its last. Conditions that are not given are the file's."""
        source = _chosen(Path(path), trajectory)
        own = {name: value for name, value in source.conditions.items() if name in self.schema.conditions}
        given = self.checked_conditions({**own, **(conditions or {}), **named_conditions})
        last = self._last_frame(source, frame)
        values = math.prod(source.grid) * self.network.dims.outputs
        if not 1 <= steps <= MAX_VALUES // values:
            raise UsageError(f"--steps must be from 1 to {MAX_VALUES // values:,} on this grid, not {steps}.")
        frames = np.empty((self.past + steps, math.prod(source.grid), self.network.dims.outputs), np.float32)
        points = source.points()
        try:
            warnings = [*self._flags(source, points), *flag_conditions(given, self.schema)]
        except PointopError as error:
            raise PointopError(f"{path}: {error}") from None
        frames[: self.past], pool = source.read(self.names, last + 1 - self.past, last + 1), trajectory_pool(points)
        for step in track(range(steps), "Rolling out", steps):
            frames[self.past + step] = self.advance(pool, frames[step : step + self.past], given)
            if not np.isfinite(frames[self.past + step]).all():
                raise PointopError(f"{path}: the roll-out diverges at step {step + 1}. Ask for fewer --steps.")
        fields = {
            name: frames[self.past - 1 :, :, channels].reshape(-1, *source.grid, *source.members[name][1])
            for name, (_, channels) in zip(self.names, self.schema.columns())
        }
        assert self.schema.time_step is not None
        times = source.times[last] + (source.time_step or self.schema.time_step.mean) * np.arange(1, steps + 1)
        predicted, start = ({name: each[part] for name, each in fields.items()} for part in (slice(1, None), 0))
        return Forecast(predicted, times, given, warnings, start, source, self.physics)

    def _last_frame(self, source: well.WellTrajectory, frame: int | None) -> int:
        count = len(source.times)
        if count < self.past:
            raise PointopError(f"{source.path}: it has {count} frames, and the model reads {self.past}.")
        if frame is not None and not self.past - 1 <= frame < count:
            raise UsageError(
                f"--frame, the last one that the model reads, must be from {self.past - 1} to {count - 1}."
            )
        return count - 1 if frame is None else frame

    def _flags(self, source: well.WellTrajectory, points: np.ndarray) -> list[str]:
        """Warnings. It raises for a trajectory that the model cannot take."""
        schema = self.schema
        if points.shape[1] != schema.dim:
            raise PointopError(f"it is {points.shape[1]}D, and the model is {schema.dim}D")
        for name, target in zip(self.names, schema.targets):
            if name not in source.members or math.prod(source.members[name][1]) != target.components:
                needed = f"the field '{name}' with {target.components} components"
                raise PointopError(f"the model needs {needed}, and it has {listing(source.members)}")
        if source.periods and self.physics.periods and not same_periods(source.periods, self.physics.periods):
            raise PointopError(f"its periods are {dict(source.periods)}, and the model's {self.physics.periods}")
        warnings = self.guard.check(points, True, Placement.parse(schema.dim, 1.0, None, None))
        if bool(source.periods) != bool(self.physics.periods):
            warnings.append(f"Its domain is {'' if source.periods else 'not '}periodic, unlike the model's.")
        for what, value, usual in (
            ("time step", source.time_step, schema.time_step),
            ("point count", len(points), schema.points),
        ):
            if value and usual and not 0.99 * usual.low <= value <= 1.01 * usual.high:
                warnings.append(f"Its {what}, {value:g}, is outside the training range ({usual.span}).")
        return warnings


def trained_model(
    config: SurrogateConfig, shape_encoder: ShapeEncoder | None, network: Network | None = None
) -> Surrogate | Forecaster:
    """Of the kind that the config describes."""
    return (Forecaster if config.recipe.frames else Surrogate)(config, shape_encoder, network)


def _chosen(path: Path, index: int | None) -> well.WellTrajectory:
    if path.suffix.lower() not in well.SUFFIXES:
        raise UsageError(f"{path}: this model predicts trajectories, so it takes an HDF5 file in The Well's layout.")
    every = well.read_well(path)
    if (index is None and len(every) > 1) or not 0 <= (index or 0) < len(every):
        raise UsageError(
            f"{path} has {len(every)} trajectories: choose one from 0 to {len(every) - 1} with --trajectory."
        )
    return every[index or 0]
