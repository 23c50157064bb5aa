import pytest
import torch

import plain_mno
import pointop
from pointop.nn import tiling
from pointop_mno import edges


def millions(module):
    return round(sum(parameter.numel() for parameter in module.parameters()) / 1e6, 2)


@pytest.mark.parametrize(
    ("operators", "published"),
    [(["global", "local", "micro"], 2.15), (["global", "local"], 1.95), (["global"], 1.49), (["local"], 0.83)],
)
def test_sizes_are_the_papers(operators, published):
    assert millions(pointop.create_model("mno", in_channels=4, out_channels=4, operators=operators)) == published


def values_and_gradients(function, tensors):
    output = function()
    direction = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output)
    return output, *torch.autograd.grad((output * direction).sum(), tensors)


def both_forms(net, positions, features, k):
    tensors = [features.requires_grad_(), positions.requires_grad_(), *net.parameters()]
    graph = plain_mno.nearest(positions.detach().double(), k)
    ours = values_and_gradients(lambda: net(positions, features), tensors)
    return ours, values_and_gradients(lambda: plain_mno.network(net, positions, features, graph), tensors)


@pytest.mark.parametrize("operators", [["local"], ["global"], ["micro"], ["global", "local", "local", "micro"]])
@pytest.mark.parametrize(("dim", "count", "k"), [(3, 50, 5), (2, 37, 16), (3, 3, 8), (3, 1, 4)])
def test_values_and_gradients_equal_the_equations_in_float64(operators, dim, count, k, monkeypatch):
    monkeypatch.setitem(edges.TILE_VALUES, "cpu", 7 * k * 16)  # several tiles, and a ragged last one
    torch.manual_seed(0)
    options = {"neighbors": k} if "local" in operators else {}
    net = pointop.create_model("mno", dim=dim, in_channels=2, width=16, blocks=2, operators=operators, **options)
    for buffer in net.double().buffers():
        buffer.fill_(0.3)
    positions, features = torch.rand(2, count, dim).double(), torch.randn(2, count, 2).double()
    torch.testing.assert_close(*both_forms(net, positions, features, k), rtol=1e-9, atol=1e-11)


def test_float32_agrees_at_sizes_that_take_the_fast_library():
    torch.manual_seed(0)
    net = pointop.create_model("mno", in_channels=2, width=64, blocks=1)
    for ours, plain in zip(*both_forms(net, torch.rand(1, 2500, 3), torch.randn(1, 2500, 2), 16)):
        assert (ours - plain).norm() <= 2e-3 * plain.norm() + 1e-4


def test_no_tensor_holds_every_edge_forward_or_backward():
    count, k, width = 6000, 16, 32
    net = pointop.create_model("mno", width=width, blocks=1, operators=["local"], neighbors=k)
    with torch.profiler.profile(profile_memory=True) as profile:
        net(torch.rand(1, count, 3)).sum().backward()
    largest = max(event.nbytes() for event in profile.profiler.kineto_results.events()) // 4
    assert count * width <= largest < count * k * width / 4


def test_tiles_order_and_low_memory_change_nothing(monkeypatch):
    monkeypatch.setitem(tiling.TILE_POINTS, "cpu", 64)
    monkeypatch.setattr("pointop.model.ORDERED_FROM_POINTS", 1)
    monkeypatch.setattr("pointop.nn.dense._LEAN_FROM_VALUES", 1)
    torch.manual_seed(0)
    net = pointop.create_model("mno", in_channels=2, width=16, blocks=2, tokens=8, low_memory=True).double()
    positions, features = torch.rand(2, 700, 3).double(), torch.randn(2, 700, 2).double()
    ours, plain = both_forms(net, positions, features, 16)
    torch.testing.assert_close(ours, plain, rtol=1e-9, atol=1e-10)
    for frugal_from in (1, 10**6):
        monkeypatch.setattr("pointop_mno.operators.FRUGAL_FROM_POINTS", frugal_from)
        with torch.no_grad():
            torch.testing.assert_close(net(positions, features), plain[0], rtol=1e-9, atol=1e-11)


def test_low_memory_keeps_a_fraction_for_the_backward_pass():
    def kept(low_memory):
        net, sizes = pointop.create_model("mno", preset="quick", low_memory=low_memory), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()) or t.detach(), lambda t: t):
            net(torch.rand(1, 2000, 3))
        return sum(sizes)

    assert kept(True) < kept(False) / 4


def test_the_custom_op_is_sound_and_compiles_into_one_graph():
    net = pointop.create_model("mno", width=16, blocks=1, tokens=4, neighbors=4)
    positions = torch.rand(1, 30, 3)
    cloud = pointop.Cloud.of(positions, positions[..., :0], net.search)
    indices, offsets = (tensor[0] for tensor in cloud.neighbors(4))
    rows, maps = torch.randn(3, 30, 16), [torch.randn(16, 4), *torch.randn(3, 16, 16)]
    tensors = [t.clone().requires_grad_(t.is_floating_point()) for t in (*rows, indices, offsets, *maps)]
    torch.library.opcheck(torch.ops.pointop_mno.attend, (*tensors, "auto"))
    compiled = torch.compile(net, backend="aot_eager", fullgraph=True)
    results = [values_and_gradients(lambda each=each: each(cloud), list(net.parameters())) for each in (compiled, net)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(torch.compile(net, backend="aot_eager")(positions), results[1][0])


def test_duplicate_points_give_equal_and_finite_outputs():
    net = pointop.create_model("mno", preset="quick")
    output = net(torch.rand(1, 20, 3).repeat(1, 2, 1))
    output.sum().backward()
    torch.testing.assert_close(output[:, :20], output[:, 20:])
    assert all(parameter.grad.isfinite().all() for parameter in net.parameters())
    assert net(torch.zeros(1, 30, 3)).isfinite().all()


def test_a_batch_equals_its_cases_and_follows_a_permutation():
    net, positions, order = pointop.create_model("mno", preset="quick"), torch.rand(3, 80, 3), torch.randperm(80)
    together = net(positions)
    torch.testing.assert_close(together, torch.cat([net(case[None]) for case in positions]))
    torch.testing.assert_close(together[:, order], net(positions[:, order]))


def test_all_blocks_share_one_search():
    net, calls = pointop.create_model("mno", preset="quick"), []
    nearest = net.search.nearest
    net.search.nearest = lambda points, queries, k: calls.append(k) or nearest(points, queries, k)
    net(torch.rand(1, 40, 3))
    assert calls == [8]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_bf16_stays_close_on_a_large_cloud_and_the_head_stays_float32(device):
    torch.manual_seed(0)
    net = pointop.create_model("mno", preset="quick", width=16, blocks=1).to(device)
    positions = torch.rand(1, 20_000, 3, device=device)
    exact = net(positions)
    exact_gradients = torch.autograd.grad(exact.square().mean(), net.parameters())
    with torch.autocast(device, torch.bfloat16):
        mixed = net(positions)
    gradients = torch.autograd.grad(mixed.square().mean(), net.parameters())
    assert mixed.dtype == torch.float32
    assert 0 < (mixed - exact).norm() < 0.03 * exact.norm()
    got, wanted = (torch.cat([each.flatten() for each in group]) for group in (gradients, exact_gradients))
    assert (got - wanted).norm() < 0.05 * wanted.norm()


def test_wrong_input_shapes_are_named():
    net = pointop.create_model("mno", preset="quick", in_channels=4)
    with pytest.raises(pointop.PointopError, match=r"Features must have the shape \[1, 9, 4\]"):
        net(torch.rand(1, 9, 3), torch.rand(1, 9, 2))
    with pytest.raises(pointop.PointopError, match=r"\[B, N, 3\]"):
        net(torch.rand(9, 3))
