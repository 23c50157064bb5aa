import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

import pointop
from flows import circle, ellipsoid, surface_of
from pointop import Dims, Shapes, Surface
from pointop_pretrainers.occupancy import OccupancyVAE


def size(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize(("dim", "encoder"), [(2, 1_143_616), (3, 1_147_968)])
def test_sizes_are_the_papers(dim, encoder):
    with torch.device("meta"):
        vae = pointop.build("pretrainer", "occ-vae", Dims(dim=dim))
    assert (size(vae.encoder), size(vae.decoder)) == (encoder, 8_157_953)


@pytest.mark.parametrize("shape", [surface_of(ellipsoid(resolution=40)), Surface.from_simplices(*circle(200))])
def test_occupancy_is_that_of_a_ball(shape):
    points = np.random.default_rng(0).uniform(-1.5, 1.5, (2000, shape.dim))
    radii = np.linalg.norm(points, axis=1)
    clear = np.abs(radii - 1) > 0.01
    assert (OccupancyVAE.proxy_field(shape, points)[clear, 0] == (radii[clear] < 1)).all()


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
    uniform, near = (vae.decoder(mean, vae.encoder.embed(q)).sigmoid() for q in (shapes.uniform, shapes.near))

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
