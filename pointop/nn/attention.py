"""Softmax attention."""

import torch.nn.functional as F
from torch import Tensor, nn

from pointop.errors import UsageError
from pointop.nn.dense import Linear


class Attention(nn.Module):
    """Multi-head attention of x [B, N, D] to a context [B, M, D], or to itself -> [B, N, D]."""

    def __init__(self, width: int, heads: int, head_width: int | None = None, qkv_bias: bool = True) -> None:
        super().__init__()
        if head_width is None and width % heads:
            raise UsageError(f"The width ({width}) must be a multiple of the number of heads ({heads}).")
        inner = heads * (head_width or width // heads)
        self.heads = heads
        self.query = Linear(width, inner, bias=qkv_bias)
        self.key_value = Linear(width, 2 * inner, bias=qkv_bias)
        self.output = Linear(inner, width)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        parts = (self.query(x), *self.key_value(x if context is None else context).chunk(2, dim=-1))
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        return self.output(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))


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

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        context = self.context_norm(context) if self.context_norm else None
        x = x + self._dropped(self.attention(self.attention_norm(x), context))
        return x + self._dropped(self.feed_forward(self.feed_forward_norm(x)))

    def _dropped(self, branch: Tensor) -> Tensor:
        """Stochastic depth: a whole case skips the branch."""
        if not (self.training and self.drop_path):
            return branch
        return branch * F.dropout(branch.new_ones(len(branch), 1, 1), self.drop_path)
