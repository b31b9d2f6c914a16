"""Whether live utility has fallen, and stayed down."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

_Z = 1.96
_SHORTEST_WINDOW = 40
"""A model that has never erred has a sigma of 0."""
_BASELINE_WINDOWS = 4
_PARTS = 4
_LARGEST_SIGMA = 0.5
"""Of numbers between 0 and 1."""


class Drift(NamedTuple):
    baseline: float
    recent: float
    window: int


def window_size(sigma: float, delta: float) -> int:
    """T, at which a mean's 95% interval reaches delta to either side."""
    return max(_SHORTEST_WINDOW, math.ceil((_Z * sigma / delta) ** 2))


def longest_stretch(delta: float) -> int:
    """So many answers from each end of a history hold its baseline and its last window."""
    return _BASELINE_WINDOWS * window_size(_LARGEST_SIGMA, delta)


def find_drift(utilities: Sequence[float], delta: float, unanswered: int) -> Drift | None:
    """`utilities` are one version's in one field, oldest first. No training followed the last `unanswered`.

    The baseline is the version's own first answers: a suite is easier or harder than live traffic, so its
    figure would differ with no drift at all. Every quarter of the last T must be more than delta under it.
    Their one mean would do so by chance in 4% of looks, and a scheduled job looks again and again.
    """
    if len(utilities) < 2 * _SHORTEST_WINDOW:
        return None
    earlier = utilities[: len(utilities) // 2]
    mean = fmean(earlier)
    window = window_size(math.sqrt(fmean([(utility - mean) ** 2 for utility in earlier])), delta)
    if window > min(len(earlier), unanswered):
        return None
    recent = utilities[-window:]
    baseline = fmean(utilities[: min(_BASELINE_WINDOWS * window, len(utilities) - window)])
    cuts = [window * part // _PARTS for part in range(_PARTS + 1)]
    stayed_under = all(fmean(recent[start:end]) < baseline - delta for start, end in pairwise(cuts))
    return Drift(baseline, fmean(recent), window) if stayed_under else None
