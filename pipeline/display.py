"""Decisions as a person reads them in a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..core.decisions import Estimate, GateDecision

stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

_COLOURS = {"promote": "green", "reject": "red", "inconclusive": "yellow"}


def show_decision(decision: GateDecision) -> None:
    level = decision.comparisons[0].difference.interval.level
    table = Table(
        title=f"BLUE against GREEN on {decision.items:,} items, with {level:.0%} intervals",
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )
    table.add_column("", overflow="fold")
    for heading in ("Items", "BLUE", "GREEN", "Difference"):
        table.add_column(heading, justify="right", no_wrap=True)
    for row in decision.comparisons:
        name = Text(row.name.replace("_", " "))
        table.add_row(name, f"{row.items:,}", _cell(row.blue), _cell(row.green), _cell(row.difference, "+"))
    stdout.print(table, soft_wrap=False)
    stdout.print(f"Gate: {decision.decision}", style=f"bold {_COLOURS[decision.decision]}")
    for reason in decision.reasons:
        stdout.print(f"- {reason}")
    for warning in decision.warnings:
        stdout.print(f"Warning: {warning}", style="yellow")


def _cell(estimate: Estimate, sign: str = "") -> Text:
    bounds = (f"{bound:.2f}".replace("0.", ".") for bound in (estimate.interval.low, estimate.interval.high))
    return Text.assemble(f"{estimate.value:{sign}.3f} ", (f"[{', '.join(bounds)}]", "dim"))
