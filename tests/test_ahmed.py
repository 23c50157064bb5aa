import numpy as np
import pytest
import pyvista as pv
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import floats

from pointop_datasets.ahmed import ARCHIVE, RANGES, TABLE, Ahmed, ahmed_body
from pointop_datasets.packing import pack, unpack


def test_the_bundle_is_small():
    assert ARCHIVE.stat().st_size + TABLE.stat().st_size <= 5_000_000


@given(arrays(float, (7, 3), elements=floats(-1e4, 1e4)))
def test_packing_keeps_values_to_half_a_step(values):
    np.testing.assert_allclose(unpack(*pack(values, 0.01)), values, rtol=0, atol=0.00501)


def test_the_bundle_holds_the_solvers_surfaces(real_data):
    for source in Ahmed().cases()[::19]:
        case, mesh = source.load(), pv.read(real_data / "ahmed_rans" / source.name / "surface.vtp")
        np.testing.assert_allclose(case.surface.points, mesh.points, rtol=0, atol=1.1e-5)
        assert case.surface.area == pytest.approx(mesh.triangulate().area, rel=1e-3)
        for name, field in case.fields.items():
            assert np.linalg.norm(field.values.squeeze() - mesh[name]) < {"pMean": 5e-4, "wallShearStressMean": 4e-3}[
                name
            ] * np.linalg.norm(mesh[name])


def test_the_generator_makes_the_bodies_that_were_solved(real_data):
    for source in Ahmed().cases()[::19]:
        body = ahmed_body(**{name: source.columns[name] for name in RANGES})
        mesh, faces = pv.read(real_data / "ahmed_rans" / source.name / "body.stl"), body.sites("cell")
        volume = np.einsum("fi,fi->", faces.positions, faces.vector_areas) / 3
        assert (body.area, volume) == pytest.approx((mesh.area, mesh.volume), rel=1e-5)
