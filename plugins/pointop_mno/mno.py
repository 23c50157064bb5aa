"""MNO and its three operators. Equation numbers are the paper's."""

from collections.abc import Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from pointop import Cloud, Dims, Operator, Operators, Processor, build
from pointop.nn import MLP, Attention, AttentionBlock, Linear, affine, full_precision
from pointop_mno.edges import attend_to_neighbors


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
        scores = self.projector(x)
        with full_precision(scores, x) as (scores, x):
            tokens = scores.softmax(dim=1).mT @ x
        # Equation 3 unprojects Z, which would leave the attention without effect: it must mean Z'.
        return self.output(scores.softmax(dim=2) @ self.mix(tokens))


class LocalOperator(Operator):
    """Channel-wise attention to the k nearest points, on differences of features and of positions."""

    presets = {"quick": {"neighbors": 8}}
    spacing: Tensor

    def __init__(self, dims: Dims, *, neighbors: PositiveInt = 16) -> None:
        super().__init__(dims)
        width = dims.width
        self.neighbors = neighbors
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
        centre = affine(x, first.weight @ self.query.weight, first(position.bias))
        key = affine(x, -first.weight @ self.key.weight)
        value = affine(x, self.value.weight, position.bias)
        attended = attend_to_neighbors(
            centre,
            key,
            value,
            cloud.neighbors(self.neighbors),
            offset_map=torch.cat([self.position_in.weight / self.spacing, self.position_in.bias[:, None]], dim=1),
            key_map=first.weight @ position.weight,
            value_map=position.weight,
            logit_map=self.weight_out.weight,
        )
        return self.output(attended)


class MicroOperator(Operator):
    """A gate on each point's own channels."""

    def __init__(self, dims: Dims) -> None:
        super().__init__(dims)
        self.score = MLP(*[dims.width] * 4)

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        return torch.addcmul(x, self.score(x).sigmoid(), x)  # equation 6


class Block(nn.Module):
    """Sums its operators inside a pre-norm residual step, so that any list of them trains."""

    def __init__(self, dims: Dims, operators: Operators) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(dims.width)
        self.operators = nn.ModuleList(build("operator", operator, dims) for operator in operators)
        self.fuse = nn.Sequential(nn.LayerNorm(dims.width), MLP(dims.width, 2 * dims.width, dims.width))

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        normed = self.norm(x)
        for operator in self.operators:
            x = x + operator(normed, cloud)
        return x + self.fuse(x)


class MNO(Processor):
    """The Multiscale Neural Operator: blocks that each sum a list of operators."""

    presets = {"quick": {"width": 64, "blocks": 3}}

    def __init__(
        self, dims: Dims, *, blocks: PositiveInt = 4, operators: Operators = ("global", "local", "micro")
    ) -> None:
        super().__init__(dims)
        self.blocks = nn.ModuleList(Block(dims, operators) for _ in range(blocks))

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        for block in self.blocks:
            x = block(x, cloud)
        return x
