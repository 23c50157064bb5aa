"""The point cloud autoencoder of the pretraining paper, for any proxy field. Equation numbers are the paper's."""

from abc import abstractmethod
from typing import Annotated, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from pointop import Dims, Pretrainer, Shapes
from pointop.nn import MLP, Attention, AttentionBlock, FourierEmbedding, GatedFeedForward, Linear


class PerceiverEncoder(nn.Module):
    """Learned tokens that read the shape's points (equation 2)."""

    def __init__(self, dim: int, width: int, tokens: int, latent_width: int, octaves: int) -> None:
        super().__init__()
        self.embed = FourierEmbedding(dim, width, octaves)
        self.seeds = nn.Parameter(torch.randn(tokens, width))
        self.read = AttentionBlock(width, Attention(width, 1, qkv_bias=False), GatedFeedForward(width), cross=True)
        self.moments = Linear(width, 2 * latent_width)

    def posterior(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """[B, P, dim] -> the mean and the log-variance, each [B, M, C]."""
        read = self.read(self.seeds.expand(len(points), -1, -1), self.embed(points))
        mean, log_variance = self.moments(read).to(points.dtype).chunk(2, dim=-1)
        return mean, log_variance.clamp(-30, 20)

    def forward(self, points: Tensor) -> Tensor:
        # The mean, where the paper draws a sample, so that a prediction repeats.
        return self.posterior(points)[0]


class FieldDecoder(nn.Module):
    def __init__(
        self, width: int, latent_width: int, blocks: list[AttentionBlock], channels: int, refine: bool
    ) -> None:
        super().__init__()
        self.tokens = nn.Sequential(Linear(latent_width, width), *blocks, nn.LayerNorm(width))
        self.query_norm = nn.LayerNorm(width)
        self.attention = Attention(width, 1, qkv_bias=False)
        self.refine = refine
        self.head = MLP(width, width, width, channels) if refine else Linear(width, channels)

    def forward(self, latents: Tensor, queries: Tensor) -> Tensor:
        """Latents [B, M, C] and embedded queries [B, Q, D] -> [B, Q, channels]."""
        attended = self.attention(self.query_norm(queries), self.tokens(latents))
        return self.head(attended + queries if self.refine else attended)


class ShapeAutoencoder(Pretrainer):
    """A subclass gives the proxy field, its channels and its loss."""

    channels: ClassVar[int] = 1
    replayable = True
    presets = {
        "quick": {
            "width": 64,
            "tokens": 16,
            "latent_width": 16,
            "blocks": 1,
            "heads": 2,
            "head_width": 32,
            "octaves": 4,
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
        refine: bool = False,
        near_weight: NonNegativeFloat = 0.1,
        kl_weight: NonNegativeFloat = 0.001,
    ) -> None:
        super().__init__(dims)
        self.token_count, self.token_width = tokens, latent_width
        self.near_weight, self.kl_weight = near_weight, kl_weight
        self.encoder = PerceiverEncoder(dims.dim, width, tokens, latent_width, octaves)
        attentions = (Attention(width, heads, head_width, qkv_bias=False) for _ in range(blocks))
        layers = [AttentionBlock(width, each, GatedFeedForward(width), drop_path=drop_path) for each in attentions]
        self.decoder = FieldDecoder(width, latent_width, layers, self.channels, refine)

    @abstractmethod
    def field_loss(self, prediction: Tensor, truth: Tensor) -> Tensor:
        """[B, Q, channels] twice -> [B]."""

    def scores(self, prediction: Tensor, truth: Tensor) -> dict[str, Tensor]:
        """Figures to report, each [B], from the uniform queries [B, Q, channels]."""
        return {}

    def as_field(self, prediction: Tensor) -> Tensor:
        """The decoder's output [B, Q, channels] in the field's own units."""
        return prediction

    def reconstruct(self, points: Tensor, queries: Tensor) -> Tensor:
        return self.as_field(self.decoder(self.encoder(points), self.encoder.embed(queries)))

    def forward(self, shapes: Shapes) -> dict[str, Tensor]:
        mean, log_variance = self.encoder.posterior(shapes.points)
        latents = mean
        if self.training and self.kl_weight:
            latents = mean + (log_variance / 2).exp() * torch.randn_like(mean)  # equation 3
        queries = self.encoder.embed(torch.cat([shapes.uniform, shapes.near], dim=1))
        uniform, near = self.decoder(latents, queries).to(mean.dtype).tensor_split([shapes.uniform.shape[1]], dim=1)
        kl = 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).mean(dim=(1, 2))
        loss = (  # equation 4
            self.field_loss(uniform, shapes.uniform_values)
            + self.near_weight * self.field_loss(near, shapes.near_values)
            + self.kl_weight * kl
        )
        return {"loss": loss, "kl": kl, **self.scores(uniform, shapes.uniform_values)}
