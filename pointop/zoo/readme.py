"""What a model takes and gives, as facts and as the README of its folder."""

import re
import shlex
from typing import Any

from pointop.data.assumptions import describe
from pointop.inference.surrogate import TrainedModel
from pointop.shape_encoder import ShapeEncoder
from pointop.zoo.units import units_of


def use_command(model: TrainedModel | ShapeEncoder, name: str, file: str | None = None) -> list[str]:
    """The words of a command that uses the model called `name`, with a stand-in for the file unless one is given."""
    if isinstance(model, ShapeEncoder):
        symmetry = ["--symmetry", model.config.symmetry] if model.config.symmetry else []
        return ["pointop", "train", "--data", "YOUR_RUNS", *symmetry, "--pretrainer", name]
    if model.maker.frames:
        return ["pointop", "predict", name, file or "YOUR_FRAMES.hdf5", "--steps", "10"]
    takes_stl = model.schema.dim == 3 and model.schema.has_surface and not model.physics.lines
    words = ["pointop", "predict", name, file or ("YOUR_SHAPE.stl" if takes_stl else "YOUR_MESH.vtp")]
    for condition, spread in model.schema.conditions.items():
        words += ["--condition", f"{condition}={spread.typical:.15g}"]
    return words


def facts(model: TrainedModel | ShapeEncoder) -> dict[str, Any]:
    parameters = sum(parameter.numel() for parameter in model.parameters())
    if isinstance(model, ShapeEncoder):
        config = model.config
        about = {"kind": "shape encoder", "pretrainer": config.pretrainer.name, "dim": config.dim}
        return about | {
            "parameters": parameters,
            "tokens": [model.token_count, model.token_width],
            "scores": config.scores,
        }
    recipe, schema = model.config.recipe, model.schema
    lows, highs = schema.bounds[: schema.dim], schema.bounds[schema.dim :]
    return {
        "kind": "forecaster" if recipe.frames else "surrogate",
        "processor": recipe.processor and recipe.processor.name,
        "pretrainer": recipe.pretrainer and recipe.pretrainer.name,
        "dim": schema.dim,
        "parameters": parameters,
        "targets": {t.name: {"location": t.location, "components": t.components} for t in schema.targets},
        "conditions": {name: [spread.low, spread.high] for name, spread in schema.conditions.items()},
        "units": units_of(recipe),
        "bounds": {axis: [low.low, high.high] for axis, low, high in zip("xyz", lows, highs)},
        "physics": describe(recipe)[1:],
        "scores": model.config.scores,
    }


def fact_lines(value: Any, indent: str = "") -> list[str]:
    lines = []
    for key, item in value.items():
        nested = isinstance(item, dict) and any(isinstance(inner, dict | list) for inner in item.values())
        if nested:
            lines += [f"{indent}{key}:", *fact_lines(item, indent + "  ")]
        elif isinstance(item, list) and all(isinstance(line, str) for line in item):
            lines += [f"{indent}{key}:", *(f"{indent}  {line}" for line in item)]
        elif item not in (None, {}):
            lines.append(f"{indent}{key}: {_short(item)}")
    return lines


def _short(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_short(item)}" for key, item in value.items())
    if isinstance(value, list):
        return (" to " if isinstance(value[0], float) else " x ").join(map(_short, value))
    return (
        f"{round(value, 12) + 0.0:.4g}"
        if isinstance(value, float)
        else f"{value:,}"
        if type(value) is int
        else str(value)
    )


def fenced(text: str, language: str = "text") -> str:
    """A code block that no name inside it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def readme(model: TrainedModel | ShapeEncoder) -> str:
    about = facts(model)
    blocks = [shlex.join(use_command(model, "THIS_FOLDER")), "\n".join(fact_lines(about))]
    return "\n\n".join([f"# A pointop {about['kind']}", *map(fenced, blocks)]) + "\n"
