"""Scoring a model on its own data or on another folder of runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from pointop.data import checks
from pointop.data.case import SPLITS, Problem, field_key, series_of
from pointop.data.store import StoredCase
from pointop.data.subset import of_families
from pointop.data.survey import Survey, read
from pointop.errors import PointopError, UsageError, listing, suggest
from pointop.inference.scoring import score_cases
from pointop.inference.surrogate import TrainedModel
from pointop.layering import FOLDER_DATASET, Layer, as_layer, merge
from pointop.options import resolve
from pointop.progress import warn
from pointop.recipe import Recipe, Subset
from pointop.training.run import RECIPE
from pointop.zoo.folder import load_trained


def evaluate(
    model: TrainedModel | str | PathLike[str],
    data: str | PathLike[str] | Mapping[str, Any] | None = None,
    split: str = "test",
    options: Mapping[str, Any] | None = None,
    conditions: Mapping[str, float] | None = None,
    device: str = "auto",
    *,
    targets: Mapping[str, str] | Sequence[str] = (),
    families: Sequence[str] = (),
    rates: Sequence[float] = (),
) -> dict[str, Any]:
    """Errors by field and by case, in physical units, and those of drag.

    `options` change the data set's, and `conditions` stand in where its cases have none. `targets` are the ones to
    score, each perhaps with the data's name for it. With `rates`, it scores at each of those sampling rates.
    """
    model = model if isinstance(model, TrainedModel) else load_trained(model, device)
    if split not in (choices := (*SPLITS, "all")):
        raise UsageError(f"There is no split '{split}'. {suggest(split, choices)}")
    if not all(0 < rate <= 1 for rate in rates):
        raise UsageError(f"A sampling rate is a share above 0 and up to 1, unlike {listing(rates)}.")
    recipe, names = model.config.recipe, _field_names(model, targets)
    spec = resolve("dataset", merge(_data_layer(model, data), options or {}), recipe.preset, "data")
    subset = recipe.subset if data is None or spec.name == recipe.data.name != FOLDER_DATASET else Subset()
    families = [families] if isinstance(families, str) else families
    if families:
        subset = subset.model_copy(update={"train_families": [], "test_families": families if split == "test" else []})
    recipe = recipe.model_copy(update={"data": spec, "subset": subset, "targets": list(names.values())})
    found = read(recipe, splits=[each for each in SPLITS if split in (each, "all")])
    found.cases = _with_conditions(model, found.cases, conditions or {})
    if found.cases:
        _check(model, found, names)
    found.require_sound()
    cases = _chosen(model, found.cases, split, families or (subset.test_families if split == "test" else []))
    reports = {
        rate: score_cases(model, cases, f"Scoring at rate {rate:g}" if rates else "Scoring", rate=rate)
        for rate in sorted({*rates}) or [1.0]
    }
    by_rate = [{"rate": rate, "fields": each["fields"], "drag": each.get("drag")} for rate, each in reports.items()]
    return {"split": split} | reports[max(reports)] | ({"rates": by_rate} if rates else {})


def _field_names(model: TrainedModel, asked: Mapping[str, str] | Sequence[str]) -> dict[str, str]:
    """For each target to score, the data's name for it."""
    known = [target.name for target in model.schema.targets]
    asked = [asked] if isinstance(asked, str) else asked
    if asked and model.maker.frames:
        raise UsageError("A model of trajectories reads every one of its fields, so --target cannot choose among them.")
    names: dict[str, str] = {}
    for name, field in (asked if isinstance(asked, Mapping) else dict(zip(asked, asked))).items():
        if not (steps := [target for target in known if name in (target, series_of(target))]):
            raise UsageError(f"The model has no target '{name}'. {suggest(name, known)}")
        names |= {target: field + target.removeprefix(name) for target in steps}
    return names or dict(zip(known, known))


def _data_layer(model: TrainedModel, data: Any) -> Layer:
    own = model.config.recipe.data.model_dump()
    if data is None:
        run_recipe = model.folder.parent / RECIPE if model.folder else None
        if run_recipe and run_recipe.is_file():
            return as_layer(run_recipe)["data"]
        if own["name"] == FOLDER_DATASET:
            raise UsageError("A model folder does not say where its data lies. Give it with --data DIR.")
        return own
    given = as_layer({"data": data})["data"]
    if given["name"] == FOLDER_DATASET:
        return model.config.folder_options | given
    return own | given if given["name"] == own["name"] else given


def _with_conditions(model: TrainedModel, cases: list[StoredCase], conditions: Mapping[str, float]) -> list[StoredCase]:
    if not conditions:
        return cases
    defaults = {name: spread.mean for name, spread in model.schema.conditions.items()}
    checked = model.checked_conditions(defaults | {**conditions})
    given = {name: checked[name] for name in conditions}
    for name in given:
        if any(case.header(name) for case in cases):
            raise UsageError(f"--condition {name}: the data has its own values of it, which are the ones to score.")
    return [replace(case, source=replace(case.source, columns=case.source.columns | given)) for case in cases]


def _check(model: TrainedModel, found: Survey, names: Mapping[str, str]) -> None:
    """Adds what is wrong with the cases, and leaves them with the scored fields under the model's own keys."""
    fields = {name for case in found.cases for name in case.summary.fields}
    if missing := [target for target, name in names.items() if field_key(name, fields) not in fields]:
        advice = f"To score under another name, or only some targets, give each as --target {missing[0]}=FIELD."
        found.add([*checks.check_cases(found.cases, found.recipe), Problem("", advice)])
        return
    if not found.add(checks.check_cases(found.cases, found.recipe)):
        return
    keys = {each.key: field_key(names[each.name], fields) for each in model.schema.targets if each.name in names}
    found.cases = [case.renamed(keys) for case in found.cases]
    if found.add(_mismatches(model, found.cases[0], names)):
        found.add(checks.check_speed_unit(found.cases, model.physics))
        found.add(checks.check_recipe(found.cases, _for_targets(model.config.recipe, list(names))))


def _for_targets(recipe: Recipe, targets: list[str]) -> Recipe:
    physics = recipe.physics
    update: dict[str, Any] = {role: None for role in ("pressure", "shear") if getattr(physics, role) not in targets}
    update |= {"scaling": {name: own for name, own in physics.scaling.items() if name in targets}, "scale_only": []}
    return recipe.model_copy(update={"targets": targets, "physics": physics.model_copy(update=update)})


def _mismatches(model: TrainedModel, case: StoredCase, names: Mapping[str, str]) -> Iterator[Problem]:
    summary, schema = case.summary, model.schema
    if summary.dim != schema.dim:
        yield Problem("", f"The data is {summary.dim}D, and the model is {schema.dim}D.")
    if schema.has_surface != bool(summary.faces):
        yield Problem(
            "", f"The model trained {'with' if schema.has_surface else 'without'} a surface, unlike this data."
        )
    if schema.has_volume and not summary.volume_points:
        yield Problem("", "The model reads volume points, and this data has none.")
    for target in (target for target in schema.targets if target.name in names):
        field, in_volume = summary.fields[target.key], target.location == "volume"
        if field.components != target.components or (field.location == "volume") != in_volume:
            where = "in the volume" if in_volume else "on the surface"
            yield Problem("", f"The model needs '{target.name}' {where}, with {target.components} components.")


def _chosen(model: TrainedModel, cases: Sequence[StoredCase], split: str, families: Sequence[str]) -> list[StoredCase]:
    """Without a given split, whatever the model never saw is a test case."""
    sources = [case.source for case in cases]
    wanted = {source.name for source in of_families(sources, families, sources)}
    seen = {case.name: model.config.seen_cases.get(case.identity(list(model.schema.conditions))) for case in cases}
    chosen = [c for c in cases if c.name in wanted and split in ("all", c.source.split or seen[c.name] or "test")]
    if not chosen:
        raise PointopError(f"The data has no {split} cases. --split all scores every case.")
    if split == "test" and (known := [case.name for case in chosen if seen[case.name]]):
        warn(f"The model trained or validated on these test cases: {listing(known)}")
    return chosen
