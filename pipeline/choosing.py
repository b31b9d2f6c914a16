"""Whether a run goes on with the last cycle, or begins the next."""

from typing import Literal

from ..core.errors import InputError
from ..core.progress import notice
from ..core.rollouts import Rollouts
from .calibration.gate import waits_for_labels
from .evolution.prompt_cycle import is_prompt_cycle
from .gathering import has_new_traffic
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
        elif is_prompt_cycle(cycle):
            is_open = last.outcome is None or waits_for_labels(cycle)
            goes_on = GATE in wanted and is_open and last.blue == blue and _baseline_holds(cycle)
        else:
            # New data after a decision is a new cycle. New training or gate settings are another try.
            is_open = last.outcome is None or (mode == "when_due" and last.outcome == "nothing_to_learn")
            goes_on = (
                last.blue == blue
                and (is_open or not _is_over(cycle, start, mode))
                and (start == "same" or _baseline_holds(cycle))
            )
        if goes_on:
            notice(f"Cycle {cycle.number} in {workspace.root}, against BLUE {cycle.blue.name}")
            return cycle
    cycle = Cycle(workspace, store.begin_cycle(workspace.checkpoint.name, blue).number, blue)
    notice(f"Starting cycle {cycle.number} in {workspace.root}, against BLUE {blue.name}")
    return cycle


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
    last = workspace.store.cycles()[-1:]
    return next((Cycle(workspace, c.number, c.blue) for c in last if c.outcome == "rolling_out"), None)


def settled_ending(cycle: Cycle) -> str | None:
    """The last cycle's outcome in words, if running it again could only repeat that."""
    store = cycle.workspace.store
    outcome = store.cycles()[-1].outcome
    if outcome and all(is_current(cycle, PHASES[name]) for name in store.phases(cycle.number)):
        return outcome.replace("_", " ")
    return None
