"""Recipes small enough to train in a second."""

TINY = {
    "preset": "quick",
    "processor": {"name": "mno", "width": 24, "blocks": 1, "tokens": 8, "neighbors": 4},
    "sampling": {"surface_points": 128, "volume_points": 64, "shape_points": 64},
    "training": {"epochs": 1, "validations": 2},
}
TINY_FLAGS = [
    *("--recipe", "quick", "--epochs", "1", "--set", "processor={width: 8, blocks: 1, tokens: 4}"),
    *("--set", "sampling={surface_points: 32, volume_points: 32, shape_points: 32}", "--set", "training.validations=1"),
]
FEW_SOLVED = {"train": 4, "val": 1, "test": 1, "refinement": 0.5}
"""Options of a generated data set."""
