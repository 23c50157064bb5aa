"""Options that several commands share, and the recipe that they add up to."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pointop.errors import UsageError

DEFAULT_DATA, DEFAULT_PROCESSOR, DEFAULT_PRETRAINER = "ahmed", "mno", "occ-vae"
DATA, MODEL, RUN = "Data", "Model", "Run"


def option(name: str, metavar: str, text: str, panel: str | None = None) -> Any:
    return Option(name, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


Texts = list[str] | None
Model = Annotated[
    str,
    Argument(metavar="MODEL", help="A run or model folder, a zoo model, or owner/name on the Hub.", show_default=False),
]
Data = Annotated[
    str | None, option("--data", "NAME|DIR", f"A data set or a folder of runs. Default: {DEFAULT_DATA}.", DATA)
]
Files = Annotated[Texts, option("--files", "GLOB", "The files to read inside each case's folder. Repeatable.", DATA)]
Patches = Annotated[Texts, option("--patch", "GLOB", "The patches or blocks that form the body. Repeatable.", DATA)]
Targets = Annotated[
    Texts, option("--target", "FIELD", "A field to learn. Repeatable. Default: pressure and shear.", DATA)
]
Columns = Annotated[Texts, option("--condition", "COLUMN", "A column of cases.csv to take as input. Repeatable.", DATA)]
Symmetry = Annotated[str | None, option("--symmetry", "AXIS", "Train on half bodies, and predict whole ones.", DATA)]
Shapes = Annotated[str | None, option("--shapes", "DIR", "A folder of unsolved shapes, for pretraining.", DATA)]
Processor = Annotated[str | None, option("--processor", "NAME", f"Default: {DEFAULT_PROCESSOR}.", MODEL)]
Encoder = Annotated[str | None, option("--encoder", "NAME", "Default: the processor's own.", MODEL)]
Decoder = Annotated[str | None, option("--decoder", "NAME", "Default: the processor's own.", MODEL)]
Reusable = Annotated[
    str | None, option("--pretrainer", "NAME|MODEL", "Pretrain on shapes first, or reuse a model that did.", MODEL)
]
Init = Annotated[str | None, option("--init", "MODEL", "Fine-tune this model.", MODEL)]
Pretrainer = Annotated[str | None, option("--pretrainer", "NAME", f"Default: {DEFAULT_PRETRAINER}.", MODEL)]
Recipe = Annotated[
    str | None,
    option("--recipe", "PRESET|FILE|CARD", "quick, standard, paper, a YAML file or a model's; flags edit it.", RUN),
]
Settings = Annotated[Texts, option("--set", "KEY=VALUE", "A recipe's dotted key and a YAML value. Repeatable.", RUN)]
Epochs = Annotated[float | None, option("--epochs", "N", "Passes over the training cases.", RUN)]
Minutes = Annotated[float | None, option("--minutes", "M", "A time budget, in place of epochs.", RUN)]
Seed = Annotated[int | None, option("--seed", "S", "Default: 0.", RUN)]
Device = Annotated[str, option("--device", "auto|cpu|cuda", "Default: a GPU if there is one.", RUN)]
Out = Annotated[Path | None, option("--out", "RUN", "The run's folder. Default: a fresh one under runs/.", RUN)]
Resume = Annotated[bool, Option("--resume", help="Start the run in --out, or continue it.", rich_help_panel=RUN)]
Values = Annotated[Texts, option("--condition", "NAME=VALUE", "A condition, such as velocity=30. Repeatable.", DATA)]
Json = Annotated[bool, Option("--json", help="Print one JSON value on stdout, and nothing else.")]


def stated(**values: Any) -> dict[str, Any]:
    """The values that were given, at any depth."""
    nested = {key: stated(**value) if isinstance(value, dict) else value for key, value in values.items()}
    return {key: value for key, value in nested.items() if value not in (None, [], {})}


def data_flags(
    data: str | None, files: Texts, patches: Texts, targets: Texts, conditions: Texts, symmetry: str | None
) -> dict[str, Any]:
    source = {"source": data, "files": files, "patches": patches}
    return {"data": source, "targets": targets, "conditions": conditions, "physics": {"symmetry": symmetry}}


def edited(base: dict[str, Any], flags: dict[str, Any], settings: Sequence[str] | None) -> dict[str, Any]:
    from pointop.layering import merge, setting

    return merge(base, flags, *map(setting, settings or []))


def named_values(texts: Sequence[str] | None) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for text in texts or []:
        name, equals, value = (piece.strip() for piece in text.rpartition("="))
        if not equals or not name:
            raise UsageError(f"--condition takes NAME=VALUE, such as velocity=30, not '{text}'.")
        if name in values:
            raise UsageError(f"--condition {name} is given twice. Each call takes one value of it.")
        values[name] = value
    return values
