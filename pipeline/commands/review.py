"""The subcommand that writes a cycle's review."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ...core.errors import InputError
from .options import Config, Overrides, workspace_from


def report(
    cycle: Annotated[int | None, Option(help="Its number; the last that the gate judged, if none.")] = None,
    out: Annotated[Path | None, Option(help="The page to write; cycle-N.html, if none.")] = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Write a cycle's decision, charts and lineage as one self-contained HTML page."""
    from ...core.files import write_text
    from ..display import stdout
    from ..review.page import render_page
    from ..review.review import review_cycle

    if out and out.exists() and (out.is_dir() or out.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"{out}: this exists and is no HTML page, so it is kept. Give --out another path.")
    review = review_cycle(workspace_from(config, overrides), cycle)
    out = out or Path(f"cycle-{review.number}.html")
    write_text(out, render_page(review))
    stdout.print(f"{review.title}. Wrote {out}")
