import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import pytest
from scipy import stats

import pointop
from pointop.comparison import noise
from pointop.errors import UsageError
from pointop.layering import merge
from sizes import TINY

SMALL = [
    *("--recipe", "quick", "--target", "p", "--set", "sampling={surface_points: 32, shape_points: 32}"),
    *("--set", "training.validations=2"),
]
FRAGILE = """
import os, pointop

class Raises(pointop.Processor):
    def forward(self, x, cloud):
        raise IndexError("a slip")

class Dies(pointop.Processor):
    def forward(self, x, cloud):
        os.kill(os.getpid(), 9)

@pointop.hookimpl
def register_processors(register):
    register("raises", Raises)
    register("dies", Dies)
"""


def command(*words):
    return [sys.executable, "-m", "pointop_cli", "compare", *map(str, words)]


@pytest.fixture(scope="module")
def finished(runs, tmp_path_factory):
    """Three seeds of a model, of the same one starved of training, and one seed of a third."""
    root = tmp_path_factory.mktemp("finished")
    base = merge(TINY, {"data": runs, "targets": "p", "training": {"epochs": 6}})
    for seed in range(3):
        pointop.train(base | {"seed": seed}, root / f"good-{seed}")
        pointop.train(merge(base, {"seed": seed, "training": {"learning_rate": 1e-7}}), root / f"starved-{seed}")
    local = {"name": "mno", "width": 24, "blocks": 1, "operators": ["local"], "neighbors": 4}
    pointop.train(merge(base, {"training": {"learning_rate": 1e-7}}) | {"processor": local}, root / "single")
    return root


def test_finished_runs_are_grouped_by_recipe_and_tabulated(cli, finished):
    table = cli("compare", *finished.iterdir(), "--out", "table", "--json").json
    rows = {row["entry"]: row for row in table["entries"]}
    starved, single = "mno training.learning_rate=1e-07", "mno operators=[local] training.learning_rate=1e-07"
    assert {name: row["verdict"] for name, row in rows.items()} == {
        "mno": "best",
        starved: "worse",
        single: "unsure: one seed",
    }
    results = [json.loads((finished / f"good-{seed}/results.json").read_text()) for seed in range(3)]
    errors = [each["test"]["fields"]["p"]["rel_l2"] for each in results]
    assert rows["mno"]["fields"]["p"]["rel_l2"] == pytest.approx({"mean": fmean(errors), "std": stdev(errors)})
    unaided = fmean(each["test"]["drag"]["fields_error"] for each in results)
    assert rows["mno"]["drag_error"]["mean"] == pytest.approx(unaided)
    assert 0.1 < rows["mno"]["peak_gigabytes"]["mean"] < 20
    best, *_, constant = csv.DictReader(Path("table/comparison.csv").read_text().splitlines())
    assert float(best["p rel_l2"]) == pytest.approx(fmean(errors))
    assert float(best["p rel_l2 std"]) == pytest.approx(stdev(errors))
    assert float(constant["p rel_l2"]) == table["constant_mean"]["fields"]["p"]["rel_l2"]["mean"]
    assert Path("table/comparison.png").stat().st_size > 10_000
    assert f"{fmean(errors):.4f} ± {stdev(errors):.4f}" in cli("compare", *finished.iterdir()).out


def test_the_constant_mean_is_that_of_the_solvers_files(finished, runs):
    import pyvista as pv

    from flows import speed_of

    def coefficient(index):
        mesh = pv.read(runs / f"run_{index:03d}/surface.vtp")
        return mesh["p"] / speed_of(index) ** 2, mesh.compute_cell_sizes()["Area"]

    mean = fmean(np.average(*coefficient(index)[:1], weights=coefficient(index)[1]) for index in range(12))
    wanted = fmean(np.linalg.norm(p - mean) / np.linalg.norm(p) for p, _ in map(coefficient, (14, 15)))
    found = pointop.tabulate([finished / "good-0"]).constant_mean["fields"]["p"]["rel_l2"]["mean"]
    assert found == pytest.approx(wanted, rel=0.01)


def test_runs_that_cannot_be_compared_are_refused_and_unfinished_ones_named(cli, finished, trained):
    good = finished / "good-0"
    assert "different" in cli("compare", good, trained.folder).err
    assert "same recipe and seed" in cli("compare", good, shutil.copytree(good, "copy")).err
    assert "no run and no comparison" in cli("compare", good, "nowhere").err
    Path(shutil.copytree(finished / "good-1", "cut"), "results.json").unlink()
    outcome = cli("compare", good, "cut")
    assert outcome.code == 1
    assert "No result from mno in cut: it has not finished" in outcome.out


def test_the_margin_is_welchs_for_seeds_and_the_paired_one_for_cases():
    a, b = np.random.default_rng(0).normal(size=(2, 6, 1)) * [[[1]], [[3]]]
    low, high = stats.ttest_ind(a[:4, 0], b[:, 0], equal_var=False).confidence_interval()
    assert noise.margin(a[:4], b) == pytest.approx((high - low) / 2)
    low, high = stats.ttest_rel(a[:, 0], b[:, 0]).confidence_interval()
    assert noise.margin(a.T, b.T) == pytest.approx((high - low) / 2)


def test_equal_models_are_seldom_called_different_and_unequal_ones_usually():
    rng = np.random.default_rng(0)

    def share_called_worse(gap):
        verdicts = []
        for _ in range(400):
            hardness = rng.normal(0.1, 0.03, 16)
            own = hardness + rng.normal(0, 0.002, (2, 3, 1)) + rng.normal(0, 0.005, (2, 1, 16)) + [[[0]], [[gap]]]
            verdicts.append(noise.verdict(*sorted(own, key=np.mean, reverse=True)))
        return verdicts.count("worse") / 400

    assert share_called_worse(0) < 0.08
    assert share_called_worse(0.012) > 0.9


def test_one_models_failure_leaves_the_rest(runs, tmp_path):
    Path("fragile.py").write_text(FRAGILE)
    (info := Path("fragile-1.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: fragile\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[pointop]\nfragile = fragile\n")
    processors = ["--processor", "raises", "--processor", "dies", "--processor", "pointnet"]
    words = command("--data", runs, *SMALL, *processors, "--epochs", 1, "--seeds", 1, "--jobs", 2, "--json")
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 1
    best, raises, dies = json.loads(done.stdout)["entries"]
    assert (best["entry"], best["seeds"], best["failures"]) == ("pointnet", 1, [])
    assert raises["failures"][0]["reason"] == "IndexError: a slip"
    assert "killed by signal 9" in dies["failures"][0]["reason"]
    assert "a slip" in Path("runs/compare-1/comparison.csv").read_text()


def test_variants_go_on_after_an_interruption_to_the_weights_of_train(runs, cli):
    varied = ["--vary", "processor.operators=[[micro], [micro, micro]]", "--set", "processor={width: 8, blocks: 1}"]
    words = ["--data", runs, *SMALL, *varied, "--epochs", 25, "--seeds", 1, "--seed", 4, "--out", "study"]
    process = subprocess.Popen(command(*words), stderr=subprocess.PIPE, text=True)
    second = Path("study/2-mno-operators-micro-micro/seed-4")
    while not (second / "recipe.yaml").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    process.send_signal(signal.SIGTERM)
    assert "stopped after 1 of 2 runs" in process.communicate()[1]
    first = next(Path("study").glob("1-*/seed-4/results.json"))
    written = first.stat().st_mtime_ns
    assert "--resume" in cli("compare", *words).err
    rows = cli("compare", "--out", "study", "--resume", "--json").json["entries"]
    assert {row["entry"] for row in rows} == {"mno operators=[micro]", "mno operators=[micro,micro]"}
    assert first.stat().st_mtime_ns == written
    alone = pointop.train(second / "recipe.yaml").folder
    assert (alone / "model/model.safetensors").read_bytes() == (second / "model/model.safetensors").read_bytes()
    assert cli("compare", *words, "--resume", "--json").json["entries"] == rows
    assert cli("compare", "study", "--json").json["entries"] == rows


def test_a_name_stays_text_in_the_table_and_the_plot(runs):
    recipe = merge(TINY, {"data": runs, "targets": "p"})
    comparison = pointop.compare({"=SUM(A1) $\\frac$ ../x": recipe}, "study", seeds=1)
    assert comparison.rows[0]["seeds"] == 1
    assert "\n'=SUM(A1)" in Path("study/comparison.csv").read_text()
    assert [path.name for path in Path().iterdir()] == ["study"]


@pytest.mark.parametrize("name", ["mno", "transolver", "pcno", "pointnet"])
def test_parameters_sets_the_width(runs, name):
    recipe = TINY | {"data": runs, "targets": "p", "processor": name, "parameters": 200_000}
    run = pointop.train(merge(recipe, {"training": {"steps": 1}}))
    assert run.results["parameters"] == pytest.approx(200_000, rel=0.08)
    with pytest.raises(UsageError, match=f"No width gives '{name}' about 10 parameters"):
        pointop.train(recipe | {"parameters": 10})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--processor", "mno", "--processor", "transolvr"], "Did you mean 'transolver'?"),
        (["--processor", "mno", "--processor", "lno", "--set", "processor.operators=[micro]"], "'lno' has no option"),
        (["--vary", "processor.blocks=2"], "KEY=[A,B]"),
        (["--vary", "processor.blocks=[2, 2]"], "the same"),
        (["--vary", "seed=[1, 2]"], "--seeds"),
        (["--vary", "targets=[p, wallShearStress]"], "cannot be compared"),
        (["--processor", "mno", "--parameters", "lots"], "such as 500000"),
        (["--processor", "mno", "--parameters", "1M", "--set", "processor.width=8"], "not both"),
        (["--processor", "mno", "--seeds", "0"], "at least 1"),
        (["--processor", "mno", "--seeds", "99999"], "10,000"),
        (["--processor", "mno", "--split", "train"], "test or val"),
        (["some-run"], "not both"),
    ],
)
def test_a_mistake_shows_before_anything_trains(cli, runs, words, message):
    outcome = cli("compare", "--data", runs, *SMALL, *words)
    assert outcome.code == 2
    assert message in outcome.err
    assert not Path("runs").exists()
