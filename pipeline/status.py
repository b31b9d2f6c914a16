"""Which version serves, how a live rollout stands, and what each cycle came to."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from ..core.progress import printable
from ..core.records import ModelVersion
from ..core.store import Event
from ..serving.controls import Controls, operator
from .calibration.status import label_sentences, label_status
from .display import stdout
from .routing.status import routing_lines, routing_status
from .unattended.facts import schedule_facts, schedule_lines
from .workspace import Workspace

_CYCLES_SHOWN = 10


def status(workspace: Workspace) -> dict[str, Any]:
    """Reads the store alone, and creates no workspace."""
    store = workspace.store if workspace.exists else None
    cycles, verified = (store.cycles(), store.verified()) if store else ([], {})
    blue = ModelVersion(base_hash=cycles[-1].blue.base_hash) if cycles else None
    live: dict[str, Any] = {"gateways": [], "rollouts": []}
    if store:
        blue = serving.version if (serving := store.serving()) else blue
        live = Controls(store, workspace.settings.rollout, operator()).status()
    return live | {
        "workspace": str(workspace.root),
        "base": cycles[-1].base if cycles else None,
        "blue": blue and blue.name,
        "adapter": blue and blue.adapter_hash and str(workspace.adapter_folder(blue).resolve()),
        "prompt": blue and blue.prompt_version,
        "routing": routing_status(workspace),
        "schedule": schedule_facts(workspace),
        "labels": label_status(workspace),
        "cycles": [
            {
                "number": cycle.number,
                "time": cycle.time,
                "blue": cycle.blue.name,
                "verified": verified.get(cycle.number, []),
                "outcome": cycle.outcome,
            }
            for cycle in cycles
        ],
        "deployments": [
            deployment.model_dump() | {"version": deployment.version.name}
            for deployment in (store.deployments() if store else [])
        ],
    }


def show_status(workspace: Workspace, *, as_json: bool) -> None:
    found = status(workspace)
    if as_json:
        print(json.dumps(found))
        return
    if found["cycles"]:
        stdout.print(f"BLUE is {found['blue']}", style="bold blue")
        stdout.print(f"  base     {found['base']}\n  adapter  {found['adapter'] or 'none'}")
        if found["prompt"]:
            stdout.print(printable(f"  prompt   {found['prompt']}".replace("\n", "\n" + " " * 11)))
    elif not found["routing"]:
        stdout.print(f"No cycle has run in {workspace.root}. Start one with `verdigris cycle`.")
    for field in found["routing"]:
        mismatch = field["signature"] and field["signature"]["mismatch"]
        stdout.print(printable("\n".join(routing_lines(field))), style="bold red" if mismatch else None)
    _show_live(found["gateways"], found["rollouts"])
    schedule = found["schedule"]
    unattended = any(schedule[fact] for fact in ("running", "last_run", "paused", "used_up"))
    for line in (*(schedule_lines(schedule) if unattended else ()), *label_sentences(found["labels"])):
        stdout.print(printable(line))
    for cycle in found["cycles"][-_CYCLES_SHOWN:]:
        unfinished = f"unfinished (verified: {', '.join(cycle['verified']) or 'nothing'})"
        outcome = (cycle["outcome"] or unfinished).replace("_", " ")
        stdout.print(f"{_when(cycle['time'])}  cycle {cycle['number']}: {outcome}")
    for change in found["deployments"][-_CYCLES_SHOWN:]:
        what = f"{change['action']} {change['version']}: {change['reason']}"
        stdout.print(printable(f"{_when(change['time'])}  {what}"))


def _show_live(gateways: list[dict[str, Any]], rollouts: list[dict[str, Any]]) -> None:
    for each in rollouts:
        phase = f"{each['phase']}, {each['hold']}" if each["hold"] else each["phase"]
        stdout.print(f"GREEN for {each['field']} is {each['green']} ({phase})", style="bold green")
        stdout.print(
            f"  share    {each['share']:.0%}\n"
            f"  counted  {each['requests']:,} requests, {each['green_requests']:,} to GREEN\n"
            f"  gain     {each['gain']:+.3f} in utility, with evidence {each['proof']:.3g}\n"
            f"  {printable(each['reason'])}"
        )
    for gateway in gateways:
        problem = gateway["problem"] and printable(f": {gateway['problem']}")
        stdout.print(f"Gateway at {gateway['address']}{problem or ''}", style="bold red" if problem else None)
    if rollouts and not gateways:
        stdout.print("No gateway is running. Start one with `verdigris serve`.", style="bold red")


def show_events(events: Iterable[Event], *, as_json: bool) -> None:
    for event in events:
        if as_json:
            print(event.model_dump_json())
            continue
        subject = f"{event.field}, cycle {event.cycle}" if event.cycle else event.field
        line = f"{_when(event.time)}  {event.action} ({subject}) by {event.actor}. {event.reason}"
        print(printable(line.strip().replace("\n", " ")))


def _when(time: float) -> str:
    return f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}"
