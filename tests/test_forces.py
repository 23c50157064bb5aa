import numpy as np
import pytest

from flows import FRICTION, circle, ellipsoid, pressure_coefficient, surface_of
from pointop import Surface
from pointop.data.summary import integral
from pointop.forces import ForceFrame
from pointop.geometry.surface import unit
from pointop.inference.metrics import drag_errors, error_band, field_errors
from pointop.inference.ranking import rank_by_drag
from pointop.physics import Physics

SPHERE = surface_of(ellipsoid(resolution=60))
SPEED, Q = 10.0, 50.0


def forces(surface, pressure, shear=None, site="cell", **physics):
    """`pressure` and `shear` are functions of the outward normal."""
    sites = surface.sites(site)
    normals = unit(sites.vector_areas)
    frame = ForceFrame.around(surface, Physics(speed=SPEED, **physics), {})
    friction = shear and integral(sites, shear(normals))
    return frame.forces(integral(sites, pressure(normals)[:, None]), friction, sites.vector_areas.sum(axis=0))


def newton(normals):
    return Q * pressure_coefficient(normals)


def rubbing(normals):
    return -Q * FRICTION * (np.eye(3)[0] - normals[:, :1] * normals)


@pytest.mark.parametrize("site", ["cell", "point"])
def test_a_sphere(site):
    result = forces(SPHERE, newton, rubbing, site).as_dict()
    assert result["cd_pressure"] == pytest.approx(0.7, rel=0.005)
    assert result["cd_friction"] == pytest.approx(8 / 3 * FRICTION, rel=0.005)
    assert result["drag"] == pytest.approx(result["cd"] * 1.225 * Q * np.pi, rel=0.002)
    assert (result["cl"], result["cs"]) == pytest.approx((0, 0), abs=1e-3)
    ideal = forces(SPHERE, lambda n: Q * (1 - 2.25 * (1 - n[:, 0] ** 2)), site=site)
    assert ideal.coefficients == pytest.approx(0, abs=1e-4)  # d'Alembert


def test_a_half_body_in_absolute_pascals_gives_the_whole_bodys_forces():
    half = Surface.from_simplices(SPHERE.points, SPHERE.simplices[SPHERE.sites("cell").positions[:, 1] < 0])
    water = {"pressure_kind": "absolute", "density": 1000, "reference_pressure": 101325, "shear_sign": 1}
    result = forces(half, lambda n: 101325 + 1000 * newton(n), lambda n: -1000 * rubbing(n), symmetry="y", **water)
    assert result.coefficients == pytest.approx(forces(SPHERE, newton, rubbing).coefficients, abs=1e-4)
    assert result.reference_area == pytest.approx(np.pi, rel=0.002)


def test_drag_follows_the_flow():
    root = 0.7 * np.array([np.sqrt(3) / 2, -0.5])
    assert forces(SPHERE, newton, yaw=30).coefficients[[0, 2]] == pytest.approx(root, rel=0.005)
    assert forces(SPHERE, newton, angle_of_attack=30).coefficients[:2] == pytest.approx(root, rel=0.005)
    assert forces(SPHERE, newton, flow="-z", up="x").coefficients == pytest.approx([0, 0.7, 0], abs=0.004)


def test_a_spinning_cylinder_has_the_lift_of_kutta_and_joukowski():
    circulation = 20.0

    def pressure(normals):
        return Q - (2 * SPEED * normals[:, 1] + circulation / (2 * np.pi)) ** 2 / 2

    result = forces(Surface.from_simplices(*circle(500)), pressure, up="y").as_dict()
    assert (result["lift"], result["drag"]) == pytest.approx((1.225 * SPEED * circulation, 0), rel=1e-3, abs=1e-6)


def test_field_errors():
    truth, predicted = np.array([[3.0, 0], [0, 4]]), np.array([[3.0, 1], [0, 4]])
    errors = field_errors(predicted, truth, np.ones(1))
    assert errors.pop("normalised_l2") == pytest.approx(1 / np.linalg.norm(truth - 1))
    assert errors == {"rel_l2": 0.2, "mae": 0.25, "rmse": 0.5}
    assert field_errors(predicted + 1e5, truth + 1e5, np.ones(1), offset=1e5)["rel_l2"] == pytest.approx(0.2)


def test_drag_errors():
    from scipy.stats import spearmanr

    truth, predicted = np.array([1.0, 2, 2, 4]), np.array([1.5, 1, 3, 4])
    assert drag_errors(predicted, truth, 2) == pytest.approx(
        {
            "mean_error": 0.375,
            "mean_guess_error": 0.375,
            "rank_correlation": spearmanr(predicted, truth)[0],
            "sign_agreement": 0.8,
        }
    )


def test_the_band_holds_95_percent_of_new_errors():
    errors = np.random.default_rng(0).normal(size=(4000, 9))
    assert np.mean([abs(row[0]) < error_band(row[1:]) for row in errors]) == pytest.approx(0.95, abs=0.01)


def test_designs_rank_by_force_and_close_ones_tie():
    designs = [(0.30, 2.0), (0.40, 1.0), (0.41, 1.0)]
    ranks = rank_by_drag([{"cd": cd, "reference_area": area, "cd_band": 0.01} for cd, area in designs])
    assert ranks == [{"rank": 3, "tied_with": []}, {"rank": 1, "tied_with": [2]}, {"rank": 2, "tied_with": [1]}]
