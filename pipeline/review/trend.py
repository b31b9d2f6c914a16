"""The trend across cycles, from their decisions alone."""

from collections.abc import Iterator, Sequence

from ...core.decisions import Comparison
from .blocks import Block, Cell, Chart, Figure, Paragraph, Series, Table, count, estimate, estimates, words
from .comparison import CONTRADICTION_RATE, comparison
from .history import PastCycle

_CYCLES_LISTED = 20
_CHARTS = (
    ("utility", "trend-utility", "Utility by cycle"),
    (CONTRADICTION_RATE, "trend-contradictions", "Adversarial contradiction rate by cycle"),
)


def trend(history: Sequence[PastCycle]) -> Iterator[Block]:
    for measure, name, title in _CHARTS:
        if rows := [(past, row) for past in history if (row := _measured(past, measure))]:
            cycles = tuple(past.number for past, _ in rows)
            promoted = [(past.number, row.green.value) for past, row in rows if past.outcome == "promoted"]
            series = (
                estimates("BLUE", "blue", cycles, [row.blue for _, row in rows]),
                estimates("GREEN", "green", cycles, [row.green for _, row in rows]),
                Series(
                    "promoted",
                    "neutral",
                    tuple(x for x, _ in promoted),
                    tuple(y for _, y in promoted),
                    style="rings",
                ),
            )
            yield Chart(name, title, "cycle", "", tuple(each for each in series if each.y))
    listed = history[-_CYCLES_LISTED:]
    yield Table(
        "Every cycle"
        if len(listed) == len(history)
        else f"The last {len(listed)} of {len(history):,} cycles",
        ("Cycle", "Outcome", "Pairs", "Utility", "Gain", "Brier", "Contradiction rate"),
        tuple(map(_row, listed)),
    )
    yield Paragraph(
        "Arrows run from BLUE to GREEN, on the same items. The items may differ from one cycle to the next, "
        "so part of a step between cycles can be theirs."
    )


def _measured(past: PastCycle, measure: str) -> Comparison | None:
    return past.decision and comparison(past.decision, measure)


def _row(past: PastCycle) -> tuple[Cell, ...]:
    def both(measure: str) -> Cell:
        row = _measured(past, measure)
        return Figure(f"{row.blue.value:.3f} → {row.green.value:.3f}") if row else ""

    utility = _measured(past, "utility")
    return (
        count(past.number),
        words(past.outcome),
        count(past.audit.kept) if past.audit else "",
        both("utility"),
        estimate(utility.difference, "+") if utility else "",
        both("brier"),
        both(CONTRADICTION_RATE),
    )
