"""The layers that plugins share."""

from pointop.nn.attention import Attention, AttentionBlock
from pointop.nn.dense import MLP, GatedFeedForward, Linear, affine, weight_gradient
from pointop.nn.embedding import FourierEmbedding, sines
from pointop.nn.precision import full_precision
from pointop.nn.tiling import by_tiles, join_tiles, split_tiles

__all__ = [
    "MLP",
    "Attention",
    "AttentionBlock",
    "FourierEmbedding",
    "GatedFeedForward",
    "Linear",
    "affine",
    "by_tiles",
    "full_precision",
    "join_tiles",
    "sines",
    "split_tiles",
    "weight_gradient",
]
