"""The processor: blocks that each sum a list of operators."""

from functools import partial

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pointop import Cloud, Dims, Operators, Processor, build
from pointop.allocator import release_freed_memory
from pointop.nn import MLP, in_product_type, join_tiles, split_tiles
from pointop_mno.operators import TiledOperator

LARGE_FROM_VALUES = 1 << 21


class Block(nn.Module):
    """Sums its operators inside a pre-norm residual step, so that any list of them trains."""

    def __init__(self, dims: Dims, operators: Operators, low_memory: bool) -> None:
        super().__init__()
        self.low_memory = low_memory
        self.norm = nn.LayerNorm(dims.width)
        self.operators = nn.ModuleList(build("operator", operator, dims) for operator in operators)
        self.fuse = nn.Sequential(nn.LayerNorm(dims.width), MLP(dims.width, 2 * dims.width, dims.width))

    def forward(self, x: Tensor, cloud: Cloud, out: Tensor | None = None) -> Tensor:
        """[B, N, D] -> [B, N, D]. Without gradients the result may be written into `out`, which can be x."""
        if (
            torch.is_grad_enabled()
            and x.is_cpu
            and x.numel() >= LARGE_FROM_VALUES
            and not torch.compiler.is_compiling()
        ):
            release_freed_memory()
        normed = in_product_type(self.norm(x))
        outputs = [
            operator.tiles(normed, cloud)
            if isinstance(operator, TiledOperator)
            else split_tiles(operator(normed, cloud))
            for operator in self.operators
        ]
        sums = (sum(terms, start=tile) for tile, *terms in zip(split_tiles(x), *outputs))
        again = self.low_memory and torch.is_grad_enabled()  # so not even one block keeps all that it computes
        fuse = partial(checkpoint, self.fuse, use_reentrant=False) if again else self.fuse
        return join_tiles((tile + fuse(tile) for tile in sums), x.shape[1], out)


class MNO(Processor):
    """The Multiscale Neural Operator: blocks that each sum a list of operators."""

    presets = {"quick": {"width": 64, "blocks": 3}}
    replayable = True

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
        self.replayable &= not low_memory  # a recording cannot save and restore the random state
        self.blocks = nn.ModuleList(Block(dims, operators, low_memory) for _ in range(blocks))

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        for index, block in enumerate(self.blocks):
            if self.low_memory and torch.is_grad_enabled():
                x = checkpoint(block, x, cloud, use_reentrant=False)
            else:
                x = block(x, cloud, x if index else None)  # the first x is the caller's
        return x
