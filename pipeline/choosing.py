"""Whether a run goes on with the last cycle, or begins the next."""

from typing import Literal

from ..core.errors import InputError
from ..core.progress import notice
from ..core.records import ModelVersion
from .calibration.gate import waits_for_labels
from .evolution.prompt_cycle import is_prompt_cycle
from .gathering import has_new_traffic
from .handover import rolled_out_on
from .phases.baseline import frozen_results
from .phases.check import CHECK
from .phases.collect import COLLECT
from .phases.gate import GATE
from .phases.pairs import PAIRS
from .phases.phase import Cycle, Phase
from .phases.rollout import ROLLOUT
from .runner import PHASES, is_current, with_needs
from .unattended.supervisor import Mode
from .unattended.triggers import keeps_its_pairs
from .workspace import Workspace

Start = Literal["same", "next", "new"]
"""After a promotion, `same` shows that cycle again and `next` moves on. `new` always begins another."""


def choose_cycle(workspace: Workspace, start: Start, mode: Mode, wanted: list[Phase]) -> Cycle:
    blue, last = workspace.blue(), last_cycle(workspace)
    if start != "new" and last and _goes_on(last, blue, start, mode, wanted):
        notice(f"Cycle {last.number} in {workspace.root}, against BLUE {last.blue.name}")
        return last
    cycle = Cycle(workspace, workspace.store.begin_cycle(workspace.checkpoint.name, blue).number, blue)
    notice(f"Starting cycle {cycle.number} in {workspace.root}, against BLUE {blue.name}")
    return cycle


def last_cycle(workspace: Workspace) -> Cycle | None:
    last = workspace.store.last_cycle()
    return Cycle(workspace, last.number, last.blue) if last else None


def _goes_on(cycle: Cycle, blue: ModelVersion, start: Start, mode: Mode, wanted: list[Phase]) -> bool:
    outcome = cycle.outcome
    if traffic := rolled_out_on(cycle):
        # A cycle that has served is history, and is never written to again.
        phases = with_needs(GATE if traffic == "live" else ROLLOUT)
        return start == "same" and outcome == "promoted" and all(is_current(cycle, phase) for phase in phases)
    if cycle.blue != blue:
        return False
    if is_prompt_cycle(cycle):
        return GATE in wanted and (outcome is None or waits_for_labels(cycle)) and _baseline_holds(cycle)
    # New data after a decision is a new cycle. New training or gate settings are another try.
    is_open = outcome is None or (mode == "when_due" and outcome == "nothing_to_learn")
    return (is_open or not _is_over(cycle, start, mode)) and (start == "same" or _baseline_holds(cycle))


def _is_over(cycle: Cycle, start: Start, mode: Mode) -> bool:
    """Whether a cycle that was not promoted gives way to the next."""
    if waits_for_labels(cycle):
        return False
    new_answers = not (is_current(cycle, COLLECT) and is_current(cycle, CHECK))
    if new_answers or (start == "next" and has_new_traffic(cycle)):
        return True
    new_pair_files = mode != "by_hand" and not is_current(cycle, PAIRS) and keeps_its_pairs(cycle)
    if new_pair_files or mode == "by_hand":
        return new_pair_files
    # Small gains add up, and a suite has more tasks to add with.
    collects = any(suite.collect for suite in cycle.workspace.settings.suites)
    ending = settled_ending(cycle)
    return bool(ending) if mode == "forced" else collects and ending == "inconclusive"


def _baseline_holds(cycle: Cycle) -> bool:
    """Logs grow between runs, and a scheduled job must not be stuck on a suite that has moved."""
    try:
        frozen_results(cycle)
    except InputError as error:
        notice(f"Leaving cycle {cycle.number}. {error.__cause__}")
        return False
    return True


def rolling_out(workspace: Workspace) -> Cycle | None:
    """The cycle whose GREEN live traffic has yet to decide on."""
    last = last_cycle(workspace)
    return last if last and last.outcome == "rolling_out" else None


def settled_ending(cycle: Cycle) -> str | None:
    """The last cycle's outcome in words, if running it again could only repeat that."""
    store, outcome = cycle.workspace.store, cycle.outcome
    if outcome and all(is_current(cycle, PHASES[name]) for name in store.phases(cycle.number)):
        return outcome.replace("_", " ")
    return None
