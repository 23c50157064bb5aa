"""The layers that plugins share."""

from pointop.nn.attention import Attention, AttentionBlock, width_of_heads
from pointop.nn.dense import MLP, GatedFeedForward, Linear, ResidualMLP, affine, pool, spread, weight_gradient
from pointop.nn.embedding import FourierEmbedding, sines, with_sines
from pointop.nn.pooling import softmax_pool
from pointop.nn.precision import full_precision, in_product_type
from pointop.nn.tiling import by_tiles, join_tiles, split_tiles

__all__ = [
    "MLP",
    "Attention",
    "AttentionBlock",
    "FourierEmbedding",
    "GatedFeedForward",
    "Linear",
    "ResidualMLP",
    "affine",
    "by_tiles",
    "full_precision",
    "in_product_type",
    "join_tiles",
    "pool",
    "sines",
    "softmax_pool",
    "split_tiles",
    "spread",
    "weight_gradient",
    "width_of_heads",
    "with_sines",
]
