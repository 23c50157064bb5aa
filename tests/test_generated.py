"""The pretraining paper's data sets, as data sets."""

import numpy as np
import pytest
from scipy.spatial import KDTree

import pointop
from pointop.geometry import is_inside
from pointop.layering import as_layer, complete, resolved
from pointop_datasets import stress
from pointop_datasets.electrostatics import Electrostatics
from pointop_datasets.inductor import Core, Inductor
from sizes import FEW_SOLVED, TINY

NAMES = ["electrostatics", "stress", "inductor"]


def built(name, **options):
    return pointop.build("dataset", {"name": name, **FEW_SOLVED, **options})


@pytest.mark.parametrize("name", NAMES)
def test_a_case_is_solved_once_and_is_the_same_in_a_larger_set(monkeypatch, name):
    first = built(name).cases()[0].load()
    monkeypatch.setattr(type(built(name)), "solve", None)
    again, uniform = (built(name, train=50, queries=each).cases()[0].load() for each in ("mesh", "uniform"))
    (field,) = first.fields
    np.testing.assert_array_equal(first.fields[field].values, again.fields[field].values)
    # Both kinds of query see one field.
    solid = is_inside(first.surface, uniform.volume)
    nearest = first.fields[field].values[KDTree(first.volume).query(uniform.volume[solid])[1]]
    assert np.corrcoef(nearest[:, 0], uniform.fields[field].values[solid, 0])[0, 1] > 0.85


@pytest.mark.parametrize("name", NAMES)
def test_no_unsolved_shape_is_a_solved_one(name):
    dataset = built(name)
    shapes = [case.load().surface for case in dataset.cases()] + [dataset.unsolved_shape(seed) for seed in range(30)]
    assert len({shape.area for shape in shapes}) == len(shapes)


@pytest.mark.parametrize(
    ("name", "solved", "test", "shapes"),
    [("stress", 1900, 200, 7600), ("inductor", 900, 300, 3600), ("electrostatics", 1800, 200, 7600)],
)
def test_the_paper_recipe_has_table_1s_sizes(name, solved, test, shapes):
    recipe = resolved(complete(as_layer({"data": name, "preset": "paper", "pretrainer": "occ-vae"})))
    options = recipe.data.options
    assert (options["train"], options["test"], options["train"] + recipe.pretraining.shapes) == (solved, test, shapes)
    assert (recipe.pretraining.epochs, recipe.training.epochs, recipe.training.batch_size) == (400, 200, 100)
    assert (recipe.sampling.shape_points, recipe.sampling.volume_points, recipe.pretraining.queries) == (
        2048,
        4096,
        1024,
    )


def test_the_holes_random_field_has_the_papers_amplitude_and_length():
    rng = np.random.default_rng(0)
    fields = np.array([stress.random_field(rng) for _ in range(3000)])
    apart = stress.ANGLES[:200]
    np.testing.assert_allclose(fields[:, 0] @ fields[:, :200] / 3000 / 0.05**2, np.exp(-(apart**2) / 0.72), atol=0.07)


def test_the_priors_differ_as_described():
    def mean_design(dataset, prior):
        rng = np.random.default_rng(0)
        return np.mean([dataset.design(prior, rng) for _ in range(200)], axis=0)

    right_and_corner = [(0.3, 0.19), (0.15, 0.19), (0.3, 0.212), (0.15, 0.212)]
    for prior, wanted in enumerate(right_and_corner, 1):
        radii = np.linalg.norm(mean_design(stress.Stress(), prior) - 0.5, axis=1)
        assert radii[[0, 90]] == pytest.approx(wanted, abs=0.01)
    assert mean_design(Electrostatics(), 1)[[0, -1]] == pytest.approx([0.7, 0.3], abs=0.02)
    assert mean_design(Electrostatics(), 2)[[0, -1]] == pytest.approx([0.3, 0.7], abs=0.02)
    with pytest.raises(pointop.PointopError, match="from 1 to 2"):
        Electrostatics(priors=[3])


def test_the_cores_surface_encloses_its_volume():
    surface = Inductor().surface(Core(centre=10, window=20, leg=8, depth=15, height=25, yoke=9, gap=2))
    volume = np.linalg.det(surface.points[surface.simplices]).sum() / 6
    assert volume == pytest.approx(8 * 15 * (38 * 34 - 20 * 25 - 10 * 2))


@pytest.mark.parametrize(("name", "queries"), [("electrostatics", "mesh"), ("stress", "uniform"), ("inductor", "mesh")])
def test_it_trains_and_predicts_a_new_shape(cli, name, queries):
    data = {"name": name, "queries": queries, **FEW_SOLVED}
    run = pointop.train({"data": data, "processor": TINY["processor"], "training": {"steps": 60, "batch_size": 2}})
    (scores,) = pointop.evaluate(run.folder, split="train")["fields"].values()
    assert scores["normalised_l2"] < 0.9
    suggested = cli("train", "--out", run.folder, "--resume", "--json").json["next"]
    assert [cli(*command.split()[1:]).code for command in suggested] == [0, 0]
