"""The Brier score and its parts, item by item, so that each gets a paired, clustered interval."""

import math
from dataclasses import dataclass

import numpy as np

from .statistics import Floats, Ints

_TOO_LUCKY = 1000
"""A perfect forecast is suspicious once guessing would give one less often than once in so many."""


@dataclass(frozen=True)
class BrierParts:
    """score = reliability - resolution + uncertainty, exactly, for every item and so for the means."""

    score: Floats
    reliability: Floats
    resolution: Floats
    uncertainty: Floats


def brier_parts(confidence: Floats, correct: Floats) -> BrierParts:
    """Compare the forecasts with their best monotone recalibration, which needs no choice of bins."""
    score = _score(confidence, correct)
    recalibrated = _score(_isotonic(confidence, correct), correct)
    spread = uncertainty(correct, np.zeros(len(correct), dtype=np.intp))
    return BrierParts(score, score - recalibrated, spread - recalibrated, spread)


def uncertainty(correct: Floats, kind: Ints) -> Floats:
    """The score of a forecaster who knows the accuracy on each kind of item, and nothing else."""
    return _score((np.bincount(kind, correct) / np.bincount(kind))[kind], correct)


def _score(forecast: Floats, correct: Floats) -> Floats:
    """The second term is zero at 0 and 1. It makes the score linear, so corrections stay unbiased."""
    return (forecast.clip(0, 1) - correct) ** 2 + correct * (1 - correct)


def _isotonic(confidence: Floats, correct: Floats) -> Floats:
    """Pool adjacent violators. Importing scipy.optimize for this would double the gate's start-up time."""
    _, level_of, counts = np.unique(confidence, return_inverse=True, return_counts=True)
    blocks: list[tuple[float, int, int]] = []  # Right answers, items, distinct confidences.
    for right, items in zip(np.bincount(level_of, correct).tolist(), counts.tolist(), strict=True):
        levels = 1
        while blocks and blocks[-1][0] * items >= right * blocks[-1][1]:
            before = blocks.pop()
            right, items, levels = right + before[0], items + before[1], levels + before[2]
        blocks.append((right, items, levels))
    return np.repeat([right / items for right, items, _ in blocks], [block[2] for block in blocks])[level_of]


def confidence_follows_verdict(confidence: Floats, correct: Floats) -> bool:
    """Whether confidence gives away `correct`, by its level or, as a moving average does, by its steps."""
    return _separates(confidence, correct) or _separates(np.diff(confidence), correct[1:])


def _separates(signal: Floats, correct: Floats) -> bool:
    right, wrong = signal[correct == 1], signal[correct == 0]
    orders = math.comb(len(signal), min(len(right), len(wrong), 10))  # At least so many, and one separates.
    return orders >= _TOO_LUCKY and bool(right.min() > wrong.max())
