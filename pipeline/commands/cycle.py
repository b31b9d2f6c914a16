"""Subcommands that move a workspace's cycle along."""

import signal
import sys
import time
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from ...core.errors import ExitStatus
from .options import DEMO, Config, Overrides, Specialist, settings_from, workspace_from

if TYPE_CHECKING:
    from ...core.store import Outcome
    from ..choosing import Start
    from ..evolution.prompt_cycle import Proposer
    from ..phases.phase import Cycle
    from ..workspace import Workspace

_POLL_SECONDS = 0.5
_ENDINGS = {
    "rejected": (ExitStatus.REJECTED, "GREEN was rejected, and BLUE is untouched."),
    "rolled_back": (ExitStatus.REJECTED, "GREEN was rolled back, and BLUE is untouched."),
    "inconclusive": (ExitStatus.INCONCLUSIVE, "The evidence was not enough, and BLUE is untouched."),
    "rolling_out": (ExitStatus.DONE, "GREEN is with the gateway. Follow it with `verdigris status`."),
    "nothing_to_learn": (ExitStatus.DONE, "No pairs were found, so there is nothing to train on."),
}


def advance(
    workspace: "Workspace",
    until: str,
    start: "Start" = "same",
    *,
    as_json: bool = False,
    propose: "Proposer | None" = None,
) -> None:
    from ..cycle import run_cycle

    report_ending(*run_cycle(workspace, until=until, start=start, propose=propose), until, as_json=as_json)


def report_ending(cycle: "Cycle", outcome: "Outcome | None", until: str, *, as_json: bool = False) -> None:
    from ...core.files import read_record
    from ...core.progress import stderr
    from ...data.pairs.report import AuditReport
    from ..display import show_decision, stdout
    from ..file_commands import audit_table
    from ..phases.gate import gate_decision
    from ..phases.rollout import rollout_states
    from ..review.terminal import show_diagnosis

    workspace = cycle.workspace
    done = workspace.store.phases(cycle.number)
    if until == "pairs" or outcome == "nothing_to_learn":
        stderr.print(audit_table(read_record(cycle.files.audit, AuditReport)), soft_wrap=False)
    if until in ("gate", "rollout") and "gate" in done:
        print(gate_decision(cycle).model_dump_json()) if as_json else show_decision(gate_decision(cycle))
    if until == "rollout" and "gate" in done and (states := rollout_states(cycle)):
        stdout.print(f"Rollout: {states[-1].reason}")
    if outcome in ("rejected", "inconclusive") and until in ("gate", "rollout") and not as_json:
        show_diagnosis(cycle)
    if outcome == "promoted":
        green = cycle.green
        blue = green.name if green.prompt_version else workspace.adapter_folder(green)
        stdout.print(f"Promoted: BLUE is now {blue}", style="bold green")
    elif outcome:
        status, sentence = _ENDINGS[outcome]
        (stderr if as_json else stdout).print(sentence, style="bold")
        raise Exit(status)


def demo(
    seed: Annotated[int | None, Option(help="Another draw of tasks, in a workspace of its own.")] = None,
    overrides: Overrides = None,
) -> None:
    """Run a whole cycle on a small model, on CPU, with no key or server."""
    from ...core.progress import notice
    from ..workspace import Workspace

    own_folder = [f"workspace=runs/demo-{seed}"] if seed else []
    workspace = Workspace(settings_from(DEMO, [*own_folder, *(overrides or ())], seed=seed))
    advance(workspace, "rollout")
    notice(f"See it in MLflow: verdigris mlflow --set workspace={workspace.root}")


def cycle(
    force: Annotated[bool, Option("--force", help="Train even on few new pairs, or while paused.")] = False,
    new: Annotated[bool, Option("--new", help="As --force, but always in another cycle.")] = False,
    wait: Annotated[bool, Option("--wait", help="Follow a live rollout, and exit by its decision.")] = False,
    field: Specialist = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Run a cycle if one is due, or go on with one that was interrupted. Safe from cron."""
    from ..choosing import rolling_out
    from ..cycle import run_cycle
    from ..display import stdout
    from ..evolution.goals import pursue_goals
    from ..unattended.budget import Idle
    from ..unattended.meter import Meter

    workspace = workspace_from(config, overrides, field)
    # Unwinding charges the time, closes the run in MLflow, and is not reported as a crash.
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        pursue_goals(workspace)
        mode = "forced" if force or new else "when_due"
        current, outcome = run_cycle(workspace, start="new" if new else "next", mode=mode)
    except Idle as reason:
        stdout.print(f"Nothing to do now: {reason}")
        if not (wait and (current := rolling_out(workspace))):
            return
        outcome = "rolling_out"
    finally:
        signal.signal(signal.SIGTERM, earlier)
    outcome = _follow(current) if wait and outcome == "rolling_out" else outcome
    with Meter(workspace, heeds_pause=False, resumable=False).running():  # A diagnosis asks the model too.
        report_ending(current, outcome, "rollout")


def _follow(cycle: "Cycle") -> "Outcome | None":
    """With no lock held: the gateway decides, and operators may."""
    from ...core.progress import notice
    from ..webhook import deliver_events

    notice(f"Waiting for live traffic to decide on {cycle.green.name}.")
    while (outcome := cycle.outcome) == "rolling_out":
        time.sleep(_POLL_SECONDS)
    deliver_events(cycle.workspace)
    return outcome


def collect(field: Specialist = None, config: Config = None, overrides: Overrides = None) -> None:
    """Have BLUE answer training tasks. After a promotion, this begins the next cycle."""
    advance(workspace_from(config, overrides, field), "collect", "next")


def baseline(field: Specialist = None, config: Config = None, overrides: Overrides = None) -> None:
    """Measure BLUE on the evaluation items, and freeze the results."""
    advance(workspace_from(config, overrides, field), "baseline")


def rollout(field: Specialist = None, config: Config = None, overrides: Overrides = None) -> None:
    """Shift fresh tasks to GREEN until it is promoted or rolled back."""
    advance(workspace_from(config, overrides, field), "rollout")
