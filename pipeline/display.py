"""Decisions and reviews as a person reads them in a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from ..core.decisions import GateDecision
from ..core.progress import printable
from .review.blocks import Bullets, Cell, Paragraph, Quotes, Section, Table
from .review.comparison import comparison_table

stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

_COLOURS = {"promote": "green", "reject": "red", "inconclusive": "yellow"}


def show_decision(decision: GateDecision) -> None:
    _show_table(comparison_table(decision))
    stdout.print(f"Gate: {decision.decision}", style=f"bold {_COLOURS[decision.decision]}")
    for reason in decision.reasons:
        stdout.print(f"- {reason}")
    for warning in decision.warnings:
        stdout.print(f"Warning: {warning}", style="yellow")


def show_section(section: Section) -> None:
    """All but its charts."""
    stdout.print(f"\n{section.title}\n", style="bold")
    for block in section.blocks:
        if isinstance(block, Table):
            _show_table(block)
        elif isinstance(block, Paragraph):
            stdout.print(f"{printable(block.text)}\n")
        elif isinstance(block, Bullets):
            stdout.print(block.title, style="bold")
            for item in block.items:
                stdout.print(f"- {printable(item)}")


def _show_table(table: Table) -> None:
    quotes = isinstance(table, Quotes)
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, leading=quotes)
    for column, heading in enumerate(table.headings):
        figures = table.holds_figures(column)
        grid.add_column(heading, justify="right" if figures else "left", no_wrap=figures, overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_cell, row))
    stdout.print(table.title, style="italic")
    stdout.print(grid, "", soft_wrap=False)


def _cell(cell: Cell) -> Text:
    if isinstance(cell, str):
        return Text(printable(cell))
    return Text.assemble(cell.value, (f" {cell.interval}".rstrip(), "dim"))
