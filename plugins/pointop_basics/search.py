"""Neighbour search."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from pointop import NeighborSearch, PointopError

THREADS_FROM_QUERIES = 8192


def _outermost(points: Tensor) -> Tensor:
    """The point farthest from each cloud's centroid: [B]."""
    return (points - points.mean(dim=1, keepdim=True)).square().sum(dim=-1).argmax(dim=1)


class KDTreeSearch(NeighborSearch):
    """Exact nearest neighbours from SciPy's k-d tree, on the CPU."""

    def nearest(self, points: Tensor, queries: Tensor, k: int) -> Tensor:
        workers = torch.get_num_threads() if queries.shape[1] >= THREADS_FROM_QUERIES else 1
        indices = [
            KDTree(cloud, leafsize=24, balanced_tree=False).query(asked, k, workers=workers)[1].reshape(-1, k)
            for cloud, asked in zip(*(tensor.detach().cpu().double().numpy() for tensor in (points, queries)))
        ]
        return torch.from_numpy(np.stack(indices)).to(points.device)

    def farthest(self, points: Tensor, count: int) -> Tensor:
        clouds = points.detach().cpu().float()
        chosen = np.empty((len(clouds), count), np.int64)
        chosen[:, 0] = _outermost(clouds)
        for axes, picks in zip(clouds.mT.contiguous().numpy(), chosen):
            gaps = np.full(axes.shape[1], np.inf, np.float32)
            for turn in range(1, count):
                np.minimum(gaps, np.square(axes - axes[:, picks[turn - 1], None]).sum(axis=0), out=gaps)
                picks[turn] = gaps.argmax()
        return torch.from_numpy(chosen).to(points.device)


class TorchClusterSearch(NeighborSearch):
    """torch-cluster's searches, on the tensor's own device. It needs the extra `cluster`."""

    on_device = True

    def __init__(self) -> None:
        try:
            import torch_cluster
        except (ImportError, OSError) as error:
            raise PointopError(
                f"The search 'torch-cluster' needs that library, which failed to load ({error}). Build it against this "
                "torch with: pip install --no-build-isolation torch-cluster"
            ) from None
        self.knn, self.fps = torch_cluster.knn, torch_cluster.fps

    def nearest(self, points: Tensor, queries: Tensor, k: int) -> Tensor:
        pairs = zip(points.detach().float(), queries.detach().float())
        return torch.stack([self.knn(cloud, asked, k)[1].view(-1, k) for cloud, asked in pairs])

    def farthest(self, points: Tensor, count: int) -> Tensor:
        total, chosen = points.shape[1], []
        for cloud, start in zip(points.detach().float(), _outermost(points)):
            order = (torch.arange(total, device=points.device) + start) % total  # it starts from the first point
            ratio = min(1.0, (count + 0.5) / total)
            chosen.append(order[self.fps(cloud[order], ratio=ratio, random_start=False)[:count]])
        return torch.stack(chosen)
