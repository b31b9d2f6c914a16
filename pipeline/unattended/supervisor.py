"""Runs one cycle's phases: with tracking always, and unattended also with triggers, budgets and the pause."""

from collections.abc import Generator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Literal

from ...core.files import write_text
from ...core.hashing import digest
from ...core.progress import notice
from ...core.tables.cycles import events
from ..launch import needs_launch
from ..phases.pairs import PAIRS
from ..phases.phase import Cycle, Phase
from ..phases.train import TRAIN
from ..runner import is_current, run_phase, with_needs
from ..tracking.tracker import Tracker
from ..workspace import Workspace
from .budget import Idle
from .failures import marked_running
from .meter import Meter
from .topping_up import top_up
from .triggers import (
    drift_reason,
    is_under_way,
    keeps_its_pairs,
    new_pairs,
    record_trigger,
    settings_digest,
    trigger_of,
)

Mode = Literal["by_hand", "when_due", "forced"]
"""By hand there are no triggers, budgets or pause. `forced` keeps to the budgets alone."""


class Supervisor:
    def __init__(self, workspace: Workspace, mode: Mode) -> None:
        self._workspace, self._mode, self._tracker = workspace, mode, Tracker(workspace)
        self._meter = None if mode == "by_hand" else Meter(workspace, heeds_pause=mode == "when_due")
        self._waiting = mode == "when_due"

    @contextmanager
    def on_duty(self) -> Generator[None]:
        """Call it under the lock."""
        with ExitStack() as stack:
            if self._meter:
                stack.enter_context(marked_running(self._workspace))
                stack.enter_context(self._meter.running())
            try:
                yield
            finally:
                self._sync_at_last()

    def admit(self) -> None:
        """Before a cycle is begun or its traffic read. One that has been paid for may go on.

        One that waits for pairs collects more here, before anything finds that nothing has changed.
        """
        if self._meter:
            last = self._workspace.store.last_cycle()
            paid = last and not last.outcome and trigger_of(Cycle(self._workspace, last.number, last.blue))
            self._meter.require(*(() if paid else ("cycles", "calls", "tokens")))
            if self._mode == "when_due":
                top_up(self._workspace)
                self._meter.drop_replies()

    def run(self, cycle: Cycle, phase: Phase) -> None:
        if self._meter and phase in with_needs(PAIRS) and keeps_its_pairs(cycle):
            notice(f"{phase.name:<9}{phase.verify(cycle)} (as when training began)")
            return
        meter = self._meter if self._meter and not is_current(cycle, phase) else None
        if meter:
            meter.require()
        # Interrupting the launcher of several processes would leave them running.
        stoppable = meter and phase is TRAIN and not needs_launch(self._workspace.settings)
        checkpoint = cycle.files.draft_adapter.with_suffix(".resume")
        try:
            with meter.stopping_after(checkpoint) if meter and stoppable else nullcontext():
                run_phase(cycle, phase)
        except Exception as error:
            error.add_note(f"in the phase {phase.name}")
            raise
        if meter:
            meter.drop_replies()
        if not self._waiting:
            self._tracker.sync()

    def require_due(self, cycle: Cycle) -> None:
        """Between the pairs and all that is dear."""
        if self._meter:
            known = trigger_of(cycle)
            reason = known.reason if known else self._reason_to_train(cycle)
            if not known:
                self._meter.require("cycles")
                self._meter.budget.charge(cycles=1)
                if not is_current(cycle, TRAIN):
                    notice(f"Training, because {reason}.")
            if not known or known.settings != settings_digest(cycle):
                record_trigger(cycle, reason)
        self._waiting = False

    def _reason_to_train(self, cycle: Cycle) -> str:
        if self._mode == "forced":
            return "it was asked for"
        if is_under_way(cycle):
            return "it was begun by hand"
        found, least = new_pairs(cycle), self._workspace.settings.schedule.min_new_pairs
        if found >= least:
            return f"there are {found:,} new pairs"
        if reason := drift_reason(cycle):
            return reason
        raise Idle(
            f"cycle {cycle.number} has {found:,} of the {least:,} new pairs that it needs "
            "(schedule.min_new_pairs), and stays open. `verdigris cycle --force` trains anyway."
        )

    def _sync_at_last(self) -> None:
        """A run that only waits leaves MLflow alone if it is up to date: each look would add runs there."""
        workspace, store = self._workspace, self._workspace.store
        news = store.latest(events.c.action.not_in(["nothing_to_learn", "status"]))
        verified = store.verified()
        progress = [(cycle, verified.get(cycle.number)) for cycle in store.cycles()]
        state = digest(workspace.settings.tracking, progress, news)
        mark = workspace.root / (
            "tracked" if store.field == "general" else f"tracked-{digest(store.field)[:12]}"
        )
        if self._waiting and mark.exists() and mark.read_text(encoding="utf-8") == state:
            return
        up_to_date = self._tracker.sync(running=False)
        with suppress(OSError):
            write_text(mark, state if up_to_date else "")
