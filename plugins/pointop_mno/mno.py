"""MNO and its three operators. Equation numbers are the paper's."""

from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pointop import Cloud, Dims, Operator, Operators, Processor, build
from pointop.nn import MLP, Attention, AttentionBlock, Linear, affine, by_tiles, full_precision, tile_rows
from pointop_mno.edges import EdgeMaps, attend_to_neighbors


class GlobalOperator(Operator):
    """Attention among a few tokens that the whole cloud is projected onto."""

    presets = {"quick": {"tokens": 32, "heads": 2}}

    def __init__(self, dims: Dims, *, tokens: PositiveInt = 256, heads: PositiveInt = 8) -> None:
        super().__init__(dims)
        width = dims.width
        self.projector = MLP(width, width, width, width, tokens)
        self.mix = AttentionBlock(width, Attention(width, heads), MLP(width, 2 * width, width))
        self.output = MLP(width, 2 * width, width)

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        tiles = x.split(tile_rows(x), dim=1)
        scores = [self.projector(tile) for tile in tiles]
        tokens = self.mix(_project(scores, tiles))
        # Equation 3 unprojects Z, which would leave the attention without effect: it must mean Z'.
        return by_tiles(lambda _: self.output(scores.pop(0).softmax(dim=2) @ tokens), x)


def _project(scores: Sequence[Tensor], tiles: Sequence[Tensor]) -> Tensor:
    """Z = softmax_N(W)^T X [B, M, D], from tiles of W [B, T, M] and of X [B, T, D], summed in float32."""
    top = torch.stack([tile.detach().amax(dim=1, keepdim=True) for tile in scores]).amax(dim=0)
    sums, totals = [], []
    for pair in zip(scores, tiles):
        with full_precision(*pair) as (own_scores, x):
            weights = (own_scores - top).exp_()
            sums.append(weights.mT @ x)
            totals.append(weights.sum(dim=1))
    return torch.stack(sums).sum(dim=0) / torch.stack(totals).sum(dim=0)[..., None]


class LocalOperator(Operator):
    """Channel-wise attention to the k nearest points, on differences of features and of positions."""

    presets = {"quick": {"neighbors": 8}}
    spacing: Tensor

    def __init__(
        self, dims: Dims, *, neighbors: PositiveInt = 16, kernel: Literal["tiled", "triton"] = "tiled"
    ) -> None:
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

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        # Equation 5, with the weight MLP's first layer W moved in front of the gather:
        # W (q_i - k_j + dp) = W q_i - W k_j + (W W_p) h + W b_p, where dp = W_p h + b_p.
        first, position = self.weight_in, self.position_out
        to_centre, centre_bias = first.weight @ self.query.weight, first(position.bias)
        key, value = affine(x, -first.weight @ self.key.weight), affine(x, self.value.weight, position.bias)
        maps = EdgeMaps(
            offset=torch.cat([self.position_in.weight / self.spacing, self.position_in.bias[:, None]], dim=1),
            key=first.weight @ position.weight,
            value=position.weight,
            logit=self.weight_out.weight,
        )

        def attend(x: Tensor, indices: Tensor, offsets: Tensor) -> Tensor:
            centre = affine(x, to_centre, centre_bias)
            return self.output(attend_to_neighbors(centre, key, value, indices, offsets, maps, self.kernel == "triton"))

        # In training each tile would have a gradient for every key and value. The edges are tiled in any case.
        graph = cloud.neighbors(self.neighbors)
        return attend(x, *graph) if torch.is_grad_enabled() else by_tiles(attend, x, *graph)


class MicroOperator(Operator):
    """A gate on each point's own channels."""

    def __init__(self, dims: Dims) -> None:
        super().__init__(dims)
        self.score = MLP(*[dims.width] * 4)

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        return by_tiles(lambda tile: torch.addcmul(tile, self.score(tile).sigmoid(), tile), x)  # equation 6


class Block(nn.Module):
    """Sums its operators inside a pre-norm residual step, so that any list of them trains."""

    def __init__(self, dims: Dims, operators: Operators) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(dims.width)
        self.operators = nn.ModuleList(build("operator", operator, dims) for operator in operators)
        self.fuse = nn.Sequential(nn.LayerNorm(dims.width), MLP(dims.width, 2 * dims.width, dims.width))

    def forward(self, x: Tensor, cloud: Cloud, in_place: bool = False) -> Tensor:
        add = Tensor.add_ if in_place else Tensor.add
        normed = self.norm(x)
        for operator in self.operators:
            x = add(x, operator(normed, cloud))
        return add(x, by_tiles(self.fuse, x))


class MNO(Processor):
    """The Multiscale Neural Operator: blocks that each sum a list of operators."""

    presets = {"quick": {"width": 64, "blocks": 3}}

    def __init__(
        self,
        dims: Dims,
        *,
        blocks: PositiveInt = 4,
        operators: Operators = ("global", "local", "micro"),
        low_memory: bool = False,
    ) -> None:
        super().__init__(dims)
        self.low_memory = low_memory
        self.blocks = nn.ModuleList(Block(dims, operators) for _ in range(blocks))

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        training = torch.is_grad_enabled()
        for index, block in enumerate(self.blocks):
            if self.low_memory and training:
                x = checkpoint(block, x, cloud, use_reentrant=False)
            else:
                x = block(x, cloud, in_place=index > 0 and not training)  # the first x is the caller's
        return x
