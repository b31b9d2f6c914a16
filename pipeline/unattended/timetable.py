"""When the next run is due. APScheduler's triggers do the calendar, told of cron's own meanings."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from functools import partial

from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger

from ...core.errors import InputError
from ...core.settings.schedule import ScheduleSettings

_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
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
    """The first time after `last`, in UTC. One that is past was missed, and is made up for once.

    A `last` that lies ahead, because the clock was set back, counts as now.
    """
    if not settings.cron:
        return min(last, now) + settings.interval if last else now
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
    # As plain lists: APScheduler refuses */60, drops the step of jan-jun/2, and counts weekdays from Monday.
    on = partial(
        CronTrigger,
        minute=_listed(_values(minute, 0, 59)),
        hour=_listed(_values(hour, 0, 23)),
        month=_listed(_values(month, 1, 12, _MONTHS)),
        timezone=zone,
    )
    days = _listed(_values(day, 1, 31))
    to_sunday = re.sub(r"(?<!sun)(?<!0)-(?:sun|0)\b", "-7", weekday)  # Sunday is both 0 and 7.
    weekdays = _listed(_DAYS[number % 7] for number in _values(to_sunday, 0, 7, _DAYS))
    # Where a day and a weekday are both given, cron runs on either. APScheduler would want both at once.
    either = not (day.startswith("*") or weekday.startswith("*"))
    trigger = (
        OrTrigger([on(day=days), on(day_of_week=weekdays)]) if either else on(day=days, day_of_week=weekdays)
    )
    due: datetime | None = since
    while due := trigger.get_next_fire_time(due, datetime.max.replace(tzinfo=UTC)):
        # When summer time ends an hour comes twice, and cron runs a fixed time in it once.
        if "*" in (minute[0], hour[0]) or due.replace(fold=0).timestamp() >= due.timestamp():
            return due
    raise ValueError("no such day ever comes")


def _values(field: str, lowest: int, highest: int, names: Sequence[str] = ()) -> Iterator[int]:
    for number, name in enumerate(names, lowest):
        field = field.replace(name, str(number))
    for item in field.split(","):
        whole = item.replace("*", f"{lowest}-{highest}")
        if not (parts := re.fullmatch(r"(\d+)(?:-(\d+))?(?:/(0*[1-9]\d*))?", whole)):
            raise ValueError(f'"{item}" is no number, range or step')
        first = int(parts[1])
        last = int(parts[2] or (highest if parts[3] else first))
        if not lowest <= first <= last <= highest:
            raise ValueError(f'"{item}" must run upwards within {lowest} to {highest}')
        yield from range(first, last + 1, int(parts[3] or 1))


def _listed(values: Iterable[object]) -> str:
    return ",".join(map(str, values))
