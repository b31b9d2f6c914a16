"""What cycles have spent today, and whether the schedule is paused. Both are in the store."""

from datetime import datetime

from sqlalchemy import insert, select, update

from ...core.database import writing
from ...core.errors import ExitStatus, VerdigrisError
from ...core.records import Record
from ...core.settings.schedule import BudgetSettings, ScheduleSettings
from ...core.store import Event, Store
from ...core.tables.cycles import events
from ...core.tables.schedule import spending

PAUSE, RESUME = "schedule_pause", "schedule_resume"


class Idle(VerdigrisError):
    """There is nothing to do now, or nothing more may be done today. This is no failure."""

    exit_status = ExitStatus.DONE


class Spent(Record):
    cycles: int = 0
    calls: int = 0
    tokens: int = 0
    hours: float = 0.0
    cost: float = 0.0


def used_up(spent: Spent, limits: BudgetSettings) -> list[str]:
    return [name for name, used in spent if (limit := getattr(limits, name)) is not None and used >= limit]


def pause_in_force(store: Store) -> Event | None:
    """The audit trail is the state, so the two cannot disagree."""
    last = store.latest(events.c.action.in_([PAUSE, RESUME]))
    return last if last and last.action == PAUSE else None


class Budget:
    def __init__(self, store: Store, settings: ScheduleSettings) -> None:
        self._store, self._zone, self.limits = store, settings.zone, settings.budget

    def today(self) -> Spent:
        rows = self._store.rows(select(spending).where(spending.c.day == self._day()))
        return Spent.model_validate(rows[0]) if rows else Spent()

    def charge(self, *, cycles: int = 0, calls: int = 0, tokens: int = 0, hours: float = 0.0) -> None:
        cost = hours * self.limits.price_per_hour + tokens * self.limits.price_per_million_tokens / 1e6
        more, day = Spent(cycles=cycles, calls=calls, tokens=tokens, hours=hours, cost=cost), self._day()
        sums = {name: spending.c[name] + amount for name, amount in more}
        with writing(self._store.engine) as connection:
            if not connection.execute(update(spending).where(spending.c.day == day).values(sums)).rowcount:
                connection.execute(insert(spending).values(day=day, **more.model_dump()))

    def require(self, *names: str) -> None:
        """Stop if one of these is used up."""
        spent = self.today()
        for name in used_up(spent, self.limits):
            if name in names:
                used, limit = (f"{getattr(each, name):,.10g}" for each in (rounded(spent), self.limits))
                raise Idle(
                    f"today's budget of {name} is spent ({used} of {limit}). Work goes on tomorrow, "
                    f"or with a higher schedule.budget.{name}."
                )

    def _day(self) -> str:
        return datetime.fromtimestamp(self._store.clock(), self._zone).date().isoformat()


def rounded(spent: Spent) -> Spent:
    return spent.model_copy(update={"hours": round(spent.hours, 4), "cost": round(spent.cost, 4)})
