"""From a recipe to a finished run: data, stage 1, stage 2, scores."""

import json
import math
import re
import time
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from statistics import median_low
from typing import Any

import torch
from accelerate.utils import broadcast_object_list

from pointop.data.cache import digest
from pointop.data.case import SPLITS
from pointop.data.pool import clouds_to_predict
from pointop.data.survey import Survey, require_trainable, survey
from pointop.devices import accelerator_on, choose_device, describe_device
from pointop.errors import UsageError
from pointop.files import write_json
from pointop.layering import Layer, RecipeLike, as_layer, complete, flattened, merge, resolved
from pointop.progress import console, say
from pointop.recipe import Recipe, Schedule
from pointop.shape_encoder import ShapeEncoder
from pointop.training import run
from pointop.training.budget import steps_for_epochs, steps_for_seconds
from pointop.training.consistency import require_consistent
from pointop.training.field_stage import FieldStage, prepare_fields
from pointop.training.finishing import finish_surrogate
from pointop.training.interruption import Interrupted
from pointop.training.loop import CHECKPOINT, fit, seconds_trained
from pointop.training.reuse import check_reusable, load_shape_encoder, weights_digest, with_reused_encoder
from pointop.training.shape_picture import PICTURE, draw_shapes
from pointop.training.shape_stage import ShapeStage, prepare_shapes
from pointop.training.sizing import matched_width, with_width
from pointop.training.stepping import Stage, Stepper
from pointop.training.warm_start import GENTLER_BY, with_initial_model, without_seen_tests
from pointop.zoo.config import CONFIG, MODEL_FOLDER, Model
from pointop.zoo.folder import load, save_model
from pointop.zoo.portable import portable

STAGE_1_FOLDER = "pretrain"


@dataclass(frozen=True)
class Run:
    folder: Path
    recipe: Recipe
    results: dict[str, Any]

    def load(self, device: str = "auto") -> Model:
        return load(self.folder, device)


def train(
    recipe: RecipeLike, out: str | PathLike[str] | None = None, *, resume: bool = False, device: str = "auto"
) -> Run:
    """Runs a recipe: stage 1 if it names a pretrainer, then stage 2. Without `out` a fresh folder is chosen."""
    return _Experiment(as_layer(recipe), device, solved=True).run(out, resume)


def pretrain(
    recipe: RecipeLike, out: str | PathLike[str] | None = None, *, resume: bool = False, device: str = "auto"
) -> Run:
    """Runs stage 1 alone. It needs only shapes."""
    without_network = dict.fromkeys(("encoder", "processor", "decoder"))
    return _Experiment(merge(as_layer(recipe), without_network), device, solved=False).run(out, resume)


def require_known(recipe: RecipeLike) -> None:
    """Raises for an unknown name or option, without reading any data."""
    _Experiment(as_layer(recipe), "cpu", solved=True)


def rehearse(recipe: RecipeLike) -> Survey:
    """Prepares and checks the data as `train` would, and trains nothing."""
    experiment = _Experiment(as_layer(recipe), "cpu", solved=True)
    with torch.random.fork_rng(devices=[]):
        experiment.prepare_data()
    return experiment.data


class _Experiment:
    data: Survey

    def __init__(self, stated: Layer, device: str, solved: bool) -> None:
        self.started, self.solved = time.monotonic(), solved
        if stated.get("init") and not solved:
            raise UsageError("`init` starts stage 2 from a trained model, so pretrain has no use for it.")
        self.rate_is_given = "training.learning_rate" in flattened(stated)
        stated, self.base = with_initial_model(stated)
        self.stated, self.reused = with_reused_encoder(complete(stated), solved)
        require_consistent(resolved(self.stated), solved)
        self.accelerator = accelerator_on(choose_device(device))

    def run(self, out: str | PathLike[str] | None, resume: bool) -> Run:
        main, folder = self.accelerator.is_main_process, None if out is None else Path(out)
        console.quiet = console.quiet or not main
        if main:
            run.require_usable(folder, resume)
        with torch.random.fork_rng(devices=[]), ExitStack() as stack:
            self.prepare_data()
            self._try_components()
            if main:
                folder = folder or run.fresh_folder(self._name())
                stack.enter_context(run.locked(folder))
                run.require_usable(folder, resume)  # another process may have begun there meanwhile
            folder, begun = broadcast_object_list([folder, bool(folder and (folder / run.RECIPE).exists())])
            assert folder is not None
            if begun:
                self.data.recipe = run.continued(folder, self.recipe, self._record())
            else:
                self._count_steps()
                if main:
                    run.begin(folder, self.recipe, self._record())
            say(f"Run folder: {folder}")
            if not (folder / run.RESULTS).exists():
                try:
                    self._train(folder)
                except (Interrupted, KeyboardInterrupt) as stop:
                    raise Interrupted(str(stop) or "Stopped.", folder) from None
            self.accelerator.wait_for_everyone()
            return Run(folder, self.recipe, json.loads((folder / run.RESULTS).read_bytes()))

    @property
    def recipe(self) -> Recipe:
        return self.data.recipe

    def _name(self) -> str:
        recipe = self.recipe
        data = Path(recipe.data.options.get("root") or recipe.data.name).name
        names = [spec.name for spec in (recipe.processor, recipe.pretrainer) if spec]
        return re.sub(r"[^\w.-]+", "_", "-".join([data, *names]))

    def prepare_data(self) -> None:
        self.data = survey(self.stated, solved=self.solved)
        require_trainable(self.data, self.solved)
        for line in self.data.findings:
            say(line)
        if self.base:
            without_seen_tests(self.base, self.data)
        recipe, processes = self.recipe, self.accelerator.num_processes
        for schedule in (recipe.pretraining, recipe.training):
            schedule.batch_size = math.ceil(schedule.batch_size / processes) * processes
        # Prediction must not use denser clouds than the training cases could fill.
        usual = median_low(case.summary.volume_points for case in self.data.splits["train"])
        if usual and recipe.sampling.volume_points != "all":
            recipe.sampling.volume_points = min(recipe.sampling.volume_points, usual)
        if self.reused:
            check_reusable(self.reused, self.data)
        self.shapes = prepare_shapes(self.data) if recipe.pretrainer and not self.reused else None
        self.fields = prepare_fields(self.data, self.base) if self.solved else None
        if self.fields and self.base and self.fields.maker.schema.frame == self.base.schema.frame:
            recipe.training.learning_rate /= 1 if self.rate_is_given else GENTLER_BY
        if self.fields and recipe.parameters:
            dims = self.fields.maker.dims(self._stand_in_encoder())
            width = matched_width(recipe, dims)
            if (stated := self.stated["processor"].get("width", width)) != width:  # a run's own recipe has both
                raise UsageError(
                    f"Give `parameters` or processor.width, not both: {recipe.parameters:,} parameters need the width "
                    f"{width}, not {stated}. To keep the width, --set parameters=null."
                )
            recipe.processor = with_width(recipe, width)

    def _try_components(self) -> None:
        """A size that a component refuses should stop the run before its folder exists."""
        recipe = self.recipe
        if self.fields:
            FieldStage(self.fields, recipe, self._stand_in_encoder())
        elif self.shapes:
            ShapeStage(self.shapes, recipe)

    def _stand_in_encoder(self) -> ShapeEncoder | None:
        return self.reused or (ShapeEncoder(self.shapes.config) if self.shapes else None)

    def _record(self) -> dict[str, Any]:
        names = {split: [case.name for case in self.data.splits[split]] for split in SPLITS}
        cases = {case.name: digest(case.content, case.values(self.recipe.conditions)) for case in self.data.cases}
        shapes = digest([entry.layouts for entry in self.shapes.entries]) if self.shapes else None
        encoder = weights_digest(self.reused) if self.reused else None
        digests = {"cases": cases, "stage 1 shapes": shapes, "shape encoder": encoder}
        return names | {"digests": digests | {"initial model": weights_digest(self.base) if self.base else None}}

    def _stepper(self, stage: Stage, schedule: Schedule) -> Stepper:
        return Stepper(stage, schedule, self.recipe.seed, self.accelerator)

    def _count_steps(self) -> None:
        recipe, first, second = self.recipe, self.recipe.pretraining, self.recipe.training
        total = 60 * (recipe.minutes or 0)
        left = max(total / 2, total - (time.monotonic() - self.started))
        share = first.share if self.shapes and self.fields else float(bool(self.shapes))
        if self.shapes and first.steps is None:
            stepper = self._stepper(ShapeStage(self.shapes, recipe), first) if total else None
            first.steps = (
                steps_for_seconds(stepper, share * left)
                if stepper
                else steps_for_epochs(first, self.shapes.training_count)
            )
        if self.fields and second.steps is None:
            if total:
                stepper = self._stepper(FieldStage(self.fields, recipe, self._stand_in_encoder()), second)
                scored = 2 * len(self.data.splits["val"]) + len(self.data.splits["test"])
                if recipe.frames:
                    trajectory = self.data.cases[0].source.trajectory
                    scored *= len(trajectory.starts(recipe.frames.past, recipe.frames.scored)) if trajectory else 1
                else:
                    sampling = recipe.sampling
                    scored *= clouds_to_predict(sampling.surface_points or sampling.volume_points, sampling)
                second.steps = steps_for_seconds(stepper, (1 - share) * left, scored)
            else:
                second.steps = steps_for_epochs(second, self.fields.training_count)

    def _train(self, folder: Path) -> None:
        recipe, main = self.recipe, self.accelerator.is_main_process
        stage_1_folder = folder / STAGE_1_FOLDER if self.solved else folder
        encoder = self.reused or (self._pretrain(stage_1_folder) if self.shapes else None)
        results: dict[str, Any] = {"pretraining": encoder.config.scores} if encoder else {}
        if self.fields:
            torch.manual_seed(recipe.seed)
            stage = FieldStage(self.fields, recipe, encoder.to(self.accelerator.device) if encoder else None)
            parameters = sum(parameter.numel() for parameter in stage.network.parameters())
            if self.base:
                say(f"From {self.base.folder}: {stage.grafted}")
            self._announce(stage, recipe.training, parameters)
            progress = fit(stepper := self._stepper(stage, recipe.training), folder)
            if encoder and stage.validation_count:
                results["loss_with_other_tokens"] = stepper.validate(stage.with_another_shape)["loss"]
            results |= {
                "parameters": parameters,
                "device": describe_device(self.accelerator.device),
                "seconds": progress.seconds,
                "pretraining_seconds": seconds_trained(stage_1_folder) if self.shapes and main else 0.0,
                "peak_gigabytes": progress.gigabytes,
                "chosen": progress.best_row,
            }
            if main:
                results |= finish_surrogate(self.data, stage, folder)
        if main:
            write_json(folder / run.RESULTS, results)
            for each in (folder, stage_1_folder):
                (each / CHECKPOINT).unlink(missing_ok=True)

    def _pretrain(self, folder: Path) -> ShapeEncoder:
        assert self.shapes is not None
        (done,) = broadcast_object_list([(folder / MODEL_FOLDER / CONFIG).exists()])
        if not done:
            torch.manual_seed(self.recipe.seed)
            stage = ShapeStage(self.shapes, self.recipe)
            self._announce(stage, self.recipe.pretraining, sum(p.numel() for p in stage.module.parameters()))
            best = fit(self._stepper(stage, self.recipe.pretraining), folder).best_row or {}
            scores = {key.removeprefix("val_"): value for key, value in best.items() if key.startswith("val_")}
            config = self.shapes.config.model_copy(
                update={"scores": scores | {"unseen_shapes": stage.validation_count}, "recipe": portable(self.recipe)}
            )
            if self.accelerator.is_main_process:
                draw_shapes(stage, folder / PICTURE)
                save_model(ShapeEncoder(config, stage.pretrainer), folder / MODEL_FOLDER)
            self.accelerator.wait_for_everyone()
        return load_shape_encoder(folder)

    def _announce(self, stage: Stage, schedule: Schedule, parameters: int) -> None:
        processes = self.accelerator.num_processes
        place = self.accelerator.device.type + (f" in {processes} processes" if processes > 1 else "")
        steps = f"{schedule.steps:,} steps of {schedule.batch_size} from {len(set(stage.names)):,} cases"
        say(f"{stage.title}: {parameters:,} parameters, {steps}, on {place}")
