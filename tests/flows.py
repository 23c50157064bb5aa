"""Bodies and flows with known answers."""

import numpy as np
import pyvista as pv

from pointop import Surface

FRICTION = 0.004


def surface_of(mesh):
    mesh = mesh.triangulate()
    return Surface.from_simplices(mesh.points, mesh.regular_faces)


def ellipsoid(radii=(1, 1, 1), resolution=16, centre=(0, 0, 0)):
    """Wound outward, and a mirror image of itself in y."""
    mesh = pv.Sphere(radius=1.0, theta_resolution=2 * resolution, phi_resolution=resolution + 1)
    mesh.clear_data()
    mesh.points = mesh.points.astype(float) * radii + centre
    return mesh


def circle(count=64, radii=(1, 1)):
    angles = 2 * np.pi * np.arange(count) / count
    return np.c_[np.cos(angles), np.sin(angles)] * radii, np.c_[np.arange(count), np.roll(np.arange(count), -1)]


def pressure_coefficient(normals):
    """Newton's impact law, which gives a sphere Cd = 1/2 (for a peak of 1), and a base pressure, which adds 0.2."""
    return np.where(normals[:, 0] < 0, normals[:, 0] ** 2, -0.2)


def solved(mesh, speed):
    """The mesh with OpenFOAM's kinematic pressure and wall shear on its cells."""
    normals = mesh.compute_normals(point_normals=False, consistent_normals=False).cell_data["Normals"]
    along_wall = np.eye(3)[0] - normals[:, :1] * normals
    mesh.cell_data["p"] = speed**2 / 2 * pressure_coefficient(normals)
    mesh.cell_data["wallShearStress"] = -(speed**2) / 2 * FRICTION * along_wall
    return mesh


def volume_around(radii, centre, speed, rng, count=300):
    directions = rng.normal(size=(count, 3))
    stretched = directions / np.linalg.norm(directions, axis=1, keepdims=True) * rng.uniform(1.1, 2, (count, 1))
    wake = np.linalg.norm(stretched, axis=1) ** -3
    cloud = pv.PolyData(stretched * radii + centre)
    cloud["U"] = speed * np.c_[1 - wake, 0.3 * wake * stretched[:, 1], np.zeros(count)]
    cloud["p"] = -(speed**2) / 2 * wake * stretched[:, 0]
    return cloud


def radii_of(index):
    return np.random.default_rng(index).uniform((0.8, 0.3, 0.25), (1.2, 0.45, 0.35))


def speed_of(index):
    return 20.0 + index


CENTRE = (0, 0, 0.5)


def write_runs(root, count=16, volume=True):
    """A folder for each run, and a cases.csv whose last four rows are two validation and two test cases."""
    rows = ["case,split,velocity"]
    for index in range(count):
        folder = root / f"run_{index:03d}"
        folder.mkdir(parents=True)
        body = ellipsoid(radii_of(index), 10, CENTRE)
        body.save(folder / "body.stl")
        solved(body, speed_of(index)).save(folder / "surface.vtp")
        if volume:
            rng = np.random.default_rng(index)
            volume_around(radii_of(index), CENTRE, speed_of(index), rng).save(folder / "volume.vtp")
        split = "train" if index < count - 4 else "val" if index < count - 2 else "test"
        rows.append(f"{folder.name},{split},{speed_of(index)}")
    (root / "cases.csv").write_text("\n".join(rows) + "\n")
    return root


def change_mesh(path, change):
    mesh = pv.read(path)
    (change(mesh) or mesh).save(path)
