"""What users wait for, each beside the least that any program would need for it."""

import os
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import Measured, header, python, row

WORKER = Path(__file__).with_name("workflow_worker.py").absolute()


def report(device: str, sizes: list[int]) -> None:
    with TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["POINTOP_CACHE"] = str(Path(scratch, "cache"))
        _report(["--device", device], sizes)


def _pointop(*words: object) -> Measured:
    return python("-m", "pointop_cli", *words)


def _line(title: str, run: Measured, floor: Measured, what: str, seconds: float | None = None) -> None:
    seconds = run.seconds if seconds is None else seconds
    row(title, f"{seconds:.2f}", f"{run.gigabytes:.2f}", f"{seconds / floor.seconds:.1f} x {what}")


def _report(device: list[str], sizes: list[int]) -> None:
    header("command", "seconds", "GB", "against")
    _pointop("list")  # fills the system's file cache
    torch = python("-c", "import torch"), "importing torch"
    _line("--help", _pointop("--help"), python("-c", "import typer.rich_utils"), "importing Typer")
    _line("list", _pointop("list"), *torch)
    train = [
        "train",
        "--pretrainer",
        "occ-vae",
        "--set",
        "pretraining.steps=1",
        "--set",
        "training.validations=1",
        *device,
    ]
    _line("train, one step, empty cache", _pointop(*train, "--set", "training.steps=1"), *torch)
    short = _pointop(*train, "--set", "training.steps=1")
    _line("train, one step, cached", short, *torch)
    longer = _pointop(*train, "--epochs", 4, "--out", "run")
    _line("an epoch of `quick` on 72 cases", longer, *torch, seconds=(longer.seconds - short.seconds) / 4)
    _line("pretrain, `quick`, cached", _pointop("pretrain", *device), *torch)
    _line("eval, 16 cases", _pointop("eval", "run", *device), *torch)
    for cells in [144, *sizes]:
        name = python(WORKER, "write", cells).value
        copy = python(WORKER, "copy", name), "reading and writing it"
        title = f"{cells:,} cells"
        _line(f"predict, {title}", _pointop("predict", "run", name, "--condition", "velocity=30", *device), *copy)
        if cells <= 1_000_000:
            running = python(WORKER, "predict", name, device[1])
            for what, seconds in running.value.items():
                _line(f"the same in a running process, {what}", running, *copy, seconds=seconds)
        if 144 < cells <= 1_000_000:
            _line(f"inspect, {title}", _pointop("inspect", name), *copy)
        Path(name).unlink()
