"""Where the schedule stands, for `verdigris status` and `verdigris schedule status`."""

from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ...core.files import read_record
from ...core.records import Record
from ..webhook import webhook_facts
from ..workspace import Workspace
from .budget import Budget, Spent, pause_in_force, rounded, used_up


class Diary(Record):
    """What the scheduler keeps in `schedule.json`, so that it knows of a run that it missed."""

    when: str | None = None
    last_run: datetime | None = None
    last_status: int | None = None
    next_run: datetime | None = None


def diary_file(workspace: Workspace) -> Path:
    return workspace.root / "schedule.json"


def read_diary(workspace: Workspace) -> Diary:
    return read_record(diary_file(workspace), Diary) if diary_file(workspace).exists() else Diary()


def scheduler_lock(workspace: Workspace) -> FileLock:
    return FileLock(workspace.root / "schedule.lock")


def schedule_facts(workspace: Workspace) -> dict[str, Any]:
    """Plain JSON data. It creates no workspace."""
    settings, store = workspace.settings.schedule, workspace.store if workspace.exists else None
    spent, pause = Budget(store, settings).today() if store else Spent(), store and pause_in_force(store)
    running, diary = _is_running(workspace), read_diary(workspace).model_dump(mode="json")
    return {
        "running": running,
        **diary,
        "next_run": diary["next_run"] if running else None,
        "paused": pause and pause.model_dump(include={"time", "actor", "reason"}),
        "spent_today": rounded(spent).model_dump(),
        "limits": settings.budget.model_dump(include=set(Spent.model_fields)),
        "used_up": used_up(spent, settings.budget),
        "webhook": store and webhook_facts(store),
    }


def schedule_lines(facts: dict[str, Any]) -> list[str]:
    """The same facts in words."""
    lines = ["No scheduler is running."]
    if facts["running"]:
        lines = [f"The scheduler runs {facts['when']}, next at {_local(facts['next_run'])}."]
    if facts["last_run"]:
        ending = (
            "has not ended" if facts["last_status"] is None else f"ended with status {facts['last_status']}"
        )
        lines.append(f"Its last run began at {_local(facts['last_run'])}, and {ending}.")
    if pause := facts["paused"]:
        lines.append(f"Paused by {pause['actor']}: {pause['reason']}")
    amounts = (
        f"{name} {used:,.10g}" + ("" if (limit := facts["limits"][name]) is None else f" of {limit:,.10g}")
        for name, used in facts["spent_today"].items()
    )
    lines.append(f"Spent today: {', '.join(amounts)}.")
    if facts["used_up"]:
        lines.append(f"Used up until tomorrow: {', '.join(facts['used_up'])}.")
    if (webhook := facts["webhook"]) and webhook["waiting"]:
        cause = webhook["problem"] or "not yet tried"
        lines.append(f"Events waiting for the webhook: {webhook['waiting']:,} ({cause}).")
    return lines


def _local(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def _is_running(workspace: Workspace) -> bool:
    if not diary_file(workspace).exists():
        return False
    try:
        with scheduler_lock(workspace).acquire(timeout=0):
            return False
    except Timeout:
        return True
