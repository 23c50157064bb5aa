"""The README that a model has on the Hub. Whatever a user named stands in it as text."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pointop.data.assumptions import describe
from pointop.forces import gives_forces
from pointop.inference.surrogate import TrainedModel
from pointop.layering import FOLDER_DATASET
from pointop.options import options_of
from pointop.recipe import Recipe
from pointop.registry import registry
from pointop.shape_encoder import ShapeEncoder
from pointop.zoo.config import Model, ModelConfig
from pointop.zoo.locate import REPO_ID
from pointop.zoo.readme import facts, fenced, use_command
from pointop.zoo.units import units_of

PICTURE = "picture.png"
HUB_LICENCES = {"odbl-1.0": "odbl"}
"""Where the Hub's name for a licence is not SPDX's in lower case."""
BINDING = re.compile(r"cc-by(-nc|-sa|-nc-sa)-4\.0|odbl")
"""Licences of data whose terms may well carry over to weights."""
UNKNOWN_UNIT = "as in the training data"
SPLIT_NAMES = {"test": "test", "val": "validation"}


def _text(value: object) -> str:
    """With every sign that Markdown or HTML could act on as a character reference."""
    return re.sub(
        r"[\\`*_\[\]<>|&$~#!]|(?<=\w):(?=//)", lambda sign: f"&#{ord(sign[0])};", " ".join(str(value).split())
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _hub_licence(name: str) -> str:
    return HUB_LICENCES.get(name := name.strip().lower().replace(" ", "-"), name)


def hub_card(model: Model, config: ModelConfig, repo: str, licence: str | None, opening: str, caption: str) -> str:
    """`opening` is Markdown that comes before all else, and `caption` says what the picture shows."""
    recipe, about = config.recipe, facts(model)
    name = " with ".join(filter(None, [about.get("processor"), about["pretrainer"]]))
    sections = {
        "Use": _use(model, config, repo),
        "Inputs and outputs": _inputs_and_outputs(model),
        "Where it holds": _range(model),
        "Results": _results(model),
        "Training data": _training_data(model, recipe),
        "Plugins": _table(["Component", "Package"], config.packages.items()),
        "Reproduce it": _reproduce(model, recipe, repo),
    }
    blocks = [
        f"---\n{_metadata(model, recipe, repo, licence)}\n---",
        opening or f"# {_text(repo)}",
        f"A pointop {about['kind']}: {_text(name)}, {about['parameters']:,} parameters.",
        f"![{caption}]({PICTURE})\n\n*{caption}*",
        *(f"## {title}\n\n{text}" for title, text in sections.items()),
    ]
    return "\n\n".join(blocks) + "\n"


def _scores(model: Model) -> Iterator[tuple[str, int, str, str, float]]:
    """Split, cases, the metric's type and name, and its value."""
    if isinstance(model, ShapeEncoder):
        scores = dict(model.config.scores)
        count = int(scores.pop("unseen_shapes", 0))
        yield from (("validation", count, key, {"iou": "IoU"}.get(key, key), value) for key, value in scores.items())
        return
    for split, title in SPLIT_NAMES.items():
        if report := model.config.scores.get(split):
            for name, errors in (report["fields"] | report.get("series", {})).items():
                if errors["rel_l2"] is not None:
                    yield title, report["cases"], "relative-l2", f"Relative L2 of {name}", errors["rel_l2"]
            if (error := report.get("drag", {}).get("mean_error")) is not None:
                yield title, report["cases"], "mean-relative-error", "Mean relative error of Cd", error


def _metadata(model: Model, recipe: Recipe, repo: str, licence: str | None) -> str:
    from huggingface_hub import EvalResult, ModelCardData

    credit = recipe.credit
    data = credit.hub_repo or ("custom" if recipe.data.name == FOLDER_DATASET else recipe.data.name)
    results = [
        EvalResult(
            task_type="other",
            task_name="Shape reconstruction" if isinstance(model, ShapeEncoder) else "Field prediction",
            dataset_type=data,
            dataset_name=credit.title or "The publisher's own data",
            dataset_split=split,
            metric_type=kind,
            metric_name=name,
            metric_value=float(f"{value:.4g}"),
        )
        for split, _, kind, name, value in _scores(model)
    ]
    inherited = BINDING.fullmatch(_hub_licence(credit.licence))
    extra: dict[str, Any] = {"eval_results": results, "model_name": repo.partition("/")[2]} if results else {}
    return ModelCardData(
        library_name="pointop",
        pipeline_tag="other",
        tags=["pointop", "neural-operator", "point-cloud", "physics", facts(model)["kind"].replace(" ", "-")],
        license=_hub_licence(licence) if licence else inherited[0] if inherited else None,
        datasets=[credit.hub_repo] if credit.hub_repo else None,
        base_model=recipe.init.partition("@")[0] if recipe.init and REPO_ID.fullmatch(recipe.init) else None,
        **extra,
    ).to_yaml()


def _use(model: Model, config: ModelConfig, repo: str) -> str:
    plugins = sorted({*config.packages.values()} - {"pointop"})
    commands = [["pip", "install", *plugins]] * bool(plugins) + [["pointop", "pull", repo], use_command(model, repo)]
    return "With pointop installed:\n\n" + fenced("\n".join(map(shlex.join, commands)), "sh")


def _inputs_and_outputs(model: Model) -> str:
    header = ["", "Name", "What", "Unit"]
    if isinstance(model, ShapeEncoder):
        shape = f"{model.config.points:,} points that stand for it, in {model.config.dim}D"
        tokens = f"{model.token_count} of {model.token_width} numbers each"
        return _table(header, [["Input", "A shape", shape, UNKNOWN_UNIT], ["Output", "Tokens", tokens, "1"]])
    recipe, schema = model.config.recipe, model.schema
    units, forces = units_of(recipe), gives_forces(recipe.physics)
    geometry = (
        "a surface mesh" + " with its lines" * recipe.physics.lines
        if schema.has_surface
        else "the points of the domain"
    )
    rows = [["Input", "Geometry", f"{geometry}, in {schema.dim}D", "m" if forces else UNKNOWN_UNIT]]
    if recipe.frames:
        rows.append(["Input", "Frames", f"the last {recipe.frames.past} of each output", "as the outputs"])
    rows += [["Input", name, "a condition", units.get(name, UNKNOWN_UNIT)] for name in schema.conditions]
    for target in schema.targets:
        kind = "a scalar" if target.components == 1 else f"{target.components} components"
        place = {"cell": "on faces", "point": "on the surface's points", "volume": "in the volume"}[target.location]
        rows.append(["Output", target.name, f"{kind}, {place}", units.get(target.name, UNKNOWN_UNIT)])
    if forces:
        rows += [["Output", "Cd, Cl", "coefficients", "1"], ["Output", "drag, lift", "on the whole body", "N"]]
    conventions = (f"- {_text(line)}" for line in describe(recipe)[1:] if not line.startswith("no forces"))
    return "\n".join([_table(header, rows), "", *conventions]).strip()


def _range(model: Model) -> str:
    if isinstance(model, ShapeEncoder):
        frame, symmetry = model.config.frame, model.config.symmetry
        centre = ", ".join(f"{value:.3g}" for value in frame.origin)
        folded = f", once folded onto {symmetry} ≥ 0" if symmetry else ""
        return f"Shapes like those it trained on, which lay within {frame.scale:.3g} of ({centre}){folded}."
    schema = model.schema
    sides = [f"The body's {side} {axis}" for side in ("lowest", "highest") for axis in "xyz"[: schema.dim]]
    spreads = [*schema.conditions.items(), *zip(sides, schema.bounds)]
    spreads += [("Wetted area", model.config.envelope.area)] * schema.has_surface
    spreads += [("Time step", schema.time_step)] if schema.time_step else []
    table = _table(["", "In training"], [[name, spread.span] for name, spread in spreads])
    return f"{table}\n\n`predict` warns outside these ranges, and for a shape unlike those in training."


def _results(model: Model) -> str:
    rows = [[name, f"{count} {split}", f"{value:.3g}"] for split, count, _, name, value in _scores(model)]
    if not rows:
        return "It had no validation or test cases."
    return "Measured by the run that trained it, on its own data.\n\n" + _table(["Metric", "Cases", "Value"], rows)


def _training_data(model: Model, recipe: Recipe) -> str:
    credit = recipe.credit
    rows = [["Data", credit.title or "the publisher's own runs"], ["Licence", credit.licence or "not stated"]]
    rows += [["Source", credit.source]] * bool(credit.source)
    if isinstance(model, TrainedModel):
        rows.append(["Training cases", str(model.config.training_cases)])
        rows += [["Started from", base] for base in model.config.started_from]
    return _table(["", ""], rows)


def _reproduce(model: Model, recipe: Recipe, repo: str) -> str:
    words = ["pointop", "train" if isinstance(model, TrainedModel) else "pretrain", "--recipe", repo]
    known = recipe.data.name in registry().names("dataset")
    if recipe.data.name == FOLDER_DATASET:
        words += ["--data", "DIR"]
    elif known and "root" in options_of("dataset", recipe.data.name):
        words += ["--set", "data.root=DIR"]
    words += ["--shapes", "SHAPES_DIR"] * bool(recipe.pretraining.data)
    words += ["--init", "MODEL"] * bool(
        isinstance(model, TrainedModel) and model.config.started_from and not recipe.init
    )
    return f"`config.json` holds the whole recipe.\n\n{fenced(shlex.join(words), 'sh')}"
