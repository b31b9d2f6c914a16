"""The diagnosis of a GREEN that was not promoted, as a person reads it in a terminal."""

from ...core.errors import VerdigrisError
from ...core.progress import notice
from ..display import show_section
from ..phases.phase import Cycle
from ..tracking.tracker import Tracker
from .blocks import Section
from .diagnosis import diagnosis
from .fit import measure_fit
from .review import find_cycle


def show_diagnosis(cycle: Cycle) -> None:
    """Prints nothing for a cycle that has no GREEN to explain, so it may follow any outcome."""
    past, _ = find_cycle(cycle.workspace, cycle.number)
    try:
        if past.decision and past.decision.decision != "promote" and measure_fit(past):
            Tracker(cycle.workspace).sync(running=False)
    except (VerdigrisError, OSError, RuntimeError) as error:
        # The decision stands, and so must its exit status.
        notice(f"GREEN could not be asked its own pairs again: {error}")
    if section := diagnosis(past, past.results()):
        # A terminal is read from the bottom, so the advice goes there.
        advice, *grounds = section.blocks
        show_section(Section(section.title, (*grounds, advice)))
