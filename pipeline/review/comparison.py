"""BLUE against GREEN, from the gate's decision alone."""

from ...core.decisions import Comparison, GateDecision
from .blocks import Chart, Table, count, estimate, estimates, words

CONTRADICTION_RATE = "adversarial contradiction rate"


def comparison(decision: GateDecision, name: str) -> Comparison | None:
    return next((row for row in decision.comparisons if row.name == name), None)


def comparison_table(decision: GateDecision) -> Table:
    level = decision.comparisons[0].difference.interval.level
    return Table(
        f"BLUE against GREEN on {decision.items:,} items, with {level:.0%} intervals",
        ("", "Items", "BLUE", "GREEN", "Difference"),
        tuple(
            (
                words(row.name),
                count(row.items),
                estimate(row.blue),
                estimate(row.green),
                estimate(row.difference, "+"),
            )
            for row in decision.comparisons
        ),
    )


def comparison_chart(decision: GateDecision) -> Chart:
    rows = [row for row in decision.comparisons if not row.name.startswith("brier: ")]
    short = {CONTRADICTION_RATE: "contradictions ↓", "brier": "Brier ↓"}
    return Chart(
        "comparison",
        "BLUE against GREEN",
        f"with {rows[0].blue.interval.level:.0%} intervals; ↓ lower is better",
        "",
        (
            estimates("BLUE", "blue", (), [row.blue for row in rows]),
            estimates("GREEN", "green", (), [row.green for row in rows]),
        ),
        tuple(short.get(row.name) or words(row.name.removeprefix("accuracy: ")) for row in rows),
        "share",
    )
