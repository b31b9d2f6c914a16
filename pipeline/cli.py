"""The `verdigris` command."""

import sys
from typing import Annotated

import typer

from ..core.errors import ExitStatus, VerdigrisError
from .commands import (
    agent,
    cycle,
    data,
    demo_live,
    doctor,
    feedback,
    judge,
    live,
    operate,
    review,
    routing,
    schedule,
    serve,
    train,
)

app = typer.Typer(
    help="Turn a model's checked mistakes into a better model, and ship it only on evidence.",
    epilog="Exit status: 0 done or promoted, 1 failure, 2 bad usage or input, 3 rejected, 4 inconclusive.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def help(context: typer.Context, command: Annotated[str | None, typer.Argument()] = None) -> None:
    """Show this list, or one command's options."""
    app([command, "--help"] if command else ["--help"], prog_name=context.find_root().info_name)


_PANELS = {
    "Start": (cycle.demo, demo_live.demo_live, operate.init, doctor.doctor, cycle.cycle, help),
    "Phases (each first runs what it needs)": (
        cycle.collect,
        data.check,
        data.pairs,
        cycle.baseline,
        train.train,
        judge.gate,
        cycle.rollout,
    ),
    "Live traffic": (
        serve.serve,
        live.pause,
        live.resume,
        live.promote,
        live.rollback,
        live.traffic,
        live.forget,
    ),
    "Feedback": (feedback.label, feedback.calibrate, feedback.rank),
    "Agent layer": (agent.evolve, agent.learnt),
    "Operate": (
        operate.status,
        live.audit,
        operate.mlflow,
        review.report,
        schedule.clean,
        judge.evaluate,
        judge.export,
    ),
}
for panel, commands in _PANELS.items():
    for function in commands:
        app.command(rich_help_panel=panel)(function)
app.add_typer(routing.routing, name="routing", rich_help_panel="Operate")
app.add_typer(schedule.schedule, name="schedule", rich_help_panel="Operate")


def main() -> None:
    try:
        app(prog_name="verdigris")
    except Exception as error:
        from sqlalchemy.exc import OperationalError

        from ..core.progress import printable

        if not isinstance(error, VerdigrisError | OSError | OperationalError):
            raise
        cause = f"the database failed ({error.orig})." if isinstance(error, OperationalError) else str(error)
        print(f"error: {printable(cause)}", file=sys.stderr)
        sys.exit(error.exit_status if isinstance(error, VerdigrisError) else ExitStatus.FAILURE)


if __name__ == "__main__":
    main()
