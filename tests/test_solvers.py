"""The generated data's solvers, against analytic solutions and finer meshes."""

import numpy as np
import pytest
from scipy.optimize import brentq

from pointop import Surface
from pointop_datasets import inductor
from pointop_datasets.electrostatics import Electrostatics
from pointop_datasets.solvers import hyperelastic, magnetostatic, poisson
from pointop_datasets.square import CORNERS, SquareMesh, loop, sides
from pointop_datasets.stress import Stress

C1, C2, MU_0 = 1.863e5, 9.79e3, 4e-7 * np.pi


def polygon(corners, spacing):
    return loop(sides(np.array([*corners, corners[0]], float), spacing))


def meshed(shape, spacing, whole=False):
    mesh = SquareMesh.around(shape, spacing, np.random.default_rng(0))
    nodes, triangles = mesh.part(mesh.inside | whole)
    return mesh.delaunay.points[nodes], triangles, mesh.inside


def relative(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("dataset", [Electrostatics(refinement=0.4), Stress(refinement=0.5)])
@pytest.mark.parametrize("seed", range(6))
def test_a_mesh_follows_its_shape(dataset, seed):
    shape = dataset.unsolved_shape(seed)
    points, triangles, _ = meshed(shape, 0.05)
    first, second = shape.points[shape.simplices].transpose(1, 2, 0)
    areas = np.abs(np.linalg.det(points[triangles[:, 1:]] - points[triangles[:, :1]])) / 2
    assert areas.sum() == pytest.approx((first[0] * second[1] - first[1] * second[0]).sum() / 2, rel=1e-12)
    assert areas.min() > 1e-7


def two_slabs(x, y, wall, inner):
    """The series for a charge of 1 and the permittivity `inner` left of x = wall, in the grounded square."""
    k = np.pi * np.arange(1, 160, 2)[:, None]
    far = 4 / (inner * k**3)  # what the charge alone gives this mode
    at_wall = far * inner * np.tanh(k * wall / 2) / (inner / np.tanh(k * wall) + 1 / np.tanh(k * (1 - wall)))
    near = np.minimum(x, wall)
    left = far + ((at_wall - far) * np.sinh(k * near) - far * np.sinh(k * (wall - near))) / np.sinh(k * wall)
    right = at_wall * np.sinh(k * (1 - x)) / np.sinh(k * (1 - wall))
    return (np.where(x < wall, left, right) * np.sin(k * y)).sum(axis=0)


def test_the_potential_converges_to_the_series_for_a_straight_interface():
    errors = []
    for spacing in (0.1, 0.05):
        points, triangles, left = meshed(polygon([(0, 0), (0.4, 0), (0.4, 1), (0, 1)], spacing), spacing, whole=True)
        values = poisson.potential(points, triangles, np.where(left, 15.0, 1.0), left * 1.0)
        errors.append(relative(values, two_slabs(*points.T, 0.4, 15.0)))
    assert errors[1] < min(errors[0] / 4, 2e-4)


def test_a_plain_sheet_has_the_uniaxial_stress_of_mooney_rivlin():
    points, triangles, _ = meshed(polygon(CORNERS, 0.25), 0.25)
    stretch = 1.3
    stress = hyperelastic.von_mises(points, triangles, stretch - 1, clamped=False)
    np.testing.assert_allclose(stress, 2 * (C1 + C2 / stretch) * (stretch**2 - 1 / stretch), rtol=1e-6)


def test_a_small_round_hole_has_kirschs_stress():
    angles = np.linspace(2 * np.pi, 0, 64, endpoint=False)
    rings = [0.5 + radius * np.c_[np.cos(angles), np.sin(angles)] for radius in 0.03 * 1.1 ** np.arange(12)]
    # The outer rings only grade the mesh.
    mesh = SquareMesh.around(Surface.join([polygon(CORNERS, 0.04), *map(loop, rings)]), 0.04, np.random.default_rng(0))
    points = mesh.delaunay.points
    nodes, triangles = mesh.part(np.linalg.norm(points[mesh.delaunay.simplices].mean(axis=1) - 0.5, axis=1) > 0.03)
    stress = hyperelastic.von_mises(points[nodes], triangles, 1e-4, clamped=False) / (6 * (C1 + C2) * 1e-4)
    x, y = (points[nodes] - 0.5).T
    rim = np.hypot(x, y) < 0.0301
    np.testing.assert_allclose(stress[rim], np.abs(1 + 2 * np.cos(2 * np.arctan2(y, x)))[rim], atol=0.06)


def test_a_coil_in_air_has_the_field_of_biot_and_savart():
    inner, outer, height, density = np.array([0.004, 0.006]), 0.004, 0.005, 1e6
    lines = [np.r_[np.arange(12) * 0.001, np.geomspace(0.012, 0.2, 9)]] * 3
    source = density * (outer - np.maximum.outer(lines[0] - inner[0], lines[1] - inner[1]).clip(0, outer))
    octant = magnetostatic.Octant(lines, np.zeros((20, 20, 20), bool), source, height)
    # At the middle of a rectangular loop's axis, summed over the coil's section.
    offset, z = np.meshgrid((np.arange(100) + 0.5) * outer / 100, (np.arange(100) + 0.5) * height / 100)
    a, b = inner[0] + offset, inner[1] + offset
    loops = MU_0 * a * b / (np.pi * np.sqrt(a**2 + b**2 + z**2)) * (1 / (a**2 + z**2) + 1 / (b**2 + z**2))
    wanted = loops.mean() * density * outer * 2 * height
    assert magnetostatic.flux_density(octant, np.zeros((1, 3)))[0] == pytest.approx([0, 0, wanted], abs=0.01 * wanted)


@pytest.mark.parametrize("density", [2e4, 1e5], ids=["below the knee", "saturated"])
def test_a_closed_core_obeys_its_magnetic_circuit(monkeypatch, density):
    monkeypatch.setattr(inductor, "CURRENT_DENSITY", density)
    core = inductor.Core(centre=0.004, window=0.03, leg=0.004, depth=0.01, height=0.05, yoke=0.004, gap=0.0)
    turns, path = density * 0.026 * 0.096, 2 * 0.034 + 2 * 0.104 - 4 * 0.44 * 0.004  # a corner counts 0.56 of its width
    wanted = brentq(lambda b: b * 0.45 / (MU_0 * 1999) / (0.45 - b) * path - turns, 0, 0.44999)
    legs = np.array([[0.001, 0.004, 0.001], [0.036, 0.004, 0.001]])
    up, down = magnetostatic.flux_density(inductor.octant_of(core, 0.004), legs)[:, 2] * [1, -1]
    assert up > down  # some flux returns through the air, which the circuit leaves out
    assert (up + down) / 2 == pytest.approx(wanted, rel=0.05)


@pytest.mark.parametrize(
    ("kind", "refinements", "limit"),
    [(Electrostatics, (0.5, 1, 2), 0.003), (Stress, (0.5, 1, 2), 0.02), (inductor.Inductor, (0.5, 1, 1.6), 0.06)],
)
def test_the_default_mesh_is_close_to_a_finer_one(monkeypatch, kind, refinements, limit):
    class SamePlaces:
        """Gives every mesh the same uniform queries, as far as it has them."""

        def random(self, size):
            return np.random.default_rng(0).random(size)

        def uniform(self, *limits):
            return np.random.default_rng(0).uniform(*limits)

    design = kind().design(1, np.random.default_rng(1))
    solved = [kind(refinement=each).solve(design, SamePlaces())["uniform"] for each in refinements]
    coarse, usual, fine = (rows[: len(solved[0]), -1] for rows in solved)
    solid = (coarse > 0) & (usual > 0) & (fine > 0)  # the outlines differ a little
    assert relative(usual[solid], fine[solid]) < min(limit, 0.7 * relative(coarse[solid], fine[solid]))
