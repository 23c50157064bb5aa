import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from flows import change_mesh
from pointop.data import cache
from pointop.data.survey import survey
from pointop.layering import as_layer, complete


def entries(root, **recipe):
    return [case.entry for case in survey(complete(as_layer({"data": root} | recipe))).cases]


def test_cases_are_keyed_by_content_and_settings_and_not_by_place_or_time(runs):
    before, copy = [entry.key for entry in entries(runs)], Path(shutil.copytree(runs, "copy"))
    stat = (copy / "run_003/surface.vtp").stat()
    change_mesh(copy / "run_003/surface.vtp", lambda mesh: mesh.cell_data.update({"p": mesh["p"] + 1}))
    os.utime(copy / "run_003/surface.vtp", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert [index for index, entry in enumerate(entries(copy)) if entry.key != before[index]] == [3]
    assert not {entry.key for entry in entries(runs, physics={"symmetry": "y"})} & set(before)


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[-3] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("name", ["values", "manifest"])
@pytest.mark.parametrize(
    "damage", [flip_a_byte, Path.unlink, lambda path: os.truncate(path, 9), lambda path: os.truncate(path, 0)]
)
def test_a_damaged_entry_is_rebuilt(tmp_path, name, damage):
    builds = []

    def get():
        return cache.cached(tmp_path, "key", lambda: builds.append(1) or ({"values": np.arange(9.0)}, {"a": 1}))

    assert (get().path, len(builds)) == (get().path, 1)
    damage(get().path / name)
    values = get().array("values")
    assert (values.tolist(), get().facts, len(builds)) == (list(range(9)), {"a": 1}, 2)
    assert isinstance(values.base, np.memmap)


def test_concurrent_jobs_build_an_entry_once(tmp_path):
    builds = []

    def build():
        builds.append(1)
        time.sleep(0.1)
        return {"values": np.ones(5)}, {}

    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda _: cache.cached(tmp_path, "key", build).array("values").sum(), range(4)))
    assert (sums, builds) == ([5] * 4, [1])


def test_workers_give_what_one_process_does(runs, tmp_path, monkeypatch):
    alone = entries(runs)
    monkeypatch.setenv("POINTOP_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "WORKERS_FROM_SECONDS", 0)
    assert cache.in_parallel(lambda _: os.getpid(), range(6), "")[-1] != os.getpid() or os.cpu_count() == 1
    assert [(e.key, e.layouts) for e in entries(runs)] == [(e.key, e.layouts) for e in alone]
