"""The cycle: logs -> check -> pairs -> train GREEN -> gate against frozen BLUE -> canary -> promote."""

from ..core.files import read_record
from ..core.progress import notice
from ..core.store import Outcome
from ..data.pairs.report import AuditReport
from .choosing import Start, rolling_out
from .concluding import conclude, reason_for_ending, was_rolled_back
from .evolution.prompt_cycle import Proposer, is_prompt_cycle, roll_back_declined_prompts
from .forgetting import forget_expired
from .handover import hand_over, is_live, must_wait
from .phases.baseline import BASELINE
from .phases.check import CHECK
from .phases.collect import COLLECT
from .phases.gate import GATE, gate_decision
from .phases.pairs import PAIRS
from .phases.phase import Cycle, Phase
from .phases.rollout import ROLLOUT, rollout_states
from .phases.train import TRAIN
from .preparing import prepare_cycle, require_inputs, without_training
from .routing.confidence import calibrate_green
from .runner import PHASES, with_needs
from .unattended.budget import Idle
from .unattended.failures import reporting
from .unattended.supervisor import Mode, Supervisor
from .workspace import Workspace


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
    if run(TRAIN) and was_rolled_back(cycle.workspace.store, cycle.green):
        notice(reason_for_ending(cycle))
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
    wanted = without_training(with_needs(PHASES[until])) if propose else with_needs(PHASES[until])
    with reporting(workspace, unattended=mode != "by_hand"):
        if not workspace.exists:
            require_inputs(workspace, wanted)  # Wrong settings leave no workspace behind.
        forget_expired(workspace)
        supervisor = Supervisor(workspace, mode)
        with workspace.exclusive(), supervisor.on_duty():
            if mode != "by_hand":
                roll_back_declined_prompts(workspace, "cycle")
            if not propose and (cycle := rolling_out(workspace)):
                if mode == "by_hand":
                    return cycle, "rolling_out"
                raise Idle(f"the GREEN of cycle {cycle.number} is rolling out.")
            cycle, wanted = prepare_cycle(workspace, supervisor, wanted, start, mode, propose)
            outcome = _turn(cycle, supervisor, wanted)
            conclude(cycle, outcome)
    return cycle, outcome
