"""When the next run is due. APScheduler's triggers do the calendar, told of cron's own meanings."""

import re
from datetime import UTC, datetime, tzinfo

from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.interval import IntervalTrigger

from ...core.errors import InputError
from ...core.settings.schedule import ScheduleSettings

_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def next_run(settings: ScheduleSettings, last: datetime | None, now: datetime) -> datetime:
    """The first time after `last`, in UTC. One that is past was missed, and is made up for once."""
    if not settings.cron:
        interval = IntervalTrigger(seconds=int(settings.interval.total_seconds()), timezone=UTC)
        return (interval.get_next_fire_time(last, now) if last else None) or now
    try:
        return _next_by_cron(settings.cron, settings.zone, min(last or now, now)).astimezone(UTC)
    except ValueError as error:
        raise InputError(
            f'schedule.cron: cannot use "{settings.cron}" ({error}). Give minute, hour, day, month and '
            'weekday, such as "0 3 * * 1-5".'
        ) from error


def _next_by_cron(expression: str, zone: tzinfo | None, since: datetime) -> datetime:
    parts = _NICKNAMES.get(expression.strip(), expression).lower().split()
    if len(parts) != 5:
        raise ValueError(f"{len(parts)} fields and not 5")
    minute, hour, day, month, weekday = parts

    def on(days: str, weekdays: str) -> CronTrigger:
        return CronTrigger(
            minute=minute, hour=hour, day=days, month=month, day_of_week=weekdays, timezone=zone
        )

    # Where a day and a weekday are both given, cron runs on either. APScheduler would want both at once.
    either = not (day.startswith("*") or weekday.startswith("*"))
    weekdays = _weekdays(weekday)
    trigger = OrTrigger([on(day, "*"), on("*", weekdays)]) if either else on(day, weekdays)
    due: datetime | None = since
    while due := trigger.get_next_fire_time(due, datetime.max.replace(tzinfo=UTC)):
        # When summer time ends an hour comes twice, and cron runs a fixed time in it once.
        if hour.startswith("*") or due.replace(fold=0).timestamp() >= due.timestamp():
            return due
    raise ValueError("no such day ever comes")


def _weekdays(field: str) -> str:
    """By name, since APScheduler counts from Monday, and cron from Sunday, which is both 0 and 7."""
    for number, name in enumerate(_DAYS):
        field = field.replace(name, str(number))
    chosen: set[str] = set()
    for item in field.split(","):
        if not (parts := re.fullmatch(r"([0-7])(?:-([0-7]))?(?:/([1-7]))?", item.replace("*", "0-6"))):
            raise ValueError("weekdays are 0 to 7, or sun to sat")
        first = int(parts[1])
        last = int(parts[2] or (7 if parts[3] else first))
        if first > last > 0:
            raise ValueError("a range of weekdays runs backwards")
        chosen |= {
            _DAYS[day % 7] for day in range(first, (last if last >= first else 7) + 1, int(parts[3] or 1))
        }
    return ",".join(sorted(chosen))
