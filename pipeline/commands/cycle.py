"""Subcommands that move a workspace's cycle along."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from ...core.errors import ExitStatus
from .options import DEMO, Config, Overrides, settings_from, workspace_from

if TYPE_CHECKING:
    from ..cycle import Start
    from ..workspace import Workspace

_ENDINGS = {
    "rejected": (ExitStatus.REJECTED, "GREEN was rejected, and BLUE is untouched."),
    "rolled_back": (ExitStatus.REJECTED, "GREEN was rolled back, and BLUE is untouched."),
    "inconclusive": (ExitStatus.INCONCLUSIVE, "The evidence was not enough, and BLUE is untouched."),
    "rolling_out": (ExitStatus.DONE, "GREEN is with the gateway. Follow it with `verdigris status`."),
    "nothing_to_learn": (ExitStatus.DONE, "No pairs were found, so there is nothing to train on."),
}


def advance(workspace: "Workspace", until: str, start: "Start" = "same", *, as_json: bool = False) -> None:
    from ...core.files import read_record
    from ...core.progress import stderr
    from ...data.pairs.report import AuditReport
    from ..cycle import run_cycle
    from ..display import show_decision, stdout
    from ..file_commands import audit_table
    from ..phases.gate import gate_decision
    from ..phases.rollout import rollout_states

    cycle, outcome = run_cycle(workspace, until=until, start=start)
    done = workspace.store.phases(cycle.number)
    if until == "pairs" or outcome == "nothing_to_learn":
        stderr.print(audit_table(read_record(cycle.files.audit, AuditReport)), soft_wrap=False)
    if until in ("gate", "rollout") and "gate" in done:
        print(gate_decision(cycle).model_dump_json()) if as_json else show_decision(gate_decision(cycle))
    if until == "rollout" and "gate" in done and (states := rollout_states(cycle)):
        stdout.print(f"Rollout: {states[-1].reason}")
    if outcome == "promoted":
        stdout.print(f"Promoted: BLUE is now {workspace.adapter_folder(cycle.green)}", style="bold green")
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
    new: Annotated[bool, Option("--new", help="Begin another cycle, even if the last could go on.")] = False,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Run every phase, skipping those that are verified and unchanged."""
    advance(workspace_from(config, overrides), "rollout", "new" if new else "next")


def collect(config: Config = None, overrides: Overrides = None) -> None:
    """Have BLUE answer training tasks. After a promotion, this begins the next cycle."""
    advance(workspace_from(config, overrides), "collect", "next")


def baseline(config: Config = None, overrides: Overrides = None) -> None:
    """Measure BLUE on the evaluation items, and freeze the results."""
    advance(workspace_from(config, overrides), "baseline")


def rollout(config: Config = None, overrides: Overrides = None) -> None:
    """Shift fresh tasks to GREEN until it is promoted or rolled back."""
    advance(workspace_from(config, overrides), "rollout")
