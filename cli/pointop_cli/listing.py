"""pointop list"""

from typing import Annotated, Any

from typer import Argument

from pointop.errors import UsageError, suggest
from pointop_cli import options as o
from pointop_cli.output import print_json, print_table, working


def list_components(
    kind: Annotated[str | None, Argument(metavar="[KIND]", help="Such as processors, datasets or models.")] = None,
    as_json: o.Json = False,
) -> None:
    """List the components, data sets and zoo models, with the plugin of each."""
    with working():
        from pointop.options import options_model
        from pointop.registry import KINDS, registry
        from pointop.zoo.cards import cards

    plurals = {hook.removeprefix("register_"): name for name, (hook, _) in KINDS.items()} | {"models": "model"}
    wanted = kind and plurals.get(kind.lower(), kind.lower())
    if wanted and wanted not in plurals.values():
        raise UsageError(f"There is no kind '{kind}'. {suggest(wanted, plurals)}")
    entries = [entry for name in ([wanted] if wanted else KINDS) for entry in registry().entries if entry.kind == name]
    rows: list[dict[str, Any]] = []
    for entry in entries:
        fields = options_model(entry.component).model_fields
        defaults = {name: None if field.is_required() else field.default for name, field in fields.items()}
        about = {"kind": entry.kind, "name": entry.name, "plugin": entry.plugin, "package": entry.package}
        rows.append(about | {"summary": entry.summary, "options": defaults})
    for card in cards().values() if wanted in (None, "model") else ():
        about = {"kind": "model", "name": card.name, "plugin": "pointop", "package": "pointop"}
        mark = "" if card.weights or wanted or as_json else "No weights. "
        rows.append(about | {"summary": mark + card.summary, "options": {}, "weights": card.weights})
    if as_json:
        from pydantic_core import to_jsonable_python

        print_json(to_jsonable_python(rows, fallback=str))
    else:
        keys = ["name", "plugin", "summary", "options"] if wanted else ["kind", "name", "plugin", "summary"]
        keys = ["name", "weights", "summary"] if wanted == "model" else keys
        print_table(keys, ([_text(row[key]) for key in keys] for row in rows), text_columns=4)
    for entry in entries:
        registry().find(entry.kind, entry.name)  # raises for a name that two plugins claim


def _text(value: object) -> str:
    if not isinstance(value, dict):
        return "no weights" if value is None else str(value)
    shown = {name: f"[{','.join(map(str, v))}]" if isinstance(v, list | tuple) else v for name, v in value.items()}
    return " ".join(name if default is None else f"{name}={default}" for name, default in shown.items())
