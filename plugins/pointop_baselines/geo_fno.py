"""Geo-FNO (Li et al., arXiv 2207.05209)."""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from pointop import Cloud, Dims, Processor
from pointop.errors import UsageError
from pointop.nn import MLP, Linear, by_tiles, full_precision, sines
from pointop_baselines.fourier import Basis, ModeMap
from pointop_baselines.layers import Box

MARGIN = 0.1
"""On each side of the box, as a share of the period, so that a body's two ends do not touch."""
PUBLISHED = {2: (12, 40), 3: (8, 32)}
"""Modes and grid points along an axis, by dimension."""
MAX_GRID_POINTS = 1 << 22


class Deformation(nn.Module):
    """xi = p + p g(p): positions [B, N, dim] in [0, 1] and a shape's code [B, C] -> [B, N, dim]."""

    def __init__(self, dim: int, code: int, width: int) -> None:
        super().__init__()
        self.plain = Linear(4, width)
        self.code = Linear(code, width) if code else None
        self.widen = nn.Identity() if code else Linear(width + 64, 4 * width)
        self.mlp = MLP(2 * width + 64 if code else 4 * width, *[4 * width] * 3, dim, activation=nn.Tanh)

    def forward(self, positions: Tensor, code: Tensor) -> Tensor:
        centred = positions - 0.5
        angle = [torch.atan2(centred[..., 1:], centred[..., :1])] if positions.shape[-1] == 2 else []
        z = torch.cat([positions, *angle, centred.norm(dim=-1, keepdim=True)], dim=-1)
        coded = [self.code(code)[:, None].expand(-1, z.shape[1], -1)] if self.code else []
        return positions + positions * self.mlp(self.widen(torch.cat([self.plain(z), sines(z, 8), *coded], dim=-1)))


class GeoFNO(Processor):
    """Fourier layers on a regular grid, reached through a learned deformation of the points."""

    width = 32
    encoder = {"name": "mlp", "layers": 1}
    decoder = {"name": "mlp", "layers": 2, "expansion": 4, "norm": False}
    presets = {"quick": {"modes": 4, "grid": 10, "layers": 2, "deformation": 16}}
    replayable = True
    modes: Tensor

    def __init__(
        self,
        dims: Dims,
        *,
        modes: PositiveInt | None = None,
        grid: PositiveInt | None = None,
        layers: NonNegativeInt = 3,
        deformation: PositiveInt = 32,
    ) -> None:
        super().__init__(dims)
        dim, width = dims.dim, dims.width
        modes, self.grid = modes or PUBLISHED[dim][0], grid or PUBLISHED[dim][1]
        if self.grid <= 2 * modes:
            raise UsageError(f"geo-fno's grid ({self.grid}) must be more than twice its modes ({modes}).")
        if self.grid**dim > MAX_GRID_POINTS:
            raise UsageError(f"geo-fno's grid ({self.grid}) is past the limit of {MAX_GRID_POINTS:,} points.")
        kept = torch.cartesian_prod(*[torch.arange(-modes, modes)] * (dim - 1), torch.arange(modes))
        self.register_buffer("modes", kept, persistent=False)
        self.box, self.deformation = Box(dims), Deformation(dim, dims.conditions, deformation)
        self.spectral = nn.ModuleList(ModeMap(len(kept), width) for _ in range(layers + 2))
        self.of_position = nn.ModuleList(Linear(dim, width) for _ in range(layers + 2))
        self.pointwise = nn.ModuleList(Linear(width, width) for _ in range(layers))

    def _places(self) -> Tensor:
        """Of the kept modes in a flattened real FFT."""
        places = self.modes[:, 0] % self.grid
        for axis, size in zip(self.modes.T[1:], self._spectrum()[1:]):
            places = places * size + axis % self.grid
        return places

    def _spectrum(self) -> list[int]:
        return [*[self.grid] * (self.dims.dim - 1), self.grid // 2 + 1]

    def to_grid(self, coefficients: Tensor, places: Tensor) -> Tensor:
        """-> [B, grid^dim, D]"""
        kept, axes = torch.complex(coefficients[:, 0], -coefficients[:, 1]).mT, self._spectrum()
        spectrum = kept.new_zeros(*kept.shape[:2], torch.Size(axes).numel()).index_copy(2, places, kept)
        # Apart from the last axis: a GPU's real transform is undefined for a spectrum that is not exactly Hermitian.
        lines = torch.fft.ifftn(spectrum.unflatten(2, axes), dim=tuple(range(2, 1 + len(axes))), norm="forward")
        lines = torch.cat([lines[..., :1].real.to(lines.dtype), lines[..., 1:]], dim=-1)
        return torch.fft.irfft(lines, self.grid, norm="forward").flatten(2).mT

    def from_grid(self, u: Tensor, places: Tensor) -> Tensor:
        with full_precision(u) as (u,):
            images = u.mT.unflatten(2, [self.grid] * self.dims.dim)
            spectrum = torch.fft.rfftn(images, dim=tuple(range(2, images.ndim)), norm="forward")
            kept = spectrum.flatten(2).index_select(2, places).mT
            return torch.stack([kept.real, -kept.imag], dim=1)

    def forward(self, x: Tensor, cloud: Cloud) -> Tensor:
        with full_precision(MARGIN + (1 - 2 * MARGIN) * self.box(cloud.positions)) as (positions,):
            basis = Basis(by_tiles(lambda tile: self.deformation(tile, cloud.conditions), positions), self.modes)
        steps = torch.arange(self.grid, device=x.device, dtype=positions.dtype) / self.grid
        nodes, places = torch.cartesian_prod(*[steps] * self.dims.dim), self._places()
        coefficients = basis.analyse(x) / x.shape[1]
        u = F.gelu(self.to_grid(self.spectral[0](coefficients), places) + self.of_position[0](nodes))
        for layer, pointwise in enumerate(self.pointwise, 1):
            spectral = self.to_grid(self.spectral[layer](self.from_grid(u, places)), places)
            u = F.gelu(spectral + pointwise(u) + self.of_position[layer](nodes))
        with_conjugates = 1 + (self.modes[:, -1:] > 0)
        coefficients = self.spectral[-1](self.from_grid(u, places)) * with_conjugates
        return basis.synthesise(coefficients) + self.of_position[-1](positions)
