"""What a model takes and gives, with the training statistics that normalise it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import PositiveFloat

from pointop.data.case import VOLUME_PREFIX, Location, field_key
from pointop.data.pool import Pool, StoredPool
from pointop.data.store import StoredCase
from pointop.recipe import Recipe
from pointop.settings import Settings

STATISTICS_FROM_ROWS = 16384


class Frame(Settings):
    """One shift and one scale for all cases, so that ride height and proportions survive."""

    origin: list[float]
    scale: PositiveFloat

    @classmethod
    def around(cls, bounds: np.ndarray) -> "Frame":
        """Fits boxes [n, 2, dim] into [-1, 1]."""
        low, high = bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)
        return cls(origin=((low + high) / 2).tolist(), scale=float((high - low).max() / 2) or 1.0)

    def normalise(self, positions: np.ndarray) -> np.ndarray:
        """float64 [..., dim] -> float32."""
        return ((positions - self.origin) / self.scale).astype(np.float32)


class Target(Settings):
    """Its statistics are those of the field after `Physics.offset` and `Physics.factor`."""

    name: str
    key: str
    location: Location
    mean: list[float]
    std: PositiveFloat
    rms: PositiveFloat
    change: PositiveFloat | None = None
    """In a trajectory, the root mean square of its change from one frame to the next."""

    @property
    def components(self) -> int:
        return len(self.mean)


class Spread(Settings):
    """Of one number over the training cases."""

    mean: float
    std: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float] | np.ndarray) -> "Spread":
        low, high = float(np.min(values)), float(np.max(values))
        return cls(mean=float(np.mean(values)), std=float(np.std(values)) if high > low else 0.0, low=low, high=high)

    @property
    def typical(self) -> float:
        """A round value within the range, near the mean."""
        rounded = (float(f"{self.mean:.{digits}g}") for digits in range(1, 18))
        return next((each for each in rounded if self.low <= each <= self.high), self.low)

    @property
    def span(self) -> str:
        return f"{self.low:.4g} to {self.high:.4g}" if self.high > self.low else f"always {self.low:.4g}"


class Schema(Settings):
    dim: Literal[2, 3]
    frame: Frame
    has_surface: bool
    targets: list[Target]
    conditions: dict[str, Spread]
    bounds: list[Spread]
    """Of each body's lowest corner, then of its highest."""
    slopes: list[Spread]
    time_step: Spread | None = None
    """Of trajectories, as is their count of `points`."""
    points: Spread | None = None

    @property
    def has_volume(self) -> bool:
        return any(target.location == "volume" for target in self.targets)

    def columns(self) -> list[tuple[Target, slice]]:
        """Each target with its channels in the network's output."""
        ends = np.cumsum([target.components for target in self.targets]).tolist()
        return [(target, slice(end - target.components, end)) for target, end in zip(self.targets, ends)]


def pool_values(pool: Pool, rows: np.ndarray, widths: Mapping[str, int]) -> dict[str, np.ndarray]:
    """Splits some rows' values, or their last frame, by target. `widths` holds the components of those they carry."""
    ends = np.cumsum(list(widths.values()))
    return dict(zip(widths, np.split(pool.values(rows)[:, -ends[-1] :], ends[:-1], axis=1)))


def field_names(keys: Iterable[str]) -> list[str]:
    """As a trajectory calls them."""
    return [key.removeprefix(VOLUME_PREFIX) for key in keys]


def measure(recipe: Recipe, cases: Sequence[StoredCase], pools: Sequence[StoredPool]) -> Schema:
    """From the training cases alone."""
    physics, fields = recipe.physics, cases[0].summary.fields
    keys = {target: field_key(target, fields) for target in recipe.targets}
    sums = {target: np.zeros((2, fields[key].components)) for target, key in keys.items()}
    bounds, slopes, changes, rng = [], [], dict.fromkeys(keys, 0.0), np.random.default_rng(0)
    for case, stored in zip(cases, pools):
        pool, conditions = stored.open(), case.values(recipe.conditions)
        if trajectory := case.source.trajectory:
            start = int(rng.integers(len(trajectory.times) - 1))
            frames = [trajectory.read(field_names([key]), start, start + 2) for key in keys.values()]
            pool = pool.with_frames(np.concatenate(frames, axis=2))
            for target, (before, after) in zip(keys, frames):
                changes[target] += np.mean(((after - before) / physics.factor(target, conditions)) ** 2, dtype=float)
        bounds.append(pool.bounds)
        slopes.append(pool.slopes)
        for rows, in_volume in ((pool.surface, False), (pool.volume, True)):
            widths = {t: fields[k].components for t, k in keys.items() if (fields[k].location == "volume") == in_volume}
            if rows is None or not widths:
                continue
            for target, values in pool_values(pool, rows[:: 1 + len(rows) // STATISTICS_FROM_ROWS], widths).items():
                scaled = (values.astype(float) - physics.offset(target)) / physics.factor(target, conditions)
                sums[target] += [scaled.mean(axis=0), (scaled**2).mean(axis=0)]
    targets = []
    for target, key in keys.items():
        mean, square = sums[target] / len(cases)
        # One spread for all components keeps a vector's directions. A constant field has none, and takes its size.
        rms = float(np.sqrt(square.mean())) or 1.0
        std = float(np.sqrt(np.maximum(square - mean**2, 0).mean()))
        location = fields[key].location
        std, change = (max(each, 1e-6 * rms) for each in (std, float(np.sqrt(changes[target] / len(cases)))))
        targets.append(Target(name=target, key=key, location=location, mean=mean, std=std, rms=rms))
        targets[-1].change = change if recipe.frames else None
    boxes, domains = np.array(bounds), np.array(bounds)
    for axis, period in physics.periods.items():  # so that sines of the position repeat with the domain
        domains[:, 1, "xyz".index(axis)] = domains[:, 0, "xyz".index(axis)] + period
    steps = [case.source.trajectory.time_step for case in cases if case.source.trajectory]
    return Schema(
        dim=boxes.shape[2],
        frame=Frame.around(domains),
        has_surface=cases[0].summary.faces > 0,
        targets=targets,
        conditions={name: Spread.of([case.values([name])[name] for case in cases]) for name in recipe.conditions},
        bounds=[Spread.of(column) for column in boxes.reshape(len(boxes), -1).T],
        slopes=[Spread.of(column) for column in np.transpose(slopes)],
        time_step=Spread.of(steps) if steps else None,
        points=Spread.of([case.summary.volume_points for case in cases]) if steps else None,
    )
