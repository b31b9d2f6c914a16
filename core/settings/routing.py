"""How questions reach specialists."""

from .section import Section


class RoutingSettings(Section):
    pass
