"""All that was learnt without training, as data and in words."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from ...core.prompts import proposals, with_prompt
from ...serving.agent.learning.minds import Lesson, Mind, Minds
from ...serving.agent.learning.traits import Temperament
from ..workspace import Workspace
from .goals import goal_file, why_open


def learnt(workspace: Workspace, changes: int) -> dict[str, Any]:
    """Plain JSON data. It creates no workspace."""
    goals = [
        {"file": str(goal_file(workspace, name)), "open": why_open(workspace, name)}
        for name in workspace.settings.agent.goals
    ]
    core = workspace.settings.agent.prompt.core
    if not workspace.exists:
        return {"core": core, "prompt": None, "prompts": [], "minds": [], "changes": [], "goals": goals}
    store, minds = workspace.store, Minds(workspace.store)
    proposed, serving = proposals(store), store.serving()
    return {
        "core": core,
        "prompt": serving and serving.version.prompt_version,
        "prompts": [
            {
                "cycle": cycle.number,
                "version": with_prompt(cycle.blue, each.text).name,
                "outcome": cycle.outcome,
            }
            | each.model_dump()
            for cycle in store.cycles()
            if (each := proposed.get(cycle.number))
        ],
        "minds": [_mind(mind, workspace) for mind in minds.all()],
        "changes": [each.model_dump() | {"holder": each.holder.title} for each in minds.journal(changes)],
        "goals": goals,
    }


def _mind(mind: Mind, workspace: Workspace) -> dict[str, Any]:
    return {
        "holder": mind.holder.title,
        "seed": mind.seed,
        "cold_plan": mind.challenger and _lesson(mind.challenger, serves=False),
        "lessons": [_lesson(each, mind.serves(each)) for each in mind.lessons],
        "against_fresh": mind.trial and mind.trial.score,
        "traits": {
            field: {"skill": traits.skill, **Temperament(field, workspace.settings).personality(traits)}
            for field, traits in mind.traits.items()
        },
    }


def _lesson(lesson: Lesson, serves: bool) -> dict[str, Any]:
    return {"text": lesson.text, "serves": serves, "trial": lesson.trial and lesson.trial.score}


def learnt_lines(facts: dict[str, Any]) -> Iterator[str]:
    if facts["core"]:
        yield from ("The core:", *_indented(facts["core"]))
    yield "BLUE's prompt:" if facts["prompt"] else "BLUE has no prompt of its own."
    yield from _indented(facts["prompt"] or "")
    for each in facts["prompts"]:
        outcome = (each["outcome"] or "undecided").replace("_", " ")
        yield f"Cycle {each['cycle']}, {each['version']}: {outcome}. {each['origin']}"
        yield from _indented(each["text"])
    for mind in facts["minds"]:
        yield f"For {mind['holder']}:"
        if mind["seed"]:
            yield f"    seed: {mind['seed']}"
        listed = [("lesson" if each["serves"] else "lesson, not serving", each) for each in mind["lessons"]]
        listed += [("cold plan", mind["cold_plan"])] if mind["cold_plan"] else []
        for kind, each in listed:
            yield f"    {kind}: {each['text']}" + (f" (on trial: {each['trial']})" if each["trial"] else "")
        if mind["against_fresh"]:
            yield f"    against a fresh identity: {mind['against_fresh']}"
        for field, traits in mind["traits"].items():
            yield f"    {field}: {', '.join(f'{name} {value:.2f}' for name, value in traits.items())}"
    for goal in facts["goals"]:
        yield f"Goal {goal['file']}: {goal['open'] or 'Delivered and verified.'}"
    for each in facts["changes"]:
        when = f"{datetime.fromtimestamp(each['time']):%Y-%m-%d %H:%M}"
        yield f"{when}  {each['holder']}: {each['what']}. Cause: {each['cause']}."


def _indented(text: str) -> list[str]:
    return [f"    {line}" for line in text.splitlines()]
