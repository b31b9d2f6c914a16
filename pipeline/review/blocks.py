"""What a review is made of. Blocks hold plain text and numbers: each renderer does its own escaping."""

from dataclasses import dataclass
from typing import Literal

from ...core.decisions import Estimate

Role = Literal["blue", "green", "neutral"]


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    title: str
    items: tuple[str, ...]


@dataclass(frozen=True)
class Figure:
    """A table cell with a number, and the interval around it."""

    value: str
    interval: str = ""


Cell = str | Figure


@dataclass(frozen=True)
class Table:
    title: str
    headings: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]

    def holds_figures(self, column: int) -> bool:
        return any(isinstance(row[column], Figure) for row in self.rows)


@dataclass(frozen=True)
class Quotes(Table):
    """The only block that may hold prompts and answers. It is kept out of MLflow's database."""


@dataclass(frozen=True)
class Series:
    label: str
    role: Role
    x: tuple[float, ...]
    y: tuple[float, ...]
    bounds: tuple[tuple[float, float], ...] = ()
    style: Literal["line", "steps", "dots", "rings", "guide"] = "line"


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    x_label: str
    y_label: str
    series: tuple[Series, ...]
    categories: tuple[str, ...] = ()
    """With these, each series has a value for each category, drawn across: as a bar, or with its bounds."""
    scale: Literal["linear", "share", "log"] = "linear"


Block = Paragraph | Bullets | Table | Chart


@dataclass(frozen=True)
class Section:
    title: str
    blocks: tuple[Block, ...]


def count(number: int) -> Figure:
    return Figure(f"{number:,}")


def estimate(found: Estimate, sign: str = "") -> Figure:
    bounds = (f"{bound:.2f}".replace("0.", ".") for bound in (found.interval.low, found.interval.high))
    return Figure(f"{found.value:{sign}.3f}", f"[{', '.join(bounds)}]")


def estimates(label: str, role: Role, x: tuple[float, ...], found: list[Estimate]) -> Series:
    bounds = tuple((each.interval.low, each.interval.high) for each in found)
    return Series(label, role, x, tuple(each.value for each in found), bounds, "dots")


def words(name: str) -> str:
    return name.replace("_", " ")
