"""pointop eval"""

from typing import Annotated, Any

from typer import Option

from pointop_cli import options as o
from pointop_cli.output import METRICS, console, number, print_json, print_scores, print_table, working


def evaluate(
    model: o.Model,
    data: Annotated[str | None, Option(metavar="NAME|DIR", help="Default: the data that the run trained on.")] = None,
    split: Annotated[str, Option(metavar="test|val|train|all", help="The cases to score.")] = "test",
    files: o.Files = None,
    patch: o.Patches = None,
    condition: o.Values = None,
    target: Annotated[
        o.Texts,
        o.option("--target", "NAME[=FIELD]", "Score only this target, under the data's name. Repeatable.", o.DATA),
    ] = None,
    family: Annotated[
        o.Texts, o.option("--family", "NAME", "Score only this family of shapes. Repeatable.", o.DATA)
    ] = None,
    rate: Annotated[
        list[float] | None, o.option("--rate", "R", "A share of the points in each cloud, such as 0.1. Repeatable.")
    ] = None,
    settings: o.Settings = None,
    device: o.Device = "auto",
    as_json: o.Json = False,
) -> None:
    """Score a model on solved runs, in physical units."""
    with working():
        import pointop
        from pointop.errors import UsageError
        from pointop.progress import say
        from pointop.zoo.folder import load_trained

        changes = o.edited({}, o.stated(data={"files": files, "patches": patch}), settings)
        if changes.keys() - {"data"}:
            raise UsageError("eval takes everything from the model but the data: only data.* can be set.")
        loaded = load_trained(model, device)
        say(f"Model: {loaded.folder}")
        names = {name: field or name for name, _, field in (text.partition("=") for text in target or [])}
        chosen: dict[str, Any] = {"targets": names, "families": family or (), "rates": rate or ()}
        report = pointop.evaluate(loaded, data, split.lower(), changes.get("data"), o.named_values(condition), **chosen)
    if as_json:
        return print_json(report)
    metrics = METRICS if len(report["fields"]) == 1 else {"rel_l2": METRICS["rel_l2"]}
    header = ["case", *(f"{name} {metric}" for name in report["fields"] for metric in metrics.values())]
    forces = ["cd", "cd_true"] * ("drag" in report)
    rows = [
        [case["name"], *(number(errors[key]) for errors in case["fields"].values() for key in metrics)]
        + [number(case[key], ".4f") for key in forces]
        for case in report["cases"]
    ]
    print_table(header + ["Cd", "true Cd"][: len(forces)], rows)
    console.print()
    print_scores(report)
