"""Stage 1: a pretrainer learns its proxy field from shapes alone."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from pointop.cloud import Shapes
from pointop.data.cache import Built, Entry, cache_root, cached, digest
from pointop.data.pool import draw
from pointop.data.schema import Frame
from pointop.data.store import StoredCase, oriented
from pointop.data.survey import Survey
from pointop.errors import PointopError
from pointop.geometry.order import spatial_order
from pointop.geometry.surface import Surface
from pointop.geometry.symmetry import fold, fold_bounds, whole
from pointop.progress import track
from pointop.recipe import Recipe
from pointop.registry import registry
from pointop.shape_encoder import ShapeEncoderConfig
from pointop.training.stepping import Stage

DEPTH = 8
"""How many steps' worth of points and queries each shape keeps."""
MARGIN = 0.1
"""Around the shapes, as a share of their extent along each axis: the domain of the uniform queries."""
NEAR = 0.02
"""The spread of the queries near the surface, in normalised units."""
HELD_OUT_SHAPES = 32

Shape = StoredCase | Surface


@dataclass(frozen=True)
class ShapeData:
    config: ShapeEncoderConfig
    names: list[str]
    """Of the training shapes."""
    entries: list[Entry]
    """Of the training shapes, then of the validation shapes."""


def prepare_shapes(data: Survey) -> ShapeData:
    """The training cases' shapes and generated ones. Test cases take no part."""
    recipe, axis = data.recipe, data.recipe.physics.symmetry_axis
    assert recipe.pretrainer is not None
    if not data.cases[0].summary.faces:
        raise PointopError(f"The pretrainer '{recipe.pretrainer.name}' needs surfaces, and these cases have none.")
    train = {case.summary.shape_id: case for case in data.splits["train"]}
    val = {case.summary.shape_id: case for case in data.splits["val"] if case.summary.shape_id not in train}
    held_out = min(HELD_OUT_SHAPES, recipe.pretraining.shapes // 8)
    seeds = range(held_out + recipe.pretraining.shapes)
    generated = [shape for seed in seeds if (shape := data.dataset.unsolved_shape(seed)) is not None]
    training: list[Shape] = [*train.values(), *generated[held_out:]]
    names = [case.name for case in train.values()] + [f"unsolved-{seed}" for seed in seeds[held_out : len(generated)]]
    bounds = np.array([fold_bounds(np.array(_bounds(shape)), axis) for shape in training])
    low, high = bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)
    domain = np.stack([low - MARGIN * (high - low), high + MARGIN * (high - low)])
    domain = fold_bounds(domain, axis)
    config = ShapeEncoderConfig(
        pretrainer=recipe.pretrainer,
        dim=domain.shape[1],
        frame=Frame.around(domain[None]),
        points=recipe.sampling.shape_points,
        symmetry=recipe.physics.symmetry,
        seen_shapes=sorted({*train, *val}),
    )
    label = partial(_label, root=cache_root(), recipe=recipe, frame=config.frame, domain=domain)
    shapes = [*training, *val.values(), *generated[:held_out]]
    # In this process: libigl uses every core by itself, and a worker would have to import torch for the pretrainer.
    return ShapeData(config, names, [label(shape) for shape in track(shapes, "Labelling shapes", len(shapes))])


def _bounds(shape: Shape) -> np.ndarray | list[list[float]]:
    return shape.bounds if isinstance(shape, Surface) else shape.summary.bounds


def _label(shape: Shape, root: Path, recipe: Recipe, frame: Frame, domain: np.ndarray) -> Entry:
    assert recipe.pretrainer is not None
    physics, axis = recipe.physics, recipe.physics.symmetry_axis
    plugin = registry().find("pretrainer", recipe.pretrainer.name)
    counts = DEPTH * recipe.sampling.shape_points, DEPTH * recipe.pretraining.queries
    content = digest(shape.points, shape.simplices) if isinstance(shape, Surface) else shape.content

    def build() -> Built:
        surface = oriented(shape, physics)[0] if isinstance(shape, Surface) else shape.open().surface
        assert surface is not None
        # Seeded by the shape itself: with shared queries a network could learn the queries in place of the field.
        rng = np.random.default_rng(int(digest(surface.bounds.astype(np.float32)), 16))
        points = fold(surface.sample(counts[0], rng).positions, axis)
        uniform = rng.uniform(domain[0], domain[1], (counts[1], surface.dim))
        near = rng.choice(points, counts[1]) + rng.normal(0, NEAR * frame.scale, uniform.shape)
        queries = frame.normalise(np.r_[uniform, fold(near, axis)])
        body = whole(surface, axis)
        values = plugin.component.proxy_field(body.with_points((body.points - frame.origin) / frame.scale), queries)
        labelled = np.concatenate([queries, values], axis=1, dtype=np.float32).reshape(2, counts[1], -1)
        return {"points": frame.normalise(points[spatial_order(points)]), "queries": labelled}, {}

    settings = (plugin.name, plugin.code_digest, counts, domain, axis, physics.fluid)
    return cached(root, digest("shape", content, *settings), build)


class ShapeStage(Stage):
    title = "Stage 1 (shapes)"

    def __init__(self, shapes: ShapeData, recipe: Recipe) -> None:
        self.shapes, self.queries = shapes, recipe.pretraining.queries
        self.pretrainer = self.module = shapes.config.build_pretrainer()
        self.names = shapes.names
        self.validation_count = len(shapes.entries) - len(shapes.names)

    def example(self, index: int, rng: np.random.Generator) -> Shapes:
        entry, config = self.shapes.entries[index], self.shapes.config
        points, queries = entry.array("points"), entry.array("queries")
        count = self.queries if index < len(self.names) else queries.shape[1]
        uniform, near = torch.from_numpy(queries[:, draw(queries.shape[1], count, rng)])[:, None]
        surface, dim = torch.from_numpy(points[draw(len(points), config.points, rng)])[None], config.dim
        return Shapes(surface, uniform[..., :dim], uniform[..., dim:], near[..., :dim], near[..., dim:])
