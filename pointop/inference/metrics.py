"""Scores in physical units, case by case and then averaged."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from scipy.special import stdtrit

FIELD_METRICS = ("rel_l2", "normalised_l2", "mae", "rmse")


def field_errors(
    predicted: np.ndarray, truth: np.ndarray, mean: np.ndarray, offset: float = 0.0
) -> dict[str, float | None]:
    """Over all values [n, C] alike. `mean` [C] is the training mean, and `offset` a level such as the atmosphere's."""
    error = predicted.astype(float) - truth

    def relative_to(level: np.ndarray | float) -> float | None:
        size = float(np.linalg.norm(truth.astype(float) - level))
        return float(np.linalg.norm(error)) / size if size else None  # a field of zeros has no relative error

    return {
        "rel_l2": relative_to(offset),
        "normalised_l2": relative_to(mean),
        "mae": float(np.abs(error).mean()),
        "rmse": float(np.sqrt((error**2).mean())),
    }


def mean_errors(cases: Sequence[Mapping[str, float | None]]) -> dict[str, float | None]:
    defined = {name: [value for case in cases if (value := case[name]) is not None] for name in FIELD_METRICS}
    return {name: fmean(values) if values else None for name, values in defined.items()}


def mean_relative_error(guess: np.ndarray | float, truth: np.ndarray) -> float | None:
    return float(np.mean(np.abs((guess - truth) / truth))) if truth.all() else None


def drag_errors(predicted: np.ndarray, truth: np.ndarray, training_mean: float) -> dict[str, Any]:
    """Of the cases' Cd, each [n]."""
    agreeing = pairs = 0
    for index in range(len(truth)):
        true_signs = np.sign(truth[index + 1 :] - truth[index])
        agreeing += int((true_signs * np.sign(predicted[index + 1 :] - predicted[index]) > 0).sum())
        pairs += int(np.count_nonzero(true_signs))
    varied = np.ptp(truth) > 0 and np.ptp(predicted) > 0
    return {
        "mean_error": mean_relative_error(predicted, truth),
        "mean_guess_error": mean_relative_error(training_mean, truth),
        "rank_correlation": float(np.corrcoef(_ranks(predicted), _ranks(truth))[0, 1]) if varied else None,
        "sign_agreement": float(agreeing / pairs) if pairs else None,
    }


def _ranks(values: np.ndarray) -> np.ndarray:
    """With ties sharing their mean rank. (Importing scipy.stats for this takes half a second.)"""
    ordered = np.sort(values)
    return ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")


def error_band(errors: np.ndarray) -> float:
    """Half the width of the interval that holds a new case's error 95% of the time, if errors [n] are normal."""
    return float(stdtrit(len(errors), 0.975) * np.sqrt(np.mean(errors**2)))
