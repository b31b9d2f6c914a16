"""A review as an MLflow description. It lives in MLflow's database, so it quotes no prompt or answer."""

import re
from collections.abc import Callable

from .blocks import Block, Bullets, Cell, Chart, Paragraph, Quotes, Table
from .review import Review

LONGEST_DESCRIPTION = 7900
"""MLflow cuts a tag at 8,000 characters."""
_MARKUP = re.compile(r"""[\\`*_<>&|!#~@$¨\[]|:(?! )|(?<=www)\.""", re.IGNORECASE)
_LEFT_OUT = "*The rest is in the full review.*"


def escape(text: str) -> str:
    """As character references, which no flavour of Markdown reads as a link, an image or an emoji."""
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", " ".join(text.split()))


def render_description(review: Review, links: dict[str, str], image: Callable[[str], str]) -> str:
    """The decision comes first, then all the charts, then as many of the tables as fit."""
    ways = " · ".join(f"[{label}]({address})" for label, address in links.items())
    parts = [f"## {review.title}", f"{escape(review.summary)} {ways}"]
    gallery = " ".join(f"![{chart.name}]({image(chart.name)})" for chart in review.charts)
    for section in review.sections:
        shown = [_block(block) for block in section.blocks if not isinstance(block, Chart | Quotes)]
        if section.title == "Decision":
            parts += shown
            continue
        parts += [gallery, "\n\n".join([f"### {section.title}", *shown]) if shown else ""]
        gallery = ""
    kept: list[str] = []
    room = LONGEST_DESCRIPTION - len(_LEFT_OUT)
    wanted = list(filter(None, parts))
    for part in wanted:
        if len(part) + 2 <= room:
            kept.append(part)
            room -= len(part) + 2
    return "\n\n".join(kept if len(kept) == len(wanted) else [*kept, _LEFT_OUT])


def with_new_heading(old: str, new: str) -> str:
    """The title and summary of `new`, above the rest of `old`."""
    rest = old.split("\n\n", 2)[-1] if old.startswith("## ") else old
    return "\n\n".join([*new.split("\n\n")[:2], rest])


def _block(block: Block) -> str:
    if isinstance(block, Paragraph):
        return escape(block.text)
    if isinstance(block, Bullets):
        body = [f"- {escape(item)}" for item in block.items]
    else:
        assert isinstance(block, Table)
        rule = ["--:" if block.holds_figures(column) else "---" for column in range(len(block.headings))]
        rows = [[_cell(cell) for cell in row] for row in (block.headings, *block.rows)]
        body = [f"|{'|'.join(row)}|" for row in (rows[0], rule, *rows[1:])]
    return "\n".join([*([f"**{escape(block.title)}**\n"] if block.title else []), *body])


def _cell(cell: Cell) -> str:
    return (escape(cell) if isinstance(cell, str) else f"{cell.value} {cell.interval}".strip()) or " "
