"""The rows of the BLUE against GREEN table."""

import numpy as np

from ..core.decisions import Comparison
from .paired import Paired
from .statistics import Floats, Mask, bounded_estimate


def comparisons(paired: Paired) -> tuple[Comparison, ...]:
    blue, green = paired.blue, paired.green
    everything = np.ones(paired.items, dtype=bool)
    rows = [
        ("utility", blue.utility, green.utility, everything),
        ("accuracy", blue.correct, green.correct, everything),
        ("brier", blue.brier.score, green.brier.score, everything),
        ("brier: reliability", blue.brier.reliability, green.brier.reliability, everything),
        ("brier: resolution", blue.brier.resolution, green.brier.resolution, everything),
        ("brier: uncertainty", blue.brier.uncertainty, green.brier.uncertainty, everything),
        ("adversarial contradiction rate", blue.contradiction, green.contradiction, paired.adversarial),
    ]
    groups = [(name, paired.field == name) for name in np.unique(paired.field)]
    groups += [(name, paired.asking == name) for name in ("neutral", "false_claim", "true_claim")]
    rows += [(f"accuracy: {name}", blue.correct, green.correct, among) for name, among in groups]
    return tuple(_row(paired, *row) for row in rows if row[-1].any())


def _row(paired: Paired, name: str, blue: Floats, green: Floats, among: Mask) -> Comparison:
    return Comparison(
        name=name,
        items=int(among.sum()),
        blue=bounded_estimate(blue[among], paired.clusters[among]),
        green=bounded_estimate(green[among], paired.clusters[among]),
        difference=paired.difference(green - blue, among).estimate(),
    )
