"""pointop download"""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from pointop_cli import options as o
from pointop_cli.output import console, print_json, working


def download(
    data: Annotated[str, Argument(metavar="DATA", help="A data set that lives on the Hugging Face Hub.")],
    runs: Annotated[int, Option(metavar="N", help="How many runs to add to those that are there.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: where train looks without data.root.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show the size.")] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask, even at a terminal.")] = False,
    as_json: o.Json = False,
) -> None:
    """Download some runs of a data set, after showing their size."""

    def confirm(plan: dict[str, Any]) -> bool:
        return not dry_run and (yes or not sys.stdin.isatty() or typer.confirm("Download them?", True, err=True))

    with working():
        import pointop

        result = pointop.download(data, runs, out, confirm=confirm)
    command = shlex.join(["pointop", "train", "--data", data, *(["--set", f"data.root={out}"] if out else [])])
    if as_json:
        return print_json(result | {"next": [command]})
    console.print(f"{result['present']} of the {result['total']} runs are in {result['root']}.")
    if result["present"]:
        console.print(f"Try next:\n  {command}")
