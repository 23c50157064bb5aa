"""From a trained network to a saved, scored model."""

import math
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np

from pointop.data.case import SPLITS
from pointop.data.survey import Survey
from pointop.forces import gives_forces
from pointop.inference.coefficient_head import FEWEST_CASES, MOST_CASES, CoefficientHead, describe_case
from pointop.inference.forecast import trained_model
from pointop.inference.guard import Envelope
from pointop.inference.metrics import error_band
from pointop.inference.scoring import score_cases
from pointop.inference.surrogate import DragRecord, SurrogateConfig, TrainedModel
from pointop.inference.volume_sampler import VolumeSampler
from pointop.training.field_stage import FieldStage
from pointop.zoo.config import MODEL_FOLDER
from pointop.zoo.folder import save_model
from pointop.zoo.portable import portable

PICTURE = "test_case.png"
WEIGHING_CASES = 32


def finish_surrogate(data: Survey, stage: FieldStage, folder: Path) -> dict[str, Any]:
    """Gives the scores on the validation and the test cases, where there are any."""
    model = trained_model(_config(data, stage), stage.shape_encoder, stage.network)
    enough = len(data.splits["train"]) >= FEWEST_CASES
    if model.config.drag and data.recipe.training.coefficient_head and enough:
        model.head = _fitted_head(model, data, stage)
        model.config.head = model.head.config
    results: dict[str, Any] = {}
    durations: list[float] = []
    for split in ("val", "test"):
        if cases := data.splits[split]:
            picture = folder / PICTURE if split == "test" else None
            report = results[split] = score_cases(model, cases, f"Scoring {split} cases", picture, durations)
            model.config.scores[split] = {**report, "cases": len(cases)}
    if model.config.drag and "val" in results:
        errors = np.array([case["cd"] - case["cd_true"] for case in results["val"]["cases"]])
        model.config.drag.band, model.config.drag.band_cases = error_band(errors), len(errors)
    save_model(model, folder / MODEL_FOLDER)
    return results | {"prediction_seconds": median(durations) if durations else None}


def _fitted_head(model: TrainedModel, data: Survey, stage: FieldStage) -> CoefficientHead:
    """The head and the fields each count in inverse proportion to their squared error on cases they did not fit."""
    train, physics = data.splits["train"], model.physics
    chosen = list(zip(train, stage.data.pools))[:: math.ceil(len(train) / MOST_CASES)]
    described = [describe_case(pool.open(), case.values(data.recipe.conditions), model.maker) for case, pool in chosen]
    head, errors = CoefficientHead.fit(
        described, np.array([case.forces(physics).coefficients[:2] for case, _ in chosen])
    )
    rows = score_cases(model, (data.splits["val"] or train)[:WEIGHING_CASES], "Weighing the coefficient head")["cases"]
    of_fields = np.mean([[(row[name] - row[f"{name}_true"]) ** 2 for name in ("cd", "cl")] for row in rows], axis=0)
    head.config.shares = (of_fields / (of_fields + np.mean(errors**2, axis=0) + 1e-300)).tolist()
    return head


def _lineage(base: TrainedModel, name: str | None) -> list[str]:
    credit = base.config.recipe.credit
    data = f"{credit.title or 'unnamed runs'} (licence: {credit.licence or 'not stated'})"
    return [f"{name or 'a local model'}, trained on {data}", *base.config.started_from]


def _config(data: Survey, stage: FieldStage) -> SurrogateConfig:
    recipe, train, schema = data.recipe, data.splits["train"], stage.data.maker.schema
    pools, axis = stage.data.pools[: len(train)], recipe.physics.symmetry_axis
    base, kept = stage.data.base, portable(recipe)
    seen = {case.identity(recipe.conditions): split for split in reversed(SPLITS[:2]) for case in data.splits[split]}
    drags = [case.forces(recipe.physics).coefficients[0] for case in train if gives_forces(recipe.physics)]
    areas = [case.summary.area * (1 + case.summary.is_half(axis)) for case in train]
    return SurrogateConfig(
        recipe=kept,
        folder_options=dict(data.dataset.folder_options),
        data_schema=schema,
        envelope=Envelope.of((pool.open() for pool in pools), areas),
        volume_sampler=VolumeSampler.of(pool.open() for pool in pools)
        if schema.has_volume and schema.has_surface
        else None,
        seen_cases=(base.config.seen_cases if base else {}) | seen,
        training_cases=len(train),
        started_from=_lineage(base, kept.init) if base else [],
        drag=DragRecord(training_mean=fmean(drags)) if drags else None,
    )
