"""Writes the bundled data set `ahmed` from the folder of OpenFOAM runs: python tools/pack_ahmed.py DIR"""

import csv
import shutil
import sys
from pathlib import Path

import numpy as np

from pointop.data.formats import read_parts
from pointop_datasets.ahmed import ARCHIVE, TABLE
from pointop_datasets.packing import pack

POINT_STEP = 2e-5  # metres
FIELD_STEPS = {"pMean": 2e-4, "wallShearStressMean": 1e-5}  # in units of the dynamic pressure


def main(root: Path) -> None:
    arrays = {}
    with (root / "cases.csv").open(newline="") as table:
        for row in csv.DictReader(table):
            (part,) = read_parts(root / row["case"] / "surface.vtp")
            dynamic_pressure = float(row["velocity"]) ** 2 / 2
            # Nearly all faces are quads, so in rows of four each index is close to the one above it.
            vertices = np.pad(part.vertices, (0, -len(part.vertices) % 4)).reshape(-1, 4)
            contents = {
                "points": (part.points, POINT_STEP),
                "sizes": (part.sizes[:, None], 1),
                "vertices": (vertices, 1),
            }
            contents |= {
                name: (part.fields[name].values, step * dynamic_pressure) for name, step in FIELD_STEPS.items()
            }
            for name, (values, step) in contents.items():
                key = f"{row['case']}/{name}"
                arrays[key], arrays[f"{key}.scale"] = pack(values, step)
    np.savez_compressed(ARCHIVE, **arrays)
    shutil.copyfile(root / "cases.csv", TABLE)
    print(f"{ARCHIVE}: {ARCHIVE.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
