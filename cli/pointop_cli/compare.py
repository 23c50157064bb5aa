"""pointop compare"""

import re
import shlex
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from pointop.errors import PointopError, UsageError
from pointop_cli import options as o
from pointop_cli.output import console, number, print_json, print_table, working
from pointop_cli.training import stated_recipe

if TYPE_CHECKING:
    from pointop.comparison.report import Comparison

ENTRIES = "Entries"
Runs = Annotated[
    list[Path] | None, Argument(metavar="[RUN]...", help="Finished runs to tabulate, in place of training.")
]
Processors = Annotated[o.Texts, o.option("--processor", "NAME|all", "Repeatable.", ENTRIES)]
Pretrainers = Annotated[o.Texts, o.option("--pretrainer", "NAME|RUN|none", "Repeatable.", ENTRIES)]
Recipes = Annotated[o.Texts, o.option("--recipe", "PRESET|FILE", "Repeatable.", ENTRIES)]
Varied = Annotated[o.Texts, o.option("--vary", "KEY=[A,B]", "An entry for each value of a key. Repeatable.", ENTRIES)]
Parameters = Annotated[str | None, o.option("--parameters", "N", "Set each width for this size, as in 500k.", o.MODEL)]
Seeds = Annotated[int | None, o.option("--seeds", "N", "Runs of each entry. Default: 3.", o.RUN)]
Jobs = Annotated[int, o.option("--jobs", "N", "Runs at a time, which share the cores and GPUs. Default: 1.", o.RUN)]
Split = Annotated[str, o.option("--split", "test|val", "The cases to compare on. Tune on val. Default: test.", o.RUN)]
Out = Annotated[Path | None, o.option("--out", "DIR", "For the runs, the table and the plot.", o.RUN)]
Resume = Annotated[bool, Option("--resume", help="Start the comparison in --out, or go on.", rich_help_panel=o.RUN)]


def compare(
    runs: Runs = None,
    data: o.Data = None,
    files: o.Files = None,
    patch: o.Patches = None,
    target: o.Targets = None,
    condition: o.Columns = None,
    symmetry: o.Symmetry = None,
    shapes: o.Shapes = None,
    processor: Processors = None,
    pretrainer: Pretrainers = None,
    recipe: Recipes = None,
    vary: Varied = None,
    encoder: o.Encoder = None,
    decoder: o.Decoder = None,
    parameters: Parameters = None,
    settings: o.Settings = None,
    epochs: o.Epochs = None,
    minutes: o.Minutes = None,
    seed: o.Seed = None,
    seeds: Seeds = None,
    split: Split = "test",
    jobs: Jobs = 1,
    device: o.Device = "auto",
    out: Out = None,
    resume: Resume = False,
    as_json: o.Json = False,
) -> None:
    """Train several models alike and compare them, or compare finished runs."""
    flags = o.stated(
        **o.data_flags(data, files, patch, target, condition, symmetry),
        encoder=encoder,
        decoder=decoder,
        parameters=_count(parameters),
        pretraining={"data": shapes},
        training={"epochs": epochs},
        minutes=minutes,
        seed=seed,
    )
    states_entries = bool(flags or processor or pretrainer or recipe or vary or settings)
    if runs and (states_entries or seeds or resume):
        raise UsageError("Give finished runs to tabulate, or options to train with, not both.")
    if not (runs or processor or pretrainer or recipe or vary or resume):
        raise UsageError("Name what to compare, as in --processor mno --processor transolver, or give run folders.")
    with working():
        import pointop
        from pointop.training.interruption import Interrupted
        from pointop.training.run import fresh_folder

        if runs:
            comparison = pointop.tabulate(runs, split.lower())
            comparison.save(out or fresh_folder("compare"))
        else:
            entries = _entries(flags, recipe, processor, pretrainer, settings, vary) if states_entries else None
            how = {"seeds": seeds, "split": split.lower(), "jobs": jobs, "resume": resume, "device": device}
            try:
                comparison = pointop.compare(entries, out, **how)  # type: ignore[arg-type]
            except Interrupted as stop:
                again = ["pointop", "compare", "--out", str(stop.folder), "--resume"]
                again += [f"--{key}={how[key]}" for key, usual in _USUAL.items() if how[key] != usual]
                raise PointopError(f"{stop} Go on with:\n  {shlex.join(again)}") from None
    print_json(comparison.as_dict()) if as_json else _print(comparison)
    if comparison.failures:
        raise Exit(1)


_USUAL = {"split": "test", "jobs": 1, "device": "auto"}


def _count(text: str | None) -> int | None:
    if text is None:
        return None
    if not (
        match := re.fullmatch(r"(\d{1,12}(?:\.\d+)?(?:e\d)?) ?([kmb]?)", re.sub(r"_|,(?=\d{3})", "", text.lower()))
    ):
        raise UsageError(f"--parameters takes a number such as 500000, 500k or 2M, not '{text}'.")
    return round(float(match[1]) * 1000 ** " kmb".index(match[2] or " "))


def _entries(
    flags: dict[str, Any],
    recipes: o.Texts,
    processors: o.Texts,
    pretrainers: o.Texts,
    settings: o.Texts,
    varied: o.Texts,
) -> list[dict[str, Any]]:
    """Every combination."""
    from pointop.comparison.plan import MOST_RUNS
    from pointop.layering import merge, variants
    from pointop.registry import registry

    names = [name for each in processors or [] for name in (registry().names("processor") if each == "all" else [each])]
    axes: list[list[Any]] = [list(dict.fromkeys(each or [])) or [None] for each in (recipes, names, pretrainers)]
    entries = []
    for recipe, processor, pretrainer, *changes in product(*axes, *map(variants, varied or [])):
        without = pretrainer is not None and pretrainer.lower() == "none"
        own = o.stated(**flags, processor=processor, pretrainer=None if without else pretrainer)
        layer = stated_recipe("training", {"processor": o.DEFAULT_PROCESSOR}, recipe, own, settings)
        entries.append(merge(_control(layer, len(axes[2]) > 1) if without else layer, *changes))
        if len(entries) > MOST_RUNS:
            raise UsageError(f"These options make more than {MOST_RUNS:,} entries, which is the limit.")
    return entries


def _control(layer: dict[str, Any], beside_others: bool) -> dict[str, Any]:
    """Without pretraining. Beside entries with tokens, it gets the shape's points by their route, to be fair."""
    from pointop.layering import merge

    unused = {"pretrainer": None, "pretrained": None, "pretraining": {"data": None}, "training": {"encoder_rate": 0}}
    return merge({"read_shape": True} if beside_others else {}, layer, unused)


def _figure(figure: dict[str, Any] | None, spec: str, spread: bool = False) -> str:
    if figure is None:
        return "-"
    return number(figure["mean"], spec) + (f" ± {figure['std']:{spec}}" if spread and figure["std"] is not None else "")


def _print(comparison: "Comparison") -> None:
    from pointop.comparison.report import PLOT, TABLE

    if finished := [row for row in comparison.rows if row["seeds"]]:
        fields, drag = list(finished[0]["fields"]), any(row["drag_error"] for row in finished)

        def errors(row: dict[str, Any]) -> list[str]:
            figures = [_figure(row["fields"][name][comparison.metric], ".4f", spread=True) for name in fields]
            return figures + [_figure(row["drag_error"], ".1%", spread=True)] * drag

        costs = {"training_seconds": ".0f", "prediction_seconds": ".2f", "peak_gigabytes": ".2f"}
        rows = [
            [row["entry"], row["verdict"], *errors(row), f"{row['parameters']:,}"]
            + [_figure(row[key], spec) for key, spec in costs.items()]
            + [str(row["seeds"])]
            for row in finished
        ]
        rows.append(["(constant mean)", "", *errors(comparison.constant_mean)])
        console.print(f"\n{comparison.title}: mean ± standard deviation over seeds.\n")
        header = ["entry", "against the best", *fields, *["Cd error"] * drag, "parameters"]
        print_table([*header, "train s", "predict s", "peak GB", "seeds"], rows, text_columns=2)
        console.print()
    for note in comparison.notes:
        console.print(f"Note: {note}")
    for failure in comparison.failures:
        console.print(f"No result from {failure['entry']} in {failure['run']}: {failure['reason']}")
    assert comparison.folder is not None
    console.print(f"Wrote {comparison.folder / TABLE}" + f" and {comparison.folder / PLOT}" * bool(finished))
