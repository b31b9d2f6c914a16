"""How each specialist stands: its version, its last cycle, its questions and the mismatch signature."""

from collections import Counter
from typing import Any

from sqlalchemy import func, select

from ...core.settings.routing import endpoint_name
from ...core.tables.routing import routed_calls
from ...serving.routing.mismatch import live_signature
from ..workspace import Workspace


def routing_status(workspace: Workspace) -> list[dict[str, Any]]:
    """One for `general`, for each specialist and for each field that may abstain. Empty with routing off."""
    routing, rows = workspace.settings.routing, routed_calls.c
    if not (routing.watched and workspace.exists):
        return []
    kinds = (rows.field, rows.path, rows.verdict, rows.action)
    tallies = workspace.store.rows(select(*kinds, func.count().label("count")).group_by(*kinds))
    endpoints = {each.field: endpoint_name(each) for each in routing.specialists if each.url}
    found: list[dict[str, Any]] = []
    for field in routing.watched:
        store, counts = workspace.store.of_field(field), Counter[str]()
        for row in (row for row in tallies if row["field"] == field):
            counts.update({row[kind]: row["count"] for kind in ("path", "verdict", "action") if row[kind]})
        own = [each.version.name for each in store.standing()[-1:]]
        last, signature = store.last_cycle(), live_signature(store, field)
        found.append(
            {
                "field": field,
                "version": endpoints.get(field) or next(iter(own), None),
                "last_cycle": last and {"number": last.number, "outcome": last.outcome},
                "questions": dict(counts),
                "signature": signature and signature.model_dump(),
            }
        )
    return found


def routing_lines(status: dict[str, Any]) -> list[str]:
    field, last, signature = status["field"], status["last_cycle"], status["signature"]
    fallback = "the base model" if field == "general" else "the general model"
    cycle = last and f" (cycle {last['number']}: {last['outcome'] or 'unfinished'})".replace("_", " ")
    lines = [f"Field {field} is answered by {status['version'] or fallback}{cycle or ''}"]
    if status["questions"]:
        counts = (f"{count:,} {kind.replace('_', ' ')}" for kind, count in status["questions"].items())
        lines.append(f"  questions   {', '.join(counts)}")
    if signature:
        figures = "{confidence:.0%}, with {accuracy:.0%} right of the last {answers:,} that have ground truth"
        lines.append(f"  confidence  {figures.format(**signature)}")
    if signature and signature["mismatch"]:
        lines.append(
            "  Mismatch: confidence is up and accuracy is not. Check which questions reach this field, "
            "and run `verdigris routing fit`."
        )
    return lines
