"""When cycles run, and what they may spend."""

from .section import Section


class ScheduleSettings(Section):
    pass
