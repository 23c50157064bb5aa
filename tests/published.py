"""Files in the layouts that the benchmarks are published in. `detail` sets how fine the meshes are."""

import json

import numpy as np
import pyvista as pv

from flows import ellipsoid, pressure_coefficient, radii_of, solved
from periodic_flow import write_well

AHMEDML_AREA, DRIVAERML_AREA = 0.112, 2.17


def folder(*parts):
    (path := parts[0].joinpath(*parts[1:])).mkdir(parents=True, exist_ok=True)
    return path


def point_pressure(mesh, speed, flow=0):
    return speed**2 / 2 * pressure_coefficient(mesh.compute_normals(cell_normals=False)["Normals"][:, flow:])


def shapenet_car(root, detail=6, cars=(("param0", 0), ("param1", 1), ("param8", 2)), air=(5, 5, 6)):
    for fold, index in cars:
        car, body = folder(root, "training_data", fold, f"{index}a7f"), ellipsoid(radii_of(index)[::-1], detail)
        strays = np.random.default_rng(0).uniform(3, 4, (96, 3))
        points = np.insert(body.points, 16, strays, axis=0)
        surface = pv.UnstructuredGrid(
            {pv.CellType.TRIANGLE: body.regular_faces + 96 * (body.regular_faces >= 16)}, points
        )
        surface["point_scalars"] = np.insert(point_pressure(body, 20, flow=2), 16, np.full(96, 1e4))
        surface.save(car / "quadpress_smpl.vtk", binary=False)
        volume = pv.ImageData(dimensions=air, spacing=4 / np.array(air), origin=(-2, -2, -2)).to_hexahedra()
        volume["point_vectors"] = np.c_[volume.points[:, :2], np.full(volume.n_points, 20.0)]
        volume.save(car / "hexvelo_smpl.vtk", binary=False)
    np.save(folder(root, "training_data", "param1") / "Cd.npy", np.zeros(3))
    (folder(root, "training_data", "param2", "without_meshes") / "param1.txt").touch()
    return root


def _save_pcno(place, number, points, elements, features, spelling="elems"):
    for name, values in {"nodes": points, spelling: elements, "features": features}.items():
        np.save(place / f"{name}_{number:05}.npy", values)


def half_ahmed(index, detail):
    return (
        ellipsoid(radii_of(index), detail, (-1.3, 0, 0.5))
        .clip("y", origin=(0, -1e-9, 0), invert=False)
        .clean(tolerance=1e-6)
        .triangulate()
    )


def ahmed_body(root, detail=6, numbers=(0, 1, 2, 500)):
    for number in numbers:
        body, speed = half_ahmed(number, detail), 20.0 + number % 7
        parameters = np.tile([1044, 389, 288, 50, 25, 100, speed, speed * 7e4], (body.n_points, 1))
        features = np.c_[point_pressure(body, speed), parameters]
        _save_pcno(
            folder(root, "ahmed_body"), number, body.points, np.insert(body.regular_faces, 0, 2, axis=1), features
        )
    return root


def ahmed_body_nvidia(root):
    for number, split in enumerate(("train", "train", "validation", "test")):
        body, speed = half_ahmed(number, 6), 30.0 + number
        body["p"], body["wallShearStress"] = point_pressure(body, speed), np.tile([-0.1, 0, 0], (body.n_points, 1))
        body.save(folder(root, split) / f"case{number}.vtp")
        info = f"Length : 1044\nGroundClearance : 50\nVelocity : {speed}\nRe (based on length) : {speed * 7e4}\n"
        (folder(root, f"{split}_info") / f"case{number}_info.txt").write_text(info)
    return root


def displacement(points, time):
    return (time / 0.2) * np.c_[0.3 * points[:, :2], 0.1 + 0 * points[:, 2]]


def canopy(radius, detail):
    """A dome with eight ropes of three segments each. Gives points, triangles and lines."""
    dome = ellipsoid((radius, radius, 0.5), detail).clip("z", origin=(0, 0, 0.01), invert=False).triangulate()
    rim = np.argsort(dome.points[:, 2], kind="stable")[: 8 * (detail // 3) : detail // 3]
    knots = np.concatenate([dome.points[rim] * (1 - s) + s * np.array([0, 0, -2]) for s in (0.3, 0.6, 0.95)])
    chain = np.r_[rim, dome.n_points + np.arange(24)]
    return np.r_[dome.points, knots], dome.regular_faces, np.c_[chain[:-8], chain[8:]]


def parachute(root, detail=6, numbers=(0, 1, 1999)):
    for turn, family in enumerate(("DGB", "Arc", "Ribbon")):
        for number in numbers:
            points, triangles, lines = canopy(1 + 0.1 * turn + 0.03 * (number % 7), detail)
            elements = np.r_[np.insert(triangles, 0, 2, axis=1), np.c_[np.tile([1, -1], (len(lines), 1)), lines]]
            steps = [displacement(points, 0.004 * step) for step in range(51)]
            features = np.c_[*steps, np.isin(np.arange(len(points)), lines)]
            spelling = "elements" if family == "Arc" else "elems"
            _save_pcno(folder(root, "parachute", family), number, points, elements, features, spelling)
    return root


def car(index, detail):
    """A body and four wheels, of quads and triangles with mixed winding, as DrivAerNet++ has them."""
    wheels = [ellipsoid((0.3, 0.1, 0.3), max(4, detail // 4), (x, y, 0.3)) for x in (0, 2.8) for y in (-1.2, 1.2)]
    whole = pv.merge([ellipsoid(radii_of(index) * 2.2, detail, (1.4, 0, 0.9)), *wheels], merge_points=False)
    pressure, rng = point_pressure(whole, 30), np.random.default_rng(index)
    first, second = whole.regular_faces[::2], whole.regular_faces[1::2]
    paired = (first[:, [0, 2]] == second[:, :2]).all(axis=1) & (rng.random(len(first)) < 0.8)
    groups = [np.c_[first, second[:, 2]][paired], np.r_[first[~paired], second[~paired]]]
    mixed = (np.where(rng.random((len(faces), 1)) < 0.5, faces[:, ::-1], faces) for faces in groups)
    cells = np.concatenate([np.insert(faces, 0, faces.shape[1], axis=1).ravel() for faces in mixed])
    mesh = pv.PolyData(np.float32(whole.points), cells)
    mesh["p"] = np.float32(pressure)
    return mesh


DESIGNS = {
    "train": ["E_S_WW_WM_001", "F_D_WM_WW_0001", "F_S_WWC_WM_002", "N_S_WWS_WM_003"],
    "val": ["F_D_WM_WW_0002"],
    "test": ["E_S_WWC_WM_004", "F_S_WWS_WM_005"],
}


def drivaernet(root, detail=6, designs=DESIGNS):
    for index, name in enumerate(name for names in designs.values() for name in names):
        nested = folder(root, "PressureVTK", name.rpartition("_")[0]) / f"{name}.vtk"
        car(index, detail).save(nested if index % 2 else folder(root, "SurfacePressureVTK") / f"DrivAer_{name}.vtk")
    for split, names in DESIGNS.items():
        (folder(root, "train_val_test_splits") / f"{split}_design_ids.txt").write_text(
            "\n".join([*names, f"F_D_{split}"])
        )
    return root


def mhd(root, size=4, frames=6, splits=("train", "valid", "test"), count=2):
    rng = np.random.default_rng(0)
    for split in splits:
        shape = (count, frames, size, size, size)
        fields = {"density": 1 + rng.random(shape), "magnetic_field": 10 + rng.random((*shape, 3))}
        fields["velocity"] = -10 + rng.random((*shape, 3))
        axes, scalars = [np.linspace(0, 1, size)] * 3, {"Ma": 0.7, "Ms": 0.5}
        write_well(root / "data" / split / "MHD_Ma_0.7_Ms_0.5.hdf5", axes, 0.01 * np.arange(frames), fields, scalars)
    return root


def foil_pressure(points):
    return 100 * points[:, 0] - 300 * points[:, 1]


FOILS = ["airFoil2D_SST_31.283_-4.156_0.919_6.98_14.32", "airFoil2D_SST_50.5_3.0_2.0_4.0_12.0"]
FOILS += ["airFoil2D_SST_60.0_1.5_0.273_4.301_1.0_11.616", "airFoil2D_SST_70.0_8.0_3.0_5.0_0.0_9.0"]


def airfrans(root, detail=(31, 16)):
    for index, name in enumerate(FOILS):
        angles, place = np.linspace(0, 2 * np.pi, 40, endpoint=False), folder(root, "Dataset", name)
        points = np.c_[0.5 + np.cos(angles) / 2, (0.05 + 0.01 * index) * np.sin(angles), np.full(40, 0.5)]
        foil = pv.PolyData(points, lines=np.c_[np.full(40, 2), np.arange(40), np.roll(np.arange(40), -1)].ravel())
        foil.point_data["p"], foil.cell_data["p"] = foil_pressure(points), foil_pressure(foil.cell_centers().points)
        foil.save(place / f"{name}_aerofoil.vtp")
        spacing = (6 / (detail[0] - 1), 3 / (detail[1] - 1), 1)
        grid = pv.ImageData(dimensions=(*detail, 1), spacing=spacing, origin=(-2.01, -1.51, 0.5)).to_quads()
        for data, places in ((grid.point_data, grid.points), (grid.cell_data, grid.cell_centers().points)):
            data["p"], data["U"], data["nut"] = foil_pressure(places), places * [1, 1, 0], places[:, 0] ** 2
        grid.save(place / f"{name}_internal.vtu")
    lists = {"full_train": FOILS[:3], "full_test": [*FOILS[3:], "not_downloaded"], "scarce_train": FOILS[:1]}
    (root / "Dataset/manifest.json").write_text(json.dumps(lists | {"aoa_train": FOILS[1:], "aoa_test": FOILS[:1]}))
    return root


def scale_resolving(root, name, numbers=(1, 2, 401, 500), detail=8):
    ahmed = name == "ahmedml"
    speed, area, ending = (1.0, AHMEDML_AREA, "Mean") if ahmed else (38.889, DRIVAERML_AREA, "MeanTrim")
    for number in numbers:
        body, run = solved(ellipsoid(radii_of(number), detail, (0, 0, 0.5)), speed), folder(root, f"run_{number}")
        normals, areas = body.compute_normals(point_normals=False)["Normals"], body.compute_cell_sizes()["Area"]
        cd = -(body["p"] * normals[:, 0] + body["wallShearStress"][:, 0]) @ areas / (speed**2 / 2 * area)
        for field in ("p", "wallShearStress"):
            body.rename_array(field, field + ending)
        body.save(run / f"boundary_{number}.vtp")
        # The table without a suffix has the constant area in one set, and each run's own in the other.
        tables = {"": cd, "_varref": 3 * cd} if ahmed else {"": 3 * cd, "_constref": cd}
        for suffix, value in tables.items():
            (run / f"force_mom{suffix}_{number}.csv").write_text(f"Cd, Cl\n {value}, 0.1\n")
    return root


WRITERS = {
    "shapenet-car": shapenet_car,
    "ahmed-body": ahmed_body,
    "drivaernet": drivaernet,
    "parachute": parachute,
    "mhd": mhd,
    "airfrans": airfrans,
    "ahmedml": lambda root: scale_resolving(root, "ahmedml"),
    "drivaerml": lambda root: scale_resolving(root, "drivaerml"),
}
