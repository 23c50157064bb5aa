"""Each baseline's size against its source, and its defining step against the equation written plainly, in float64."""

import itertools
import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

import pointop
from plain_mno import apply
from pointop import Cloud, Dims
from pointop.layering import as_layer, complete, resolved
from pointop.model import Network
from pointop.nn import tiling
from pointop.options import resolve
from pointop.registry import registry
from pointop.testing import examples
from pointop_baselines import fourier, pcno

BASELINES = [e.name for e in registry().entries if (e.plugin, e.kind) == ("pointop_baselines", "processor")]
CAR = {"in_channels": 4, "out_channels": 4}
PLANE = {"dim": 2, "in_channels": 1}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def published(name, **options):
    with torch.device("meta"):
        return pointop.create_model(name, **options)


@pytest.mark.parametrize(
    ("name", "options", "parameters"),
    [
        ("pointnet", {"in_channels": 7, "out_channels": 4}, 230_436),
        ("lno", PLANE, 762_113),
        ("lno", CAR, 763_140),
        ("amg", CAR, 2_154_352 - 768),  # less the source's three unused layer norms
        ("transolver", CAR, 3_860_804),
        ("transolver", PLANE | {"width": 128, "blocks": 9, "heads": 4, "ratio": 4}, 1_707_461),
        ("gnot", PLANE, 1_736_833),
    ],
)
def test_the_published_number_of_parameters(name, options, parameters):
    assert count(published(name, **options)) == parameters


def test_the_pretraining_papers_lno():
    recipe = resolved(complete(as_layer({"data": "stress", "preset": "paper", "processor": "lno"})))
    with torch.device("meta"):
        assert count(Network.of(recipe, Dims(dim=2, features=PLANE["in_channels"]))) == 1_917_825


def test_the_published_sizes_that_are_given_in_other_terms():
    assert count(published("geo-fno", dim=2).processor.spectral) == 2 * 1_474_560  # complex
    assert count(published("geo-fno").processor.spectral[0]) == 2 * 4 * 8**3 * 32**2
    assert round(count(published("pcno")), -6) == 12e6
    assert round(count(published("pcno", width=128, modes=8, in_channels=9)), -6) == 322e6
    assert round(count(published("pcno", width=128, modes=16, in_channels=1)), -7) == 2.36e9
    assert round(count(published("upt", width=1024, heads=16, tokens=64)), -6) == 189e6
    net = published("deeponet")
    for mlp in (net.encoder.mlp, net.processor.branch):
        assert [layer.out_features for layer in mlp[::2]] == [256] * 5
    net = published("pointnet2").processor
    widths = [[layer.out_features for layer in stack[::3]] for stack in (*(d.layers for d in net.down), *net.up[::-1])]
    assert widths[:4] == [[32, 32, 64], [64, 64, 128], [128, 128, 256], [256, 256, 512]]
    assert widths[4:] == [[256, 256], [256, 256], [256, 128], [128, 128, 128, 128]]  # the last is the head's
    plus = registry().find("processor", "transolver-plus").component
    with torch.device("meta"):
        net = Network(Dims(3, 4, 3, 6), plus.encoder, "transolver-plus", plus.decoder, "kdtree")
    assert count(net) == 1_741_738 + 3 * 512  # the encoder sees the three conditions too


def stirred(name, dim=3, kind="processor", **options):
    """In float64, and with no weight left at a start that would hide a mistake."""
    dims = Dims(dim, features=dim, conditions=2, outputs=3, width=12)
    layer = pointop.build(kind, {"name": name, **({"width": 12} if kind == "processor" else {}), **options}, dims)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    cloud = examples.clouds(dims, 2, 60, seed=0).map(torch.Tensor.double)
    return layer.double().eval(), torch.randn(2, 60, 12, dtype=torch.float64), cloud


def close(got, wanted):
    torch.testing.assert_close(got, wanted, rtol=1e-7, atol=1e-9)


def residual(mlp, x):
    x = F.gelu(mlp.first(x))
    for step in mlp.steps:
        x = x + F.gelu(step(x))
    return mlp.last(x)


def heads_of(x, heads):
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def attend(q, k, v):
    return (q @ k.mT / math.sqrt(q.shape[-1])).softmax(dim=-1) @ v


def block(b, x, context=None):
    normed, a = b.attention_norm(x), b.attention
    k, v = a.key_value(normed if context is None else b.context_norm(context)).chunk(2, dim=-1)
    x = x + a.output(attend(*(heads_of(t, a.heads) for t in (a.query(normed), k, v))).transpose(1, 2).flatten(2))
    return x + apply(b.feed_forward, b.feed_forward_norm(x))


def test_deeponet_is_the_inner_product_of_branch_and_trunk():
    net = pointop.create_model("deeponet", dim=2, width=12, sensors=2).double()
    net.decoder.bias.data.fill_(0.3)
    points = torch.rand(1, 40, 2, dtype=torch.float64)
    sensors = torch.tensor([[-0.5, -0.5], [-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]], dtype=torch.float64)
    branch = apply(net.processor.branch, torch.cdist(sensors, points[0]).amin(dim=1))
    close(net(points)[0, :, 0], apply(net.encoder.mlp, points[0]).relu() @ branch + 0.3)


def test_deeponet_places_its_sensors_in_the_training_box():
    net, _, cloud = stirred("deeponet", sensors=1)
    cloud = replace(cloud, positions=cloud.positions + 5, geometry=cloud.geometry + 5)
    net.prepare([cloud])
    centre = sum(cloud.positions.flatten(0, 1).aminmax(dim=0)) / 2
    close(net.distances(cloud)[:, 0], (cloud.geometry - centre).norm(dim=-1).amin(dim=1))


def test_pointnet_joins_each_point_with_the_maximum():
    net, x, cloud = stirred("pointnet")
    local = apply(net.local, x)
    summary = apply(net.pooled, local).amax(dim=1, keepdim=True).expand(-1, 60, -1)
    close(net(x, cloud), apply(net.output, F.gelu(net.joint(torch.cat([local, summary], dim=-1)))))


def farthest(points, number):
    picks = [int((points - points.mean(dim=0)).norm(dim=1).argmax())]
    while len(picks) < number:
        picks.append(int(torch.cdist(points, points[picks]).amin(dim=1).argmax()))
    return picks


def interpolated(values, coarse, fine):
    squares, nearest = (fine[:, None] - coarse).square().sum(dim=-1).topk(3, largest=False)
    weights = 1 / squares.clamp_min(1e-10)
    return (values[nearest] * (weights / weights.sum(dim=1, keepdim=True))[..., None]).sum(dim=1)


def test_pointnet2_pools_balls_and_interpolates_back():
    net, xs, cloud = stirred("pointnet2", centres=[20, 5], radius=0.25, group=6)
    for got, x, points in zip(net(xs, cloud), xs, cloud.positions):
        levels, centres = [], points[farthest(points, 20)]
        for down, coarse, radius in zip(net.down, (centres, centres[:5]), (0.25, 0.5)):
            levels.append((x, points, coarse))
            pooled = []
            for centre in coarse:
                distances, ball = (points - centre).norm(dim=1).topk(6, largest=False)
                ball = ball[distances <= radius]
                first = torch.cat([down.of_offset.weight, down.layers[0].weight], dim=1)
                joined = torch.cat([points[ball] - centre, x[ball]], dim=1) @ first.T
                pooled.append(apply(down.layers[1:], joined).amax(dim=0))
            x, points = torch.stack(pooled), coarse
        for up, (skip, fine, coarse) in zip(net.up[::-1], levels[::-1]):
            x = apply(up, torch.cat([interpolated(x, coarse, fine), skip], dim=1))
        close(got, x)


def complex_matrices(mode_map):
    return torch.complex(*mode_map.weight.chunk(2, dim=-1))


def waves(positions, modes):
    return torch.exp(2j * torch.pi * (positions @ modes.double().T))


@pytest.mark.parametrize("dim", [2, 3])
def test_geo_fno_is_fourier_sums_at_deformed_points(dim):
    net, x, cloud = stirred("geo-fno", dim, modes=2, grid=6, layers=1)
    modes = torch.tensor(list(itertools.product(*[range(-2, 2)] * (dim - 1), range(2))))
    nodes = torch.tensor(list(itertools.product(range(6), repeat=dim))).double() / 6
    positions = 0.1 + 0.8 * (cloud.positions + 1) / 2
    deformed = net.deformation(positions, cloud.conditions)
    assert not torch.allclose(deformed, positions, atol=0.01)

    def spectral(layer, values, source, target):
        coefficients = waves(source, modes).conj().mT @ values.to(torch.complex128) / values.shape[1]
        mixed = torch.einsum("bki,kio->bko", coefficients, complex_matrices(net.spectral[layer]))
        terms = waves(target, modes) @ mixed
        mirrored = waves(target, -modes) @ (mixed.conj() * (modes[:, -1:] > 0))
        return (terms + mirrored).real

    u = F.gelu(spectral(0, x, deformed, nodes) + net.of_position[0](nodes))
    u = F.gelu(spectral(1, u, nodes, nodes) + net.pointwise[0](u) + net.of_position[1](nodes))
    close(net(x, cloud), spectral(2, u, nodes, deformed) + net.of_position[2](positions))


def test_lno_encodes_and_decodes_with_one_set_of_scores():
    net, x, cloud = stirred("lno", tokens=5, blocks=1, heads=2)
    scores = residual(net.scores, residual(net.trunk.mlp, cloud.positions))
    close(net(x, cloud), scores.softmax(dim=2) @ block(net.blocks[0], scores.softmax(dim=1).mT @ x))


def through_slices(a, weights, values):
    """Weights [B, H, N, G] and values [B, H, N, d]."""
    tokens = weights.mT @ values / (weights.sum(dim=2)[..., None] + 1e-5)
    return a.output((weights @ attend(*a.query_key_value(tokens).chunk(3, dim=-1))).transpose(1, 2).flatten(2))


def slice_attention(a, x):
    weights = (a.to_slices(heads_of(a.key(x), a.heads)) / a.temperature[:, None, None]).softmax(dim=-1)
    return through_slices(a, weights, heads_of(a.value(x), a.heads))


def test_transolver_attends_among_slices():
    net, x, cloud = stirred("transolver", blocks=1, heads=3, slices=5)
    b, y = net.blocks[0], x + net.shift
    y = y + slice_attention(b.attention, b.attention_norm(y))
    close(net(x, cloud), y + apply(b.feed_forward, b.feed_forward_norm(y)))


@pytest.mark.parametrize("training", [False, True])
def test_transolver_plus_adds_noise_and_a_temperature_for_each_point(training):
    net, x, _ = stirred("transolver-plus", blocks=1, heads=3, slices=5, dropout=0)
    a = net.blocks[0].attention.train(training)
    torch.manual_seed(1)
    got = a(x)
    torch.manual_seed(1)
    gumbel = -(-(torch.rand(2, 60, 3, 5) + 1e-8).log() + 1e-8).log().transpose(1, 2)
    u = heads_of(a.value(x), 3)
    temperature = (a.temperature[..., None] + F.gelu(apply(a.warmth[0], u))).clamp_min(0.01)
    close(got, through_slices(a, ((a.to_slices(u) + training * gumbel) / temperature).softmax(dim=-1), u))


def linear_attention(a, x, context):
    q, k = (heads_of(t, a.heads[0]).softmax(dim=-1) for t in (a.query(x), a.key(context)))
    every_pair = q @ k.mT
    attended = every_pair / every_pair.sum(dim=-1, keepdim=True) @ heads_of(a.value(context), a.heads[0])
    return a.output((q + attended).transpose(1, 2).flatten(2))


@pytest.mark.parametrize("experts", [1, 3])
def test_gnot_attends_linearly_to_the_shape_and_then_to_itself(experts):
    net, x, cloud = stirred("gnot", blocks=1, heads=3, experts=experts)
    b = net.blocks[0]

    def feed_forward(f, y):
        if experts == 1:
            return apply(f.experts[0], f.norm(y))
        gates = apply(b.gate, cloud.positions).softmax(dim=-1)
        return f.norm(sum(gates[..., [index]] * apply(expert, y) for index, expert in enumerate(f.experts)))

    y = x + linear_attention(b.cross_attention, b.cross_norm(x), b.shape_norm(residual(net.shape.mlp, cloud.geometry)))
    y = y + feed_forward(b.first, y)
    y = y + linear_attention(b.self_attention, b.self_norm(y), b.self_norm(y))
    close(net(x, cloud), y + feed_forward(b.second, y))


def test_upt_pools_into_learned_tokens_and_reads_them_back():
    net, x, cloud = stirred("upt", tokens=5, blocks=1)
    first, inner, last = net.blocks
    latents = last(block(inner, first(block(net.read, net.seeds.expand(2, -1, -1), apply(net.context, x)))))
    close(net(x, cloud), block(net.write, apply(net.queries, x), latents))


def test_upts_sinusoids():
    encoder = pointop.build("encoder", "sincos", Dims(dim=2, width=10))
    cloud = Cloud.of(torch.tensor([[[-1.0, 0.5]]]).double(), torch.zeros(1, 1, 0), None)
    wanted = [0, 0, 1, 1, math.sin(150), math.sin(1.5), math.cos(150), math.cos(1.5), 0, 0]
    close(encoder(cloud)[0, 0], torch.tensor(wanted, dtype=torch.float64))


def test_amg_attends_over_slices_then_rough_points_then_similar_ones():
    net, xs, cloud = stirred("amg", blocks=1, heads=2, slices=5, rough_points=14)

    def post_norm(layer, x, attended):
        x = layer.first_norm(x + attended)
        return layer.last_norm(x + apply(layer.feed_forward, x))

    def graph_layer(layer, x, members, distances, k):
        sources = {i: [i] for i in range(len(x))}
        for member, row in zip(members, distances + torch.eye(len(members)) * 1e9):
            sources[member] += [members[j] for j in row.topk(k, largest=False).indices]
        a, rows = layer.attention, []
        for i, own in sources.items():
            messages = a.source(x[own]).view(-1, 2, 12)
            scores = (F.leaky_relu(messages + a.target(x[i]).view(2, 12), 0.2) * a.score).sum(dim=-1)
            rows.append((scores.softmax(dim=0)[..., None] * messages).sum(dim=0).mean(dim=0) + a.bias)
        return post_norm(layer, x, torch.stack(rows))

    for got, x, points in zip(net(xs, cloud), xs, cloud.positions):
        y = post_norm(net.physics[0], x, slice_attention(net.physics[0].attention, x[None])[0])
        sample = farthest(points, 15)
        rough = (y - interpolated(y[sample], points[sample], points)).abs().sum(dim=1).topk(14).indices.tolist()
        y = graph_layer(net.local[0], y, rough, torch.cdist(points[rough], points[rough]), 6)
        y = graph_layer(net.distant[0], y, sample, -F.cosine_similarity(y[sample, None], y[None, sample], dim=-1), 4)
        close(got, apply(net.fusions[0], y + x) + x)


def test_pcnos_gradient_is_exact_for_a_linear_field_and_tangential_on_a_surface():
    positions = torch.rand(1, 80, 3, dtype=torch.float64)
    positions[:, :40, 2] = 7  # a flat surface, far from the volume points
    cloud = replace(Cloud.of(positions, positions, pointop.build("search", "kdtree")), surface_count=40)
    slope = torch.tensor([2.0, -1.0, 3.0], dtype=torch.float64)
    found = pcno.gradient(positions @ slope[:, None] + 5, *pcno.gradient_stencils(cloud, 8))[0]
    close(found[:40], (slope * torch.tensor([1, 1, 0])).expand(40, -1))
    close(found[40:], slope.expand(40, -1))


def test_pcno_sums_a_quadrature_a_pointwise_map_and_a_gradient():
    net, x, cloud = stirred("pcno", modes=1, layers=1, neighbors=6, period=1.5)
    layer, modes = net.layers[0], net.modes
    assert len({*map(tuple, torch.cat([modes, -modes]).tolist())} - {(0, 0, 0)}) == 2 * len(modes) == 26
    basis, weighted = waves((cloud.positions + 1) / 3, modes), x * cloud.weights[..., None]
    weighted = weighted / cloud.weights.sum(dim=1)[:, None, None]
    coefficients = basis.conj().mT @ weighted.to(basis.dtype)
    integral = 2 * (basis @ torch.einsum("bki,kio->bko", coefficients, complex_matrices(layer.spectral))).real
    slopes = torch.empty(2, 60, 3, 12, dtype=torch.float64)
    for case, point in itertools.product(range(2), range(60)):
        offsets = cloud.positions[case] - cloud.positions[case, point]
        near = offsets.norm(dim=1).topk(7, largest=False).indices[1:]
        u, s, vt = (each[: 2 if point < cloud.surface_count else 3] for each in _svd_rows(offsets[near]))
        slopes[case, point] = vt.T @ (u / s[:, None]) @ (x[case, near] - x[case, point])
    rest = weighted.sum(dim=1, keepdim=True) @ layer.of_mean + layer.pointwise(x)
    close(net(x, cloud), integral + rest + layer.of_gradient(F.softsign(slopes.flatten(2))))


def _svd_rows(matrix):
    u, s, vt = torch.linalg.svd(matrix, full_matrices=False)
    return u.T, s, vt


@pytest.mark.parametrize("name", BASELINES)
def test_tiles_and_the_fast_products_change_neither_values_nor_gradients(monkeypatch, name):
    net = pointop.create_model(name, preset="quick", **CAR).eval()
    positions, features = torch.rand(1, 2100, 3), torch.randn(1, 2100, 4)

    def results():
        output = net(positions, features)
        gradients = torch.autograd.grad(output.square().mean(), net.parameters())
        with torch.no_grad():
            return output, net(positions, features), torch.cat([each.flatten() for each in gradients])

    fast = results()
    monkeypatch.setitem(tiling.TILE_POINTS, "cpu", 600)
    monkeypatch.setattr(fourier, "KEPT_VALUES", 0)
    monkeypatch.setattr(pointop.nn.dense, "_ONEDNN", False)
    for got, wanted in zip(results(), fast):
        assert (got - wanted).norm() < 2e-3 * wanted.norm()


@pytest.mark.parametrize("name", ["gnot", "lno", "transolver", "upt"])
def test_a_processor_that_takes_tokens_keeps_its_own_encoder_and_reads_them(name):
    recipe = pointop.layering.resolved({"data": {"name": "ahmed"}, "processor": name, "pretrainer": "occ-vae"})
    assert recipe.encoder == resolve("encoder", registry().find("processor", name).component.encoder, "standard")
    dims = Dims(token_count=4, token_width=6)
    net, cloud = pointop.build("processor", resolve("processor", name, "quick"), dims), examples.clouds(dims, 1, 30, 0)
    x = torch.randn(1, 30, net.dims.width)
    assert not torch.allclose(net(x, cloud), net(x, replace(cloud, tokens=-cloud.tokens)), atol=1e-5)


@pytest.mark.parametrize("name", BASELINES)
def test_it_trains_to_well_below_the_constant_mean_and_loads_again(runs, name):
    sampling = {"surface_points": 96, "shape_points": 32}
    epochs = 40 if name == "lno" else 10  # its two softmaxes start flat, and it with a constant field
    training = {"epochs": epochs, "validations": 1, "coefficient_head": False}
    recipe = {"preset": "quick", "data": runs, "targets": "p", "sampling": sampling, "training": training}
    run = pointop.train(recipe | {"processor": name})
    scores = run.results["val"]
    assert scores["fields"]["p"]["rel_l2"] < 0.5 * scores["constant_mean"]["p"]["rel_l2"]
    assert pointop.evaluate(run.folder, split="val")["fields"] == scores["fields"]
