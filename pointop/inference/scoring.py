"""A model against solved cases."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pointop.data.case import Field, series_of
from pointop.data.pool import site_of, trajectory_pool
from pointop.data.schema import Target
from pointop.data.store import StoredCase
from pointop.forces import gives_forces
from pointop.inference.forecast import Forecaster
from pointop.inference.metrics import drag_errors, field_errors, mean_errors, mean_relative_error
from pointop.inference.surrogate import Surrogate, TrainedModel
from pointop.progress import track

Errors = dict[str, dict[str, float | None]]
"""Each metric, by target."""


@dataclass
class _Scored:
    row: dict[str, Any]
    baselines: dict[str, Errors]
    """The errors of guesses that need no network, by the guess's name."""
    seconds: float
    pairs: dict[str, tuple[Field, np.ndarray]] = field(repr=False)
    """Each target's true field, and the values predicted in its places."""


def score_cases(
    model: TrainedModel,
    cases: Sequence[StoredCase],
    title: str,
    picture: Path | None = None,
    durations: list[float] | None = None,
    rate: float = 1.0,
) -> dict[str, Any]:
    """The value that `eval --json` prints, for the targets that the cases hold. The first case is drawn to `picture`.

    `durations` gains the seconds that each case took from its mesh to its fields and forces.
    """
    rows, baselines = [], []
    for case in track(cases, title, len(cases)):
        if isinstance(model, Forecaster):
            scored = _score_frames(model, case, rate)
        else:
            assert isinstance(model, Surrogate)
            scored = _score_fields(model, case, rate)
        rows.append({"name": case.name, **({"family": case.source.family} if case.source.family else {}), **scored.row})
        baselines.append(scored.baselines)
        if durations is not None:
            durations.append(scored.seconds)
        if picture and case is cases[0]:
            from pointop.inference.pictures import draw_comparison

            draw_comparison(case.open(), scored.pairs, model.physics, case.name, picture)
    report: dict[str, Any] = {key: _means([row[key] for row in rows]) for key in ("fields", "series") if key in rows[0]}
    report |= {name: _means([each[name] for each in baselines]) for name in baselines[0]}
    if len(families := sorted({row.get("family", "") for row in rows})) > 1:
        groups = {name: [row["fields"] for row in rows if row.get("family", "") == name] for name in families}
        report["families"] = {name: {"cases": len(own), "fields": _means(own)} for name, own in groups.items()}
    if model.config.drag and "cd" in rows[0]:
        predicted, from_fields, truth = (np.array([row[key] for row in rows]) for key in ("cd", "cd_fields", "cd_true"))
        report["drag"] = drag_errors(predicted, truth, model.config.drag.training_mean)
        report["drag"]["fields_error"] = mean_relative_error(from_fields, truth) if model.head else None
        report["drag"]["includes_friction"] = model.physics.shear is not None
    return report | {"cases": rows}


def _means(every: Sequence[Errors]) -> Errors:
    return {name: mean_errors([errors[name] for errors in every]) for name in every[0]}


def _training_mean(model: TrainedModel, target: Target, conditions: Mapping[str, float]) -> np.ndarray:
    return model.maker.physical(target, np.array(target.mean) / target.rms, conditions)


def _score_fields(model: Surrogate, stored: StoredCase, rate: float) -> _Scored:
    case, physics = stored.open(), model.physics
    conditions = stored.values(list(model.schema.conditions))
    targets = [target for target in model.schema.targets if target.key in case.fields]
    truths = {target.name: case.fields[target.key] for target in targets}
    frame = stored.force_frame(physics) if gives_forces(physics) else None
    started = time.perf_counter()
    outcome = model.solve(case, conditions, site_of(field.location for field in truths.values()), frame, rate)
    predicted = {location: outcome.at(location) for location in {field.location for field in truths.values()}}
    seconds = time.perf_counter() - started
    pairs = {name: (truth, predicted[truth.location][name]) for name, truth in truths.items()}
    row: dict[str, Any] = {"fields": {}}
    guesses: Errors = {}
    series: dict[str, list[tuple[np.ndarray, ...]]] = {}
    for target, (name, (truth, values)) in zip(targets, pairs.items()):
        real = case.surface.used_points if case.surface and truth.location == "point" else slice(None)
        mean = _training_mean(model, target, conditions)
        row["fields"][name], guesses[name] = (
            field_errors(each, truth.values[real], mean, physics.offset(name)) for each in (values[real], mean)
        )
        series.setdefault(series_of(name), []).append((values[real], truth.values[real], mean))
    for name, steps in series.items():
        if len(steps) > 1 and len({len(values) for values, _, _ in steps}) == 1:
            values, true_values, mean = (np.concatenate(each, axis=-1) for each in zip(*steps))
            row.setdefault("series", {})[name] = field_errors(values, true_values, mean)
    if frame and {physics.pressure, physics.shear} <= {None, *truths}:
        figures, true = outcome.figures(), stored.forces(physics).as_dict()
        for name in ("cd", "cl"):
            row |= {name: figures[name], f"{name}_true": true[name], f"{name}_fields": figures[f"{name}_fields"]}
    return _Scored(row, {"constant_mean": guesses}, seconds, pairs)


def _score_frames(model: Forecaster, stored: StoredCase, rate: float) -> _Scored:
    """One step ahead, in the mean over windows."""
    trajectory, points, settings = stored.source.trajectory, stored.open().volume, model.maker.frames
    assert trajectory is not None and points is not None and settings is not None
    pool, conditions = trajectory_pool(points), stored.values(list(model.schema.conditions))
    errors: dict[str, list[Errors]] = {"fields": [], "constant_mean": [], "last_frame": []}
    for starts in trajectory.starts(model.past, settings.scored):
        start = starts[len(starts) // 2]
        frames = trajectory.read(model.names, start, start + model.past + 1)
        started = time.perf_counter()
        following = model.advance(pool, frames[:-1], conditions, rate)
        seconds, pairs = time.perf_counter() - started, {}
        for own in errors.values():
            own.append({})
        for target, channels in model.schema.columns():
            truth, mean = frames[-1, :, channels], _training_mean(model, target, conditions)
            pairs[target.name] = Field(truth, "volume"), following[:, channels]
            for own, guess in zip(errors.values(), (following[:, channels], mean, frames[-2, :, channels])):
                own[-1][target.name] = field_errors(guess, truth, mean)
    means = {name: _means(own) for name, own in errors.items()}
    return _Scored({"fields": means.pop("fields")}, means, seconds, pairs)
