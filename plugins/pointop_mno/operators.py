"""MNO's three operators. Equation numbers are the paper's."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from pointop import Cloud, Dims, Operator
from pointop.nn import MLP, Attention, AttentionBlock, Linear, affine, join_tiles, softmax_pool, split_tiles, spread
from pointop_mno.dispatch import Kernel
from pointop_mno.edges import EdgeMaps, attend_to_neighbors

FRUGAL_FROM_POINTS = 100_000
"""From this size on, a CPU predicts without keeping anything for the whole cloud that a tile can compute."""


def _is_frugal(x: Tensor) -> bool:
    return x.is_cpu and x.shape[1] >= FRUGAL_FROM_POINTS and len(split_tiles(x)) > 1 and not torch.is_grad_enabled()


class TiledOperator(Operator):
    """Gives its output a tile at a time, so that a block can finish each tile while it is in the cache."""

    replayable = True

    @abstractmethod
    def tiles(self, x: Tensor, cloud: Cloud) -> Iterator[Tensor]:
        """The output [B, T, D] for each of `split_tiles(x)`."""

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        return join_tiles(self.tiles(x, cloud), x.shape[1])


class GlobalOperator(TiledOperator):
    """Attention among a few tokens that the whole cloud is projected onto."""

    presets = {"quick": {"tokens": 32, "heads": 2}}

    def __init__(self, dims: Dims, *, tokens: PositiveInt = 256, heads: PositiveInt = 8) -> None:
        super().__init__(dims)
        width = dims.width
        self.projector = MLP(width, width, width, width, tokens)
        self.mix = AttentionBlock(width, Attention(width, heads), MLP(width, 2 * width, width))
        self.output = MLP(width, 2 * width, width)

    def tiles(self, x: Tensor, cloud: Cloud) -> Iterator[Tensor]:
        tiles = split_tiles(x)
        kept = None if _is_frugal(x) else [self.projector(tile) for tile in tiles]
        tokens = self.mix(softmax_pool(kept or map(self.projector, tiles), tiles))
        for scores in kept or map(self.projector, tiles):
            # Equation 3 unprojects Z, which would leave the attention without effect: it must mean Z'.
            yield self.output(spread(scores.softmax(dim=2, dtype=scores.dtype), tokens))


class LocalOperator(TiledOperator):
    """Channel-wise attention to the k nearest points, on differences of features and of positions."""

    presets = {"quick": {"neighbors": 8}}
    spacing: Tensor

    def __init__(self, dims: Dims, *, neighbors: PositiveInt = 16, kernel: Kernel = "auto") -> None:
        super().__init__(dims)
        width = dims.width
        self.neighbors, self.kernel = neighbors, kernel
        self.query, self.key, self.value = (Linear(width, width, bias=False) for _ in range(3))
        self.position_in, self.position_out = Linear(dims.dim, width), Linear(width, width)
        self.weight_in, self.weight_out = Linear(width, width), Linear(width, width, bias=False)
        self.output = Linear(width, width)
        self.register_buffer("spacing", torch.ones(()))

    def prepare(self, clouds: Sequence[Cloud]) -> None:
        # Offsets are far smaller than 1 in a dense cloud, and would then hardly reach the position MLP.
        lengths = [cloud.neighbors(self.neighbors).offsets.square().sum(-1).mean().sqrt() for cloud in clouds[:8]]
        self.spacing.fill_(float(torch.stack(lengths).mean()) or 1.0)

    def tiles(self, x: Tensor, cloud: Cloud) -> Iterator[Tensor]:
        # Equation 5, with the weight MLP's first layer W moved in front of the gather:
        # W (q_i - k_j + dp) = W q_i - W k_j + (W W_p) h + W b_p, where dp = W_p h + b_p.
        first, position = self.weight_in, self.position_out
        to_centre, centre_bias, to_key = (
            first.weight @ self.query.weight,
            first(position.bias),
            -first.weight @ self.key.weight,
        )
        maps = EdgeMaps(
            offset=torch.cat([self.position_in.weight / self.spacing, self.position_in.bias[:, None]], dim=1),
            key=first.weight @ position.weight,
            value=position.weight,
            logit=self.weight_out.weight,
        )

        def attend(centres: Tensor, around: Tensor, indices: Tensor, offsets: Tensor) -> Tensor:
            key, value = affine(around, to_key), affine(around, self.value.weight, position.bias)
            centre = affine(centres, to_centre, centre_bias)
            return attend_to_neighbors(centre, key, value, indices, offsets, maps, self.kernel)

        graph = cloud.neighbors(self.neighbors)
        if not _is_frugal(x):
            for tile in split_tiles(attend(x, x, *graph)):
                yield self.output(tile)
            return
        for tile, indices, offsets in zip(*map(split_tiles, (x, *graph))):
            touched, renumbered = indices.unique(return_inverse=True)  # in spatial order, hardly more than the tile
            touched = F.pad(touched, (0, -len(touched) % 512))  # oneDNN compiles a kernel for each new size
            yield self.output(attend(tile, x[:, touched], renumbered, offsets))


class MicroOperator(TiledOperator):
    """A gate on each point's own channels."""

    def __init__(self, dims: Dims) -> None:
        super().__init__(dims)
        self.score = MLP(*[dims.width] * 4)

    def tiles(self, x: Tensor, cloud: Cloud) -> Iterator[Tensor]:
        for tile in split_tiles(x):
            yield torch.addcmul(tile, self.score(tile).sigmoid(), tile)  # equation 6
