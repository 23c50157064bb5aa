"""The steps of `workflow` that are no command of pointop's. Each prints JSON."""

import json
import sys
import time

import numpy as np
import pyvista as pv


def write(cells: int) -> str:
    """A body of Ahmed size: the generator's own triangles, an STL of that many, or from a million a VTP of quads."""
    if cells == 144:
        from pointop.data.meshes import mesh_of
        from pointop.data.part import Part
        from pointop_datasets.ahmed import ahmed_body

        mesh_of(Part.of(ahmed_body(1.0, 0.4, 0.3, 0.1, 0.2, 0.1, 0.05))).save(name := "body.stl")
        return name
    quads = cells if cells >= 1_000_000 else cells // 2
    count = round(quads**0.5)
    along, around = np.meshgrid(np.linspace(0, np.pi, count + 1), np.arange(count) * 2 * np.pi / count, indexing="ij")
    ball = np.stack([np.cos(along), np.sin(along) * np.cos(around), np.sin(along) * np.sin(around)], axis=-1)
    points = ball.reshape(-1, 3) * [0.5, 0.2, 0.15]
    points /= np.linalg.norm(points / [0.5, 0.2, 0.15], ord=10, axis=1, keepdims=True)  # a box with round edges
    index = np.arange(len(points)).reshape(count + 1, count)
    following = np.roll(index, -1, axis=1)
    faces = np.stack([index[:-1], following[:-1], following[1:], index[1:]], axis=-1).reshape(-1, 4)
    mesh = pv.PolyData.from_regular_faces((points + np.array([-0.5, 0, 0.2])).astype(np.float32), faces)
    name = f"body-{cells}.{'vtp' if quads == cells else 'stl'}"
    (mesh if quads == cells else mesh.triangulate()).save(name)
    return name


def copy(name: str) -> None:
    pv.read(name).save("copy.vtp", compression="lz4")


def predict(name: str, device: str) -> dict[str, float]:
    from pointop.zoo.folder import load_trained

    model = load_trained("run", device)
    for _ in range(2):
        start = time.perf_counter()
        prediction = model.predict(name, velocity=30)
        prediction.save("prediction.vtp")
        saved = time.perf_counter()
        prediction.draw("prediction.png")
    return {"file to file": saved - start, "with the picture": time.perf_counter() - start}


if __name__ == "__main__":
    task, *rest = sys.argv[1:]
    print(json.dumps(write(int(rest[0])) if task == "write" else {"copy": copy, "predict": predict}[task](*rest)))
