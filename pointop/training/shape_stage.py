"""Stage 1: a pretrainer learns its proxy field from shapes alone."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from pointop.cloud import Cloud, Shapes
from pointop.data.cache import Built, Entry, cache_root, cached, digest
from pointop.data.pool import draw
from pointop.data.schema import Frame
from pointop.data.store import StoredCase
from pointop.data.survey import Survey
from pointop.errors import PointopError
from pointop.geometry.order import spatial_order
from pointop.geometry.queries import points_inside
from pointop.geometry.surface import Surface
from pointop.geometry.symmetry import fold, fold_bounds, whole
from pointop.options import build
from pointop.progress import track
from pointop.recipe import Recipe
from pointop.registry import registry
from pointop.shape_encoder import ShapeEncoderConfig
from pointop.training.clouds_to_prepare import CloudsToPrepare
from pointop.training.shape_sources import Shape, choose_shapes
from pointop.training.stepping import Stage
from pointop.zoo.portable import portable

DEPTH = 8
"""How many steps' worth of points and queries each shape keeps."""
MARGIN = 0.1
"""Around the shapes, as a share of their extent along each axis: the domain of the uniform queries."""
NEAR = 0.02
"""The spread of the queries near the surface, in normalised units."""


@dataclass(frozen=True)
class ShapeData:
    config: ShapeEncoderConfig
    domain: np.ndarray
    """[2, dim], in physical units."""
    shapes: list[Shape]
    """The training shapes, then the validation shapes."""
    entries: list[Entry]
    training_count: int


def prepare_shapes(data: Survey) -> ShapeData:
    recipe, axis = data.recipe, data.recipe.physics.symmetry_axis
    assert recipe.pretrainer is not None
    training, validation = choose_shapes(data)
    bounds = np.array([fold_bounds(shape.bounds, axis) for shape in training])
    low, high = bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)
    domain = fold_bounds(np.stack([low - MARGIN * (high - low), high + MARGIN * (high - low)]), axis)
    shapes = training + validation
    config = ShapeEncoderConfig(
        recipe=portable(recipe),
        pretrainer=recipe.pretrainer,
        dim=domain.shape[1],
        frame=Frame.around(domain[None]),
        points=recipe.sampling.shape_points,
        shape_from=recipe.sampling.shape_from,
        symmetry=recipe.physics.symmetry,
    ).having_seen(shape.source.summary for shape in shapes if isinstance(shape.source, StoredCase))
    label = partial(_label, root=cache_root(), recipe=recipe, frame=config.frame, domain=domain)
    # In this process: libigl uses every core by itself, and a worker would have to import torch for the pretrainer.
    entries = [label(shape) for shape in track(shapes, "Labelling shapes", len(shapes))]
    return ShapeData(config, domain, shapes, entries, len(training))


def proxy_field(recipe: Recipe, frame: Frame, surface: Surface, queries: np.ndarray) -> np.ndarray:
    """Of an oriented surface in physical units, at normalised queries [Q, dim] -> [Q, C]."""
    assert recipe.pretrainer is not None
    body, name = whole(surface, recipe.physics.symmetry_axis), recipe.pretrainer.name
    normalised = body.with_points((body.points - frame.origin) / frame.scale)
    values = np.asarray(registry().find("pretrainer", name).component.proxy_field(normalised, queries), np.float32)
    if values.ndim != 2 or len(values) != len(queries) or not np.isfinite(values).all():
        raise PointopError(f"The pretrainer '{name}' must give a finite field of the shape [Q, C].")
    return values


def _label(shape: Shape, root: Path, recipe: Recipe, frame: Frame, domain: np.ndarray) -> Entry:
    assert recipe.pretrainer is not None
    physics, axis, shape_from = recipe.physics, recipe.physics.symmetry_axis, recipe.sampling.shape_from
    plugin = registry().find("pretrainer", recipe.pretrainer.name)
    counts = DEPTH * recipe.sampling.shape_points, DEPTH * recipe.pretraining.queries

    def labels() -> Built:
        surface = shape.surface(physics)
        # Seeded by the shape itself: with shared queries a network could learn the queries in place of the field.
        rng = np.random.default_rng(int(digest(np.array([*surface.bounds.ravel(), surface.area], np.float32)), 16))
        points = fold(surface.sample(counts[0], rng).positions, axis)
        uniform = rng.uniform(domain[0], domain[1], (counts[1], surface.dim))
        near = rng.choice(points, counts[1]) + rng.normal(0, NEAR * frame.scale, uniform.shape)
        queries = frame.normalise(np.r_[uniform, fold(near, axis)])
        labelled = np.c_[queries, proxy_field(recipe, frame, surface, queries)].reshape(2, counts[1], -1)
        if shape_from == "inside":
            points = fold(points_inside(whole(surface, axis), counts[0], rng), axis)
        return {"points": frame.normalise(points[spatial_order(points)]), "queries": labelled}, {}

    settings = (plugin.name, plugin.code_digest, counts, domain, axis, physics.fluid, shape_from)
    return cached(root, digest("shape", shape.content, *settings), labels)


class ShapeStage(Stage):
    title = "Stage 1 (shapes)"

    def __init__(self, data: ShapeData, recipe: Recipe) -> None:
        self.data, self.recipe = data, recipe
        self.pretrainer = self.module = data.config.build_pretrainer()
        self.names = [shape.name for shape in data.shapes[: data.training_count]]
        self.validation_count = len(data.shapes) - data.training_count
        with torch.no_grad():
            self.pretrainer.prepare(CloudsToPrepare(self._cloud, len(self.names)))

    def _cloud(self, index: int, rng: np.random.Generator) -> Cloud:
        points = self.example(index, rng).points
        return Cloud.of(points, points[..., :0], build("search", self.recipe.sampling.search))

    def example(self, index: int, rng: np.random.Generator) -> Shapes:
        entry, config = self.data.entries[index], self.data.config
        points, queries = entry.array("points"), entry.array("queries")
        count = self.recipe.pretraining.queries if index < len(self.names) else queries.shape[1]
        uniform, near = torch.from_numpy(queries[:, draw(queries.shape[1], count, rng)])[:, None]
        surface, dim = torch.from_numpy(points[draw(len(points), config.points, rng)])[None], config.dim
        return Shapes(surface, uniform[..., :dim], uniform[..., dim:], near[..., :dim], near[..., dim:])
