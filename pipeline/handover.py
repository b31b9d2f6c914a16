"""Giving a GREEN that passed the gate to the gateway, whose live traffic then decides."""

from ..core.progress import notice
from ..core.rollouts import Rollouts
from ..core.store import Outcome
from ..core.traffic import Traffic
from ..promotion import rollout
from .phases.phase import Cycle


def is_live(cycle: Cycle) -> bool:
    """Where users have been served, a replay must not promote: that would move all of them at once."""
    store, wanted = cycle.workspace.store, cycle.workspace.settings.rollout.traffic
    if Rollouts(store).of_cycle(cycle.number):
        return True
    if any(deployment.cycle == cycle.number for deployment in store.deployments()):
        return False
    return wanted == "live" or (wanted == "auto" and bool(Traffic(store).gateways()))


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
    return store.cycles()[-1].outcome
