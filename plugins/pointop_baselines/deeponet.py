"""DeepONet (Lu et al., arXiv 1910.03193)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from pointop import Cloud, Decoder, Dims, Processor
from pointop.errors import UsageError
from pointop.nn import MLP
from pointop_baselines.graphs import closest, gather
from pointop_baselines.layers import Box


class DeepONet(Processor):
    """A branch net of the shape's distance to fixed sensors, times a trunk net of each point."""

    width = 256
    encoder = {"name": "mlp", "layers": 5, "activation": "relu"}  # the trunk
    decoder = "sum"
    presets = {"quick": {"width": 128, "sensors": 6, "layers": 3}}
    replayable = True
    usual: Tensor

    def __init__(self, dims: Dims, *, sensors: PositiveInt = 16, layers: PositiveInt = 5) -> None:
        super().__init__(dims)
        self.sensors, self.box = sensors, Box(dims)
        self.branch = MLP(sensors**dims.dim + dims.conditions, *[dims.width] * layers, activation=nn.ReLU)
        self.register_buffer("usual", torch.zeros(sensors**dims.dim))

    def prepare(self, clouds: Sequence[Cloud]) -> None:
        self.box.prepare(clouds)  # before its own turn, since it places the sensors
        self.usual.copy_(torch.cat([self.distances(cloud) for cloud in clouds[:64]]).mean(dim=0))

    def distances(self, cloud: Cloud) -> Tensor:
        """[B, sensors^dim]: to the shape, from a grid over the training box."""
        steps = (torch.arange(self.sensors, device=self.usual.device) + 0.5) / self.sensors
        grid = torch.cartesian_prod(*[steps] * self.dims.dim) * self.box.sides + self.box.low
        grid = grid.expand(len(cloud.geometry), -1, -1)
        return (gather(cloud.geometry, closest(cloud.geometry, grid, 1)[..., 0]) - grid).norm(dim=-1)

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        readings = torch.cat([self.distances(cloud) - self.usual, cloud.conditions], dim=-1)
        return x.relu() * self.branch(readings)[:, None]


class SumDecoder(Decoder):
    """A bias plus the sum of every O-th channel: the end of DeepONet's inner product."""

    replayable = True

    def __init__(self, dims: Dims) -> None:
        super().__init__(dims)
        if dims.width < dims.outputs:
            raise UsageError(f"The decoder 'sum' needs a width of at least {dims.outputs}, one for each output.")
        self.bias = nn.Parameter(torch.zeros(dims.outputs))

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        outputs = self.dims.outputs
        return F.pad(x, (0, -x.shape[-1] % outputs)).unflatten(-1, (-1, outputs)).sum(dim=-2) + self.bias
