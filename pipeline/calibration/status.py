"""How fast truth arrives, and what waits for it."""

from typing import Any

from sqlalchemy import func, select

from ...core.tables.calibration import calibrators
from ...serving.calibration.label_queue import LabelQueue
from ...serving.calibration.labels import Labels
from ..workspace import Workspace


def label_status(workspace: Workspace) -> dict[str, Any] | None:
    """`labels`, `per_day`, `median_delay_hours`, `waiting` by who waits, and `version`. None if unused."""
    if not workspace.exists:
        return None
    store = workspace.store
    # Not through `Versions`, which would import scipy into `status`.
    version = store.rows(select(func.max(calibrators.c.number).label("last")))[0]["last"]
    found = Labels(store).rate() | {"waiting": LabelQueue(store).counts(), "version": version}
    return found if version or found["labels"] or found["waiting"] else None


def label_sentences(status: dict[str, Any] | None) -> list[str]:
    if status is None:
        return []
    rate = f"{status['labels']:,} verified labels, {status['per_day']:,.1f} a day in the last week"
    if (hours := status["median_delay_hours"]) is not None:
        delay = f"{hours / 24:,.1f} days" if hours >= 48 else f"{hours:.1f} hours" if hours >= 1 else ""
        rate += f", with a median delay of {delay or f'{hours * 60:.0f} minutes'}"
    waiting = (
        f"The {waiter} waits for {count:,} labels. Give them with `verdigris label`."
        for waiter, count in sorted(status["waiting"].items())
    )
    return [f"{rate}.", *waiting]
