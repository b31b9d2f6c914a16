"""Giving a GREEN that passed the gate to the gateway, whose live traffic then decides."""

from typing import Literal

from ..core.progress import notice
from ..core.rollouts import Rollouts
from ..core.store import Outcome
from ..core.traffic import Traffic
from ..promotion import rollout
from .calibration.coins import needs_labels
from .phases.phase import Cycle


def rolled_out_on(cycle: Cycle) -> Literal["live", "replay"] | None:
    """None unless its GREEN was given to the gateway, or was promoted by a replay."""
    store = cycle.workspace.store
    if Rollouts(store).of_cycle(cycle.number):
        return "live"
    return "replay" if any(change.cycle == cycle.number for change in store.deployments()) else None


def is_live(cycle: Cycle) -> bool:
    """Where users have been served, a replay must not promote: that would move all of them at once."""
    store, wanted = cycle.workspace.store, cycle.workspace.settings.rollout.traffic
    if traffic := rolled_out_on(cycle):
        return traffic == "live"
    # A replay asks for no labels, so it could only withdraw a GREEN that needed them at the gate.
    return wanted == "live" or (wanted == "auto" and (bool(Traffic(store).gateways()) or needs_labels(cycle)))


def must_wait(cycle: Cycle) -> bool:
    """A field has one rollout at a time."""
    store = cycle.workspace.store
    other = Rollouts(store).active().get(store.field)
    if other is None or other.cycle == cycle.number:
        return False
    notice(
        f"GREEN waits for {other.green.name} to end its cooldown, and a later run starts its rollout. "
        "To end it now, run `verdigris promote --force --reason TEXT`."
    )
    return True


def hand_over(cycle: Cycle) -> Outcome | None:
    store, settings = cycle.workspace.store, cycle.workspace.settings.rollout
    rollouts = Rollouts(store)
    if rollouts.of_cycle(cycle.number) is None:
        state = rollout.start(settings, store.clock(), shadow=settings.shadow)
        rollouts.begin(cycle.number, cycle.blue, cycle.green, state)
        if not Traffic(store).running():
            notice("No gateway is running, so GREEN gets no traffic yet. Start one with `verdigris serve`.")
    return cycle.outcome
