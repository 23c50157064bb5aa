"""The point cloud autoencoder of the pretraining paper, for any proxy field. Equation numbers are the paper's."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from pointop import Cloud, Dims, Pretrainer, Shapes
from pointop.nn import Attention, AttentionBlock, FourierEmbedding, GatedFeedForward, Linear
from pointop_pretrainers.anchors import Anchors


class PerceiverEncoder(nn.Module):
    """Learned tokens that read the shape's points (equation 2)."""

    def __init__(self, dim: int, width: int, tokens: int, latent_width: int, octaves: int, anchored: bool) -> None:
        super().__init__()
        self.anchors = Anchors(dim, tokens) if anchored else None
        self.embed = FourierEmbedding(dim, width, octaves)
        self.seeds = nn.Parameter(torch.randn(tokens, width))
        self.read = AttentionBlock(width, Attention(width, 1, qkv_bias=False), GatedFeedForward(width), cross=True)
        self.moments = Linear(width, 2 * latent_width)

    def posterior(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """[B, P, dim] -> the mean and the log-variance, each [B, M, C]."""
        read = self.read(
            self.seeds.expand(len(points), -1, -1), self.embed(points), self.anchors and self.anchors(points).mT
        )
        mean, log_variance = self.moments(read).to(points.dtype).chunk(2, dim=-1)
        return mean, log_variance.clamp(-30, 20)

    def forward(self, points: Tensor) -> Tensor:
        # The mean, where the paper draws a sample, so that a prediction repeats.
        mean = self.posterior(points)[0]
        return self.anchors.labelled(mean) if self.anchors else mean


class FieldDecoder(nn.Module):
    def __init__(self, width: int, latent_width: int, blocks: list[AttentionBlock], channels: int) -> None:
        super().__init__()
        self.tokens = nn.Sequential(Linear(latent_width, width), *blocks, nn.LayerNorm(width))
        self.query_norm = nn.LayerNorm(width)
        self.attention = Attention(width, 1, qkv_bias=False)
        self.head = Linear(width, channels)

    def forward(self, latents: Tensor, queries: Tensor, bias: Tensor | None = None) -> Tensor:
        """Latents [B, M, C] and embedded queries [B, Q, D] -> [B, Q, channels]."""
        return self.head(self.attention(self.query_norm(queries), self.tokens(latents), bias))


class ShapeAutoencoder(Pretrainer):
    """A subclass gives the proxy field, its channels and its loss."""

    channels: ClassVar[int] = 1
    replayable = True
    presets = {
        "quick": {
            "width": 64,
            "tokens": 32,
            "latent_width": 16,
            "blocks": 1,
            "heads": 2,
            "head_width": 32,
            "octaves": 3,
            "anchored": True,
            "kl_weight": 0.0001,
            "drop_path": 0.0,
        }
    }
    encoder: PerceiverEncoder

    def __init__(
        self,
        dims: Dims,
        *,
        width: PositiveInt = 256,
        tokens: PositiveInt = 256,
        latent_width: PositiveInt = 32,
        blocks: NonNegativeInt = 6,
        heads: PositiveInt = 8,
        head_width: PositiveInt = 64,
        octaves: PositiveInt = 8,
        drop_path: Annotated[float, Field(ge=0, lt=1)] = 0.05,
        anchored: bool = False,
        near_weight: NonNegativeFloat = 0.1,
        kl_weight: NonNegativeFloat = 0.001,
    ) -> None:
        super().__init__(dims)
        self.near_weight, self.kl_weight = near_weight, kl_weight
        self.encoder = PerceiverEncoder(dims.dim, width, tokens, latent_width, octaves, anchored)
        self.token_count = tokens
        self.token_width = latent_width + (self.encoder.anchors.width if self.encoder.anchors else 0)
        attentions = (Attention(width, heads, head_width, qkv_bias=False) for _ in range(blocks))
        layers = [AttentionBlock(width, each, GatedFeedForward(width), drop_path=drop_path) for each in attentions]
        self.decoder = FieldDecoder(width, latent_width, layers, self.channels)

    def prepare(self, clouds: Sequence[Cloud]) -> None:
        if self.encoder.anchors:
            self.encoder.anchors.spread_over(clouds)

    @abstractmethod
    def field_loss(self, prediction: Tensor, truth: Tensor) -> Tensor:
        """[B, Q, channels] twice -> [B]."""

    def scores(self, prediction: Tensor, truth: Tensor) -> dict[str, Tensor]:
        """Figures to report, each [B], from the uniform queries [B, Q, channels]."""
        return {}

    def as_field(self, prediction: Tensor) -> Tensor:
        """The decoder's output [B, Q, channels] in the field's own units."""
        return prediction

    def _decode(self, latents: Tensor, queries: Tensor) -> Tensor:
        anchors = self.encoder.anchors
        return self.decoder(latents, self.encoder.embed(queries), anchors and anchors(queries))

    def reconstruct(self, points: Tensor, queries: Tensor) -> Tensor:
        return self.as_field(self._decode(self.encoder.posterior(points)[0], queries))

    def forward(self, shapes: Shapes) -> dict[str, Tensor]:
        mean, log_variance = self.encoder.posterior(shapes.points)
        latents = mean
        if self.training and self.kl_weight:
            latents = mean + (log_variance / 2).exp() * torch.randn_like(mean)  # equation 3
        queries = torch.cat([shapes.uniform, shapes.near], dim=1)
        uniform, near = self._decode(latents, queries).to(mean.dtype).tensor_split([shapes.uniform.shape[1]], dim=1)
        kl = 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).mean(dim=(1, 2))
        loss = (  # equation 4
            self.field_loss(uniform, shapes.uniform_values)
            + self.near_weight * self.field_loss(near, shapes.near_values)
            + self.kl_weight * kl
        )
        return {"loss": loss, "kl": kl, **self.scores(uniform, shapes.uniform_values)}
