"""Point-wise layers."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# torch sends float32 products to MKL, which uses AVX-512 on Intel processors only. oneDNN uses it everywhere.
_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_ONEDNN_FROM_MULTIPLY_ADDS = 1 << 21
_LEAN_FROM_VALUES = 1 << 18


def _is_plain_eager() -> bool:
    transformed = torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active()
    return not (transformed or torch.is_autocast_enabled("cpu"))


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    return (
        _ONEDNN
        and x.is_cpu
        and x.dtype == weight.dtype == torch.float32
        and x.numel() * len(weight) >= _ONEDNN_FROM_MULTIPLY_ADDS
        and _is_plain_eager()
    )


def affine(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, [..., I] -> [..., O], by the faster of torch's two CPU libraries."""
    if not _suits_onednn(x, weight):
        return F.linear(x, weight, bias)
    if torch.is_grad_enabled():
        return _Affine.apply(x, weight, bias, False)
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


def weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    """`grad.T @ x` for the rows grad [n, O] and x [n, I] -> [O, I]."""
    weight = x.new_empty(grad.shape[1], x.shape[1])
    if len(x) < 2048 or x.shape[1] < 16 or torch.is_grad_enabled() or not _suits_onednn(x, weight):
        return (x.T @ grad).T if x.shape[1] < 16 else grad.T @ x
    # As a 1 x 1 convolution, the one way into oneDNN that does not first copy both into a layout of its own.
    images = [rows[None, :, None].permute(0, 3, 1, 2) for rows in (grad, x)]
    geometry = (None, (1, 1), (0, 0), (1, 1), False, (0, 0), 1, (False, True, False))
    return torch.ops.aten.convolution_backward(*images, weight[..., None, None], *geometry)[1].flatten(1)


class _Affine(torch.autograd.Function):
    """Of x, or of GELU(x), which the backward pass then computes again in place of keeping it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, gelu: bool) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.gelu = gelu
        return affine(F.gelu(x) if gelu else x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        rows = grad.reshape(-1, len(weight))
        d_x = d_weight = None
        if ctx.needs_input_grad[0]:
            d_x = affine(grad, weight.T.contiguous())
            d_x = torch.ops.aten.gelu_backward(d_x, x) if ctx.gelu else d_x
        if ctx.needs_input_grad[1]:
            d_weight = weight_gradient(rows, (F.gelu(x) if ctx.gelu else x).reshape(len(rows), -1))
        return d_x, d_weight, rows.sum(0) if ctx.needs_input_grad[2] else None, None


def pool(weights: Tensor, x: Tensor) -> Tensor:
    """Weighted sums over the points: weights [B, N, M] and x [B, N, D] -> [B, M, D]."""
    if len(x) == 1 and weights.dtype == x.dtype and _suits_onednn(weights, x[0].T):
        return _Pool.apply(weights[0], x[0])[None]
    return weights.mT @ x


def spread(weights: Tensor, tokens: Tensor) -> Tensor:
    """Each point's weighted sum of tokens: weights [B, N, M] and tokens [B, M, D] -> [B, N, D]."""
    return affine(weights, tokens[0].T.contiguous()) if len(tokens) == 1 and tokens.is_cpu else weights @ tokens


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, x: Tensor) -> Tensor:
        ctx.save_for_backward(weights, x)
        return weight_gradient(weights, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        weights, x = ctx.saved_tensors
        for_weights, for_x = ctx.needs_input_grad
        return affine(x, grad.contiguous()) if for_weights else None, affine(
            weights, grad.T.contiguous()
        ) if for_x else None


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return affine(x, self.weight, self.bias)


class MLP(nn.Sequential):
    """Affine layers through the given widths, with an activation between them: [..., first] -> [..., last]."""

    def __init__(self, *widths: int, activation: type[nn.Module] = nn.GELU) -> None:
        layers = [layer for sizes in pairwise(widths) for layer in (Linear(*sizes), activation())]
        super().__init__(*layers[:-1])

    def __getitem__(self, index: int | slice) -> Any:
        # torch would build a slice by calling this class with its layers.
        return nn.Sequential(*list(self)[index]) if isinstance(index, slice) else super().__getitem__(index)

    def forward(self, x: Tensor) -> Tensor:
        first, *rest = self
        x = first(x)
        lean = x.is_cpu and x.numel() >= _LEAN_FROM_VALUES and torch.is_grad_enabled() and _is_plain_eager()
        for activation, layer in zip(rest[::2], rest[1::2]):
            recomputed = lean and type(activation) is nn.GELU and type(layer) is Linear
            x = _Affine.apply(x, layer.weight, layer.bias, True) if recomputed else layer(activation(x))
        return x


class ResidualMLP(nn.Module):
    """An MLP, [..., first] -> [..., last], each of whose `steps` inner layers adds to its input."""

    def __init__(self, first: int, width: int, last: int, steps: int, activation: type[nn.Module] = nn.GELU) -> None:
        super().__init__()
        self.first, self.last, self.activation = Linear(first, width), Linear(width, last), activation()
        self.steps = nn.ModuleList(Linear(width, width) for _ in range(steps))

    def forward(self, x: Tensor) -> Tensor:
        x = self.activation(self.first(x))
        for step in self.steps:
            x = x + self.activation(step(x))
        return self.last(x)


class GatedFeedForward(nn.Module):
    """GEGLU, [..., D] -> [..., D]."""

    def __init__(self, width: int, ratio: int = 4) -> None:
        super().__init__()
        self.expand = Linear(width, 2 * ratio * width)
        self.contract = Linear(ratio * width, width)

    def forward(self, x: Tensor) -> Tensor:
        value, gate = self.expand(x).chunk(2, dim=-1)
        return self.contract(value * F.gelu(gate))
