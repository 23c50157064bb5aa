"""A roll-out's error on the test trajectories, beside two guesses: python benchmarks/rollout.py RUN FILE.hdf5"""

import sys
from pathlib import Path

import numpy as np

from pointop.data.well import read_well
from pointop.zoo.folder import load_trained

STEPS = (1, 5, 10, 20)


def main(run: str, path: Path) -> None:
    model, errors = load_trained(run), []
    name, past = model.names[0], model.past
    for trajectory in read_well(path):
        frames = trajectory.read([name], 0, past + max(STEPS))
        rolled = model.predict(path, trajectory=trajectory.index, frame=past - 1, steps=max(STEPS)).fields[name]
        last, change = frames[past - 1], frames[past - 1] - frames[past - 2]
        for step in STEPS:
            truth = frames[past - 1 + step]
            guesses = (rolled[step - 1].reshape(truth.shape), last, last + step * change)
            errors.append([np.linalg.norm(guess - truth) / np.linalg.norm(truth) for guess in guesses])
    print(f"Relative L2 of {name} after {STEPS} steps")
    for title, row in zip(("model", "last frame", "extrapolated"), np.reshape(errors, (-1, len(STEPS), 3)).mean(0).T):
        print(title, *(f"{error:.3f}" for error in row))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
