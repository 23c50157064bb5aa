"""The tokens of a frozen shape encoder, computed once for each case."""

from collections.abc import Sequence
from tempfile import TemporaryFile

import numpy as np
import torch
from torch import Tensor

from pointop.data.pool import StoredPool
from pointop.shape_encoder import ShapeEncoder

VIEWS = 4
"""Each shape is encoded from this many different point sets."""


class TokenStore:
    """In a mapped scratch file, since a large data set's tokens would not fit in memory."""

    def __init__(self, encoder: ShapeEncoder, pools: Sequence[StoredPool]) -> None:
        self.encoder, self.pools, self.known = encoder, pools, np.zeros(len(pools), bool)
        with TemporaryFile() as file:
            sizes = (len(pools), VIEWS, encoder.token_count, encoder.token_width)
            self.tokens = np.memmap(file, np.float32, "w+", shape=sizes)

    def __call__(self, index: int, rng: np.random.Generator) -> Tensor:
        """[1, M, C]: one view of a case."""
        if not self.known[index]:
            pool, own = self.pools[index].open(), np.random.default_rng(index)
            views = np.stack([pool.shape_points(self.encoder.config.points, own) for _ in range(VIEWS)])
            self.tokens[index] = self.encoder(views).cpu()
            self.known[index] = True
        return torch.from_numpy(np.array(self.tokens[index, rng.integers(VIEWS)]))[None]
