"""Stage 2: the network learns the fields."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from pointop.cloud import Batch, Cloud
from pointop.data.case import field_key
from pointop.data.clouds import CloudMaker
from pointop.data.pool import StoredPool, draw, prepare_pools
from pointop.data.schema import measure, pool_values
from pointop.data.store import StoredCase
from pointop.data.survey import Survey
from pointop.model import Network
from pointop.options import build
from pointop.recipe import Recipe
from pointop.shape_encoder import ShapeEncoder
from pointop.training.stepping import Stage

TOKEN_VIEWS = 4
"""A frozen shape is encoded from this many different point sets, once each."""
TOKEN_CACHE_BYTES = 1 << 30


@dataclass(frozen=True)
class FieldData:
    maker: CloudMaker
    cases: list[StoredCase]
    """The training cases, then the validation cases."""
    pools: list[StoredPool]
    training_count: int


def prepare_fields(data: Survey) -> FieldData:
    recipe, train = data.recipe, data.splits["train"]
    cases = train + data.splits["val"]
    keys = [field_key(target, cases[0].summary.fields) for target in recipe.targets]
    pools = prepare_pools(cases, keys, recipe.sampling, recipe.physics)
    schema = measure(recipe, train, pools[: len(train)])
    return FieldData(CloudMaker(schema, recipe.sampling, recipe.physics), cases, pools, len(train))


@dataclass
class Example(Batch):
    cloud: Cloud
    truth: Tensor
    """[B, N, O], zero where a target has no values."""


class FieldObjective(nn.Module):
    gain: Tensor
    shift: Tensor

    def __init__(self, network: Network, maker: CloudMaker, recipe: Recipe) -> None:
        super().__init__()
        self.network, self.columns = network, maker.schema.columns()
        self.loss = build("loss", recipe.training.loss)
        for name, tensor in zip(("gain", "shift"), maker.output_map()):
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, example: Example) -> dict[str, Tensor]:
        cloud = example.cloud
        prediction = torch.addcmul(self.shift, self.network(cloud), self.gain)
        losses = []
        for target, channels in self.columns:
            points = cloud.volume if target.location == "volume" else cloud.surface
            losses.append(self.loss(prediction[:, points, channels], example.truth[:, points, channels]))
        return {"loss": torch.stack(losses).mean(dim=0)}


class FieldStage(Stage):
    title = "Stage 2 (fields)"
    module: FieldObjective

    def __init__(self, data: FieldData, recipe: Recipe, shape_encoder: ShapeEncoder | None) -> None:
        self.data, self.recipe, self.shape_encoder = data, recipe, shape_encoder
        self.names = [case.name for case in data.cases[: data.training_count]]
        self.validation_count = len(data.cases) - data.training_count
        dims = data.maker.dims(shape_encoder)
        self.network = Network.of(recipe, dims)
        self.module = FieldObjective(self.network, data.maker, recipe)
        self.tokens = lru_cache(TOKEN_CACHE_BYTES // max(1, 4 * dims.token_count * dims.token_width))(self._tokens)
        self.network.prepare(_TrainingClouds(self))

    def _tokens(self, index: int, view: int) -> Tensor:
        assert self.shape_encoder is not None
        rng = np.random.default_rng([index, view])
        return self.shape_encoder(
            self.data.pools[index].open().shape_points(self.shape_encoder.config.points, rng)[None]
        ).cpu()

    def example(self, index: int, rng: np.random.Generator) -> Example:
        maker, case, pool = self.data.maker, self.data.cases[index], self.data.pools[index].open()
        sampling, conditions = maker.sampling, case.values(self.recipe.conditions)
        surface, volume = (
            None if rows is None else rows[draw(len(rows), count, rng)]
            for rows, count in ((pool.surface, sampling.surface_points), (pool.volume, sampling.volume_points))
        )
        shape_points = pool.shape_points(sampling.shape_points, rng)
        cloud = maker.cloud(pool, surface, volume, shape_points, conditions, self.network.search)
        if self.shape_encoder:
            cloud = replace(cloud, tokens=self.tokens(index, int(rng.integers(TOKEN_VIEWS))))
        truth = np.zeros((cloud.positions.shape[1], self.network.dims.outputs), np.float32)
        for rows, points, in_volume in ((surface, cloud.surface, False), (volume, cloud.volume, True)):
            here = [each for each in maker.schema.columns() if (each[0].location == "volume") == in_volume]
            if rows is not None and here:
                values = pool_values(pool, rows, {target.name: target.components for target, _ in here})
                for target, channels in here:
                    truth[points, channels] = maker.scaled(target, values[target.name], conditions)
        return Example(cloud, torch.from_numpy(truth)[None])

    def ahead_of_time(self, batch: Batch) -> Batch:
        if isinstance(batch, Example) and not self.network.search.on_device:
            for function, arguments in self.network.derivations:
                batch.cloud.derive(function, *arguments)
        return batch

    @property
    def replayable(self) -> bool:
        return super().replayable and self.module.loss.replayable and not self.network.search.on_device


@dataclass(frozen=True)
class _TrainingClouds(Sequence[Cloud]):
    """One cloud for each training case, made when asked for."""

    stage: FieldStage

    def __len__(self) -> int:
        return len(self.stage.names)

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        return self.stage.example(chosen, np.random.default_rng(chosen)).cloud
