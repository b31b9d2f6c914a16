"""The diagnosis of a GREEN that was not promoted, as a person reads it in a terminal."""

from ...core.progress import printable
from ..display import stdout
from ..phases.gate import gate_decision
from ..phases.phase import Cycle


def show_diagnosis(cycle: Cycle) -> None:
    """Prints nothing for a cycle that has no GREEN to explain, so it may follow any outcome."""
    if "gate" not in cycle.workspace.store.phases(cycle.number):
        return
    for criterion in gate_decision(cycle).criteria:
        if criterion.status != "met":
            stdout.print(printable(f"{criterion.name}: {criterion.status}"))
