"""What an operator can do to a rollout. Each acts through the store, so every gateway follows."""

import getpass
import math
from collections.abc import Callable
from typing import Any

from ..core.decisions import RolloutState
from ..core.errors import InputError
from ..core.live import LiveRollout
from ..core.rollouts import Rollouts
from ..core.settings.promotion import RolloutSettings
from ..core.store import Store
from ..core.tables.cycles import events
from ..core.traffic import Traffic
from ..promotion import rollout

ADMIN = "admin"
"""The actor of every call over HTTP, where a colleague or a retry cannot be told from the same person."""
_SAME_INCIDENT_SECONDS = 60


def operator() -> str:
    try:
        return f"operator {getpass.getuser()}"
    except (KeyError, OSError):  # A container's user may have no name.
        return "operator"


class Controls:
    """For the store's field. Each returns a sentence that says what it did, or raises `InputError`."""

    def __init__(self, store: Store, settings: RolloutSettings, actor: str) -> None:
        self._store, self._settings, self._actor = store, settings, actor
        self._rollouts = Rollouts(store)

    def pause(self, reason: str | None = None) -> str:
        def pause(state: RolloutState) -> RolloutState:
            if state.hold:
                raise InputError(f"the rollout is held already ({state.hold}).")
            return rollout.pause(state, reason or "Paused by hand.")

        changed = self._change(self._active("pause"), pause)
        return f"Paused {changed.green.name} at {changed.state.share:.0%}. Its alarms stay on."

    def resume(self, reason: str | None = None) -> str:
        def resume(state: RolloutState) -> RolloutState:
            if not state.hold:
                raise InputError("the rollout is neither paused nor in shadow.")
            return rollout.resume(state, reason or "Resumed by hand.", self._settings, self._store.clock())

        changed = self._change(self._active("resume"), resume)
        return f"{changed.green.name} goes on at {changed.state.share:.0%}."

    def promote(self, reason: str | None = None, *, force: bool = False) -> str:
        """A GREEN that is promoted already has its cooldown cut short, which also takes force."""
        settings, now = self._settings, self._store.clock()
        if force and not (reason and reason.strip()):
            raise InputError("a forced promotion needs a reason, which is kept in the audit trail.")

        def promote(state: RolloutState) -> RolloutState:
            why = f"Forced: {reason}" if force else reason or "Promoted by hand, with the evidence."
            if state.phase == "promoted" and force:
                return rollout.retire(state, why, now)
            if state.phase == "promoted":
                raise InputError("GREEN is promoted already. To end its cooldown, force it, with a reason.")
            if not force and not rollout.is_proven(state, settings):
                raise InputError(
                    f"GREEN is not proven: evidence {state.proof:.3g} of {1 / settings.alpha:.3g} after "
                    f"{state.requests:,} requests. Wait, or force it, with a reason."
                )
            return rollout.promote(state, why, settings, now)

        changed = self._change(self._active("promote"), promote)
        return (
            f"{changed.green.name} is {changed.state.phase}, with {changed.state.share:.0%} of the traffic."
        )

    def roll_back(self, reason: str | None = None) -> str:
        """Stops the rollout if there is one, and else undoes the last promotion."""
        store, why = self._store, reason or "Rolled back by hand."
        standing = store.standing()
        live = self._rollouts.active().get(store.field)
        if standing and not live:
            self._require_no_recent_rollback(standing[-1].version.name)
        if live := live or (self._rollouts.of_cycle(standing[-1].cycle) if standing else None):
            changed = self._rollouts.change(
                live.number, lambda _, state: rollout.roll_back(state, why, store.clock()), self._actor
            )
            undone = changed.green
        else:
            undone = store.roll_back(why, self._actor).version
        serving = store.serving()
        return (
            f"Rolled back {undone.name}: BLUE is now {serving.version.name if serving else 'the base model'}."
        )

    def status(self) -> dict[str, Any]:
        """The gateways, and the rollouts of all fields."""
        gateways = Traffic(self._store).running()
        if gateways:
            self._store.note("status", "", self._actor)
        shown = {"phase", "hold", "share", "reason", "requests", "green_requests", "gain", "proof"}
        return {
            "gateways": [each.model_dump(include={"id", "address", "problem"}) for each in gateways],
            "rollouts": [
                {"field": field, "cycle": each.cycle, "blue": each.blue.name, "green": each.green.name}
                | each.state.model_dump(include=shown)
                for field, each in self._rollouts.active().items()
            ],
        }

    def _require_no_recent_rollback(self, blue: str) -> None:
        """An alarm or a colleague may have been first. A sound BLUE would then go too, and for good."""
        store, columns = self._store, events.c
        last = store.latest(columns.field == store.field, columns.action.in_(["rollback", "withdraw"]))
        if last is None or last.actor == self._actor != ADMIN:
            return
        if (wait := last.time + _SAME_INCIDENT_SECONDS - store.clock()) > 0:
            raise InputError(
                f"{last.actor} has just rolled back the GREEN of cycle {last.cycle}. To undo the "
                f"promotion of {blue} as well, repeat this in {math.ceil(wait)} seconds."
            )

    def _active(self, verb: str) -> LiveRollout:
        active = self._rollouts.active()
        if self._store.field not in active:
            others = f" Name the field of one: {', '.join(sorted(active))}." if active else ""
            raise InputError(f"nothing to {verb}: no live rollout for {self._store.field}.{others}")
        return active[self._store.field]

    def _change(self, live: LiveRollout, change: Callable[[RolloutState], RolloutState]) -> LiveRollout:
        def unless_over(_: object, state: RolloutState) -> RolloutState:
            if state.is_over:
                raise InputError(f"the rollout has just ended. {state.reason}")
            return change(state)

        return self._rollouts.change(live.number, unless_over, self._actor)
