"""The shapes of stage 1: the cases' own, a folder's and a generator's. Test cases take no part."""

from dataclasses import dataclass
from statistics import median

import numpy as np

from pointop.data.cache import digest
from pointop.data.case import SPLITS
from pointop.data.checks import SIZE_OUTLIER_RATIO
from pointop.data.likeness import leaked_shapes
from pointop.data.split import HELD_OUT_SHAPES
from pointop.data.store import StoredCase, oriented
from pointop.data.survey import Survey, survey
from pointop.errors import PointopError, listing
from pointop.geometry.surface import Surface
from pointop.physics import Physics
from pointop.progress import say

FARTHEST = 5
"""How many typical sizes may lie between further shapes and the cases."""


@dataclass(frozen=True)
class Shape:
    name: str
    source: StoredCase | Surface

    @property
    def bounds(self) -> np.ndarray:
        """[2, dim]"""
        return self.source.bounds if isinstance(self.source, Surface) else np.array(self.source.summary.bounds)

    @property
    def content(self) -> str:
        source = self.source
        return digest(source.points, source.simplices) if isinstance(source, Surface) else source.content

    def surface(self, physics: Physics) -> Surface:
        """Oriented."""
        surface = oriented(self.source, physics)[0] if isinstance(self.source, Surface) else self.source.open().surface
        assert surface is not None
        return surface


def choose_shapes(data: Survey) -> tuple[list[Shape], list[Shape]]:
    """Those to train on, and those to validate on. No mesh occurs twice."""
    recipe = data.recipe
    assert recipe.pretrainer is not None
    if not data.cases[0].summary.faces:
        raise PointopError(f"The pretrainer '{recipe.pretrainer.name}' needs surfaces, and these cases have none.")
    taken: set[str] = set()

    def distinct(cases: list[StoredCase]) -> list[Shape]:
        own = {case.summary.shape_id: case for case in cases if case.summary.shape_id not in taken}
        taken.update(own)
        return [Shape(case.name, case) for case in own.values()]

    training, validation = distinct(data.splits["train"]), distinct(data.splits["val"])[:HELD_OUT_SHAPES]
    further = distinct(_further_cases(data))
    seeds = range(_held_out(recipe.pretraining.shapes) + recipe.pretraining.shapes)
    generated = [Shape(f"unsolved-{n}", shape) for n in seeds if (shape := data.dataset.unsolved_shape(n)) is not None]
    further = [further[index] for index in np.random.default_rng(recipe.split_seed).permutation(len(further))]
    for shapes, held_out in ((further, _held_out(len(further))), (generated, _held_out(recipe.pretraining.shapes))):
        training, validation = training + shapes[held_out:], validation + shapes[:held_out]
    return training, validation


def _held_out(count: int) -> int:
    return min(HELD_OUT_SHAPES, count // 8)


def _further_cases(data: Survey) -> list[StoredCase]:
    """Those of `pretraining.data`, less the shapes of test cases."""
    recipe = data.recipe
    if not (spec := recipe.pretraining.data):
        return []
    found = survey({"data": spec.model_dump(), "physics": recipe.physics.of_shapes()}, solved=False)
    if found.cases:
        _require_alike(found.cases, data.cases, spec.options.get("root", spec.name))
    found.require_sound(exclude_key="pretraining.data.exclude")
    cases = found.cases if "root" in spec.options else [case for split in SPLITS[:2] for case in found.splits[split]]
    leaked = leaked_shapes({case.summary.shape_id: case.summary.landmarks for case in cases}, data.splits)
    if names := [case.name for case in cases if case.summary.shape_id in leaked]:
        say(f"Stage 1 leaves out {len(names)} of the further shapes, which are those of test cases: {listing(names)}")
    return [case for case in cases if case.summary.shape_id not in leaked]


def _require_alike(further: list[StoredCase], cases: list[StoredCase], where: str) -> None:
    dim, own_dim = further[0].summary.dim, cases[0].summary.dim
    if not further[0].summary.faces:
        raise PointopError(f"{where}: its files hold no surfaces.")
    if dim != own_dim:
        raise PointopError(f"{where}: its shapes are {dim}D, and the cases are {own_dim}D.")
    size, own_size = (median(case.summary.size for case in group) for group in (further, cases))
    if not own_size / SIZE_OUTLIER_RATIO < size < own_size * SIZE_OUTLIER_RATIO:
        raise PointopError(f"{where}: its shapes are about {size:.4g} long, and the cases {own_size:.4g}: other units?")
    centre = np.mean([case.summary.bounds for case in cases], axis=(0, 1))
    if far := [c.name for c in further if np.abs(c.summary.bounds - centre).max() > FARTHEST * max(size, own_size)]:
        raise PointopError(
            f"{where}: these shapes lie far from the cases, whose origin they must share: {listing(far)}"
        )
