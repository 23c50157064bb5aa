"""The Point Cloud Neural Operator (Zeng et al., arXiv 2501.14475)."""

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from pointop import Cloud, Dims, Processor
from pointop.nn import Linear, full_precision, join_tiles, split_tiles
from pointop_baselines.fourier import Basis, ModeMap
from pointop_baselines.graphs import gather
from pointop_baselines.layers import Box

SMALLEST_SINGULAR_VALUE = 1e-3
"""Relative to a neighbourhood's largest."""


def gradient_stencils(cloud: Cloud, k: int) -> tuple[Tensor, Tensor]:
    """Neighbours [B, N, k + 1], and the weights [B, N, dim, k + 1] that give a least-squares gradient from them."""
    indices, offsets = cloud.neighbors(k + 1)
    outward = -offsets.double()
    squares, axes = torch.linalg.eigh(outward.mT @ outward)  # ascending
    kept = squares > SMALLEST_SINGULAR_VALUE**2 * squares[..., -1:]
    kept[:, cloud.surface, 0] = False  # a surface has no gradient along its normal
    weights = (axes * torch.where(kept, 1 / squares, 0)[..., None, :]) @ axes.mT @ outward.mT
    weights[..., 0] -= weights.sum(dim=-1)  # differences from the point itself, which is its own first neighbour
    return indices, weights.to(offsets.dtype)


def gradient(x: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Of x [B, N, D], at the points of some stencils: [B, n, dim D]."""
    with full_precision(x) as (x,):
        return (weights @ gather(x, indices)).flatten(2)


class PointCloudLayer(nn.Module):
    """A Fourier integral, a point-wise map and a map of the gradient, summed."""

    def __init__(self, dim: int, width: int, modes: int) -> None:
        super().__init__()
        self.of_mean = nn.Parameter(torch.rand(width, width) / width**2)
        self.spectral = ModeMap(modes, width)
        self.pointwise, self.of_gradient = Linear(width, width), Linear(dim * width, width)

    def forward(self, x: Tensor, basis: Basis, measure: Tensor, stencils: tuple[Tensor, ...]) -> Tensor:
        weighted = x * measure
        integral = basis.synthesise(2 * self.spectral(basis.analyse(weighted)))
        slopes = (self.of_gradient(F.softsign(gradient(x, *tile))) for tile in zip(*map(split_tiles, stencils)))
        mean = weighted.sum(dim=1, keepdim=True) @ self.of_mean
        return integral + mean + self.pointwise(x) + join_tiles(slopes, x.shape[1])


class PCNO(Processor):
    """Fourier integrals by quadrature over the points, beside least-squares gradients."""

    width = 64
    encoder = {"name": "mlp", "layers": 1}
    decoder = {"name": "mlp", "layers": 2, "norm": False}
    presets = {"quick": {"width": 32, "modes": 2, "layers": 3, "neighbors": 6}}
    replayable = True
    modes: Tensor

    def __init__(
        self,
        dims: Dims,
        *,
        modes: PositiveInt = 4,
        layers: PositiveInt = 4,
        neighbors: PositiveInt = 8,
        period: PositiveFloat = 1.2,
    ) -> None:
        super().__init__(dims)
        self.neighbors, self.period, self.box = neighbors, period, Box(dims)
        every = torch.cartesian_prod(*[torch.arange(-modes, modes + 1)] * dims.dim)
        self.register_buffer("modes", every[len(every) // 2 + 1 :], persistent=False)  # one of each pair k and -k
        self.layers = nn.ModuleList(PointCloudLayer(dims.dim, dims.width, len(self.modes)) for _ in range(layers))

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        basis = Basis(self.box(cloud.positions) / self.period, self.modes)
        measure = (cloud.weights / cloud.weights.sum(dim=1, keepdim=True))[..., None]
        stencils = cloud.derive(gradient_stencils, self.neighbors)
        for index, layer in enumerate(self.layers):
            x = layer(F.gelu(x) if index else x, basis, measure, stencils)
        return x
