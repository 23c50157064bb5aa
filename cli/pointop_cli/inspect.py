"""pointop inspect"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument

from pointop_cli import options as o
from pointop_cli.output import console, number, print_json, print_table, working


def inspect(
    path: Annotated[str, Argument(metavar="DIR|FILE|MODEL", help="Runs, one file, a data set's name, or a model.")],
    files: o.Files = None,
    patch: o.Patches = None,
    target: o.Targets = None,
    condition: o.Columns = None,
    symmetry: o.Symmetry = None,
    settings: o.Settings = None,
    as_json: o.Json = False,
) -> None:
    """Show what data or a model holds, list every problem, and print the command to run next."""
    with working():
        import pointop
        from pointop.data.formats import SUFFIXES
        from pointop.progress import say
        from pointop.zoo.locate import is_published
        from pointop.zoo.readme import fact_lines, facts

        is_model = any(Path(path, name).is_file() for name in ("model.safetensors", "model/config.json", "split.json"))
        is_model |= not Path(path).exists() and not Path(path).suffix.lower().endswith(SUFFIXES) and is_published(path)
        data, physics = {"files": files, "patches": patch}, {"symmetry": symmetry}
        flags = o.stated(data=data, targets=target, conditions=condition, physics=physics)
        if is_model:
            say(f"Model: {(model := pointop.load(path, 'cpu')).folder}")
        report = facts(model) if is_model else pointop.inspect(path, o.edited({}, flags, settings))
    if as_json:
        print_json(report)
    elif is_model:
        console.print("\n".join(fact_lines(report)))
    else:
        _print(report)
    if any(problem["fatal"] for problem in report.get("problems", [])):
        raise typer.Exit(1)


def _span(limits: list[float], spec: str = ".4g") -> str:
    return " to ".join(dict.fromkeys(number(round(limit, 12), spec) for limit in limits))


def _print(report: dict[str, Any]) -> None:
    if report["count"]:
        console.print(f"{report['data']}: {report['count']} case{'s' * (report['count'] != 1)}, {report['dim']}D")
        console.print("; ".join(f"{_span(span, ',')} {key.replace('_', ' ')}" for key, span in report["sizes"].items()))
        console.print("; ".join(f"{axis} {_span(span)}" for axis, span in report["bounds"].items()) + "\n")
        rows = [
            [name, field["location"], str(field["components"]), str(field["cases"]), _span(field["range"])]
            for name, field in report["fields"].items()
        ]
        print_table(["field", "on", "components", "cases", "range"], rows, 2) if rows else console.print("No fields.")
        if columns := report["conditions"]:
            console.print()
            rows = [[name, "condition" if each["used"] else "", _span(each["range"])] for name, each in columns.items()]
            print_table(["column", "use", "range"], rows, text_columns=2)
        if report["command"] and report["fields"]:
            console.print("\nAssumed:\n" + "\n".join(f"  {line}" for line in report["assumptions"]))
    console.print("" if report["problems"] else "\nNo problems found.")
    for problem in report["problems"]:
        text = ": ".join(
            filter(None, ["Error" if problem["fatal"] else "Warning", problem["where"], problem["message"]])
        )
        console.print(text, style="red" if problem["fatal"] else "yellow")
    if report["command"]:
        blocked = any(problem["fatal"] for problem in report["problems"])
        console.print(f"\n{'Once the errors are fixed, run' if blocked else 'Run next'}:\n  {report['command']}")
