"""Scoring a model on its own data or on another folder of runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from pointop.data import checks
from pointop.data.case import SPLITS, Problem
from pointop.data.store import StoredCase
from pointop.data.survey import read
from pointop.errors import PointopError, UsageError, listing, suggest
from pointop.inference.scoring import score_cases
from pointop.inference.surrogate import Surrogate
from pointop.layering import FOLDER_DATASET, Layer, as_layer, merge
from pointop.options import resolve
from pointop.progress import warn
from pointop.training.run import RECIPE
from pointop.zoo.folder import load_surrogate


def evaluate(
    model: Surrogate | str | PathLike[str],
    data: str | PathLike[str] | Mapping[str, Any] | None = None,
    split: str = "test",
    options: Mapping[str, Any] | None = None,
    conditions: Mapping[str, float] | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """Errors by field and by case, in physical units, and those of drag.

    `options` change the data set's, and `conditions` stand in where its cases have none.
    """
    model = model if isinstance(model, Surrogate) else load_surrogate(model, device)
    if split not in (choices := (*SPLITS, "all")):
        raise UsageError(f"There is no split '{split}'. {suggest(split, choices)}")
    spec = resolve("dataset", merge(_data_layer(model, data), options or {}), model.config.recipe.preset, "data")
    recipe = model.config.recipe.model_copy(update={"data": spec})
    found = read(recipe)
    if conditions:
        defaults = {name: spread.mean for name, spread in model.schema.conditions.items()}
        given = {
            name: value
            for name, value in model.checked_conditions(defaults | {**conditions}).items()
            if name in conditions
        }
        for name in given:
            if any(case.header(name) for case in found.cases):
                raise UsageError(f"--condition {name}: the data has its own values of it, which are the ones to score.")
        found.cases = [replace(c, source=replace(c.source, columns=c.source.columns | given)) for c in found.cases]
    if (
        found.cases
        and found.add(checks.check_cases(found.cases, recipe))
        and found.add(_mismatches(model, found.cases[0]))
    ):
        found.add(checks.check_speed_unit(found.cases, recipe.physics))
        found.add(checks.check_recipe(found.cases, recipe))
    found.require_sound()
    return {"split": split} | score_cases(model, _chosen(model, found.cases, split), "Scoring")


def _data_layer(model: Surrogate, data: Any) -> Layer:
    own = model.config.recipe.data.model_dump()
    if data is None:
        run_recipe = model.folder.parent / RECIPE if model.folder else None
        if run_recipe and run_recipe.is_file():
            return as_layer(run_recipe)["data"]
        if own["name"] == FOLDER_DATASET:
            raise UsageError("A model folder does not say where its data lies. Give it with --data DIR.")
        return own
    given = as_layer({"data": data})["data"]
    return merge(own, given) if given["name"] != FOLDER_DATASET else model.config.folder_options | given


def _mismatches(model: Surrogate, case: StoredCase) -> Iterator[Problem]:
    summary, schema = case.summary, model.schema
    if summary.dim != schema.dim:
        yield Problem("", f"The data is {summary.dim}D, and the model is {schema.dim}D.")
    if schema.has_surface != bool(summary.faces):
        yield Problem(
            "", f"The model trained {'with' if schema.has_surface else 'without'} a surface, unlike this data."
        )
    for target in schema.targets:
        if target.key not in summary.fields or summary.fields[target.key].components != target.components:
            where = "in the volume" if target.location == "volume" else "on the surface"
            yield Problem("", f"The model needs '{target.name}' {where}, with {target.components} components.")


def _chosen(model: Surrogate, cases: Sequence[StoredCase], split: str) -> list[StoredCase]:
    """Without a given split, whatever the model never saw is a test case."""
    seen = {case.name: model.config.seen_cases.get(case.identity(list(model.schema.conditions))) for case in cases}
    chosen = [case for case in cases if split in ("all", case.source.split or seen[case.name] or "test")]
    if not chosen:
        raise PointopError(f"The data has no {split} cases. --split all scores every case.")
    if split == "test" and (known := [case.name for case in chosen if seen[case.name]]):
        warn(f"The model trained or validated on these test cases: {listing(known)}")
    return chosen
