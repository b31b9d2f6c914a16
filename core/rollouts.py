"""Live rollouts in the store. A change of phase, of BLUE and of the audit trail is one transaction."""

import secrets
from collections.abc import Callable

from sqlalchemy import ColumnElement, Connection, func, insert, select, update

from .database import writing
from .decisions import RolloutState
from .errors import VerdigrisError
from .live import LiveRollout, Route
from .records import ModelVersion
from .store import Store
from .tables.cycles import deployments
from .tables.live import rollout_history, rollouts

Change = Callable[[Connection, RolloutState], RolloutState]
_REQUESTS_PER_POINT = 16


class Rollouts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._blues: tuple[int | None, dict[str, ModelVersion | None]] = None, {"general": None}

    def active(self) -> dict[str, LiveRollout]:
        """By field. One is active until it is retired or rolled back."""
        return {each.field: each for each in self._find(rollouts.c.active.is_not(None))}

    def of_cycle(self, cycle: int) -> LiveRollout | None:
        return next(iter(self._find(rollouts.c.cycle == cycle)), None)

    def rolled_back(self) -> list[ModelVersion]:
        ended = self._find(rollouts.c.active.is_(None))
        return [each.green for each in ended if each.state.phase == "rolled_back"]

    def history(self, rollout: int) -> list[RolloutState]:
        """A state for every few requests and every change of phase, and last the present one."""
        points = rollout_history.c
        rows = self._store.rows(select(points.state).where(points.rollout == rollout).order_by(points.number))
        (present,) = self._find(rollouts.c.number == rollout)
        states = [RolloutState.model_validate(row["state"]) for row in rows]
        return states if states[-1] == _point(present.state) else [*states, _point(present.state)]

    def routes(self) -> dict[str, Route]:
        """`general` is always there, and answers every field that has no route of its own."""
        active, blues = self.active(), self._serving()
        return {
            field: Route(blue=blues.get(field, blues["general"]), rollout=active.get(field))
            for field in {*blues, *active}
        }

    def _serving(self) -> dict[str, ModelVersion | None]:
        """Gateways ask five times a second. Deployments are only added to, so the last names them all."""
        store = self._store
        last = store.rows(select(func.max(deployments.c.number).label("last")))[0]["last"]
        if last != self._blues[0]:
            serving = {field: store.of_field(field).serving() for field in ("general", *store.specialists())}
            self._blues = last, {field: each and each.version for field, each in serving.items()}
        return self._blues[1]

    def begin(self, cycle: int, blue: ModelVersion, green: ModelVersion, state: RolloutState) -> None:
        store = self._store
        with writing(store.engine) as connection:
            if other := self.active().get(store.field):
                raise VerdigrisError(f"{other.green.name} is still rolling out for {store.field}.")
            store.require_blue(blue)
            rollout = LiveRollout(
                number=0,
                field=store.field,
                cycle=cycle,
                blue=blue,
                green=green,
                salt=secrets.token_hex(16),
                state=state,
            )
            row = rollout.model_dump(exclude={"number"}) | {"active": True}
            number = connection.scalar(insert(rollouts).values(row).returning(rollouts.c.number))
            connection.execute(insert(rollout_history).values(rollout=number, state=state.model_dump()))
            store.set_outcome(connection, cycle, "rolling_out")
            store.audit(connection, "rollout", f"{green.name} starts against {blue.name}.", "cycle", cycle)

    def change(self, number: int, change: Change, actor: str) -> LiveRollout:
        """Apply `change` to the present state, while no one else can change it."""
        with writing(self._store.engine) as connection:
            (rollout,) = self._find(rollouts.c.number == number)
            before, after = rollout.state, change(connection, rollout.state)
            if after == before:
                return rollout
            changes = {"state": after.model_dump(), "active": None if after.is_over else True}
            connection.execute(update(rollouts).where(rollouts.c.number == number).values(changes))
            turned = (after.phase, after.hold) != (before.phase, before.hold)
            if turned:
                self._record_turn(connection, rollout, after, actor)
            if turned or _point_number(after) != _point_number(before):
                connection.execute(
                    insert(rollout_history).values(rollout=number, state=_point(after).model_dump())
                )
        return rollout.model_copy(update={"state": after})

    def _record_turn(
        self, connection: Connection, rollout: LiveRollout, after: RolloutState, actor: str
    ) -> None:
        store, before, cycle = self._store.of_field(rollout.field), rollout.state, rollout.cycle
        if after.phase == before.phase:
            store.audit(connection, "pause" if after.hold else "resume", after.reason, actor, cycle)
        elif after.phase == "promoted":
            store.require_blue(rollout.blue)
            store.deploy(connection, "promote", rollout.green, cycle, after.reason, actor)
        elif after.phase == "rolled_back" and any(each.cycle == cycle for each in store.standing()[-1:]):
            store.deploy(connection, "rollback", rollout.green, cycle, after.reason, actor)
        elif after.phase == "rolled_back":
            store.set_outcome(connection, cycle, "inconclusive" if after.withdrawn else "rolled_back")
            store.audit(connection, "withdraw" if after.withdrawn else "rollback", after.reason, actor, cycle)
        else:
            store.audit(
                connection, "retire" if after.phase == "retired" else "shift", after.reason, actor, cycle
            )

    def _find(self, condition: ColumnElement[bool]) -> list[LiveRollout]:
        return [
            LiveRollout.model_validate(row) for row in self._store.rows(select(rollouts).where(condition))
        ]


def _point_number(state: RolloutState) -> tuple[int, int]:
    """Points thin out as requests grow, so that a long cooldown stays a short history."""
    size = max(0, state.requests.bit_length() - 10)
    return size, (state.requests // _REQUESTS_PER_POINT) >> size


def _point(state: RolloutState) -> RolloutState:
    evidence = state.evidence.model_copy(update={"seen_clusters": "", "recent_clusters": ()})
    return state.model_copy(update={"evidence": evidence, "early": None})
