"""What comes before a cycle's phases: sound inputs, leave to run, and the phases that are left to do."""

from ..core.errors import InputError
from ..core.traffic import Traffic
from ..data.readers.paths import find_files
from .calibration.gate import waits_for_labels
from .calibration.refit import refit_if_changed
from .choosing import Start, choose_cycle, last_cycle, settled_ending
from .evolution.prompt_cycle import Proposer, begin_prompt_cycle, is_prompt_cycle
from .gathering import gather
from .phases.baseline import BASELINE, frozen_results
from .phases.collect import COLLECT
from .phases.gate import GATE
from .phases.pairs import PAIRS
from .phases.phase import Cycle, Phase
from .phases.rollout import ROLLOUT
from .runner import with_needs
from .unattended.budget import Idle
from .unattended.supervisor import Mode, Supervisor
from .unattended.triggers import is_under_way
from .workspace import Workspace


def prepare_cycle(
    workspace: Workspace,
    supervisor: Supervisor,
    wanted: list[Phase],
    start: Start,
    mode: Mode,
    propose: Proposer | None,
) -> tuple[Cycle, list[Phase]]:
    """The cycle to work on, and those of the wanted phases that apply to it."""
    last = last_cycle(workspace)
    if start == "new" or not (last and waits_for_labels(last)):  # Deciding again costs nothing.
        supervisor.admit()
    require_inputs(workspace, wanted)
    workspace.keep_reserve()
    refit_if_changed(workspace)
    if propose:
        cycle = begin_prompt_cycle(workspace, propose)
    else:
        cycle = choose_cycle(workspace, start, mode, wanted)
    if is_prompt_cycle(cycle):
        wanted = without_training(wanted)
    elif not is_under_way(cycle):
        gather(cycle)
    if waiting := GATE in wanted and waits_for_labels(cycle):
        # New pairs would give another GREEN, and the labels are for this one.
        wanted = [phase for phase in wanted if phase not in with_needs(PAIRS)]
    if mode == "when_due" and (ending := settled_ending(cycle)):
        raise Idle(
            f"the gate of cycle {cycle.number} waits for labels. See `verdigris label`."
            if waiting
            else f"cycle {cycle.number} ended as {ending}, and nothing has changed since. "
            "`verdigris cycle --force` starts the next."
        )
    if BASELINE in wanted:
        frozen_results(cycle)  # A mismatch should stop the run before any work is redone.
    return cycle, wanted


def without_training(wanted: list[Phase]) -> list[Phase]:
    """The phases that judge a prompt."""
    return [phase for phase in wanted if phase in (BASELINE, GATE, ROLLOUT)]


def require_inputs(workspace: Workspace, wanted: list[Phase]) -> None:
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
