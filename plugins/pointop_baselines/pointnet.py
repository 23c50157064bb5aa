"""PointNet (Qi et al., arXiv 1612.00593), in the form used for flows: no T-nets and no batch norm."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pointop import Cloud, Dims, Processor
from pointop.nn import MLP, Linear, affine, by_tiles, split_tiles


class PointNet(Processor):
    """Each point's features beside their channel-wise maximum over the cloud."""

    width = 16
    encoder = {"name": "mlp", "layers": 2, "expansion": 2}
    decoder = {"name": "mlp", "layers": 2, "expansion": 2, "norm": False}
    replayable = True

    def __init__(self, dims: Dims) -> None:
        super().__init__(dims)
        h = dims.width
        self.local, self.pooled = MLP(h, 2 * h, 2 * h), MLP(2 * h, 8 * h, 32 * h)
        self.joint = Linear(34 * h, 16 * h)
        self.output = torch.nn.Sequential(Linear(16 * h, 4 * h), Linear(4 * h, h))

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        local = by_tiles(self.local, x)
        summary = torch.stack([self.pooled(tile).max(dim=1).values for tile in split_tiles(local)]).amax(dim=0)
        # The maximum is the same for every point, so its 16 of the joint layer's 17 parts are applied once.
        of_point, of_summary = self.joint.weight.tensor_split([local.shape[-1]], dim=1)
        shared = F.linear(summary, of_summary, self.joint.bias)[:, None]
        return by_tiles(lambda tile: self.output(F.gelu(affine(tile, of_point.contiguous()) + shared)), local)
