"""The `pointop` command."""

import errno
import io
import os
import re
import sys
from typing import Annotated

import typer

from pointop.errors import PointopError, UsageError
from pointop_cli import (
    compare,
    download,
    evaluate,
    inspect,
    listing,
    plugin,
    predict,
    pretrain,
    pull,
    push,
    sample,
    train,
)

LESS_MEMORY = (
    "In training, lower sampling.surface_points or training.batch_size, raise training.accumulate, or for MNO set "
    "processor.low_memory=true."
)

app = typer.Typer(
    help="Neural operators on point clouds: from a folder of CFD runs to pressure, drag and lift on a new shape.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("train")(train.train)
app.command("pretrain")(pretrain.pretrain)
app.command("eval")(evaluate.evaluate)
app.command("compare")(compare.compare)
app.command("predict")(predict.predict)
app.command("pull")(pull.pull)
app.command("push")(push.push)
app.command("sample")(sample.sample)
app.command("inspect")(inspect.inspect)
app.command("download")(download.download)
app.command("list")(listing.list_components)
app.add_typer(plugin.app, name="plugin")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"pointop {version('pointop')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    # OpenMP's threads wait for one another by spinning. At the default length, one other busy program makes a
    # training step many times slower; at this one, an idle machine loses nothing. torch reads it on import.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="pointop")
    except SystemExit as stop:
        sys.exit(1 if stop.code == 130 else stop.code)  # Typer's code for Ctrl-C
    except PointopError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search("out of memory|can't allocate memory", str(error)):
            raise
        print(f"Error: out of memory. {LESS_MEMORY}", file=sys.stderr)
        sys.exit(1)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = " Once there is space, a run goes on with --out RUN --resume." if full else ""
        print(
            f"Error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}.{advice}",
            file=sys.stderr,
        )
        sys.exit(1)
