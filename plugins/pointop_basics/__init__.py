"""The encoders, decoders, losses and neighbour searches that any processor can use."""

from pointop import Register, hookimpl
from pointop_basics.coders import CrossAttentionEncoder, LinearDecoder, MLPDecoder, MLPEncoder
from pointop_basics.losses import MeanSquaredError, NormalisedL2, RelativeL2
from pointop_basics.search import KDTreeSearch, TorchClusterSearch


@hookimpl
def register_encoders(register: Register) -> None:
    register("mlp", MLPEncoder)
    register("cross-attention", CrossAttentionEncoder)


@hookimpl
def register_decoders(register: Register) -> None:
    register("mlp", MLPDecoder)
    register("linear", LinearDecoder)


@hookimpl
def register_losses(register: Register) -> None:
    register("rel-l2", RelativeL2)
    register("normalised-l2", NormalisedL2)
    register("mse", MeanSquaredError)


@hookimpl
def register_searches(register: Register) -> None:
    register("kdtree", KDTreeSearch)
    register("torch-cluster", TorchClusterSearch)
