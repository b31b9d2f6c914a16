"""The cycle: logs -> check -> pairs -> train GREEN -> gate against frozen BLUE -> canary -> promote."""

from collections.abc import Callable
from typing import Literal

from ..core.errors import InputError
from ..core.files import read_record
from ..core.progress import notice
from ..core.rollouts import Rollouts
from ..core.store import Outcome
from ..core.traffic import Traffic
from ..data.pairs.report import AuditReport
from ..data.readers.paths import find_files
from .gathering import gather, has_new_traffic
from .handover import hand_over, is_live, must_wait
from .phases.baseline import BASELINE, frozen_results
from .phases.check import CHECK
from .phases.collect import COLLECT
from .phases.gate import GATE, gate_decision
from .phases.pairs import PAIRS
from .phases.phase import Cycle, Phase
from .phases.rollout import ROLLOUT, rollout_states
from .phases.train import TRAIN
from .runner import PHASES, is_current, run_phase, with_needs
from .tracking.tracker import Tracker
from .workspace import Workspace

Start = Literal["same", "next", "new"]
"""After a promotion, `same` shows that cycle again and `next` moves on. `new` always begins another."""


def run_cycle(
    workspace: Workspace, *, until: str = "rollout", start: Start = "next"
) -> tuple[Cycle, Outcome | None]:
    """Run a phase and all that it needs. The outcome is None while the cycle has further to go."""
    wanted = with_needs(PHASES[until])
    _require_inputs(workspace, wanted)
    with workspace.exclusive():
        if (cycles := workspace.store.cycles()) and cycles[-1].outcome == "rolling_out":
            return Cycle(workspace, cycles[-1].number, cycles[-1].blue), "rolling_out"
        cycle, tracker = _choose_cycle(workspace, start), Tracker(workspace)
        if not _is_under_way(cycle):
            gather(cycle)
        if BASELINE in wanted:
            frozen_results(cycle)  # A mismatch should stop the run before any work is redone.

        def run(phase: Phase) -> bool:
            if phase in wanted:
                run_phase(cycle, phase)
                tracker.sync()
            return phase in wanted

        try:
            outcome = _decide(cycle, run, ROLLOUT in wanted)
            _conclude(cycle, outcome)
        finally:
            tracker.sync(running=False)
    return cycle, outcome


def _decide(cycle: Cycle, run: Callable[[Phase], bool], rolls_out: bool) -> Outcome | None:
    run(COLLECT)
    run(CHECK)
    if run(PAIRS) and not read_record(cycle.files.audit, AuditReport).kept:
        return "nothing_to_learn"
    run(BASELINE)
    if run(TRAIN) and _was_rolled_back(cycle):
        notice(
            f"GREEN is {cycle.green.name} again, which was rolled back. New pairs or settings give another."
        )
        return "rolled_back"
    if run(GATE) and (decision := gate_decision(cycle).decision) != "promote":
        return "rejected" if decision == "reject" else "inconclusive"
    if not rolls_out or must_wait(cycle):
        return None
    if is_live(cycle):
        return hand_over(cycle)
    run(ROLLOUT)
    state = rollout_states(cycle)[-1]
    return "promoted" if state.phase == "promoted" else "inconclusive" if state.withdrawn else "rolled_back"


def _was_rolled_back(cycle: Cycle) -> bool:
    store = cycle.workspace.store
    undone = [change.version for change in store.deployments() if change.action == "rollback"]
    return cycle.green in (*undone, *Rollouts(store).rolled_back())


def _is_under_way(cycle: Cycle) -> bool:
    """From here its pairs must stay as they are, or an interrupted run could not be resumed."""
    return not {"baseline", "train"}.isdisjoint(cycle.workspace.store.phases(cycle.number))


def _conclude(cycle: Cycle, outcome: Outcome | None) -> None:
    store = cycle.workspace.store
    if outcome in (None, store.cycles()[-1].outcome) or Rollouts(store).of_cycle(cycle.number):
        return  # A live rollout's outcome is the gateway's to write.
    if outcome == "promoted":
        store.promote(cycle.number, cycle.blue, cycle.green, rollout_states(cycle)[-1].reason)
    else:
        store.conclude(cycle.number, outcome)


def _require_inputs(workspace: Workspace, wanted: list[Phase]) -> None:
    """Find what is wrong with the settings before anything is written."""
    settings = workspace.settings
    find_files([*settings.logs.paths, *settings.pairs.files])
    configured = settings.logs.paths or settings.pairs.files or workspace.suites.tasks("training")
    if COLLECT in wanted and not (configured or (workspace.exists and Traffic(workspace.store).gateways())):
        raise InputError(
            "nothing to learn from: the configuration has no logs, pair files or suites. "
            "Write one with `verdigris init`, or name one with --config."
        )
    if BASELINE in wanted:
        workspace.suites.require_evaluation()
    _ = workspace.precision, workspace.checkpoint


def _choose_cycle(workspace: Workspace, start: Start) -> Cycle:
    store, blue = workspace.store, workspace.blue()
    if start != "new" and (cycles := store.cycles()):
        last = cycles[-1]
        cycle = Cycle(workspace, last.number, last.blue)
        live = Rollouts(store).of_cycle(last.number)
        if live or any(deployment.cycle == last.number for deployment in store.deployments()):
            # A cycle that has served is history, and is never written to again.
            phases = with_needs(GATE if live else ROLLOUT)
            unchanged = last.outcome == "promoted" and all(is_current(cycle, phase) for phase in phases)
            goes_on = start == "same" and unchanged
        else:
            # New data after a decision is a new cycle. New training or gate settings are another try.
            moved_on = start == "next" and has_new_traffic(cycle)
            same_data = last.outcome is None or (
                not moved_on and is_current(cycle, COLLECT) and is_current(cycle, CHECK)
            )
            goes_on = last.blue == blue and same_data and (start == "same" or _baseline_holds(cycle))
        if goes_on:
            notice(f"Cycle {cycle.number} in {workspace.root}, against BLUE {cycle.blue.name}")
            return cycle
    cycle = Cycle(workspace, store.begin_cycle(workspace.checkpoint.name, blue).number, blue)
    notice(f"Starting cycle {cycle.number} in {workspace.root}, against BLUE {blue.name}")
    return cycle


def _baseline_holds(cycle: Cycle) -> bool:
    """Logs grow between runs, and a scheduled job must not be stuck on a suite that has moved."""
    try:
        frozen_results(cycle)
    except InputError as error:
        notice(f"Leaving cycle {cycle.number}. {error.__cause__}")
        return False
    return True
