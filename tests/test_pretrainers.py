import numpy as np
import pytest
import pyvista as pv
import torch
from torch.distributions import Normal, kl_divergence

import pointop
from flows import circle, ellipsoid, surface_of
from pointop import Dims, Shapes, Surface
from pointop.geometry.orientation import orient
from pointop.nn import Attention
from pointop.testing import examples
from pointop_pretrainers.fields import OccupancyVAE, ShortestVectorVAE, SignedDistanceVAE


def size(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize("name", ["occ-vae", "sdf-vae", "sv-vae"])
@pytest.mark.parametrize(("dim", "encoder"), [(2, 1_143_616), (3, 1_147_968)])
def test_sizes_are_the_papers(name, dim, encoder):
    with torch.device("meta"):
        vae = pointop.build("pretrainer", name, Dims(dim=dim))
    assert (size(vae.encoder), size(vae.decoder)) == (encoder, 8_157_953 + 257 * (dim - 1) * (name == "sv-vae"))


@pytest.mark.parametrize("shape", [surface_of(ellipsoid(resolution=40)), Surface.from_simplices(*circle(200))])
def test_the_fields_are_those_of_a_ball(shape):
    points = np.random.default_rng(0).uniform(-1.5, 1.5, (2000, shape.dim))
    radii = np.linalg.norm(points, axis=1)
    clear = np.abs(radii - 1) > 0.01
    assert (OccupancyVAE.proxy_field(shape, points)[clear, 0] == (radii[clear] < 1)).all()
    np.testing.assert_allclose(SignedDistanceVAE.proxy_field(shape, points)[:, 0], radii - 1, atol=0.003)
    np.testing.assert_allclose(
        ShortestVectorVAE.proxy_field(shape, points), points / radii[:, None] - points, atol=0.07
    )


def test_the_fields_of_a_box_are_exact():
    points = np.random.default_rng(0).uniform(-1, 1, (2000, 3))
    box, beyond = surface_of(pv.Box((-0.5, 0.5, -0.25, 0.25, -0.75, 0.75))), np.abs(points) - (0.5, 0.25, 0.75)
    distance = np.linalg.norm(beyond.clip(0), axis=1) + beyond.max(axis=1).clip(max=0)
    nearest_side = np.arange(3) == beyond.argmax(axis=1)[:, None]
    vectors = -np.sign(points) * np.where(distance[:, None] > 0, beyond.clip(0), beyond * nearest_side)
    np.testing.assert_allclose(SignedDistanceVAE.proxy_field(box, points)[:, 0], distance, atol=1e-12)
    np.testing.assert_allclose(ShortestVectorVAE.proxy_field(box, points), vectors, atol=1e-12)


@pytest.mark.parametrize("flips", [(False, False, False), (True, False, True), (False, True, True)])
def test_a_loop_inside_another_is_a_hole_however_they_are_wound(flips):
    rings = [Surface.from_simplices(*circle(200, (r, r))).flipped(flip) for r, flip in zip((1, 0.6, 0.3), flips)]
    overlapping = Surface.from_simplices(circle(50, (0.15, 0.15))[0] + (1, 0), circle(50)[1])
    points = np.random.default_rng(0).uniform(-1.2, 1.2, (2000, 2))
    radii, inside = np.linalg.norm(points, axis=1), np.linalg.norm(points - (1, 0), axis=1) < 0.15
    inside |= (radii < 0.3) | ((radii > 0.6) & (radii < 1))
    assert (
        OccupancyVAE.proxy_field(orient(Surface.join([*rings, overlapping]))[0], points)[:, 0] == inside
    ).mean() > 0.998


def test_the_fields_survive_holes_a_loose_fin_and_mixed_winding():
    rng, ball = np.random.default_rng(0), surface_of(ellipsoid(resolution=30))
    torn = Surface.from_simplices(ball.points, ball.simplices[rng.random(len(ball.simplices)) > 0.1])
    fin = surface_of(pv.Plane(center=(0, 0, 1), direction=(0, 1, 0), i_size=0.5, j_size=0.5))
    shape = orient(Surface.join([torn.flipped(rng.random(len(torn.simplices)) < 0.5), fin]))[0]
    points = rng.uniform(-1.5, 1.5, (3000, 3))
    radii = np.linalg.norm(points, axis=1)
    clear = (np.abs(radii - 1) > 0.1) & (np.linalg.norm(points - (0, 0, 1), axis=1) > 0.5)
    assert ((SignedDistanceVAE.proxy_field(shape, points)[:, 0] < 0) == (radii < 1))[clear].all()


@pytest.mark.parametrize("file", ["rans_method/drivaer_fastback.vtp", "public/geometry/drivaer_run1_0.01perc_ds.stl"])
def test_the_fields_are_sensible_on_a_real_car(real_data, file):
    mesh = pv.read(real_data / file)
    car = orient(surface_of(mesh))[0]
    places = np.random.default_rng(0).random((3000, 3))
    cabin = car.bounds[0] + ((0.3, 0.3, 0.35) + (0.4, 0.4, 0.3) * places) * np.ptp(car.bounds, axis=0)
    above_bonnet = car.bounds[0] + ((0, 0, 0.8) + (0.2, 1, 0.4) * places) * np.ptp(car.bounds, axis=0)
    assert OccupancyVAE.proxy_field(car, cabin).all() and not OccupancyVAE.proxy_field(car, above_bonnet).any()
    points = np.r_[cabin[:100], above_bonnet[:100]]
    distance = np.linalg.norm(mesh.find_closest_cell(points, return_closest_point=True)[1] - points, axis=1)
    np.testing.assert_allclose(
        SignedDistanceVAE.proxy_field(car, points)[:, 0], np.repeat([-1, 1], 100) * distance, rtol=1e-3
    )
    np.testing.assert_allclose(np.linalg.norm(ShortestVectorVAE.proxy_field(car, points), axis=1), distance, rtol=1e-3)


@pytest.fixture
def vae():
    torch.manual_seed(0)
    return pointop.build("pretrainer", {"name": "occ-vae", **OccupancyVAE.presets["quick"], "kl_weight": 0.5}, Dims())


@pytest.fixture
def shapes():
    points, uniform, near = torch.rand(3, 2, 50, 3) * 2 - 1
    return Shapes(points, uniform, (uniform[..., :1] > 0).float(), near, (near[..., 1:2] > 0).float())


def test_loss_and_iou_are_those_of_equation_4(vae, shapes):
    scores = vae.eval()(shapes)
    mean, log_variance = vae.encoder.posterior(shapes.points)
    uniform, near = (vae.reconstruct(shapes.points, q) for q in (shapes.uniform, shapes.near))

    def entropy(p, o):
        return -(o * p.log() + (1 - o) * (1 - p).log()).mean(dim=(1, 2))

    kl = kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, 1)).mean(dim=(1, 2))
    expected = entropy(uniform, shapes.uniform_values) + 0.1 * entropy(near, shapes.near_values) + 0.5 * kl
    torch.testing.assert_close(scores["loss"], expected)
    said, true = (set(np.flatnonzero(each[0].detach() >= 0.5)) for each in (uniform, shapes.uniform_values))
    assert scores["iou"][0] == pytest.approx(len(said & true) / len(said | true))


def test_training_samples_the_latents_and_tokens_ignore_point_order(vae, shapes):
    assert not torch.equal(vae(shapes)["loss"], vae(shapes)["loss"])
    torch.testing.assert_close(vae.encoder(shapes.points), vae.encoder(shapes.points[:, torch.randperm(50)]))


def test_without_a_kl_weight_it_is_a_deterministic_autoencoder(vae, shapes):
    vae.kl_weight = 0.0
    assert torch.equal(vae.train()(shapes)["loss"], vae.eval()(shapes)["loss"])


@pytest.mark.parametrize("name", ["sdf-vae", "sv-vae"])
def test_the_loss_of_a_distance_field_is_its_mean_error_in_tenths(name):
    vae = pointop.build("pretrainer", {"name": name, **OccupancyVAE.presets["quick"], "kl_weight": 0}, Dims(dim=2))
    shapes = examples.shapes(vae.proxy_field, 2, 3, 50, seed=0)
    pairs = ((shapes.uniform, shapes.uniform_values), (shapes.near, shapes.near_values))
    uniform, near = ((vae.reconstruct(shapes.points, at) - truth).square().sum(2).sqrt().mean(1) for at, truth in pairs)
    torch.testing.assert_close(vae(shapes)["loss"], 10 * (uniform + 0.1 * near))


def test_anchors_start_on_the_shapes_and_favour_what_is_near(vae, shapes):
    search, anchors = pointop.build("search", "kdtree"), vae.encoder.anchors
    with torch.no_grad():
        vae.prepare([pointop.Cloud.of(points[None], points[None], search) for points in shapes.points])
    assert (anchors.places[:, None] == shapes.points.flatten(0, 1)).all(dim=-1).any(dim=1).all()
    wanted = -torch.cdist(shapes.near, anchors.places[None]).square() * anchors.log_sharpness.exp()
    torch.testing.assert_close(anchors(shapes.near)[:, 0], wanted, atol=1e-4, rtol=1e-4)
    assert torch.equal(vae.encoder(shapes.points)[1, :, 16:19], anchors.places)


def test_attention_with_a_bias_is_torchs():
    attention, (x, context), bias = Attention(8, 2), torch.randn(2, 3, 5, 8), torch.randn(3, 1, 5, 5)
    projected = (attention.query(x), *attention.key_value(context).chunk(2, dim=-1))
    heads = [each.unflatten(-1, (2, 4)).transpose(1, 2) for each in projected]
    wanted = torch.nn.functional.scaled_dot_product_attention(*heads, bias).transpose(1, 2).flatten(2)
    torch.testing.assert_close(attention(x, context, bias), attention.output(wanted))
