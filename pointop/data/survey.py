"""Reading a whole data set, splitting it and checking it: the first step of `inspect`, `train` and `eval`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pointop.data import checks
from pointop.data.assumptions import assume_conventions, assume_names, describe
from pointop.data.case import SPLITS, Problem, Split
from pointop.data.split import HELD_OUT_SHAPES, Splits, split_cases
from pointop.data.store import StoredCase, read_cases
from pointop.data.subset import narrowed
from pointop.errors import PointopError, UsageError, suggest
from pointop.interfaces import Dataset
from pointop.layering import Layer, resolved
from pointop.options import build
from pointop.physics import Physics
from pointop.progress import warn
from pointop.recipe import Recipe, Subset

SHOWN_PROBLEMS = 10


@dataclass
class Survey:
    recipe: Recipe
    """With everything about the data filled in."""
    dataset: Dataset
    cases: list[StoredCase]
    problems: list[Problem]
    errors: list[PointopError] = field(default_factory=list)
    """Those behind the cases that could not be read."""
    splits: Splits = field(default_factory=lambda: {split: [] for split in SPLITS})
    findings: list[str] = field(default_factory=list)
    """What was assumed and verified."""
    left_out: str | None = None
    """Words on the cases that the recipe's subset leaves out; None until it has been taken."""

    def add(self, problems: Iterable[Problem]) -> bool:
        """Whether these leave the cases sound enough for further checks."""
        found = list(dict.fromkeys(problems))
        self.problems += found
        return not any(problem.fatal for problem in found)

    def require_sound(self, exclude_key: str = "data.exclude") -> None:
        """Prints the warnings, and raises for anything that stops the work."""
        mild = [problem for problem in self.problems if not problem.fatal]
        for problem in mild[:SHOWN_PROBLEMS]:
            warn(str(problem))
        if len(mild) > SHOWN_PROBLEMS:
            warn(f"and {len(mild) - SHOWN_PROBLEMS} more, which `pointop inspect` lists")
        if fatal := [problem for problem in self.problems if problem.fatal]:
            lines = [str(problem) for problem in fatal[:SHOWN_PROBLEMS]]
            if len(fatal) > SHOWN_PROBLEMS:
                lines.append(f"and {len(fatal) - SHOWN_PROBLEMS} more, which `pointop inspect` lists")
            if "exclude" in self.recipe.data.options and any(problem.where for problem in fatal):
                lines.append(f"To leave a case out, add --set '{exclude_key}=[NAME]'.")
            raise PointopError("\n".join(lines))


def read(recipe: Recipe, keep: bool = True, solved: bool = True, splits: Sequence[Split] = SPLITS) -> Survey:
    """The cases of the recipe's data set that could be read and have the usual dimension.

    Where the data gives the split, only the cases of `splits` in the recipe's subset are read at all.
    """
    dataset: Dataset = build("dataset", recipe.data)
    sources = dataset.cases()
    for name, count in Counter(source.name for source in sources).items():
        if count > 1:
            raise PointopError(f"The data set '{recipe.data.name}' has {count} cases called '{name}'.")
    left_out, problems = None, list(dataset.problems)
    if sources and all(source.split for source in sources):
        given = {split: [source for source in sources if source.split == split] for split in SPLITS}
        kept, left_out, shortfalls = narrowed(given, recipe.subset, recipe.split_seed)
        sources = [source for source in sources if source.name in kept and source.split in splits]
        problems += shortfalls
        if not sources:
            raise PointopError(f"The data has no {' or '.join(splits)} cases. --split all scores every case.")
    cases, failures = read_cases(sources, recipe.physics, (recipe.targets or None) if solved else [], keep)
    result = Survey(recipe, dataset, cases, [*problems, *(problem for problem, _ in failures)], left_out=left_out)
    result.errors = [error for _, error in failures]
    if not cases:
        result.add([] if any(problem.fatal for problem in result.problems) else [Problem("", "The data has no cases.")])
        return result
    dim = Counter(case.summary.dim for case in cases).most_common(1)[0][0]
    odd = [case for case in cases if case.summary.dim != dim]
    result.add(Problem(case.where, f"it is {case.summary.dim}D, and most cases are {dim}D") for case in odd)
    result.cases = [case for case in cases if case.summary.dim == dim]
    return result


def survey(stated: Layer, keep: bool = True, solved: bool = True) -> Survey:
    """Without `solved` only the shapes count, and without `keep` nothing is cached."""
    result = read(resolved(stated), keep, solved)
    if not (cases := result.cases):
        return result
    result.splits, method, problems = split_cases(cases, result.recipe.split_seed)
    result.add(problems)
    if result.left_out is None:
        sources = {split: [case.source for case in own] for split, own in result.splits.items()}
        kept, result.left_out, problems = narrowed(sources, result.recipe.subset, result.recipe.split_seed)
        result.splits = {split: [case for case in own if case.name in kept] for split, own in result.splits.items()}
        result.add(problems)
    bare = not solved and not any(case.summary.fields or case.source.split for case in cases)
    if bare and result.recipe.subset == Subset():
        # Nothing can ever be tested on bare shapes, so stage 1 may have them all.
        train, val, test = (result.splits[split] for split in SPLITS)
        result.splits = {"train": train + test + val[HELD_OUT_SHAPES:], "val": val[:HELD_OUT_SHAPES], "test": []}
    recipe = result.recipe = assume_names(result.recipe, stated, cases)
    if not solved:
        update: Layer = {
            "targets": [],
            "conditions": [],
            "frames": None,
            "physics": Physics(**recipe.physics.of_shapes()),
        }
        recipe = result.recipe = recipe.model_copy(update=update)
    seen = result.splits["train"] + result.splits["val"]
    verified: list[str] = []
    sound = result.add(checks.check_cases(cases, recipe)) and result.add(checks.check_recipe(cases, recipe))
    if sound and seen and not recipe.frames:
        result.add(checks.check_repeats(cases, recipe))
        try:
            recipe = result.recipe = assume_conventions(recipe, stated, seen)
            problems, verified = checks.check_forces(seen, recipe.physics)
        except PointopError as error:
            problems = [Problem("", str(error))]
        result.add(problems)
    counts = ", ".join(f"{len(result.splits[split])} {split}" for split in SPLITS)
    summary = f"cases: {counts} ({method}{result.left_out})"
    result.findings = [*result.dataset.findings, summary, *(describe(recipe) if solved else []), *verified]
    return result


def require_trainable(result: Survey, solved: bool = True) -> None:
    result.require_sound()
    if not result.splits["train"]:
        raise PointopError("The given split has no training cases.")
    if solved and not result.recipe.targets:
        if not (fields := {name for case in result.cases for name in case.summary.fields}):
            raise PointopError("The cases hold geometry but no fields to learn. `pointop pretrain` takes bare shapes.")
        raise UsageError(f"Name the field to learn with --target. {suggest('', fields)}")
