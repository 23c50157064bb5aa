"""The checks of a data set and of a neighbour search."""

from collections.abc import Callable

import torch

from pointop.data.cache import digest
from pointop.data.case import Case
from pointop.data.survey import require_trainable, survey
from pointop.errors import PointopError
from pointop.layering import complete
from pointop.options import build
from pointop.settings import Spec
from pointop.testing.findings import Fault, NotApplicable, require


def trainable(spec: Spec) -> None:
    try:
        require_trainable(survey(complete({"data": spec.model_dump()}), keep=False))
    except PointopError as error:
        raise Fault(" ".join(str(error).split())) from None


def _content(case: Case) -> str:
    surface = (case.surface.points, case.surface.simplices) if case.surface else ()
    return digest(*surface, case.volume, case.conditions, *(field.values for field in case.fields.values()))


def repeatable_cases(spec: Spec) -> None:
    first, second = (build("dataset", spec).cases() for _ in range(2))
    described = ([(case.name, case.split, case.columns) for case in cases] for cases in (first, second))
    require(next(described) == next(described), "two listings differ in their cases, splits or columns")
    for one, other in list(zip(first, second))[:3]:
        require(_content(one.load()) == _content(other.load()), f"loading '{one.name}' twice gives different cases")


def unsolved_shapes(spec: Spec) -> None:
    shapes = [build("dataset", spec).unsolved_shape(seed) for seed in (0, 0, 1)]
    if shapes[0] is None:
        raise NotApplicable("it has no generator")
    first, again, other = (_content(Case(shape)) for shape in shapes)
    require(first == again, "one seed gives two different shapes")
    require(first != other, "two seeds give the same shape")


def nearest(spec: Spec) -> None:
    for dim, count, k in ((2, 200, 8), (3, 200, 1), (3, 3, 3)):
        points, queries = torch.rand(2, count, dim), torch.rand(2, 31, dim)
        wanted = torch.cdist(queries.double(), points.double()).topk(k, largest=False).indices
        found = build("search", spec).nearest(points, queries, k)
        require(torch.equal(found, wanted), f"the {k} nearest of {count} points in {dim}D are not those of brute force")


def farthest(spec: Spec) -> None:
    points = torch.rand(2, 200, 3)
    for cloud, picks in zip(points.double(), build("search", spec).farthest(points, 40), strict=True):
        gaps = torch.cdist(cloud, cloud[picks]).cummin(dim=1).values
        wanted = torch.cat([(cloud - cloud.mean(dim=0)).norm(dim=1).argmax()[None], gaps.argmax(dim=0)[:39]])
        require(
            torch.equal(picks, wanted), "a sample is not the point farthest from the centroid, or from those before"
        )


CHECKS: dict[str, dict[str, Callable[[Spec], None]]] = {
    "dataset": {"trainable": trainable, "repeatable": repeatable_cases, "unsolved shapes": unsolved_shapes},
    "search": {"nearest": nearest, "farthest": farthest},
}
