"""Errors that a user can fix. The CLI prints them as one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class PointopError(Exception):
    """Something about the data, a model or a run stops the work; the message names the cause."""


class UsageError(PointopError, ValueError):
    """A name, option or value is wrong as typed."""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names joined for a message, cut short when there are many."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest if texts else "none"


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, and the choices."""
    spelling = {choice.casefold(): choice for choice in known}
    nearest = get_close_matches(name.casefold(), spelling, n=1, cutoff=0.5)
    guess = f"Did you mean '{spelling[nearest[0]]}'? " if nearest else ""
    return f"{guess}Choices: {listing(sorted(spelling.values()), most=24)}."
