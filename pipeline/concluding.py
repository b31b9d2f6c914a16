"""Recording how a cycle ended, and why."""

from ..core.records import ModelVersion
from ..core.rollouts import Rollouts
from ..core.store import Outcome, Store
from .phases.gate import gate_decision
from .phases.phase import Cycle
from .phases.rollout import rollout_states


def was_rolled_back(store: Store, version: ModelVersion) -> bool:
    undone = [change.version for change in store.deployments() if change.action == "rollback"]
    return version in (*undone, *Rollouts(store).rolled_back())


def conclude(cycle: Cycle, outcome: Outcome | None) -> None:
    store = cycle.workspace.store
    if outcome in (None, cycle.outcome) or Rollouts(store).of_cycle(cycle.number):
        return  # A live rollout's outcome is the gateway's to write.
    if outcome == "promoted":
        store.promote(cycle.number, cycle.blue, cycle.green, reason_for_ending(cycle))
    else:
        store.conclude(cycle.number, outcome, reason_for_ending(cycle))


def reason_for_ending(cycle: Cycle) -> str:
    """Why it ended, from the last phase that it reached."""
    done = cycle.workspace.store.phases(cycle.number)
    if not {"train", "gate"} & done.keys():
        return "No pairs were found."
    if was_rolled_back(cycle.workspace.store, cycle.green):
        return (
            f"GREEN is {cycle.green.name} again, which was rolled back. New pairs or settings give another."
        )
    return rollout_states(cycle)[-1].reason if "rollout" in done else " ".join(gate_decision(cycle).reasons)
