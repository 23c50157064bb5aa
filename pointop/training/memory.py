"""The most memory that a stage of training takes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil
import torch

SAMPLE_SECONDS = 0.02


@contextmanager
def peak_gigabytes(device: torch.device) -> Iterator[Callable[[], float]]:
    """Gives the peak so far: of the GPU's tensors, or on a CPU of the whole process."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        yield lambda: torch.cuda.max_memory_allocated(device) / 1e9
        return
    # Sampled, since the system's own high-water mark would count whatever this process or its parent did before.
    process, ended = psutil.Process(), threading.Event()
    peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not ended.wait(SAMPLE_SECONDS):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: peak / 1e9
    finally:
        ended.set()
