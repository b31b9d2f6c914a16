"""What the evaluation items show beyond the gate's table: calibration, and the kinds of contradiction."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ...core.records import ItemResult
from ...promotion.statistics import bounded_estimate
from .blocks import Block, Chart, Paragraph, Role, Series, Table, count, estimates, words

_BINS = 6
_LEAST_IN_BIN = 20
_KINDS_DRAWN = 6
_KINDS_LISTED = 15


def reliability(blue: Sequence[ItemResult], green: Sequence[ItemResult]) -> Iterator[Block]:
    ideal = Series("perfect", "neutral", (0, 1), (0, 1), style="guide")
    sides = (_calibration("BLUE", "blue", blue), _calibration("GREEN", "green", green))
    yield Chart(
        "reliability",
        "Reliability diagram",
        "confidence (under the line: too sure)",
        "share right",
        (*sides, ideal),
        scale="share",
    )


def _calibration(label: str, role: Role, items: Sequence[ItemResult]) -> Series:
    """Groups are of about equal size, and equal forecasts stay together."""
    confidence, correct = np.array([(item.confidence, item.correct) for item in items], dtype=float).T
    problems = np.unique([item.problem or item.id for item in items], return_inverse=True)[1]
    bins = min(max(len(items) // _LEAST_IN_BIN, 1), _BINS)
    group = np.searchsorted(np.quantile(confidence, np.arange(1, bins) / bins), confidence)
    members = [group == number for number in np.unique(group)]
    means = tuple(float(confidence[among].mean()) for among in members)
    return estimates(
        label, role, means, [bounded_estimate(correct[among], problems[among]) for among in members]
    )


def contradictions(
    blue: Sequence[ItemResult], green: Sequence[ItemResult], logged: dict[str, int]
) -> Iterator[Block]:
    # A baseline that was frozen without kinds can be compared only by how it was asked.
    known = all(item.contradiction_kind for item in (*blue, *green) if item.contradiction)
    before, after = _kinds(blue, known), _kinds(green, known)
    if kinds := [kind for kind, _ in (before + after).most_common(_KINDS_LISTED)]:
        drawn = tuple(kinds[:_KINDS_DRAWN])
        series = (
            Series("BLUE", "blue", (), tuple(before[kind] for kind in drawn)),
            Series("GREEN", "green", (), tuple(after[kind] for kind in drawn)),
        )
        yield Chart("contradictions", "Contradictions by kind", f"of {len(blue):,} items", "", series, drawn)
        rows = tuple((kind, count(before[kind]), count(after[kind])) for kind in kinds)
        yield Table(
            "On the evaluation items", ("Check that failed, and how it was asked", "BLUE", "GREEN"), rows
        )
    elif blue:
        yield Paragraph("Neither version was contradicted on the evaluation items.")
    if logged:
        found = tuple(
            (words(kind), count(number)) for kind, number in Counter(logged).most_common(_KINDS_LISTED)
        )
        yield Table("In the logged and collected answers", ("Check that failed", "Answers"), found)


def _kinds(items: Sequence[ItemResult], known: bool) -> Counter[str]:
    return Counter(
        words(", ".join(filter(None, (item.contradiction_kind if known else None, item.asking))))
        or "not recorded"
        for item in items
        if item.contradiction
    )
