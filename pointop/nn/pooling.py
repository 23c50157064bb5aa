"""From all of a cloud's points to a few tokens."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from pointop.nn.dense import pool
from pointop.nn.precision import full_precision


def softmax_pool(scores: Iterable[Tensor], tiles: Sequence[Tensor]) -> Tensor:
    """softmax_N(W)^T X [B, M, D], from tiles of W [B, T, M] and of X [B, T, D], summed in float32."""
    running: list[Tensor] = []  # the top score so far, and relative to it the sums of weighted points and of weights
    for own, x in zip(scores, tiles):
        with full_precision(own.detach().amax(dim=1, keepdim=True)) as (top,):
            dtype = own.dtype if own.dtype == torch.bfloat16 else top.dtype  # a sum in float16 could overflow
            top = torch.maximum(top, running[0]) if running else top
            weights = (own - top.to(dtype)).exp_()
            sums, totals = pool(weights, x.to(dtype)).to(top.dtype), weights.sum(1, keepdim=True, dtype=top.dtype).mT
            if running:
                fade = (running[0] - top).exp().mT
                sums, totals = sums + fade * running[1], totals + fade * running[2]
            running = [top, sums, totals]
    return running[1] / running[2]
