"""Sampling rates, families of shapes, subsets, bare clouds and the checkpoint that is kept."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import pointop
from flows import change_mesh, pressure_coefficient, speed_of
from pointop.layering import merge
from pointop.training.experiment import rehearse
from pointop.training.field_stage import FieldStage, prepare_fields
from sizes import TINY, TINY_FLAGS


@pytest.fixture
def cloud_sizes(install):
    """The point count of every cloud that the operator "noting" sees."""
    sizes = []

    class Noting(pointop.Operator):
        def forward(self, x, cloud):
            sizes.extend([x.shape[1]] * len(x))
            return x

    install("operator", "noting", Noting)
    return sizes


def test_training_draws_its_rates_and_eval_scores_every_point_at_each(runs, cloud_sizes, cli):
    sampling = {"mode": "mesh", "surface_points": "all", "lowest_rate": 0.1}
    processor = {"name": "mno", "width": 8, "blocks": 1, "operators": ["noting", "micro"]}
    recipe = {**TINY, "data": runs, "processor": processor, "sampling": sampling, "training": {"steps": 80}}
    run = pointop.train(recipe)
    assert 36 <= min(cloud_sizes) < 60 and len(set(cloud_sizes)) > 50 and max(cloud_sizes) == 360
    cloud_sizes.clear()
    report = cli("eval", run.folder, "--rate", 0.1, "--rate", 1, "--json").json
    assert cloud_sizes == [36] * 10 * 2 + [360] * 2
    low, full = (each["fields"]["p"]["rel_l2"] for each in report["rates"])
    assert full == run.results["test"]["fields"]["p"]["rel_l2"] == pytest.approx(low, rel=1e-4)  # it is point-wise
    assert cli("eval", run.folder, "--rate", 10).code == 2


@pytest.fixture
def two_families(runs):
    root = Path(shutil.copytree(runs, "two"))
    header, *rows = (root / "cases.csv").read_text().splitlines()
    rows = [f"{row},{'SUV' if index % 2 else 'sedan'}" for index, row in enumerate(rows)]
    (root / "cases.csv").write_text("\n".join([f"{header},Family", *rows]))
    return root


def test_training_on_one_family_scores_each_apart(two_families, cli):
    result = cli("train", "--data", two_families, *TINY_FLAGS, "--set", "subset.train_families=Sedan", "--json").json
    split = json.loads(Path(result["run"], "split.json").read_text())
    assert [int(name[-2:]) for name in split["train"] + split["val"]] == list(range(0, 14, 2))
    sedan, suv = result["test"]["cases"]
    assert result["test"]["families"]["SUV"] == {"cases": 1, "fields": suv["fields"]} and sedan["family"] == "sedan"
    assert cli("eval", result["run"], "--family", "suv", "--json").json["fields"] == suv["fields"]
    assert len(cli("eval", result["run"], "--family", "suv", "--split", "all", "--json").json["cases"]) == 8
    assert "Did you mean 'sedan'" in cli("train", "--data", two_families, "--set", "subset.test_families=seda").err


def test_families_also_narrow_an_automatic_split_and_need_a_column(two_families, runs, cli):
    table = two_families / "cases.csv"
    table.write_text(table.read_text().replace("split", "note"))
    data = rehearse(merge(TINY, {"data": two_families, "subset": {"train_families": ["suv"]}}))
    assert {case.source.family for case in data.splits["train"]} == {"SUV"} and "leaves out" in data.findings[0]
    assert "a column 'family'" in cli("train", "--data", runs, "--set", "subset.train_families=a").err


def test_cases_outside_the_subset_are_never_read_and_a_shortfall_is_told(runs, cli):
    root = Path(shutil.copytree(runs, "copy"))
    (root / "run_012/surface.vtp").write_text("damaged")
    outcome = cli("train", "--data", root, *TINY_FLAGS, "--set", "subset={train: 13, val: 0}")
    assert outcome.code == 0 and "asks for 13 cases, and the data has only 12" in outcome.err


def test_the_last_checkpoint_is_kept_even_where_an_earlier_one_validates_better(runs):
    root = Path(shutil.copytree(runs, "copy"))
    for run in ("run_012", "run_013"):  # the better it learns, the worse it validates
        change_mesh(root / run / "surface.vtp", lambda mesh: mesh.cell_data.update({"p": -mesh["p"]}))
    recipe = merge(TINY, {"data": root, "targets": ["p"], "physics": {"pressure": None}})
    best, last = (
        pointop.train(merge(recipe, {"training": {"steps": 40, "validations": 8, "checkpoint": keep}})).results
        for keep in ("best", "last")
    )
    assert best["chosen"]["step"] < last["chosen"]["step"] == 40
    assert last["test"]["fields"]["p"]["rel_l2"] < best["test"]["fields"]["p"]["rel_l2"]


def test_bare_clouds_have_estimated_normals_and_the_cases_own_fields(runs):
    recipe = merge(TINY, {"data": runs, "physics": {"symmetry": "y"}, "sampling": {"bare_share": 0.5}})
    data = rehearse(merge(recipe, {"subset": {"train": 2}}))
    stage = FieldStage(fields := prepare_fields(data), data.recipe, None)
    meshed, bare = (pools[0].open() for pools in (fields.pools, fields.bare_pools))
    facing, pressure = bare.directions(bare.surface)[:, 0], bare.values(bare.surface)[:, 0]
    assert (
        np.median(
            np.abs(
                pressure - 0.5 * speed_of(int(fields.cases[0].name[-2:])) ** 2 * pressure_coefficient(facing[:, None])
            )
        )
        < 1
    )
    assert (
        bare.values(bare.surface)[:, 2] * bare.directions(bare.surface)[:, 1] * facing
    ).mean() > 0  # shear, mirrored
    assert len(np.unique(facing)) > 2 * len(np.unique(meshed.directions(meshed.surface)[:, 0]))
    slopes = {float(stage.example(0, np.random.default_rng(seed)).cloud.conditions[0, -1]) for seed in range(12)}
    assert len(slopes) == 2


def test_eval_scores_some_targets_under_the_datas_own_names(trained, runs, cli):
    root = Path(shutil.copytree(runs, "copy"))
    for path in root.glob("*/surface.vtp"):
        change_mesh(path, lambda mesh: (mesh.rename_array("p", "pMean"), mesh.cell_data.remove("wallShearStress"))[1])
    assert "--target wallShearStress=FIELD" in cli("eval", trained.folder, "--data", root).err
    report = cli("eval", trained.folder, "--data", root, "--target", "p=pMean", "--json").json
    assert report["fields"] == {"p": trained.results["test"]["fields"]["p"]} and "drag" not in report
    assert "no target 'q'" in cli("eval", trained.folder, "--target", "q").err
