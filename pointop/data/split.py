"""Training, validation and test cases, with all runs of one shape kept together."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pointop.data.case import SPLITS, Problem, Split
from pointop.data.store import StoredCase
from pointop.errors import listing

SAME_MESH = 1e-6
SAME_SHAPE = 1e-3
"""How far, relative to a body's size, its moments may move when it is meshed again."""
HELD_OUT_SHARE = 0.1
HELD_OUT_SHAPES = 32
"""The most that stage 1 validates on, from each of its sources."""

Splits = dict[Split, list[StoredCase]]


def shape_groups(cases: Sequence[StoredCase], tolerance: float) -> list[list[StoredCase]]:
    rows = [case.summary.moments for case in cases]
    # Thousands of like shapes hold pairs with equal moments. Landmarks come from samples, so they count for less.
    if tolerance > SAME_MESH and all(case.summary.landmarks for case in cases):
        rows = [row + [length / 3 for length in case.summary.landmarks] for row, case in zip(rows, cases)]
    moments, kinds = np.unique(rows, axis=0, return_inverse=True)
    reach = tolerance * float(np.median([case.summary.size for case in cases]))
    # A few links for each shape are enough to connect a cluster, and keep the work linear.
    distances, nearest = KDTree(moments).query(moments, range(1, 17), p=np.inf, distance_upper_bound=reach + 1e-300)
    first, rank = np.nonzero(np.isfinite(distances))
    links = coo_array((np.ones(len(first)), (first, nearest[first, rank])), shape=(len(moments),) * 2)
    groups: dict[int, list[StoredCase]] = {}
    for case, label in zip(cases, connected_components(links, directed=False)[1][kinds.ravel()]):
        groups.setdefault(label, []).append(case)
    return list(groups.values())


def _shapes(cases: Sequence[StoredCase]) -> list[list[StoredCase]]:
    groups = shape_groups(cases, SAME_SHAPE)
    # Designs that differ in one small detail all look like one shape meshed again; then only equal meshes count.
    return groups if max(map(len, groups)) <= len(cases) / 2 else shape_groups(cases, SAME_MESH)


def split_cases(cases: Sequence[StoredCase], seed: int) -> tuple[Splits, str, list[Problem]]:
    """The split, how it came about, and what is wrong with it."""
    groups = _shapes(cases)
    if any(case.source.split for case in cases):
        splits = {split: [case for case in cases if case.source.split == split] for split in SPLITS}
        return splits, "as given", _problems_of_given(cases, groups)
    method = "at random, keeping the runs of each shape together"
    if len(groups) == 1:
        groups, method = [[case] for case in cases], "at random among runs, since they all have one shape"
    order = np.random.default_rng(seed).permutation(len(groups))
    held_out = max(1, round(HELD_OUT_SHARE * len(groups)))
    test, val = held_out * (len(groups) >= 2), held_out * (len(groups) >= 4)
    chosen = zip(SPLITS, np.split(order, [len(groups) - val - test, len(groups) - test]))
    splits = {split: sorted((c for i in part for c in groups[i]), key=lambda c: c.name) for split, part in chosen}
    return splits, method, []


def _problems_of_given(cases: Sequence[StoredCase], groups: list[list[StoredCase]]) -> list[Problem]:
    problems = [
        Problem(case.where, "it is in no split, while other cases are") for case in cases if not case.source.split
    ]
    for group in groups if len(groups) > 1 else ():
        if len({case.source.split for case in group}) > 1:
            members = listing(f"{case.name} ({case.source.split})" for case in group)
            message = f"one shape lies on both sides of the given split, which flatters the scores: {members}"
            problems.append(Problem(group[0].where, message, fatal=False))
    return problems
