"""AhmedML and DrivAerML, which share one layout."""

import re
from functools import partial
from pathlib import Path
from typing import ClassVar

from pointop import Case, CaseSource, PointopError
from pointop.data.assembly import Selection
from pointop.data.case import SPLITS, Split
from pointop.data.download import Downloads
from pointop.data.sheet import bare_name, numbers, open_sheet
from pointop.errors import listing
from pointop_datasets.benchmark import AS_PUBLISHED, Benchmark, case_source, field_of, read_manifest, within

MANIFEST = "splits/manifest.json"
TRAIN, TEST = 400, 50


class ScaleResolving(Benchmark):
    numbers: ClassVar[list[int]] = list(range(1, 501))
    forces: ClassVar[str]
    """The start of the name of the table whose coefficients have one reference area for all runs."""
    speed: ClassVar[float]
    layout = f"  run_1/boundary_1.vtp and so on, and perhaps each run's force_mom tables and {MANIFEST}"
    # Neither paper uses these sets, and their meshes are far too large for one cloud.
    recipes = {"paper": {"sampling": {"surface_points": 100_000}, "training": AS_PUBLISHED}}

    def splits(self) -> dict[str, Split]:
        """By folder name: the publisher's list, or without it the usual counts in the order of the runs."""
        if manifest := within(self.root, MANIFEST):
            self.findings = [f"the split 'full' of {MANIFEST}"]
            listed = read_manifest(manifest[0], {split: f"full_{split}" for split in SPLITS})
            if odd := [name for name in listed if not re.fullmatch(r"(run_)?\d+", name)]:
                raise PointopError(f"{manifest[0]} must list runs, such as run_1, and has {listing(odd)}.")
            return {f"run_{int(name.removeprefix('run_'))}": split for name, split in listed.items()}
        self.findings = [f"with no {MANIFEST}, the first {TRAIN} runs train and the last {TEST} test"]
        kinds: list[Split] = [SPLITS[(i >= TRAIN) + (i >= len(self.numbers) - TEST)] for i in range(len(self.numbers))]
        return {f"run_{number}": split for number, split in zip(self.numbers, kinds)}

    def find(self) -> list[CaseSource]:
        splits, sources = self.splits(), []
        self.expected = len(splits)
        folders = [path for path in within(self.root, "run_*") if re.fullmatch(r"run_\d+", path.name)]
        for number, folder in sorted((int(folder.name.removeprefix("run_")), folder) for folder in folders):
            # Smaller copies are in circulation, under names such as boundary_1_mapped.vtp.
            found = [*folder.glob(f"boundary_{number}.vtp")] or sorted(folder.glob(f"boundary_{number}_*.vtp"))
            if len(found) > 1:
                raise PointopError(f"{folder} has several surfaces: {listing(path.name for path in found)}. Keep one.")
            if not found or folder.name not in splits:
                lack = "the split does not list it" if found else f"it lacks boundary_{number}.vtp"
                self.warn(f"{folder.name} is left out, since {lack}")
                continue
            columns = {"velocity": self.speed, **_drag(folder / f"{self.forces}_{number}.csv")}
            load = partial(_load, found[0], *self.recipe["targets"])
            sources.append(case_source(folder.name, load, found, splits[folder.name], self.name, columns=columns))
        return sources

    def downloads(self) -> Downloads:
        return Downloads(self.recipe["credit"]["hub_repo"], self.root, self._files_by_run, [MANIFEST])

    def _files_by_run(self) -> list[list[str]]:
        """With the splits interleaved, so that any number of runs has its share of each."""
        splits = self.splits()
        groups = [[name for name in splits if splits[name] == split] for split in SPLITS]
        places = sorted(
            (i / len(names), turn, name) for turn, names in enumerate(groups) for i, name in enumerate(names)
        )
        numbered = (int(name.removeprefix("run_")) for *_, name in places)
        return [[f"run_{n}/boundary_{n}.vtp", f"run_{n}/{self.forces}_{n}.csv"] for n in numbered]


def _load(path: Path, pressure: str, shear: str) -> Case:
    case = Selection((path,))()
    field_of(case, pressure, 1)
    field_of(case, shear, 3)
    return case


def _drag(path: Path) -> dict[str, float | str]:
    if not path.is_file():
        return {}
    try:
        with open_sheet(path, lambda cells: "cd" in map(bare_name, cells), "a column Cd") as sheet:
            cells = [row[list(map(bare_name, sheet.header)).index("cd")] for _, row in sheet.rows]
        if len(cells) != 1:
            raise PointopError(f"it has {len(cells)} rows of coefficients, and one is expected")
        if isinstance(value := numbers(cells, sheet.delimiter)[0], str):
            raise PointopError(f"Cd: {value}")
    except PointopError as error:
        raise PointopError(f"{path}: {error}.") from None
    return {"cd": value}


def _credit(title: str, repo: str) -> dict[str, str]:
    source = f"https://huggingface.co/datasets/{repo}"
    return {"title": f"{title} (Ashton et al.)", "licence": "CC-BY-SA-4.0", "source": source, "hub_repo": repo}


class AhmedML(ScaleResolving):
    """Mean pressure and wall shear on 500 Ahmed bodies, from scale-resolving runs."""

    name, forces, speed = "ahmedml", "force_mom", 1.0
    recipe = {
        "credit": _credit("AhmedML", "neashton/ahmedml"),
        "targets": ["pMean", "wallShearStressMean"],
        "physics": {"symmetry": "y", "pressure_kind": "kinematic", "reference_area": 0.112},
    }


class DrivAerML(ScaleResolving):
    """Mean pressure and wall shear on 484 DrivAer notchbacks, from scale-resolving runs."""

    name, forces, speed = "drivaerml", "force_mom_constref", 38.889
    unpublished = (167, 211, 218, 221, 248, 282, 291, 295, 316, 325, 329, 364, 370, 376, 403, 473)
    numbers = sorted(set(ScaleResolving.numbers).difference(unpublished))
    recipe = {
        "credit": _credit("DrivAerML", "neashton/drivaerml"),
        "targets": ["pMeanTrim", "wallShearStressMeanTrim"],
        "physics": {"symmetry": None, "pressure_kind": "kinematic", "reference_area": 2.17},
    }
