"""Recording a GPU's work as a CUDA graph, and replaying it on new inputs."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pointop.cloud import Batch

PLAIN_CALLS = 3
"""In a row and with inputs of one size, before recording. Libraries compile and allocate during these."""
MOST_MEMORY = 0.25
"""Of the GPU's. A recording keeps its memory to itself, and work that large hides the cost of launching it."""


class Replayed:
    """`function`, of batches, which is recorded once it has met one size several times. Other sizes run as usual."""

    def __init__(self, function: Callable[..., Tensor], device: torch.device) -> None:
        self.function, self.device = function, device
        self.graph: torch.cuda.CUDAGraph | None = None
        self.sizes: Any = None
        self.calls = 0

    def __call__(self, *batches: Batch) -> Tensor:
        tensors = [tensor for batch in batches for tensor in batch.tensors()]
        sizes = ([batch.layout() for batch in batches], [tensor.shape for tensor in tensors])
        if self.graph is None:
            self.sizes, self.calls = sizes, self.calls + 1 if sizes == self.sizes else 1
            if self.calls == PLAIN_CALLS + 1 and self._is_small():
                self._record(batches)
        if self.graph is None or sizes != self.sizes:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
                return self.function(*batches)
        for recorded, tensor in zip(self.inputs, tensors):
            recorded.copy_(tensor, non_blocking=True)
        self.graph.replay()
        return self.output.clone()

    def _is_small(self) -> bool:
        total = torch.cuda.get_device_properties(self.device).total_memory
        return torch.cuda.max_memory_allocated(self.device) < MOST_MEMORY * total

    def _record(self, batches: tuple[Batch, ...]) -> None:
        own = [batch.map(lambda tensor: tensor.to(self.device, copy=True)) for batch in batches]
        self.inputs = [tensor for batch in own for tensor in batch.tensors()]
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):  # the loading threads use the GPU too
            self.output = self.function(*own)
        self.graph = graph
