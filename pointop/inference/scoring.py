"""A model against solved cases."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pointop.data.pool import site_of
from pointop.data.store import StoredCase
from pointop.forces import gives_forces
from pointop.inference.metrics import drag_errors, field_errors, mean_errors, mean_relative_error
from pointop.inference.surrogate import Surrogate
from pointop.progress import track


def score_cases(
    model: Surrogate,
    cases: Sequence[StoredCase],
    title: str,
    picture: Path | None = None,
    durations: list[float] | None = None,
) -> dict[str, Any]:
    """The value that `eval --json` prints. The first case is drawn to `picture`.

    `durations` gains the seconds that each case took from its mesh to its fields and forces.
    """
    scored = [_score(model, case, picture if case is cases[0] else None) for case in track(cases, title, len(cases))]
    rows, guesses, seconds = map(list, zip(*scored))
    if durations is not None:
        durations += seconds
    names = [target.name for target in model.schema.targets]
    report: dict[str, Any] = {"fields": {name: mean_errors([row["fields"][name] for row in rows]) for name in names}}
    report["constant_mean"] = {name: mean_errors([guess[name] for guess in guesses]) for name in names}
    if model.config.drag:
        predicted, from_fields, truth = (np.array([row[key] for row in rows]) for key in ("cd", "cd_fields", "cd_true"))
        report["drag"] = drag_errors(predicted, truth, model.config.drag.training_mean)
        report["drag"]["fields_error"] = mean_relative_error(from_fields, truth) if model.head else None
        report["drag"]["includes_friction"] = model.physics.shear is not None
    return report | {"cases": rows}


def _score(model: Surrogate, stored: StoredCase, picture: Path | None) -> tuple[Any, ...]:
    """The case's row, the errors of always predicting the training mean, and the seconds that predicting took."""
    case, physics = stored.open(), model.physics
    conditions = stored.values(list(model.schema.conditions))
    truths = {target.name: case.fields[target.key] for target in model.schema.targets}
    frame = stored.force_frame(physics) if gives_forces(physics) else None
    started = time.perf_counter()
    outcome = model.solve(case, conditions, site_of(field.location for field in truths.values()), frame)
    predicted = {location: outcome.at(location) for location in {field.location for field in truths.values()}}
    seconds = time.perf_counter() - started
    row: dict[str, Any] = {"name": stored.name, "fields": {}}
    guesses = {}
    for target, (name, truth) in zip(model.schema.targets, truths.items()):
        real = case.surface.used_points if case.surface and truth.location == "point" else slice(None)
        mean = model.maker.physical(target, np.array(target.mean) / target.rms, conditions)
        row["fields"][name], guesses[name] = (
            field_errors(values, truth.values[real], mean, physics.offset(name))
            for values in (predicted[truth.location][name][real], mean)
        )
    if frame:
        figures, true = outcome.figures(), stored.forces(physics).as_dict()
        for name in ("cd", "cl"):
            row |= {name: figures[name], f"{name}_true": true[name], f"{name}_fields": figures[f"{name}_fields"]}
    if picture:
        from pointop.inference.pictures import draw_comparison

        pairs = {name: (truth, predicted[truth.location][name]) for name, truth in truths.items()}
        draw_comparison(case, pairs, physics, stored.name, picture)
    return row, guesses, seconds
