"""The cycle: logs -> check -> pairs -> train GREEN -> gate against frozen BLUE -> canary -> promote."""

from ..core.errors import InputError
from ..core.files import read_record
from ..core.progress import notice
from ..core.rollouts import Rollouts
from ..core.store import Outcome
from ..core.traffic import Traffic
from ..data.pairs.report import AuditReport
from ..data.readers.paths import find_files
from .calibration.gate import waits_for_labels
from .calibration.refit import refit_if_changed
from .choosing import Start, choose_cycle, rolling_out, settled_ending
from .evolution.prompt_cycle import Proposer, begin_prompt_cycle, is_prompt_cycle, roll_back_declined_prompts
from .forgetting import forget_expired
from .gathering import gather
from .handover import hand_over, is_live, must_wait
from .phases.baseline import BASELINE, frozen_results
from .phases.check import CHECK
from .phases.collect import COLLECT
from .phases.gate import GATE, gate_decision
from .phases.pairs import PAIRS
from .phases.phase import Cycle, Phase
from .phases.rollout import ROLLOUT, rollout_states
from .phases.train import TRAIN
from .routing.confidence import calibrate_green
from .runner import PHASES, with_needs
from .unattended.budget import Idle
from .unattended.failures import reporting
from .unattended.supervisor import Mode, Supervisor
from .unattended.triggers import is_under_way
from .workspace import Workspace

_FOR_A_PROMPT = (BASELINE, GATE, ROLLOUT)


def _turn(cycle: Cycle, supervisor: Supervisor, wanted: list[Phase]) -> Outcome | None:
    """The cycle itself. Phases that are not wanted, or are verified and unchanged, are passed over."""

    def run(phase: Phase) -> bool:
        if phase in wanted:
            supervisor.run(cycle, phase)
        return phase in wanted

    run(COLLECT)
    run(CHECK)
    if run(PAIRS) and not read_record(cycle.files.audit, AuditReport).kept:
        return "nothing_to_learn"
    if not is_prompt_cycle(cycle):
        supervisor.require_due(cycle)
    run(BASELINE)
    if run(TRAIN) and _was_rolled_back(cycle):
        notice(_reason(cycle))
        return "rolled_back"
    if run(GATE) and (decision := gate_decision(cycle).decision) != "promote":
        return "rejected" if decision == "reject" else "inconclusive"
    if ROLLOUT not in wanted or must_wait(cycle):
        return None
    calibrate_green(cycle.workspace, cycle.green)
    if is_live(cycle):
        return hand_over(cycle)
    run(ROLLOUT)
    state = rollout_states(cycle)[-1]
    return "promoted" if state.phase == "promoted" else "inconclusive" if state.withdrawn else "rolled_back"


def run_cycle(
    workspace: Workspace,
    *,
    until: str = "rollout",
    start: Start = "next",
    mode: Mode = "by_hand",
    propose: Proposer | None = None,
) -> tuple[Cycle, Outcome | None]:
    """Run a phase and all that it needs. The outcome is None while the cycle has further to go.

    Unless it is run by hand, it raises `Idle` when there is nothing to do or a budget is spent.
    With `propose`, a new cycle judges that prompt, and trains nothing.
    """
    wanted = [phase for phase in with_needs(PHASES[until]) if not propose or phase in _FOR_A_PROMPT]
    with reporting(workspace, unattended=mode != "by_hand"):
        if not workspace.exists:
            _require_inputs(workspace, wanted)  # Wrong settings leave no workspace behind.
        forget_expired(workspace)
        supervisor = Supervisor(workspace, mode)
        with workspace.exclusive(), supervisor.on_duty():
            if mode != "by_hand":
                roll_back_declined_prompts(workspace, "cycle")
            if not propose and (cycle := rolling_out(workspace)):
                if mode == "by_hand":
                    return cycle, "rolling_out"
                raise Idle(f"the GREEN of cycle {cycle.number} is rolling out.")
            last = [Cycle(workspace, each.number, each.blue) for each in workspace.store.cycles()[-1:]]
            if start == "new" or not any(map(waits_for_labels, last)):  # Deciding again costs nothing.
                supervisor.admit()
            _require_inputs(workspace, wanted)
            workspace.keep_reserve()
            refit_if_changed(workspace)
            cycle = (
                begin_prompt_cycle(workspace, propose)
                if propose
                else choose_cycle(workspace, start, mode, wanted)
            )
            if is_prompt_cycle(cycle):
                wanted = [phase for phase in wanted if phase in _FOR_A_PROMPT]
            if waiting := GATE in wanted and waits_for_labels(cycle):
                # New pairs would give another GREEN, and the labels are for this one.
                wanted = [phase for phase in wanted if phase not in with_needs(PAIRS)]
            if not (is_under_way(cycle) or is_prompt_cycle(cycle)):
                gather(cycle)
            if mode == "when_due" and waiting and settled_ending(cycle):
                raise Idle(f"the gate of cycle {cycle.number} waits for labels. See `verdigris label`.")
            if mode == "when_due" and (ending := settled_ending(cycle)):
                raise Idle(f"cycle {cycle.number} ended as {ending}, and nothing has changed since.")
            if BASELINE in wanted:
                frozen_results(cycle)  # A mismatch should stop the run before any work is redone.
            outcome = _turn(cycle, supervisor, wanted)
            _conclude(cycle, outcome)
    return cycle, outcome


def _was_rolled_back(cycle: Cycle) -> bool:
    store = cycle.workspace.store
    undone = [change.version for change in store.deployments() if change.action == "rollback"]
    return cycle.green in (*undone, *Rollouts(store).rolled_back())


def _conclude(cycle: Cycle, outcome: Outcome | None) -> None:
    store = cycle.workspace.store
    if outcome in (None, store.cycles()[-1].outcome) or Rollouts(store).of_cycle(cycle.number):
        return  # A live rollout's outcome is the gateway's to write.
    if outcome == "promoted":
        store.promote(cycle.number, cycle.blue, cycle.green, _reason(cycle))
    else:
        store.conclude(cycle.number, outcome, _reason(cycle))


def _reason(cycle: Cycle) -> str:
    """Why it ended, from the last phase that it reached."""
    done = cycle.workspace.store.phases(cycle.number)
    if not {"train", "gate"} & done.keys():
        return "No pairs were found."
    if _was_rolled_back(cycle):
        return (
            f"GREEN is {cycle.green.name} again, which was rolled back. New pairs or settings give another."
        )
    return rollout_states(cycle)[-1].reason if "rollout" in done else " ".join(gate_decision(cycle).reasons)


def _require_inputs(workspace: Workspace, wanted: list[Phase]) -> None:
    """Find what is wrong with the settings before any work is done."""
    settings = workspace.settings
    find_files([*settings.logs.paths, *settings.pairs.files])
    configured = settings.logs.paths or settings.pairs.files or workspace.suites.tasks("training")
    if COLLECT in wanted and not (configured or (workspace.exists and Traffic(workspace.store).gateways())):
        if settings.agent.goals and workspace.meter:
            raise Idle("there are only goals, and nothing to learn from.")
        raise InputError(
            "nothing to learn from: the configuration has no logs, pair files or suites. "
            "Write one with `verdigris init`, or name one with --config."
        )
    if BASELINE in wanted:
        workspace.suites.require_evaluation()
    _ = workspace.precision, workspace.checkpoint
