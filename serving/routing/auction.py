"""VCG selection with Clarke's pivot rule, under which no specialist gains by misreporting its values."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from ...core.settings.routing import RoutingSettings


class Sale(NamedTuple):
    winner: int
    transfers: dict[str, float]
    """What each specialist's values cost the others: zero unless they changed the winner."""


def select(values: Mapping[str, Sequence[float]]) -> Sale:
    """`values` has each specialist's value of each answer. Of equal totals, the first wins."""
    answers = range(len(next(iter(values.values()))))

    def totals(without: str | None = None) -> list[float]:
        return [math.fsum(own[n] for name, own in values.items() if name != without) for n in answers]

    winner = max(answers, key=totals().__getitem__)
    return Sale(winner, {name: max(totals(name)) - totals(name)[winner] for name in values})


def training_weight(transfers: Sequence[float], settings: RoutingSettings) -> float:
    """Of the mean transfer, so that more traffic alone does not slow a specialist's learning."""
    return max(math.exp(-settings.gamma * fmean(transfers or [0])), settings.least_weight)
