"""Drag from bare STL files against the solver's, and its spread over tessellations: python benchmarks/drag.py RUN DIR

DIR has a cases.csv with the columns split, velocity and cd, and a body.stl for each run.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import pyvista as pv

from pointop.zoo.folder import load_trained


def tessellations(body: pv.PolyData) -> list[pv.PolyData]:
    """As it is, with 256 times the triangles, and those two with reversed and with mixed winding."""
    fine = body.subdivide(4)
    mixed = np.random.default_rng(0).random((fine.n_cells, 1)) < 0.5
    faces = np.where(mixed, fine.regular_faces[:, ::-1], fine.regular_faces)
    return [body, fine, body.flip_faces(), pv.PolyData.from_regular_faces(fine.points, faces)]


def main(run: str, root: Path) -> None:
    model = load_trained(run)
    with (root / "cases.csv").open(newline="") as table:
        rows = [row for row in csv.DictReader(table) if row["split"] == "test"]
    results = [
        [
            model.predict(mesh, velocity=float(row["velocity"])).figures
            for mesh in tessellations(pv.read(root / row["case"] / "body.stl"))
        ]
        for row in rows
    ]
    solver = np.array([float(row["cd"]) for row in rows])
    print(f"{len(rows)} test runs")
    for key, title in (("cd", "Cd"), ("cd_fields", "Cd of the network's fields alone")):
        values = np.array([[figures[key] for figures in case] for case in results])
        spread = np.ptp(values, axis=1) / values.mean(axis=1)
        print(f"{title}: mean error {np.abs(values[:, 0] / solver - 1).mean():.2%}, largest spread {spread.max():.2%}")
    inside = [abs(case[0]["cd"] - cd) <= case[0]["cd_band"] for case, cd in zip(results, solver)]
    print(f"The band holds the solver's Cd for {sum(inside)} of them")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
