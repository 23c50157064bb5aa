"""One run of a comparison: python -m pointop.comparison.worker FOLDER DEVICE, with the recipe on stdin."""

import json
import sys
from pathlib import Path

import pointop
from pointop.errors import PointopError
from pointop.files import write_text
from pointop.training.interruption import Interrupted

FAILURE = ".failure"
"""The suffix of the file, beside a run's log, that says why it failed."""


def log_of(run: Path) -> Path:
    """Beside the run's folder, which must be empty when it starts."""
    return run.with_name(f"{run.name}.log")


if __name__ == "__main__":
    folder, device = Path(sys.argv[1]), sys.argv[2]
    try:
        pointop.train(json.load(sys.stdin), folder, resume=True, device=device)
    except Interrupted as stop:
        sys.exit(str(stop))
    except Exception as error:
        kind = "" if isinstance(error, PointopError) else f"{type(error).__name__}: "
        write_text(log_of(folder).with_suffix(FAILURE), kind + " ".join(str(error).split())[:500])
        raise
