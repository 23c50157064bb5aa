"""Pictures of fields. Surfaces are drawn from samples, so the cost does not depend on the cell count."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy.ndimage import grey_closing

from pointop.data.case import Case, Field
from pointop.files import replacing
from pointop.geometry.surface import Samples, Surface, lengths, unit
from pointop.inference.fields import Solution
from pointop.inference.outputs import STAMP
from pointop.physics import Physics, direction_vector

PIXELS = 440
MOST_TARGETS = 4
MOST_MARKERS = 20_000


@dataclass(frozen=True)
class View:
    """The places that one panel shows, and how to paint colours [n, 4] for them."""

    samples: Samples | None
    volume_rows: np.ndarray | None
    paint: Callable[[Any, np.ndarray], None]


def _drawn(surface: Surface) -> Surface:
    """With each line as a simplex without area, after the others, so that samples can lie on it."""
    if not len(surface.lines):
        return surface
    return Surface.from_simplices(surface.points, np.r_[surface.simplices, surface.lines[:, [0, 1, 1]]])


def _on_lines(surface: Surface, pixel: float) -> Samples:
    """About one for each pixel of their length. The simplices are those of `_drawn`."""
    ends = surface.points[surface.lines]
    counts = np.ceil(lengths(ends[:, 1] - ends[:, 0]) / pixel).astype(int)
    lines = np.repeat(np.arange(len(ends)), counts)
    along = ((np.arange(len(lines)) - (counts.cumsum() - counts)[lines] + 0.5) / counts[lines])[:, None]
    positions = ends[lines, 0] + along * (ends[lines, 1] - ends[lines, 0])
    return Samples(positions, 0 * positions, len(surface.simplices) + lines, np.c_[1 - along, along, 0 * along])


def _surface_views(surface: Surface, physics: Physics) -> list[View]:
    rng = np.random.default_rng(0)
    if surface.dim == 2:
        samples = surface.sample(3000, rng)
        return [View(samples, None, lambda axes, colours: _markers(axes, samples.positions, colours, 9))]
    flow, up = physics.flow_axis, direction_vector(physics.up)
    side = np.cross(up, flow)
    side *= 1 if surface.bounds.mean(axis=0) @ side > 0.01 * surface.size else -1  # a half body's closed side
    pixel = float(lengths(np.ptp(surface.bounds, axis=0))) * 0.85 / PIXELS
    samples = surface.sample(int(np.clip(1.2 * surface.area / pixel**2, 1e4, 6e5)), rng)
    samples = Samples(*map(np.concatenate, zip(samples, _on_lines(surface, pixel))))
    eyes = (unit(along * flow + side + 0.55 * up) for along in (-0.9, 0.9))
    # A bare cloud's patches leave gaps, which wider dots close.
    dot = int(np.clip(1.3 * surface.spacing(surface.face_count) / pixel, 2, 7)) if surface.splats else 2
    return [_camera(samples, eye, up, pixel, dot) for eye in eyes]


def _camera(samples: Samples, eye: np.ndarray, up: np.ndarray, pixel: float, dot: int) -> View:
    right = unit(np.cross(up, eye))
    flat = samples.positions @ np.c_[np.cross(right, eye), right] / pixel
    rows, columns = (flat - flat.min(axis=0)).astype(int).T
    by_depth = np.argsort(samples.positions @ eye)
    nearest = np.full((rows.max() + dot, columns.max() + dot), -1)
    for down, across in np.ndindex(dot, dot):
        np.maximum.at(nearest, (rows[by_depth] + down, columns[by_depth] + across), np.arange(len(by_depth)))
    nearest = grey_closing(nearest, size=3)  # no far side shows through a gap between dots
    covered = nearest >= 0
    visible, shown = np.unique(by_depth[nearest[covered]], return_inverse=True)
    seen = Samples(*(column[visible] for column in samples))
    light = 0.62 + 0.38 * np.abs(seen.normals @ unit(eye + 0.6 * up))

    def paint(axes: Any, colours: np.ndarray) -> None:
        image = np.full((*covered.shape, 3), 255, np.uint8)
        image[covered] = (colours[:, :3] * light[:, None] * 255).astype(np.uint8)[shown]
        axes.imshow(image, interpolation="none")
        axes.set_axis_off()

    return View(seen, None, paint)


def _volume_view(points: np.ndarray, physics: Physics) -> View:
    """In 3D, the slab of points closest to the middle plane, seen from the side."""
    rows, flat = np.arange(len(points)), points
    axes = [np.unique(column, return_inverse=True) for column in points.T]
    if math.prod(len(places) for places, _ in axes) == len(points):
        return _grid_view(axes, physics)
    if points.shape[1] == 3:
        flow, up = physics.flow_axis, direction_vector(physics.up)
        depth = points @ np.cross(up, flow)
        rows = np.argsort(np.abs(depth - (0 if physics.symmetry else np.median(depth))))[: max(1500, len(points) // 8)]
        rows, flat = rows[::-1], points @ np.c_[flow, up]
    rows = rows[:: 1 + len(rows) // MOST_MARKERS]
    return View(None, rows, lambda axes, colours: _markers(axes, flat[rows], colours, np.clip(2e4 / len(rows), 2, 14)))


def _grid_view(axes: Sequence[tuple[np.ndarray, np.ndarray]], physics: Physics) -> View:
    """Of a grid's middle plane. `axes` holds the places along each axis, and which of them each point is at."""
    grid = np.empty([len(places) for places, _ in axes], int)
    grid[tuple(indices for _, indices in axes)] = np.arange(grid.size)
    shown = sorted("xyz".index(direction[1]) for direction in (physics.flow, physics.up))
    if grid.ndim == 3:
        across = 3 - sum(shown)
        grid = grid.take(0 if physics.symmetry else grid.shape[across] // 2, axis=across)

    def paint(panel: Any, colours: np.ndarray) -> None:
        panel.pcolormesh(*(axes[axis][0] for axis in shown), colours.reshape(*grid.shape, 4).swapaxes(0, 1))
        panel.set_aspect("equal")
        panel.tick_params(labelsize=7)

    return View(None, grid.ravel(), paint)


def _markers(axes: Any, positions: np.ndarray, colours: np.ndarray, size: float) -> None:
    axes.scatter(*positions.T, c=colours, s=size, linewidths=0)
    axes.set_aspect("equal", adjustable="datalim")
    axes.tick_params(labelsize=7)


def _views(case: Case, physics: Physics, in_volume: bool) -> list[View]:
    if in_volume:
        assert case.volume is not None
        return [_volume_view(case.volume, physics)]
    assert case.surface is not None
    return _surface_views(case.surface, physics)


def _magnitude(values: np.ndarray) -> np.ndarray:
    return values[:, 0] if values.shape[1] == 1 else lengths(values)


def _panels(
    figure: Figure, axes: list[Any], views: list[View], values: list[np.ndarray], label: str, error: bool = False
) -> None:
    """Paints each view's values, all on one colour scale."""
    low, high = np.percentile(np.concatenate(values), [0.5, 99.5])
    scale = ScalarMappable(Normalize(0 if error else low, high), colormaps["magma_r" if error else "turbo"])
    for own, view, shown in zip(axes, views, values):
        view.paint(own, scale.to_rgba(shown))
    figure.colorbar(scale, ax=axes, label=label, shrink=0.8, aspect=14, pad=0.02)


def _save(figure: Figure, title: str, path: Path) -> None:
    figure.suptitle(title)
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=100, metadata={"Software": STAMP}, pil_kwargs={"compress_level": 3})


@rc_context({"text.parse_math": False})  # names are text, whatever signs they hold
def draw_prediction(solution: Solution, physics: Physics, title: str, path: Path) -> None:
    targets = solution.targets[:MOST_TARGETS]
    figure = Figure(figsize=(10, 0.4 + 2.9 * len(targets)), layout="constrained")
    seen = {}
    for in_volume in {target.location == "volume" for target in targets}:
        views = _views(solution.case, physics, in_volume)
        seen[in_volume] = views, [_predicted(solution, view) for view in views]
    for target, row in zip(targets, figure.subfigures(len(targets), squeeze=False)[:, 0]):
        views, fields = seen[target.location == "volume"]
        label = target.name if target.components == 1 else f"|{target.name}|"
        axes = list(row.subplots(1, len(views), squeeze=False)[0])
        _panels(row, axes, views, [_magnitude(each[target.name]) for each in fields], label)
    _save(figure, title, path)


@rc_context({"text.parse_math": False})
def draw_frames(
    points: np.ndarray, frames: Mapping[str, Mapping[str, np.ndarray]], physics: Physics, title: str, path: Path
) -> None:
    """A column for each of the frames, which have headings and hold each field [V, C] at the points [V, dim]."""
    view, names = _volume_view(points, physics), list(next(iter(frames.values())))[:MOST_TARGETS]
    figure = Figure(figsize=(1.2 + 3 * len(frames), 0.5 + 2.9 * len(names)), layout="constrained")
    grid = figure.subplots(len(names), len(frames), squeeze=False)
    for axes, heading in zip(grid[0], frames):
        axes.set_title(heading)
    for name, row in zip(names, grid):
        values = [frame[name][view.volume_rows] for frame in frames.values()]
        label = name if values[0].shape[1] == 1 else f"|{name}|"
        _panels(figure, list(row), [view] * len(row), list(map(_magnitude, values)), label)
    _save(figure, title, path)


def _predicted(solution: Solution, view: View) -> dict[str, np.ndarray]:
    if view.samples and solution.on_surface:
        return solution.split(solution.on_surface(view.samples.positions, view.samples.normals))
    assert solution.in_volume is not None and solution.case.volume is not None
    points = solution.case.volume[view.volume_rows]
    return solution.split(solution.in_volume(points, np.zeros((len(points), 0))), in_volume=True)


@rc_context({"text.parse_math": False})
def draw_comparison(
    case: Case, fields: Mapping[str, tuple[Field, np.ndarray]], physics: Physics, title: str, path: Path
) -> None:
    """Truth, prediction and error. `fields` holds each target's true field and the values predicted in its places."""
    names = list(fields)[:MOST_TARGETS]
    views = {flag: _views(case, physics, flag) for flag in {fields[name][0].location == "volume" for name in names}}
    heights = [len(views[fields[name][0].location == "volume"]) for name in names]
    figure = Figure(figsize=(14, 0.7 + 2.6 * sum(heights)), layout="constrained")
    for name, block in zip(names, figure.subfigures(len(names), height_ratios=heights, squeeze=False)[:, 0]):
        truth, predicted = fields[name]
        own = views[truth.location == "volume"]
        grid = block.subplots(len(own), 3, squeeze=False)
        for axes, heading in zip(grid[0], ("truth", "prediction", "error")):
            axes.set_title(heading)
        pairs = [[_shown(case, view, values, truth) for values in (truth.values, predicted)] for view in own]
        label = name if predicted.shape[1] == 1 else f"|{name}|"
        both = [_magnitude(values) for pair in pairs for values in pair]
        _panels(block, list(grid[:, :2].ravel()), [view for view in own for _ in range(2)], both, label)
        _panels(block, list(grid[:, 2]), own, [lengths(a - b) for a, b in pairs], "|error|", error=True)
    _save(figure, title, path)


def _shown(case: Case, view: View, values: np.ndarray, like: Field) -> np.ndarray:
    if like.location == "volume":
        return values[view.volume_rows]
    assert case.surface is not None and view.samples is not None
    return _drawn(case.surface).interpolate(values, like.location, view.samples)
