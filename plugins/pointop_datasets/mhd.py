"""MHD_64, from The Well."""

from itertools import product

from pointop import CaseSource
from pointop.data.case import Split
from pointop.data.download import Downloads
from pointop.data.well import well_cases
from pointop.layering import merge
from pointop_datasets.benchmark import LARGE_MNO, MNO_PAPER, Benchmark, within
from pointop_datasets.folder import TRAJECTORIES

FOLDERS: dict[Split, str] = {"train": "train", "val": "valid", "test": "test"}
FILES = [f"MHD_Ma_{alfven}_Ms_{sonic}.hdf5" for sonic, alfven in product((0.5, 0.7, 1.5, 2, 7), (0.7, 2))]
FIELDS = ["density", "velocity", "magnetic_field"]


class MHD(Benchmark):
    """Magnetohydrodynamic turbulence on a periodic grid of 64³ points: the next frame from the last four."""

    name = "mhd"
    layout = f"  data/train/{FILES[0]} and nine more, and likewise in data/valid and data/test"
    recipe = TRAJECTORIES | {
        "credit": {
            "title": "MHD_64 (The Well; Ohana et al.)",
            "licence": "CC-BY-4.0",
            "source": "https://huggingface.co/datasets/polymathic-ai/MHD_64",
            "hub_repo": "polymathic-ai/MHD_64",
        },
        "targets": FIELDS,
        "units": dict.fromkeys(FIELDS, "1"),
    }
    recipes = {
        "paper": merge(
            MNO_PAPER,
            {"frames": {"change": False, "windows": 1, "scored": "all"}, "training": {"epochs": 500}},
        )
    }
    sizes = LARGE_MNO

    def find(self) -> list[CaseSource]:
        files = within(self.root, *(f"{folder}/*.hdf5" for folder in FOLDERS.values()), depth=3)
        if 0 < len(files) < (whole := len(FILES) * len(FOLDERS)):
            self.warn(f"only {len(files)} of its {whole} files are there, so scores do not compare")
        return well_cases(files)

    def downloads(self) -> Downloads:
        """A run is one pair of Mach numbers, with its file of each split."""
        runs = [[f"data/{folder}/{name}" for folder in FOLDERS.values()] for name in FILES]
        return Downloads(self.recipe["credit"]["hub_repo"], self.root, lambda: runs)
