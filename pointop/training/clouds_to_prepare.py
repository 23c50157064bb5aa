"""What `Layer.prepare` is shown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pointop.cloud import Cloud


@dataclass(frozen=True)
class CloudsToPrepare(Sequence[Cloud]):
    """One seeded cloud for each training case, made when asked for."""

    make: Callable[[int, np.random.Generator], Cloud]
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        return self.make(chosen, np.random.default_rng(chosen))
