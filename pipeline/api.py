"""The stable Python API, described in docs/python.md. Each part is imported when it is first used."""

import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError, VerdigrisError

if TYPE_CHECKING:
    from ..core.records import ItemResult
    from ..promotion.gate import decide
    from .choosing import Start
    from .commands.options import DEMO
    from .display import show_decision
    from .review.history import PastCycle
    from .review.page import render_page, render_section
    from .review.quoting import quote
    from .review.review import review_cycle
    from .workspace import Workspace

__all__ = [
    "DEMO",
    "InputError",
    "ItemResult",
    "PastCycle",
    "VerdigrisError",
    "Workspace",
    "decide",
    "diagnose",
    "open_workspace",
    "quote",
    "read_cycle",
    "render_page",
    "render_section",
    "review_cycle",
    "run",
    "show_decision",
]
_HOMES = {
    "DEMO": ".commands.options",
    "ItemResult": "..core.records",
    "PastCycle": ".review.history",
    "Workspace": ".workspace",
    "decide": "..promotion.gate",
    "quote": ".review.quoting",
    "render_page": ".review.page",
    "render_section": ".review.page",
    "review_cycle": ".review.review",
    "show_decision": ".display",
}


def open_workspace(
    config: str | Path | None = None, overrides: Sequence[str] = (), *, field: str | None = None
) -> "Workspace":
    """As the commands do with --config, --set and --field. It creates nothing, and loads no model."""
    from .commands.options import workspace_from

    path = config or os.environ.get("VERDIGRIS_CONFIG")
    return workspace_from(Path(path) if path else None, overrides, field)


def run(workspace: "Workspace", *, until: str = "rollout", start: "Start" = "next") -> "PastCycle":
    """Run a phase and all that it needs, whether or not training is due."""
    from .cycle import run_cycle
    from .runner import PHASES

    for name, given, known in (("until", until, PHASES), ("start", start, ("same", "next", "new"))):
        if given not in known:
            raise InputError(f'{name}: unknown value "{given}". Choose from: {", ".join(known)}.')
    cycle, _ = run_cycle(workspace, until=until, start=start)
    return read_cycle(workspace, cycle.number)


def read_cycle(workspace: "Workspace", number: int | None = None) -> "PastCycle":
    """With no number, the last cycle that the gate has judged, or else the last of all."""
    from .review.review import find_cycle

    return find_cycle(workspace, number)[0]


def diagnose(cycle: "PastCycle") -> None:
    """Print why its GREEN was not promoted, if it was not. The first call may run the model."""
    from .review.terminal import show_diagnosis

    show_diagnosis(cycle.cycle)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __package__), name)


def __dir__() -> list[str]:
    return __all__
