"""What the agent layer does between retrainings. All of it is off by default."""

from .section import Section


class AgentSettings(Section):
    pass
