"""What the published data sets share: a folder that the user has downloaded, perhaps in part."""

import json
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field as Limits

from pointop import Case, CaseSource, Dataset, Field, PointopError
from pointop.data.case import Problem, Split
from pointop.data.download import data_root
from pointop.data.folder import excluding
from pointop.data.split import HELD_OUT_SHARE
from pointop.errors import listing
from pointop.recipe import Names

AS_PUBLISHED = {"precision": "fp32", "checkpoint": "last"}
"""Neither paper validates, or speaks of mixed precision."""
MNO_PAPER: dict[str, Any] = {"subset": {"val": 0}, "training": AS_PUBLISHED, "physics": {"scaling": {}}}
LARGE_MNO = {
    "paper": {"mno": {"operators": ["global", {"name": "local", "neighbors": 8}, "micro"], "low_memory": True}}
}
"""The MNO paper's k on its two largest sets."""

Share = Annotated[float, Limits(ge=0, lt=1)]


class Benchmark(Dataset):
    name: ClassVar[str]
    layout: ClassVar[str]
    """What the folder holds, for the message when it does not."""
    presets = {"paper": {"validation": 0.0}}

    def __init__(self, *, root: str | None = None, exclude: Names = (), validation: Share = HELD_OUT_SHARE) -> None:
        self.root, self.exclude, self.validation = self.root_of({"root": root}), exclude, validation
        self.expected = 0
        """How many cases the whole set has. `find` sets it."""

    @classmethod
    def root_of(cls, options: Mapping[str, Any]) -> Path:
        return Path(options["root"]) if options["root"] else data_root() / cls.name

    @abstractmethod
    def find(self) -> list[CaseSource]:
        """The cases that are there, each with its official split."""

    def cases(self) -> list[CaseSource]:
        self.problems, self.findings = [], []
        credit = self.recipe["credit"]
        if not (sources := self.find() if self.root.is_dir() else []):
            fetch = f"`pointop download {self.name} --runs N` fetches some. " * bool(self.downloads())
            raise PointopError(
                f"{self.root} {'holds no cases of' if self.root.is_dir() else 'does not exist; it is to hold'} "
                f"{credit['title']}. {fetch}It is published at {credit['source']} (licence: {credit['licence']}). "
                f"Give its folder as --set data.root=DIR. That folder holds:\n{self.layout}"
            )
        if len(sources) < self.expected:
            self.warn(f"only {len(sources):,} of its {self.expected:,} cases are there, so scores do not compare")
        self.findings = [f"{credit['title']}; licence: {credit['licence']}", *self.findings]
        return self._with_validation(excluding(sources, self.exclude))

    def warn(self, message: str) -> None:
        self.problems = [*self.problems, Problem(str(self.root), message, fatal=False)]

    def _with_validation(self, sources: list[CaseSource]) -> list[CaseSource]:
        """Where the publisher holds no cases out for validation, a share of the training cases are."""
        if any(source.split == "val" for source in sources):
            return sources
        train = [source.name for source in sources if source.split == "train"]
        count = min(len(train) - 1, round(self.validation * len(train)))
        held_out = {train[index] for index in np.random.default_rng(0).permutation(len(train))[:count]}
        return [replace(source, split="val") if source.name in held_out else source for source in sources]

    def complete(self, files: Sequence[Path]) -> bool:
        """Whether all of one case's files are there. A case with only some is left out, with a warning."""
        missing = [file for file in files if not file.is_file()]
        if missing and len(missing) < len(files):
            self.warn(f"a case is left out, since it lacks {listing(f.relative_to(self.root) for f in missing)}")
        return not missing


def case_source(
    name: str, load: Callable[[], Case], files: Sequence[Path], split: Split, *settings: object, **more: Any
) -> CaseSource:
    """`settings` are whatever else decides what `load` gives, such as the reader's name."""
    return CaseSource(name, load, tuple(files), repr(settings), split, origin=str(files[0]), **more)


def within(root: Path, *patterns: str, depth: int = 2) -> list[Path]:
    """What matches in `root`, or else in the nearest folders below it, since archives unpack into some."""
    for level in range(depth + 1):
        found = {path for pattern in patterns for path in root.glob("*/" * level + pattern)}
        if visible := sorted(p for p in found if not any(n.startswith((".", "__")) for n in p.relative_to(root).parts)):
            return visible
    return []


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise PointopError(f"{path} is not UTF-8 text.") from None


def read_ids(path: Path) -> list[str]:
    """A list of names, between commas or on lines of their own."""
    return read_text(path).replace(",", " ").split()


def read_manifest(path: Path, keys: Mapping[Split, str]) -> dict[str, Split]:
    """Each case's split, from a JSON file that lists names under those keys."""
    try:
        lists = json.loads(read_text(path))
        return one_split_each(path, {split: map(str, lists[key]) for split, key in keys.items()})
    except (ValueError, KeyError, TypeError) as error:
        raise PointopError(f"{path} must be JSON with the lists {listing(keys.values())}: {error!r}") from None


def one_split_each(where: Path, names: Mapping[Split, Iterable[str]]) -> dict[str, Split]:
    splits: dict[str, Split] = {}
    for split, own in names.items():
        for name in own:
            if splits.setdefault(name, split) != split:
                raise PointopError(f"{where}: '{name}' is listed for both {splits[name]} and {split}.")
    return splits


def read_array(path: Path, *shape: int | None) -> np.ndarray:
    """An npy file of numbers with that shape, in which None stands for any length."""
    try:
        values = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, OSError, EOFError) as error:
        raise PointopError(f"{path}: it is truncated, or no npy file of numbers ({error})") from None
    fits = values.ndim == len(shape) and all(length in (None, own) for length, own in zip(shape, values.shape))
    if not fits or not values.size or values.dtype.kind not in "biuf":
        wanted = ", ".join("N" if length is None else str(length) for length in shape)
        raise PointopError(f"{path}: it holds {values.dtype} {list(values.shape)}, and numbers [{wanted}] are expected")
    return np.asarray(values)


def field_of(case: Case, name: str, components: int) -> Field:
    if name not in case.fields or case.fields[name].values.shape[1] != components:
        held = listing(f"{key} ({field.values.shape[1]})" for key, field in case.fields.items())
        raise PointopError(f"it lacks the array '{name}' with {components} components; it has {held}")
    return case.fields[name]
