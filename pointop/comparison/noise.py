"""Whether a difference in error could be chance."""

from typing import Literal

import numpy as np
from scipy.special import stdtrit

Verdict = Literal["best", "worse", "within noise", "unsure: one seed"]


def margin(errors: np.ndarray, others: np.ndarray) -> float:
    """Half the 95% interval of the difference between two entries' mean errors, each [seeds, cases].

    Chance enters through each entry's seeds and through the choice of cases, which the two share. Welch and
    Satterthwaite's formula joins the three; a single seed or case adds nothing, since its spread is unknown.
    """
    samples = [errors.mean(axis=1), others.mean(axis=1), errors.mean(axis=0) - others.mean(axis=0)]
    parts = [(sample.var(ddof=1) / len(sample), len(sample) - 1) for sample in samples if len(sample) > 1]
    if not (variance := sum(part for part, _ in parts)):
        return 0.0
    freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
    return float(stdtrit(freedom, 0.975) * np.sqrt(variance))


def verdict(errors: np.ndarray, best: np.ndarray) -> Verdict:
    if errors.mean() - best.mean() <= margin(errors, best):
        return "within noise"
    return "worse" if min(len(errors), len(best)) > 1 else "unsure: one seed"
