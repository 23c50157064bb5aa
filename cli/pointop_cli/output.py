"""Printing results. Users' names stay text: nothing here reads markup."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table
from rich.text import Text

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
METRICS = {"rel_l2": "relative L2", "normalised_l2": "normalised L2", "mae": "MAE", "rmse": "RMSE"}


@contextmanager
def working() -> Iterator[None]:
    """Whatever a plugin or a library prints meanwhile goes to stderr, and broken plugins are reported."""
    with redirect_stdout(sys.stderr):
        from pointop.progress import warn
        from pointop.registry import registry

        for plugin, why in registry().failures.items():
            warn(f"The plugin '{plugin}' failed to load: {why}")
        yield


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def number(value: float | None, spec: str = ".4g") -> str:
    return "-" if value is None else format(value, spec)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    table = Table(box=SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(title), justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    # A file or a pipe has no width to fit, and a folded name could not be searched for.
    (console if console.is_terminal else Console(width=10_000)).print(table, soft_wrap=False)


def print_scores(report: dict[str, Any]) -> None:
    """The means of `evaluate`."""
    every = report["fields"] | {f"{name}, all steps": each for name, each in report.get("series", {}).items()}
    every |= {f"{name}, by repeating the last frame": each for name, each in report.get("last_frame", {}).items()}
    rows = [[name, *(number(scores[key]) for key in METRICS)] for name, scores in every.items()]
    print_table([f"mean of {len(report['cases'])} cases", *METRICS.values()], rows)
    families = {f"{name or 'none'} ({own['cases']} cases)": own for name, own in report.get("families", {}).items()}
    rates = {f"{each['rate']:.4g}": each for each in report.get("rates", [])}
    for heading, groups in (("family", families), ("sampling rate", rates)):
        if groups:
            console.print()
            rows = [[name, *(number(f["rel_l2"]) for f in own["fields"].values())] for name, own in groups.items()]
            print_table([heading, *(f"{name} relative L2" for name in report["fields"])], rows)
    if drag := report.get("drag"):
        alone = "" if drag["fields_error"] is None else f"without the coefficient head: {drag['fields_error']:.1%}; "
        console.print(
            f"\n{'Cd' if drag['includes_friction'] else 'Pressure Cd'}: mean error {number(drag['mean_error'], '.1%')} "
            f"({alone}always guessing the training mean: {number(drag['mean_guess_error'], '.1%')})"
        )
    if drag and drag["sign_agreement"] is not None:
        console.print(
            f"Ranking: correlation {number(drag['rank_correlation'], '.2f')}; "
            f"the sign of a difference between two designs is right {number(drag['sign_agreement'], '.0%')} of the time"
        )
