"""Softmax attention."""

import torch.nn.functional as F
from torch import Tensor, nn

from pointop.errors import UsageError
from pointop.nn.dense import Linear
from pointop.nn.tiling import by_tiles


def width_of_heads(width: int, heads: int) -> int:
    if width % heads:
        raise UsageError(f"The width ({width}) must be a multiple of the number of heads ({heads}).")
    return width // heads


class Attention(nn.Module):
    """Multi-head attention of x [B, N, D] to a context [B, M, D], or to itself -> [B, N, D]."""

    def __init__(self, width: int, heads: int, head_width: int | None = None, qkv_bias: bool = True) -> None:
        super().__init__()
        inner = heads * (head_width or width_of_heads(width, heads))
        self.heads = heads
        self.query = Linear(width, inner, bias=qkv_bias)
        self.key_value = Linear(width, 2 * inner, bias=qkv_bias)
        self.output = Linear(inner, width)

    def forward(self, x: Tensor, context: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
        """`bias` [B, 1 or heads, N, M] is added to the logits."""
        key, value = map(self._heads, self.key_value(x if context is None else context).chunk(2, dim=-1))

        def attend(tile: Tensor) -> Tensor:
            query = self._heads(self.query(tile))
            if bias is None:
                attended = F.scaled_dot_product_attention(query, key, value)
            else:  # which torch's own function would round to the type of the products
                attended = bias.add(query @ key.mT, alpha=query.shape[-1] ** -0.5).softmax(dim=-1) @ value
            return self.output(attended.transpose(1, 2).flatten(2))

        return by_tiles(attend, x) if bias is None else attend(x)

    def _heads(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)


class AttentionBlock(nn.Module):
    """Pre-norm residual attention, then a feed-forward step. `cross` blocks attend to a context [B, M, D]."""

    def __init__(
        self, width: int, attention: nn.Module, feed_forward: nn.Module, cross: bool = False, drop_path: float = 0.0
    ) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.context_norm = nn.LayerNorm(width) if cross else None
        self.attention = attention
        self.feed_forward_norm = nn.LayerNorm(width)
        self.feed_forward = feed_forward
        self.drop_path = drop_path

    def forward(self, x: Tensor, context: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
        contexts = [self.context_norm(context)] if self.context_norm else []
        contexts += [] if bias is None else [bias]
        x = x + self._dropped(self.attention(self.attention_norm(x), *contexts))
        return x + self._dropped(by_tiles(lambda tile: self.feed_forward(self.feed_forward_norm(tile)), x))

    def _dropped(self, branch: Tensor) -> Tensor:
        """Stochastic depth: a whole case skips the branch."""
        if not (self.training and self.drop_path):
            return branch
        return branch * F.dropout(branch.new_ones(len(branch), 1, 1), self.drop_path)
