import sys

import pytest
import torch

import pointop


@pytest.fixture(params=["kdtree", "torch-cluster"])
def search(request):
    if request.param == "torch-cluster":
        pytest.importorskip("torch_cluster", reason="needs the extra `cluster`")
    return pointop.build("search", request.param)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def points(request):
    return torch.rand(2, 300, 3, generator=torch.Generator().manual_seed(0)).to(request.param)


@pytest.mark.parametrize("k", [1, 16, 100])
def test_nearest_and_within_equal_brute_force(search, points, k):
    queries = points[:, :40] * 0.9
    distances, expected = torch.cdist(queries.double(), points.double()).topk(k, largest=False)
    assert torch.equal(search.nearest(points, queries, k), expected)
    assert torch.equal(search.within(points, queries, 0.2, k), expected.where(distances <= 0.2, expected[..., :1]))


@pytest.mark.parametrize("count", [1, 37, 300])
def test_each_sample_is_the_farthest_from_those_before(search, points, count):
    for cloud, picks in zip(points.double(), search.farthest(points, count)):
        assert len(picks) == count
        assert picks[0] == (cloud - cloud.mean(dim=0)).norm(dim=1).argmax()
        gaps = torch.cdist(cloud, cloud[picks]).cummin(dim=1).values
        assert torch.equal(picks[1:], gaps.argmax(dim=0)[:-1])


def test_a_missing_library_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_cluster", None)
    with pytest.raises(pointop.PointopError, match="--no-build-isolation torch-cluster"):
        pointop.create_model("mno", search="torch-cluster")
