"""The layers that plugins share."""

from pointop.nn.attention import Attention, AttentionBlock
from pointop.nn.dense import MLP, GatedFeedForward, Linear, affine, weight_gradient
from pointop.nn.embedding import FourierEmbedding, sines
from pointop.nn.precision import full_precision

__all__ = [
    "MLP",
    "Attention",
    "AttentionBlock",
    "FourierEmbedding",
    "GatedFeedForward",
    "Linear",
    "affine",
    "full_precision",
    "sines",
    "weight_gradient",
]
