"""Training every entry with every seed, each in a process of its own.

So a run's peak memory is its own, and one that crashes or is killed takes no other with it.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import torch

from pointop.comparison.plan import PLAN, Job, Plan, checked_plan
from pointop.comparison.report import Comparison, tabulate
from pointop.comparison.worker import FAILURE, log_of
from pointop.devices import choose_device
from pointop.errors import PointopError, UsageError
from pointop.files import write_json, write_text
from pointop.layering import RecipeLike
from pointop.progress import say, warn
from pointop.training import run
from pointop.training.interruption import Interrupted, stop_requests


def compare(
    entries: Mapping[str, RecipeLike] | Sequence[RecipeLike] | None = None,
    out: str | PathLike[str] | None = None,
    *,
    seeds: int | None = None,
    split: str = "test",
    jobs: int = 1,
    resume: bool = False,
    device: str = "auto",
) -> Comparison:
    """Trains each recipe with `seeds` seeds (3), and writes the table and the plot into `out`.

    Entries in a list are named by what sets them apart. With `resume`, none are needed: `out` has its own.
    """
    choose_device(device)
    if jobs < 1 or (seeds is not None and seeds < 1):
        raise UsageError("--jobs and --seeds must be at least 1.")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UsageError("compare starts its own processes: use --jobs in place of torchrun.")
    folder = None if out is None else Path(out)
    earlier = _earlier_plan(folder, resume)
    if entries is None and earlier is None:
        raise UsageError("There is nothing to compare: give some entries, or --resume a comparison.")
    plan = checked_plan(entries, seeds, split, earlier)
    folder = folder or run.fresh_folder("compare")
    with run.locked(folder):
        write_json(folder / PLAN, plan.model_dump(mode="json"))
        say(f"Comparison folder: {folder}")
        _train_all(folder, plan.jobs(folder), jobs, device)
        comparison = tabulate([folder], split)
        comparison.save(folder)
    return comparison


def _earlier_plan(folder: Path | None, resume: bool) -> Plan | None:
    if folder is None:
        if resume:
            raise UsageError("--resume needs --out DIR, the comparison to start or to continue.")
        return None
    if (folder / PLAN).exists():
        if not resume:
            raise PointopError(f"{folder} already holds a comparison. Add --resume to continue it, or choose another.")
        return Plan.read(folder)
    if folder.is_file() or (
        folder.exists() and any(not re.match(r"\.(lock|partial-)", p.name) for p in folder.iterdir())
    ):
        raise PointopError(f"{folder} exists and is no comparison, so it stays as it is. Choose another --out.")
    return None


@dataclass
class _Process:
    job: Job
    process: subprocess.Popen[bytes]
    started: float


def _train_all(folder: Path, every: list[Job], at_once: int, device: str) -> None:
    waiting = [job for job in every if not (job.folder / run.RESULTS).exists()]
    done, at_once = len(every) - len(waiting), max(1, min(at_once, len(waiting)))
    slots: list[_Process | None] = [None] * at_once
    with stop_requests() as stop:
        try:
            while (waiting or any(slots)) and not stop.is_set():
                for slot, running in enumerate(slots):
                    if running and running.process.poll() is not None and not stop.is_set():
                        done += 1
                        _report(running, f"[{done}/{len(every)}] {running.job}")
                        slots[slot] = None
                    if slots[slot] is None and waiting:
                        slots[slot] = _start(waiting.pop(0), device, _environment(slot, at_once, device))
                stop.wait(0.1)
        finally:
            for running in filter(None, slots):
                running.process.terminate()  # which makes it save its checkpoint
            for running in filter(None, slots):
                running.process.wait()
    if stop.is_set():
        raise Interrupted(f"The comparison stopped after {done} of {len(every)} runs, and is saved.", folder)


def _environment(slot: int, at_once: int, device: str) -> dict[str, str]:
    """An equal share of the cores, and the GPUs in turn."""
    own = {"OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // at_once))}
    if choose_device(device).type == "cuda" and (count := torch.cuda.device_count()) > 1:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
        own["CUDA_VISIBLE_DEVICES"] = visible.split(",")[slot % count]
    return {"GOMP_SPINCOUNT": "5000", **os.environ, **own}


def _start(job: Job, device: str, environment: dict[str, str]) -> _Process:
    log = log_of(job.folder)
    log.parent.mkdir(parents=True, exist_ok=True)
    log.with_suffix(FAILURE).unlink(missing_ok=True)
    say(f"{job}: training; its log is {log}")
    # -P keeps the working folder off the import path, as it is for the command itself.
    command = [sys.executable, "-P", "-m", "pointop.comparison.worker", str(job.folder.absolute()), device]
    with log.open("ab") as output:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment)
    assert process.stdin is not None
    with process.stdin:
        process.stdin.write(json.dumps(job.recipe).encode())
    return _Process(job, process, time.monotonic())


def _report(ended: _Process, title: str) -> None:
    code, failure = ended.process.returncode, log_of(ended.job.folder).with_suffix(FAILURE)
    if not code:
        return say(f"{title}: done in {time.monotonic() - ended.started:.0f} s")
    if not failure.exists():
        how = f"was killed by signal {-code}" if code < 0 else f"ended with status {code}"
        write_text(failure, f"its process {how}{', as happens when memory runs out' if code == -9 else ''}")
    warn(f"{title} failed: {failure.read_text('utf-8')}")
