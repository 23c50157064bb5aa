"""Whole runs on a GPU. They use the bundled data, since many GPU machines have no VTK."""

import pytest
import torch

import pointop
from pointop.layering import merge
from pointop.training import stepping
from sizes import TINY

pytestmark = pytest.mark.cuda
AHMED = merge(TINY, {"data": "ahmed", "training": {"epochs": 6, "coefficient_head": False}})


def error(results):
    return results["fields"]["pMean"]["rel_l2"]


@pytest.mark.parametrize("kernel", ["tiled", "triton"])
def test_a_step_never_waits_for_the_gpu(monkeypatch, kernel):
    step = stepping.Stepper.step

    def strict_step(self, number, batches):
        torch.cuda.set_sync_debug_mode("error" if number > 2 * stepping.LOADING_THREADS else "default")
        try:
            return step(self, number, batches)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(stepping.Stepper, "step", strict_step)
    assert error(pointop.train(merge(AHMED, {"processor": {"kernel": kernel}}), device="cuda").results["val"]) < 0.35


def test_both_stages_train_and_the_model_scores_the_same_on_a_cpu():
    recipe = merge(AHMED, {"pretrainer": "occ-vae", "pretraining": {"shapes": 16, "epochs": 4}})
    run = pointop.train(recipe, device="cuda")
    assert error(run.results["val"]) < 0.35
    on_cpu = pointop.evaluate(run.load("cpu"), "ahmed", split="val")
    assert error(on_cpu) == pytest.approx(error(run.results["val"]), rel=0.02)
