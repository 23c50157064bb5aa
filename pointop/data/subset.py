"""Taking only some of a data set's cases: so many, or those of some families."""

from collections.abc import Mapping, Sequence

import numpy as np

from pointop.data.case import SPLITS, CaseSource, Problem, Split
from pointop.errors import PointopError, UsageError, listing, suggest
from pointop.recipe import Subset


def of_families(
    sources: Sequence[CaseSource], families: Sequence[str], among: Sequence[CaseSource]
) -> list[CaseSource]:
    """Those of the named families, which must occur `among` the data's cases. All, if none is named."""
    known = {source.family for source in among if source.family}
    for family in families:
        if not known:
            raise UsageError(f"The cases have no families to choose '{family}' from. Give cases.csv a column 'family'.")
        if family.casefold() not in map(str.casefold, known):
            raise UsageError(f"No case is of the family '{family}'. {suggest(family, known)}")
    wanted = set(map(str.casefold, families))
    return [source for source in sources if not wanted or source.family.casefold() in wanted]


def narrowed(
    splits: Mapping[Split, Sequence[CaseSource]], subset: Subset, seed: int
) -> tuple[set[str], str, list[Problem]]:
    """The names of the cases to keep, words on those left out, and where there are fewer than were asked for."""
    every = [source for split in SPLITS for source in splits[split]]
    kept: set[str] = set()
    left_out, problems = [], []
    for split in SPLITS:
        families = subset.test_families if split == "test" else subset.train_families
        sources, count = of_families(splits[split], families, every), getattr(subset, split)
        if families and not sources and split != "val":
            raise PointopError(f"None of the {split} cases is of the family {listing(families)}.")
        if count is not None and count > len(sources):
            message = (
                f"subset.{split} asks for {count} cases, and the data has only {len(sources)}, which are all used."
            )
            problems.append(Problem("", message, fatal=False))
        # A larger count takes in the cases of a smaller one.
        order = np.random.default_rng([seed, 1]).permutation(len(sources))[:count]
        kept.update(sources[index].name for index in order)
        if unused := len(splits[split]) - len(order):
            left_out.append(f"{unused:,} {split}")
    return kept, f"; the subset leaves out {listing(left_out)}" if left_out else "", problems
