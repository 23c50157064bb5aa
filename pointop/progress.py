"""Messages and progress bars. They go to stderr, which leaves stdout to results."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")

# Markup stays off: a name such as "Pressure [Pa]" is text.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
LOG_EVERY_SECONDS = 15


def say(message: str) -> None:
    console.print(message)


def warn(message: str) -> None:
    console.print(f"Warning: {message}", style="yellow")


@contextmanager
def bar(title: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Gives `advance(note="")`. A terminal gets a live bar; a log file gets a line now and then."""
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("left  {task.fields[note]}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=not console.is_terminal,
    )
    task = progress.add_task(title, total=total, completed=done, note="")
    last_line = time.monotonic()

    def advance(note: str = "") -> None:
        nonlocal last_line
        progress.update(task, advance=1, note=note)
        if progress.disable and time.monotonic() - last_line > LOG_EVERY_SECONDS:
            last_line, state = time.monotonic(), progress.tasks[0]
            say(f"{title} {state.completed}/{total}, {timedelta(seconds=state.time_remaining or 0)} left  {note}")

    with progress:
        yield advance


def track(items: Iterable[T], title: str, total: int) -> Iterator[T]:
    with bar(title, total) as advance:
        for item in items:
            yield item
            advance()
