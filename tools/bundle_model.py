"""Bundles a trained model for its card: python tools/bundle_model.py RUN NAME

Beside the weights goes reference.json, a seeded input with the model's output, which the tests hold every release to.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np

import pointop
from pointop.shape_encoder import ShapeEncoder
from pointop.zoo.config import CONFIG, WEIGHTS, Model
from pointop_datasets.ahmed import Ahmed

MAX_BYTES = 3_000_000
CARDS = Path(__file__).parents[1] / "zoo_cards"
SEED = 1 << 33


def reference(model: Model) -> dict[str, object]:
    """For a generated Ahmed body, stretched to the size of the model's own bodies."""
    shape = Ahmed().unsolved_shape(SEED)
    if isinstance(model, ShapeEncoder):
        points = shape.sample(64, np.random.default_rng(SEED)).positions
        points = np.c_[points[:, 0], np.abs(points[:, 1]), points[:, 2]].round(5)
        return {"points": points.tolist(), "tokens": model(points[None])[0].double().round(decimals=5).tolist()}
    low, high = np.reshape([side.mean for side in model.schema.bounds], (2, 3))
    low[1] = -high[1]
    points = (low + (shape.points - shape.bounds[0]) / np.ptp(shape.bounds, axis=0) * (high - low)).round(5)
    conditions = {name: spread.typical for name, spread in model.schema.conditions.items()}
    result = model.predict(shape.with_points(points), conditions)
    given = {"points": points.tolist(), "triangles": shape.simplices.tolist(), "conditions": conditions}
    fields = {name: values.astype(float).round(5).tolist() for name, values in result.fields.items()}
    return given | {"fields": fields, "cd": result.cd, "cl": result.cl}


def main(run: str, name: str) -> None:
    files = pointop.push(run, f"zoo/{name}", dry_run=True).files
    files = {key: files[key] for key in (WEIGHTS, CONFIG)}
    files["reference.json"] = (json.dumps(reference(pointop.load(run, "cpu"))) + "\n").encode()
    if (size := sum(map(len, files.values()))) > MAX_BYTES:
        sys.exit(f"It takes {size:,} bytes, and a bundled model may take {MAX_BYTES:,}.")
    (CARDS / name).mkdir(exist_ok=True)
    for key, content in files.items():
        (CARDS / name / key).write_bytes(content)
    card, digest = CARDS / f"{name}.md", json.loads(files[CONFIG])["weights_sha256"]
    card.write_text(re.sub("(?m)^sha256:.*$", f'sha256: "{digest}"', card.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
