"""pointop plugin"""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from pointop_cli import options as o
from pointop_cli.output import console, print_json, print_table, working

app = Typer(help="Write a plugin, and check it.", no_args_is_help=True)
KINDS = "operator, processor, encoder, decoder, pretrainer, dataset, loss or search"


@app.command()
def new(
    name: Annotated[str, Argument(metavar="NAME", help="Of the component. The package is pointop-NAME.")],
    kind: Annotated[str, Option("--kind", metavar="KIND", help=f"One of {KINDS}.")] = "operator",
    out: Annotated[Path | None, o.option("--out", "DIR", "Default: pointop-NAME.")] = None,
) -> None:
    """Write an installable package with a working component, its test and its README."""
    with working():
        from pointop.scaffold import new_plugin

        folder, commands = new_plugin(name, kind.lower(), out)
    console.print(f"Wrote {folder}. Try next:")
    # A bare name would send pip to its index.
    for command in (
        shlex.join(["pip", "install", "-e", str(folder) if folder.is_absolute() else f"./{folder}"]),
        *commands,
    ):
        console.print(f"  {command}")


@app.command()
def check(
    name: Annotated[str, Argument(metavar="NAME", help="A component, or a plugin or package for all of its own.")],
    kind: Annotated[str | None, o.option("--kind", "KIND", "Where several kinds have the name.")] = None,
    settings: Annotated[o.Texts, o.option("--set", "OPTION=VALUE", "An option of the component. Repeatable.")] = None,
    preset: Annotated[str, Option("--preset", metavar="NAME", help="The size to check.")] = "quick",
    device: Annotated[str, Option("--device", metavar="cpu|cuda")] = "cpu",
    as_json: o.Json = False,
) -> None:
    """Check, in seconds, that a component keeps the contract."""
    with working():
        from pointop import testing

        results = testing.check(name, kind and kind.lower(), o.edited({}, {}, settings), preset=preset, device=device)
    failed = [result for result in results if result.outcome == "failed"]
    if as_json:
        print_json(list(map(asdict, results)))
    else:
        rows = ([f"{r.kind} {r.name}", r.check, "FAILED" if r in failed else r.outcome, r.detail] for r in results)
        print_table(["component", "check", "outcome", ""], rows, text_columns=4)
        passed = sum(result.outcome == "passed" for result in results)
        console.print(f"\n{passed} passed, {len(failed)} failed, {len(results) - passed - len(failed)} skipped.")
    if failed:
        raise Exit(1)
