"""True against reconstructed shapes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from pointop.files import replacing
from pointop.geometry.surface import lengths
from pointop.geometry.symmetry import fold
from pointop.training.shape_stage import ShapeStage, proxy_field

PICTURE = "shapes.png"
SHOWN, PIXELS = 4, 200


class Section(NamedTuple):
    title: str
    extent: tuple[float, ...]
    truth: np.ndarray
    """[rows, columns, C], as is `learned`."""
    learned: np.ndarray


def _planes(stage: ShapeStage) -> list[list[int]]:
    """The axes that point right and up: in 3D, for the view from the side and for that from above."""
    if stage.data.config.dim == 2:
        return [[0, 1]]
    flow, up = ("xyz".index(direction[1]) for direction in (stage.recipe.physics.flow, stage.recipe.physics.up))
    return [[flow, up], [flow, 3 - flow - up]]


@torch.no_grad()
def _sections(stage: ShapeStage) -> Iterator[Section]:
    data, physics, planes = stage.data, stage.recipe.physics, _planes(stage)
    axis, frame, device = physics.symmetry_axis, data.config.frame, next(stage.module.parameters()).device
    domain = data.domain.copy()
    if axis is not None:
        domain[0, axis] = -domain[1, axis]
    sizes = np.ceil(PIXELS * np.ptp(domain, axis=0) / np.ptp(domain, axis=0).max()).astype(int) + 1
    lines = [np.linspace(low, high, size) for low, high, size in zip(*domain, sizes)]
    first = data.training_count if stage.validation_count else 0
    for index in range(first, len(data.shapes))[: SHOWN // len(planes)]:
        shape, points = data.shapes[index], stage.example(index, np.random.default_rng(index)).points.to(device)
        surface = shape.surface(physics)
        for plane in planes:
            grid = np.tile(surface.bounds.mean(axis=0), (*sizes[plane[::-1]], 1))
            grid[..., plane] = np.stack(np.meshgrid(*(lines[each] for each in plane)), axis=-1)
            queries = frame.normalise(fold(grid.reshape(-1, surface.dim), axis))
            if (learned := stage.pretrainer.reconstruct(points, torch.from_numpy(queries)[None].to(device))) is None:
                return
            fields = proxy_field(stage.recipe, frame, surface, queries), learned[0].float().cpu().numpy()
            title = f"{shape.name}, {'xyz'[plane[0]]}-{'xyz'[plane[1]]}" if len(planes) > 1 else shape.name
            yield Section(title, tuple(domain[:, plane].T.ravel()), *(f.reshape(*grid.shape[:2], -1) for f in fields))


def draw_shapes(stage: ShapeStage, path: Path) -> None:
    """Sections through the first validation shapes, unless the pretrainer does not `reconstruct`."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    stage.module.eval()
    if not (sections := list(_sections(stage))):
        return
    is_vector = sections[0].truth.shape[-1] > 1
    shown = [[lengths(f) if is_vector else f[..., 0] for f in (each.truth, each.learned)] for each in sections]
    errors = [lengths(each.learned - each.truth) for each in sections]
    low, high = min(truth.min() for truth, _ in shown), max(truth.max() for truth, _ in shown)
    scale: dict[str, Any] = {"cmap": "viridis", "vmin": low, "vmax": high}
    if low < 0 < high:
        scale = {"cmap": "RdBu_r", "vmin": -max(high, -low), "vmax": max(high, -low)}
    height = 3.1 * min(1, max(len(error) / error.shape[1] for error in errors))
    with rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure(figsize=(1.4 + 3.2 * len(sections), 1.4 + 3 * height), layout="constrained")
        grid = figure.subplots(3, len(sections), squeeze=False)
        for column, section, fields, error in zip(grid.T, sections, shown, errors):
            place: dict[str, Any] = {"origin": "lower", "extent": section.extent}
            images = [axes.imshow(field, **place, **scale) for axes, field in zip(column, fields)]
            images.append(column[2].imshow(error, "magma_r", vmin=0, vmax=max(e.max() for e in errors), **place))
            column[0].set_title(section.title)
        for axes, label in zip(grid[:, 0], ("true", "reconstructed", "error")):
            axes.set_ylabel(label)
        figure.colorbar(images[0], ax=grid[:2], label="|proxy field|" if is_vector else "proxy field", pad=0.02)
        figure.colorbar(images[2], ax=grid[2], label="|error|", pad=0.02, aspect=10)
        figure.suptitle(
            f"{stage.data.config.pretrainer.name} on {'unseen' if stage.validation_count else 'training'} shapes"
        )
        with replacing(path) as scratch:
            figure.savefig(scratch, format="png", dpi=100)
