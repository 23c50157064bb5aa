"""What the pretraining paper's data sets share: random designs, solved on first use and then cached."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field as Limits
from pydantic import NonNegativeInt, PositiveInt

from pointop import Case, CaseSource, Dataset, Field, Surface
from pointop.data.cache import cache_root, cached, digest
from pointop.data.case import SPLITS
from pointop.data.limits import MAX_CASES
from pointop.errors import UsageError
from pointop.layering import merge
from pointop_datasets.benchmark import AS_PUBLISHED

VERSION = 1
"""Raise it whenever a generator or a solver changes what it gives."""

Samples = dict[str, np.ndarray]
"""Under "mesh" and "uniform", rows [n, dim + 1] of a position and the field there."""
Count = Annotated[int, Limits(ge=0, le=MAX_CASES // len(SPLITS))]

_SMALL_OPERATORS = [{"name": "global", "tokens": 16}, {"name": "local", "neighbors": 4}, "micro"]
_PAPER_SCHEDULE = {"batch_size": 100, "learning_rate": 1e-3, **AS_PUBLISHED}


class Generated(Dataset):
    field: ClassVar[str]
    prior_count: ClassVar[int] = 1
    """Of families of shapes. Only the first is ever solved."""

    recipe = {
        "preset": "quick",
        "credit": {"title": "Finite-element solutions that pointop generates", "licence": "Apache-2.0"},
        "read_shape": True,
        "sampling": {"mode": "area", "surface_points": 0, "features": ["occupancy"]},
        "training": {"loss": "normalised-l2"},
    }
    recipes = {
        "quick": {
            "sampling": {"volume_points": 512, "shape_points": 256},
            "pretraining": {"shapes": 2000, "epochs": 20},
            "training": {"epochs": 16, "batch_size": 4, "validations": 8},
        },
        "paper": {
            "sampling": {"volume_points": 4096, "shape_points": 2048, "shape_from": "inside"},
            "pretraining": _PAPER_SCHEDULE | {"epochs": 400, "warmup": 0.05, "accumulate": 4},
            "training": _PAPER_SCHEDULE | {"epochs": 200, "accumulate": 10},
        },
    }
    sizes = {  # which make the networks about equally large
        "quick": {"mno": {"width": 48, "blocks": 2, "operators": _SMALL_OPERATORS}},
        "paper": {
            "transolver": {"width": 128, "blocks": 9, "heads": 4, "ratio": 4},
            "lno": {"tokens": 128, "blocks": 8, "heads": 4, "ratio": 4},
        },
    }

    def __init__(
        self,
        *,
        train: Count = 1000,
        val: Count = 100,
        test: Count = 200,
        queries: Literal["mesh", "uniform"] = "mesh",
        refinement: Annotated[float, Limits(ge=0.25, le=4)] = 1.0,
        priors: Sequence[PositiveInt] = (),
        seed: NonNegativeInt = 0,
    ) -> None:
        if any(prior > self.prior_count for prior in priors):
            raise UsageError(f"data.priors: this data set's priors are numbered from 1 to {self.prior_count}.")
        self.counts, self.queries, self.refinement, self.seed = (train, val, test), queries, refinement, seed
        self.priors = list(priors or range(1, self.prior_count + 1))

    @abstractmethod
    def design(self, prior: int, rng: np.random.Generator) -> Any:
        """The numbers that define a random shape."""

    @abstractmethod
    def surface(self, design: Any) -> Surface: ...

    @abstractmethod
    def solve(self, design: Any, rng: np.random.Generator) -> Samples: ...

    def cases(self) -> list[CaseSource]:
        # Each split has a stream of its own, so that a larger set begins with a smaller one's cases.
        return [
            CaseSource(
                f"{split}-{index:04}",
                partial(self._load, stream, index),
                settings=digest(self._key(stream, index), self.queries),
                split=split,
            )
            for stream, (split, count) in enumerate(zip(SPLITS, self.counts))
            for index in range(count)
        ]

    def unsolved_shape(self, seed: int) -> Surface:
        rng = np.random.default_rng([self.seed, len(SPLITS), seed])
        return self.surface(self.design(self.priors[seed % len(self.priors)], rng))

    def _key(self, stream: int, index: int) -> str:
        return digest("solution", self.field, VERSION, self.refinement, self.seed, stream, index)

    def _load(self, stream: int, index: int) -> Case:
        rng = np.random.default_rng([self.seed, stream, index])
        design = self.design(1, rng)
        solution = cached(cache_root(), self._key(stream, index), lambda: (self.solve(design, rng), {}))
        rows = solution.array(self.queries)
        return Case(self.surface(design), rows[:, :-1], {self.field: Field(rows[:, -1:], "volume")})


def with_shapes(count: int) -> dict[str, dict[str, Any]]:
    """The shared recipes, with the paper's `count` of unsolved shapes."""
    return merge(Generated.recipes, {"paper": {"pretraining": {"shapes": count}}})
