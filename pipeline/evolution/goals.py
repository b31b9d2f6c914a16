"""Goals: files that BLUE writes on scheduled runs. One counts only while it is there, as it was checked."""

import json
from pathlib import Path

from sqlalchemy import delete, insert, select

from ...core.database import writing
from ...core.files import write_text
from ...core.hashing import digest, path_digest
from ...core.progress import notice, printable
from ...core.records import Interaction, Record, Reply, Task
from ...core.settings.agent import GoalSettings
from ...core.tables.agent import goals
from ...data.checks.code_blocks import parse_python
from ...data.checks.markdown import parse_markdown, without_reasoning
from ..unattended.budget import Idle
from ..unattended.failures import reporting
from ..unattended.meter import Meter
from ..workspace import Workspace

_RETRY_TEMPERATURE = 0.7
_LANGUAGES = {".py": "python", ".json": "json"}
_PARSERS = {"python": parse_python, "json": json.loads}


class Attempt(Record):
    time: float
    goal: str
    """The digest of its settings."""
    delivered: str | None = None
    """The digest of the file, as read back."""
    fault: str | None = None


def goal_file(workspace: Workspace, name: str) -> Path:
    """The name comes from the settings, which allow no folder in it. The model never gives a path."""
    return workspace.root / "goals" / name


def last_attempt(workspace: Workspace, name: str) -> Attempt | None:
    rows = workspace.store.rows(select(goals).where(goals.c.name == name)) if workspace.exists else []
    return Attempt.model_validate_json(rows[0]["attempt"]) if rows else None


def why_open(workspace: Workspace, name: str) -> str | None:
    """None if its deliverable is verified now, and no new one is due."""
    goal, attempt = workspace.settings.agent.goals[name], last_attempt(workspace, name)
    path = goal_file(workspace, name)
    if attempt is None or attempt.goal != digest(goal):
        return "It has not been tried."
    if attempt.fault:
        return attempt.fault
    if not path.is_file() or path_digest(path) != attempt.delivered:
        return "The file is gone, or is not the one that was checked."
    is_due = goal.every_hours and workspace.store.clock() >= attempt.time + goal.every_hours * 3600
    return "The next one is due." if is_due else None


def pursue_goals(workspace: Workspace) -> None:
    """One attempt at each that is open, under the schedule's pause and budgets."""
    names = [name for name in workspace.settings.agent.goals if why_open(workspace, name)]
    if not names or workspace.field != "general":
        return
    meter = Meter(workspace, heeds_pause=True, resumable=False)
    with reporting(workspace, unattended=True), workspace.exclusive(), meter.running():
        try:
            for name in names:
                meter.require("calls", "tokens")
                _pursue(workspace, name, workspace.settings.agent.goals[name])
        except Idle as reason:
            notice(f"Goals wait: {reason}")


def _pursue(workspace: Workspace, name: str, goal: GoalSettings) -> None:
    store, path, last = workspace.store, goal_file(workspace, name), last_attempt(workspace, name)
    prompt = f"{goal.task}\nGive the whole of {name} in one fenced block."
    task, now = Task(id=name, prompt=prompt, tests=goal.tests, json_schema=goal.json_schema), store.clock()
    # A greedy second try would repeat the first.
    temperature = _RETRY_TEMPERATURE if last and last.fault else 0.0
    (reply,) = workspace.ask(workspace.blue(), [task], f"Writing {name} at {now:.0f}", temperature)
    content, fault = _deliverable(workspace, task, reply)
    if not fault:
        write_text(path, content)
    attempt = Attempt(
        time=now, goal=digest(goal), delivered=None if fault else path_digest(path), fault=fault
    )
    with writing(store.engine) as connection:
        connection.execute(delete(goals).where(goals.c.name == name))
        connection.execute(insert(goals).values(name=name, attempt=attempt.model_dump_json()))
        store.audit(connection, "goal", f"{name} was {'not ' * bool(fault)}delivered.", "goals")
    notice(printable(f"{'goal':<9}{name}: {fault or f'delivered, as {path}'}"))


def _deliverable(workspace: Workspace, task: Task, reply: Reply) -> tuple[str, str | None]:
    """The file's text, and what is wrong with it. Code in it runs only in the checks' sandbox."""
    document = parse_markdown(without_reasoning(reply.text) or "")
    block = max(document.blocks, key=lambda each: len(each.code), default=None)
    if reply.finish_reason == "length":
        return "", "The answer was cut off. Raise decoding.max_new_tokens."
    if block is None or not block.code.strip() or document.ends_in_open_fence:
        return "", "The answer held no file, whatever it claimed."
    language = "python" if task.tests else _LANGUAGES.get(Path(task.id).suffix.lower(), block.language)
    if fault := _why_unreadable(block.code, language):
        return "", fault
    # The file alone is judged, so that nothing else in the answer can pass for it.
    alone = Reply(text=f"``````{language}\n{block.code}``````")
    verdict = workspace.checker.check(Interaction.of(task, alone), evaluation=True)
    required = bool(task.tests) or task.json_schema is not None
    failed = verdict.status == "contradiction" or (required and verdict.status != "passed")
    return block.code, (verdict.evidence or "No check could confirm it.") if failed else None


def _why_unreadable(text: str, language: str) -> str | None:
    """The checks forgive an answer its indent and its shell lines. Whoever opens the file does not."""
    try:
        _PARSERS.get(language, str)(text)
    except (SyntaxError, ValueError, RecursionError) as error:
        return f"The file is not valid {language}: {error}."
    return None
