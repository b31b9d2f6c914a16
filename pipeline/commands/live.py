"""Subcommands that act on live traffic. They work through the store, and need no address or token."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ...core.errors import InputError
from .options import AsJson, Config, Overrides, workspace_from

if TYPE_CHECKING:
    from collections.abc import Callable

    from sqlalchemy import ColumnElement

    from ...serving.controls import Controls
    from ..workspace import Workspace

Reason = Annotated[str | None, Option(help="Kept in the audit trail.")]
Specialist = Annotated[str, Option("--field", help="A field that has a model of its own.")]
User = Annotated[str | None, Option(help="Calls that named this user.")]
Session = Annotated[str | None, Option(help="Calls of this session.")]
CallId = Annotated[str | None, Option("--id", help="The call whose reply had this id.")]
Before = Annotated[str | None, Option(help="Calls before this date or time; UTC unless it names a zone.")]


def _used(config: Path | None, overrides: list[str] | None, verb: str) -> "Workspace":
    workspace = workspace_from(config, overrides)
    if not workspace.exists:
        raise InputError(f"nothing to {verb}: no cycle has run in {workspace.root}, and no gateway.")
    return workspace


def _control(
    workspace: "Workspace", field: str, act: "Callable[[Controls], str]", *, deploys: bool = False
) -> None:
    from ...core.fields import field_name, policy_for
    from ...serving.controls import Controls, operator
    from ..display import stdout

    policy_for(field := field_name(field), workspace.settings.fields)
    stdout.print(act(Controls(workspace.store.of_field(field), workspace.settings.rollout, operator())))
    if deploys:
        _announce(workspace)


def _announce(workspace: "Workspace") -> None:
    from ...core.traffic import Traffic
    from ..tracking.tracker import Tracker
    from ..webhook import deliver_events

    deliver_events(workspace)
    # MLflow takes seconds. A gateway tells it, but one on another machine may not have the cycle's files.
    if workspace.settings.database or not Traffic(workspace.store).running():
        Tracker(workspace).sync(running=False)


def pause(
    reason: Reason = None, field: Specialist = "general", config: Config = None, overrides: Overrides = None
) -> None:
    """Hold a live rollout at its present share. Its alarms stay on."""
    _control(_used(config, overrides, "pause"), field, lambda controls: controls.pause(reason))


def resume(
    reason: Reason = None, field: Specialist = "general", config: Config = None, overrides: Overrides = None
) -> None:
    """Let a paused rollout go on, or take one from shadow to its canary."""
    _control(_used(config, overrides, "resume"), field, lambda controls: controls.resume(reason))


def promote(
    force: Annotated[bool, Option("--force", help="Without the evidence. Needs --reason.")] = False,
    reason: Reason = None,
    field: Specialist = "general",
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Promote the GREEN of a live rollout now."""
    workspace = _used(config, overrides, "promote")
    _control(workspace, field, lambda controls: controls.promote(reason, force=force), deploys=True)


def rollback(
    reason: Reason = None, field: Specialist = "general", config: Config = None, overrides: Overrides = None
) -> None:
    """Stop the live rollout, or with none, undo the last promotion."""
    workspace = _used(config, overrides, "roll back")
    _control(workspace, field, lambda controls: controls.roll_back(reason), deploys=True)


def audit(as_json: AsJson = False, config: Config = None, overrides: Overrides = None) -> None:
    """List who did what, when and why."""
    from ..status import show_events

    show_events(_used(config, overrides, "list").store.trail(), as_json=as_json)


def _selection(
    user: str | None, session: str | None, id: str | None, before: str | None
) -> "list[ColumnElement[bool]]":
    from ...core.traffic import calls_of
    from ...data.readers.set_aside import BadRecordError
    from ...data.readers.timestamps import read_timestamp

    try:
        time = read_timestamp(before)
    except BadRecordError:
        time = None
    if before is not None and time is None:
        raise InputError(
            f"--before {before}: not plainly one time. Write it as 2025-03-31 or 2025-03-31T14:30Z."
        )
    return calls_of(user=user, session=session, id=id, before=time and time.timestamp())


def traffic(
    user: User = None,
    session: Session = None,
    id: CallId = None,
    before: Before = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Print the gateway's stored calls, with feedback and verdicts, as a JSON Lines log."""
    from pydantic_core import to_json

    from ...core.traffic import Traffic

    store = _used(config, overrides, "print").store
    for call in Traffic(store).read(*_selection(user, session, id, before)):
        row = call.interaction.model_dump(exclude_none=True) | {
            "gateway": call.served.model_dump(exclude={"interaction"}, exclude_none=True),
            "feedback": call.feedback and call.feedback.model_dump(exclude_none=True),
            "verdict": call.verdict and call.with_truth(call.verdict),
        }
        print(to_json(row).decode())


def forget(
    user: User = None,
    session: Session = None,
    id: CallId = None,
    before: Before = None,
    expired: Annotated[bool, Option("--expired", help="Calls past traffic.retention_days.")] = False,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Delete stored calls, and their copies in the cycles' files and MLflow. Filters combine."""
    from sqlalchemy import and_

    from ...serving.controls import operator
    from .. import forgetting
    from ..display import stdout
    from ..routing.fitting import refit_without_deleted

    workspace, selection = _used(config, overrides, "forget"), _selection(user, session, id, before)
    if expired == bool(selection):
        raise InputError("say which calls to delete: --user, --session, --id or --before, or else --expired.")
    if expired:
        gone = forgetting.forget_expired(workspace, operator())
    else:
        forgetting.wait_for_calls_in_flight(workspace.store)
        gone = forgetting.forget(workspace, and_(*selection), "were deleted on request", operator())
    if user and len(selection) == 1:
        forgetting.forget_memories(workspace, user)
    stdout.print(f"Deleted {gone.calls:,} calls.")
    if gone.cycles:
        stdout.print(
            f"Their copies left cycles {', '.join(map(str, gone.cycles))}. "
            "An adapter that was trained on them keeps what it learnt."
        )
    if refitted := refit_without_deleted(workspace):
        forgetting.erase_deleted(workspace.store)
        stdout.print(refitted)
