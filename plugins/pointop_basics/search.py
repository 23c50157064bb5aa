"""Neighbour search."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from pointop import NeighborSearch

THREADS_FROM_POINTS = 8192


class KDTreeSearch(NeighborSearch):
    """Exact nearest neighbours from SciPy's k-d tree, on the CPU."""

    def __call__(self, positions: Tensor, k: int) -> Tensor:
        workers = torch.get_num_threads() if positions.shape[1] >= THREADS_FROM_POINTS else 1
        indices = [
            KDTree(cloud, leafsize=24, balanced_tree=False).query(cloud, k, workers=workers)[1].reshape(-1, k)
            for cloud in positions.cpu().double().numpy()
        ]
        return torch.from_numpy(np.stack(indices)).to(positions.device)
