"""The papers' benchmarks at their real sizes, on files made to their layouts: a step of each recipe, and the cache."""

import os
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import header, python, row

WORKER = Path(__file__).with_name("papers_worker.py").absolute()
CARDS = [
    *(f"mno-{data}" for data in ("parachute", "shapenet-car", "ahmed-body", "mhd", "drivaernet")),
    *(f"gnot-occ-vae-{data}" for data in ("airfrans", "electrostatics", "stress", "inductor")),
]


def report(device: str, cards: list[str] | None) -> None:
    with TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["POINTOP_CACHE"] = str(Path(scratch, "cache"))
        if not cards or "car" in cards:
            header("a car of 500,000 points", "seconds", "against reading its file")
            times = python(WORKER, "car").value
            for what, seconds in times.items():
                row(what, f"{seconds:.3f}", f"{seconds / times['reading the file']:.2f} x")
        header("one step of", "stage", "points in a cloud", "clouds", "seconds", "GB")
        for card in (card for card in CARDS if not cards or card in cards):
            run = python(WORKER, "step", card, python(WORKER, "write", card).printed.splitlines()[-1], device)
            for stage in run.value:
                row(
                    card,
                    stage["title"],
                    f"{stage['points']:,}",
                    stage["clouds"],
                    f"{stage['seconds']:.1f}",
                    f"{stage['gigabytes']:.1f}",
                )
