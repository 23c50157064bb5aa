import numpy as np
import pytest
import pyvista as pv
from hypothesis import given
from hypothesis import strategies as st

from flows import circle, ellipsoid, surface_of
from pointop import Surface
from pointop.data.pool import cover, draw
from pointop.geometry import signed_distance
from pointop.geometry.carry import face_means, interpolator
from pointop.geometry.descriptors import inclinations
from pointop.geometry.order import spatial_order
from pointop.geometry.orientation import orient
from pointop.geometry.polygons import triangulate
from pointop.geometry.queries import winding_numbers
from pointop.geometry.silhouette import projected_area
from pointop.geometry.splats import fills_space, splat_surface
from pointop.geometry.surface import unit
from pointop.geometry.symmetry import unmatched_share
from pointop_datasets.ahmed import ahmed_body

RNG = np.random.default_rng
X = np.eye(3)[0]
BODY = ahmed_body(1.0, 0.4, 0.3, 0.1, 0.2, 0.1, 0.05)


def normals(surface):
    return unit(surface.sites("cell").vector_areas)


def subset(surface, which):
    return Surface.from_simplices(surface.points, surface.simplices[which])


def soup(surface):
    """No two triangles share a point exactly."""
    corners = surface.points[surface.simplices].reshape(-1, 3)
    return Surface.from_simplices(
        corners + RNG(0).normal(0, 1e-7, corners.shape), np.arange(len(corners)).reshape(-1, 3)
    )


def outward_shapes():
    ball = surface_of(ellipsoid())
    centres = ball.sites("cell").positions
    return {
        "box-like": BODY,
        "torus": surface_of(pv.ParametricTorus(u_res=30, v_res=20).compute_normals(auto_orient_normals=True)),
        "half": subset(ball, centres[:, 1] > 0),
        "holes": subset(ball, RNG(0).random(len(centres)) > 0.1),
        "doubled faces": subset(ball, np.r_[: len(centres), 100:140]),
        "soup": soup(ball),
        "thin": surface_of(ellipsoid((1, 1, 0.01))),
        "two bodies, far from the origin": Surface.join(
            [BODY.with_points(BODY.points + 1e4 + shift) for shift in (0, 2)]
        ),
        "circle": Surface.from_simplices(*circle()),
    }


@pytest.mark.parametrize("share", [0, 0.5, 1])
@pytest.mark.parametrize("name", outward_shapes())
def test_any_winding_comes_out_outward(name, share):
    shape = outward_shapes()[name]
    turned, _ = orient(shape.flipped(RNG(1).random(len(shape.simplices)) < share))
    assert (np.einsum("ti,ti->t", normals(turned), normals(shape))[shape.areas > 1e-12] > 0.99).all()


def test_open_and_closed_are_told_apart():
    shapes = outward_shapes()
    assert [orient(shapes[name])[1] for name in ("box-like", "circle", "half", "holes")] == [True, True, False, False]


def test_real_open_and_non_manifold_meshes_do_not_depend_on_their_winding(real_data):
    for path in [real_data / "rans_method/drivaer_fastback.vtp", *(real_data / "public/geometry").glob("*.stl")]:
        shape = surface_of(pv.read(path))
        first, second = (orient(each)[0] for each in (shape, shape.flipped(RNG(0).random(len(shape.simplices)) < 0.5)))
        agree = np.einsum("ti,ti->t", normals(first), normals(second)) > 0
        assert shape.areas[agree].sum() > 0.995 * shape.area, path.name


def test_a_bare_cloud_gets_the_normals_and_area_of_its_body():
    points = unit(RNG(0).normal(size=(4000, 3)))
    surface, _ = orient(splat_surface(np.r_[points, points[:50]]))
    assert np.einsum("pi,pi->p", normals(surface)[:4000], points).min() > 0.98
    assert surface.area == pytest.approx(4 * np.pi, rel=0.03)
    assert projected_area(surface, X) == pytest.approx(np.pi, rel=0.04)
    assert not fills_space(points)
    assert fills_space(RNG(0).random((4000, 3)))


@pytest.mark.parametrize("levels", [0, 3])
def test_samples_follow_area_whatever_the_tessellation(levels):
    box = surface_of(
        pv.Box((0, 4, 0, 1, 0, 2)).triangulate().subdivide(levels) if levels else pv.Box((0, 4, 0, 1, 0, 2))
    )
    samples = box.sample(5600, RNG(0))
    np.testing.assert_allclose(np.abs(samples.normals).sum(axis=0), [800, 3200, 1600], atol=25)
    np.testing.assert_allclose(samples.positions.mean(axis=0), [2, 0.5, 1], atol=0.01)


def test_a_concave_polygon_keeps_its_area():
    corners = np.array([[2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0], [0, 0, 0], [2, 0, 0]], float)
    assert Surface.from_polygons(corners, np.array([6]), np.arange(6)).area > 3.5
    assert triangulate(corners, np.array([3, 6]), np.r_[0, 1, 5, np.arange(6)]).area == pytest.approx(3.5)


def test_projected_area_counts_overlaps_once():
    assert projected_area(BODY, X) == pytest.approx(0.12, rel=1e-6)
    assert projected_area(
        Surface.join([BODY, BODY.with_points(BODY.points + np.array([2, 0.1, 0]))]), X
    ) == pytest.approx(0.15)
    assert projected_area(surface_of(ellipsoid((2, 1, 0.5), 60)), X) == pytest.approx(np.pi / 2, rel=2e-3)
    assert projected_area(Surface.from_simplices(*circle(64, (1, 0.3))), X[:2]) == pytest.approx(0.6)


@pytest.mark.parametrize("shape", [surface_of(ellipsoid(resolution=60)), Surface.from_simplices(*circle(400))])
def test_signed_distance_of_a_ball(shape):
    points = RNG(0).uniform(-2, 2, (300, shape.dim))
    distances, directions = signed_distance(shape, points)
    np.testing.assert_allclose(distances, np.linalg.norm(points, axis=1) - 1, atol=2e-3)
    assert np.median(np.einsum("pi,pi->p", directions, unit(points))) > 0.999


def test_face_means_integrate_a_curved_field_over_large_faces():
    triangle = Surface.from_simplices(np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]]), np.array([[0, 1, 2]]))
    assert face_means(triangle, lambda at, _: at[:, :1] ** 2, 0.05)[0, 0] == pytest.approx(1 / 6, rel=2e-3)


def test_values_do_not_pass_through_a_thin_wall():
    samples = surface_of(pv.Box((0, 1, 0, 1, 0, 0.001))).sample(2000, RNG(0))
    lookup = interpolator(samples.positions, samples.normals, samples.normals[:, 2:], reach=0.1)
    at = np.c_[RNG(1).random((100, 2)), np.zeros(100)]
    np.testing.assert_allclose(lookup(at, np.tile([0, 0, -1.0], (100, 1))), -1)


def test_inclinations_find_a_slant_of_30_degrees():
    body = ahmed_body(1.0, 0.4, 0.3, 0.1, 0.1 * 3**0.5, 0.1, 0.05)
    np.testing.assert_allclose(inclinations(body, X)[7:], [0, 1 / 3, 0, 0, 0, 2 / 3], atol=1e-6)


def test_a_yawed_body_is_lopsided():
    turn = np.array([[np.cos(0.1), np.sin(0.1), 0], [-np.sin(0.1), np.cos(0.1), 0], [0, 0, 1]])
    assert unmatched_share(BODY, 1) < 0.01
    assert unmatched_share(BODY.with_points(BODY.points @ turn), 1) > 0.3


def test_spatial_order_keeps_neighbours_together():
    points = RNG(0).random((5000, 3))
    assert np.linalg.norm(np.diff(points[spatial_order(points)], axis=0), axis=1).mean() < 0.1


@given(size=st.integers(1, 300), count=st.integers(1, 300))
def test_clouds_have_no_repeats_and_cover_their_pool(size, count):
    clouds = cover(size, count, RNG(0))
    assert set(clouds.ravel()) == set(range(size))
    for cloud in (*clouds, draw(size, count, RNG(0))):
        assert len(set(cloud)) == len(cloud) == min(size, count)


@pytest.mark.parametrize("seed", range(5))
def test_winding_numbers_of_tangled_loops_are_the_sums_of_their_angles(seed):
    rng = np.random.default_rng(seed)
    corners, points = rng.integers(0, 9, (30, 2)) + 0.0, np.c_[rng.uniform(-1, 9, 500), rng.integers(0, 17, 500) / 2]
    loops = Surface.from_simplices(corners, np.c_[np.arange(30), rng.permutation(30)])
    start, end = ((corners[loops.simplices] - points[:, None, None]) @ [1, 1j]).transpose(2, 0, 1)
    angles = np.angle(end / start)
    clear = (np.abs(angles) < 3.14).all(axis=1)  # the others lie on a segment
    assert winding_numbers(loops, points)[clear] == pytest.approx(angles[clear].sum(axis=1) / (2 * np.pi), abs=1e-9)
