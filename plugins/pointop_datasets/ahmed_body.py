"""The parametric Ahmed bodies of GINO, as PCNO and as NVIDIA publish them."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from pointop import Case, CaseSource, Field, PointopError
from pointop.data.assembly import Selection
from pointop.data.case_table import SPLIT_WORDS
from pointop.data.sheet import bare_name, numbers
from pointop.layering import merge
from pointop_datasets.benchmark import MNO_PAPER, Benchmark, case_source, field_of, read_text, within
from pointop_datasets.pcno_files import read_sample, sample_files

PCNO_TRAIN, PCNO_TEST, NVIDIA_CASES = 500, 51, 508
PARAMETERS = ("length", "width", "height", "ground_clearance", "slant_angle", "fillet_radius", "velocity", "reynolds")
INFO_KEYS = {bare_name(name): name for name in PARAMETERS} | {"re": "reynolds"}


class AhmedBody(Benchmark):
    """Pressure on 551 half Ahmed bodies at 10 to 70 m/s, in PCNO's layout or NVIDIA's."""

    name = "ahmed-body"
    layout = (
        "  nodes_00000.npy, elems_00000.npy, features_00000.npy and so on (PCNO's, which the MNO paper uses), or\n"
        "  train/case1.vtp and train_info/case1_info.txt, and likewise for validation and test (NVIDIA's)"
    )
    recipe = {
        "credit": {
            "title": "Ahmed body (Li et al., GINO)",
            "licence": "not stated",
            "source": "https://disk.pku.edu.cn/link/AABEA4A1EDA3244D3791EB04361FF1BBC7",
        },
        "conditions": ["velocity", "reynolds"],
        "units": {"reynolds": "1"},
        "physics": {"symmetry": "y"},
    }
    recipes = {"paper": merge(MNO_PAPER, {"targets": ["p"], "sampling": {"features": []}})}

    def find(self) -> list[CaseSource]:
        sources = []
        if arrays := within(self.root, "nodes_*.npy"):
            self.expected, self.findings = PCNO_TRAIN + PCNO_TEST, ["PCNO's release and split"]
            for number in range(self.expected):
                if self.complete(files := sample_files(arrays[0].parent, number)):
                    split = SPLIT_WORDS["train" if number < PCNO_TRAIN else "test"]
                    sources.append(case_source(f"{number:05}", partial(_load_pcno, files), files, split, self.name))
            return sources
        self.expected, self.findings = NVIDIA_CASES, ["NVIDIA's release and split, which are not the MNO paper's"]
        for mesh in within(self.root, *(f"{word}/case*.vtp" for word in SPLIT_WORDS)):
            folder = mesh.parent
            if self.complete(files := [mesh, folder.with_name(f"{folder.name}_info") / f"{mesh.stem}_info.txt"]):
                load, split = partial(_load_nvidia, *files), SPLIT_WORDS[folder.name]
                sources.append(case_source(f"{folder.name}/{mesh.stem}", load, files, split, self.name))
        return sources


def _load_pcno(files: list[Path]) -> Case:
    surface, features = read_sample(files, 1 + len(PARAMETERS))
    if np.ptp(features[:, 1:], axis=0).any():
        raise PointopError(f"{files[2]}: after the pressure, each column must hold one parameter of the case")
    conditions = dict(zip(PARAMETERS, features[0, 1:].tolist()))
    return Case(surface, fields={"p": Field(features[:, :1], "point")}, conditions=conditions)


def _load_nvidia(mesh: Path, info: Path) -> Case:
    case, conditions = Selection((mesh,))(), {}
    field_of(case, "p", 1)
    for key, _, text in (line.partition(":") for line in read_text(info).splitlines()):
        if name := INFO_KEYS.get(bare_name(key.strip())):
            if isinstance(value := numbers([text.strip()], ",")[0], str):
                raise PointopError(f"{info}: {key.strip()}: {value}")
            conditions[name] = value
    return replace(case, conditions=conditions)
