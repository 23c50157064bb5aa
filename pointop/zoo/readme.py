"""What a model takes and gives, as facts and as the README of its folder."""

import re
import shlex
from typing import Any

from pointop.data.assumptions import describe
from pointop.inference.surrogate import Surrogate
from pointop.shape_encoder import ShapeEncoder


def condition_options(model: Surrogate) -> list[str]:
    """`--condition` options with values that the model trained near."""
    options = []
    for name, spread in model.schema.conditions.items():
        rounded = (float(f"{spread.mean:.{digits}g}") for digits in range(1, 18))
        value = next((each for each in rounded if spread.low <= each <= spread.high), spread.low)
        options += ["--condition", f"{name}={value:.15g}"]
    return options


def facts(model: Surrogate | ShapeEncoder) -> dict[str, Any]:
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
        "kind": "surrogate",
        "processor": recipe.processor and recipe.processor.name,
        "pretrainer": recipe.pretrainer and recipe.pretrainer.name,
        "dim": schema.dim,
        "parameters": parameters,
        "targets": {t.name: {"location": t.location, "components": t.components} for t in schema.targets},
        "conditions": {name: [spread.low, spread.high] for name, spread in schema.conditions.items()},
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


def _fenced(text: str) -> str:
    """A code block that no name inside it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def readme(model: Surrogate | ShapeEncoder) -> str:
    if isinstance(model, Surrogate):
        command = ["pointop", "predict", "THIS_FOLDER", "body.stl", *condition_options(model)]
    else:
        command = ["pointop", "train", "--pretrainer", "THIS_FOLDER"]
    about = facts(model)
    return (
        f"# A pointop {about['kind']}\n\n{_fenced(shlex.join(command))}\n\n{_fenced(chr(10).join(fact_lines(about)))}\n"
    )
