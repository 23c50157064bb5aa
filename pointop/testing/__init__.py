"""Checks that a component keeps the contract. In a plugin's own tests: `pointop.testing.assert_sound("name")`."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch

from pointop.devices import choose_device
from pointop.errors import UsageError, suggest
from pointop.options import resolve
from pointop.registry import KINDS, Entry, registry
from pointop.settings import Spec
from pointop.testing import data_checks, layer_checks
from pointop.testing.findings import Fault, NotApplicable
from pointop.testing.subjects import Subject

__all__ = ["Result", "assert_sound", "check"]


@dataclass(frozen=True)
class Result:
    kind: str
    name: str
    check: str
    outcome: Literal["passed", "failed", "skipped"]
    detail: str = ""


def check(
    name: str,
    kind: str | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    preset: str = "quick",
    device: str = "cpu",
) -> list[Result]:
    """Runs every check on the components called `name`, or on all those of the plugin or package of that name."""
    place = choose_device(device)
    specs = [(e, resolve(e.kind, {**(options or {}), "name": e.name}, preset)) for e in _entries(name, kind)]
    results = []
    for entry, spec in specs:
        for title, run in _checks(entry.kind, spec, preset, place):
            with torch.random.fork_rng(devices=[place] * (place.type == "cuda")):
                torch.manual_seed(0)
                results.append(Result(entry.kind, entry.name, title, *_outcome(run)))
    return results


def assert_sound(name: str, kind: str | None = None, options: Mapping[str, Any] | None = None, **how: str) -> None:
    """Raises an AssertionError that lists each failed `check`."""
    __tracebackhide__ = True
    if failed := [result for result in check(name, kind, options, **how) if result.outcome == "failed"]:
        raise AssertionError("\n".join(f"{r.kind} '{r.name}', {r.check}: {r.detail}" for r in failed))


def _entries(name: str, kind: str | None) -> list[Entry]:
    if kind is not None and kind not in KINDS:
        raise UsageError(f"There is no kind '{kind}'. {suggest(kind, KINDS)}")
    candidates = [entry for entry in registry().entries if kind in (None, entry.kind)]
    found = [entry for entry in candidates if entry.name == name]
    found = found or [entry for entry in candidates if name in (entry.plugin, entry.package)]
    if not found:
        known = suggest(name, (entry.name for entry in candidates))
        raise UsageError(
            f"No {kind or 'component'} or plugin is named '{name}'. A new plugin shows after `pip install -e` of its "
            f"folder. {known}{registry().failures_in_words()}"
        )
    return found


def _checks(kind: str, spec: Spec, preset: str, device: torch.device) -> Iterator[tuple[str, Callable[[], None]]]:
    if kind in data_checks.CHECKS:
        yield from ((title, partial(each, spec)) for title, each in data_checks.CHECKS[kind].items())
    else:
        subject = Subject(kind, spec, preset, device)
        yield from ((title, partial(each, subject)) for title, each in layer_checks.CHECKS.items())


def _outcome(run: Callable[[], None]) -> tuple[Any, str]:
    try:
        run()
    except NotApplicable as reason:
        return "skipped", str(reason)
    except Fault as fault:
        return "failed", str(fault)
    except Exception as error:
        notes = "".join(f"{note}, " for note in getattr(error, "__notes__", []))
        return "failed", f"{notes}it raised {type(error).__name__}{_place(error)}: {' '.join(str(error).split())[:300]}"
    return "passed", ""


def _place(error: Exception) -> str:
    """The innermost line outside pointop's core and torch, which is likely the plugin's own."""
    libraries = [Path(__file__).parents[1], Path(torch.__file__).parent]
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not any(map(Path(frame.filename).is_relative_to, libraries))]
    return f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
