"""Stage 2: the network learns the fields."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from pointop.cloud import Batch, Cloud
from pointop.data.case import field_key
from pointop.data.clouds import CloudMaker, OutputScale
from pointop.data.pool import StoredPool, draw, prepare_pools
from pointop.data.schema import field_names, measure, pool_values
from pointop.data.store import StoredCase
from pointop.data.survey import Survey
from pointop.inference.surrogate import TrainedModel
from pointop.model import Network
from pointop.options import build
from pointop.recipe import Recipe
from pointop.shape_encoder import ShapeEncoder
from pointop.training.clouds_to_prepare import CloudsToPrepare
from pointop.training.stepping import Stage
from pointop.training.tokens import TokenStore
from pointop.training.warm_start import graft, in_frame_of

VALIDATED_WINDOWS = 2
"""Of each trajectory."""


@dataclass(frozen=True)
class FieldData:
    maker: CloudMaker
    cases: list[StoredCase]
    """The training cases, then the validation cases."""
    pools: list[StoredPool]
    bare_pools: list[StoredPool]
    """Of the training cases, if the recipe has a share of bare clouds."""
    examples: list[tuple[int, range]]
    """A case, and in a trajectory the frames that its window may start at. Those for training come first."""
    training_count: int
    """Of the examples."""
    base: TrainedModel | None
    """The model to start from."""


def prepare_fields(data: Survey, base: TrainedModel | None = None) -> FieldData:
    recipe, train = data.recipe, data.splits["train"]
    cases = train + data.splits["val"]
    keys = [field_key(target, cases[0].summary.fields) for target in recipe.targets]
    pools = prepare_pools(cases, keys, recipe.sampling, recipe.physics)
    schema = measure(recipe, train, pools[: len(train)])
    schema = in_frame_of(base, schema, recipe.physics) if base else schema
    bare = prepare_pools(train, keys, recipe.sampling, recipe.physics, bare=True) if recipe.sampling.bare_share else []
    examples = [
        (index, starts) for index, case in enumerate(cases) for starts in _starts(case, recipe, index < len(train))
    ]
    training_count = sum(index < len(train) for index, _ in examples)
    return FieldData(CloudMaker.of(schema, recipe), cases, pools, bare, examples, training_count, base)


def _starts(case: StoredCase, recipe: Recipe, in_training: bool) -> list[range]:
    if not (recipe.frames and case.source.trajectory):
        return [range(1)]
    return case.source.trajectory.starts(
        recipe.frames.past, recipe.frames.windows if in_training else VALIDATED_WINDOWS
    )


@dataclass
class Example(Batch):
    cloud: Cloud
    truth: Tensor
    """[B, N, O], zero where a target has no values."""
    shape: Tensor | None = None
    """[B, P, dim], in the frame of a shape encoder that is being fine-tuned."""


class FieldObjective(nn.Module):
    def __init__(self, network: Network, maker: CloudMaker, recipe: Recipe, tuned_encoder: nn.Module | None) -> None:
        super().__init__()
        self.network, self.tuned_encoder, self.columns = network, tuned_encoder, maker.schema.columns()
        self.loss = build("loss", recipe.training.loss)
        self.scale = OutputScale(maker)

    def forward(self, example: Example) -> dict[str, Tensor]:
        cloud, truth = example.cloud, example.truth
        if self.tuned_encoder is not None:
            cloud.tokens = self.tuned_encoder(example.shape)
        prediction = self.scale(self.network(cloud), cloud)
        if self.loss.centred:
            prediction, truth = prediction - self.scale.shift, truth - self.scale.shift
        losses = []
        for target, channels in self.columns:
            points = cloud.volume if target.location == "volume" else cloud.surface
            losses.append(self.loss(prediction[:, points, channels], truth[:, points, channels]))
        return {"loss": torch.stack(losses).mean(dim=0)}


class FieldStage(Stage):
    title = "Stage 2 (fields)"
    module: FieldObjective

    def __init__(self, data: FieldData, recipe: Recipe, shape_encoder: ShapeEncoder | None) -> None:
        self.data, self.recipe, self.shape_encoder = data, recipe, shape_encoder
        self.names = [data.cases[case].name for case, _ in data.examples[: data.training_count]]
        self.validation_count = len(data.examples) - data.training_count
        dims = data.maker.dims(shape_encoder)
        self.network = Network.of(recipe, dims)
        self.tokens, tuned = TokenStore(shape_encoder, data.pools) if shape_encoder else None, None
        if shape_encoder and recipe.training.encoder_rate:
            self.shape_encoder = deepcopy(shape_encoder)
            self.shape_encoder.config = shape_encoder.config.having_seen(case.summary for case in data.cases)
            tuned = self.shape_encoder.encoder
        self.module = FieldObjective(self.network, data.maker, recipe, tuned)
        one_for_each_case = list({name: index for index, name in enumerate(self.names)}.values())
        self.network.prepare(
            CloudsToPrepare(lambda case, rng: self._cloud(one_for_each_case[case], rng), len(one_for_each_case))
        )
        self.grafted = graft(data.base, self.network, data.maker) if data.base else ""
        """What it has of the model that it starts from, in words."""

    def _cloud(self, index: int, rng: np.random.Generator) -> Cloud:
        cloud = self.example(index, rng).cloud
        if self.tokens and cloud.tokens is None:  # an encoder that is being fine-tuned gives them only within a step
            cloud.tokens = self.tokens(index, rng)
        return cloud

    def rates(self) -> list[tuple[nn.Module, float]]:
        tuned = self.module.tuned_encoder
        return [(self.network, 1.0), *([] if tuned is None else [(tuned, self.recipe.training.encoder_rate)])]

    def example(self, index: int, rng: np.random.Generator, tokens_of: int | None = None) -> Example:
        """With the shape tokens of the case `tokens_of`, if that is not to be its own."""
        training, (index, starts) = index < len(self.names), self.data.examples[index]
        maker, case, pool = self.data.maker, self.data.cases[index], self.data.pools[index].open()
        sampling, conditions = maker.sampling, case.values(self.recipe.conditions)
        if training and self.data.bare_pools and rng.random() < sampling.bare_share:
            pool = self.data.bare_pools[index].open()
        if maker.frames and case.source.trajectory:
            start, names = starts[rng.integers(len(starts))], field_names(t.key for t in maker.schema.targets)
            pool = pool.with_frames(case.source.trajectory.read(names, start, start + maker.frames.past + 1))
        # Evenly on a log scale: from 10% to 20% changes a neighbourhood as much as from 50% to all.
        rate = sampling.lowest_rate ** rng.random() if sampling.lowest_rate < 1 else 1.0
        surface, volume = (
            None if rows is None else rows[draw(len(rows), count, rng)] for rows, count in pool.queried(sampling, rate)
        )
        shape_points = pool.shape_points(sampling.shape_points, rng)
        cloud = maker.cloud(pool, surface, volume, shape_points, conditions, self.network.search)
        shape, encoded = None, index if tokens_of is None else tokens_of
        if self.shape_encoder and self.module.tuned_encoder is not None:
            config = self.shape_encoder.config
            view = self.data.pools[encoded].open().shape_points(config.points, rng)
            shape = torch.from_numpy(config.frame.normalise(view))[None]
        elif self.tokens:
            cloud.tokens = self.tokens(encoded, rng)
        truth = np.zeros((cloud.positions.shape[1], self.network.dims.outputs), np.float32)
        for rows, points, in_volume in ((surface, cloud.surface, False), (volume, cloud.volume, True)):
            here = [each for each in maker.schema.columns() if (each[0].location == "volume") == in_volume]
            if rows is not None and here:
                values = pool_values(pool, rows, {target.name: target.components for target, _ in here})
                for target, channels in here:
                    truth[points, channels] = maker.scaled(target, values[target.name], conditions)
        return Example(cloud, torch.from_numpy(truth)[None], shape)

    def with_another_shape(self, index: int, rng: np.random.Generator) -> Example:
        """A case with the tokens of a training case of another shape, if there is one."""
        cases, order = self.data.cases, np.random.default_rng([1, index]).permutation(self.data.training_count)
        others = (int(other) for other in order if cases[other].summary.shape_id != cases[index].summary.shape_id)
        return self.example(index, rng, next(others, index))

    def ahead_of_time(self, batch: Batch) -> Batch:
        if isinstance(batch, Example) and not self.network.search.on_device:
            for function, arguments in self.network.derivations:
                batch.cloud.derive(function, *arguments)
        return batch

    @property
    def replayable(self) -> bool:
        if self.shape_encoder and self.module.tuned_encoder is not None and not self.shape_encoder.replayable:
            return False
        return super().replayable and self.module.loss.replayable and not self.network.search.on_device
