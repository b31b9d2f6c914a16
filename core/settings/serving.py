"""Where the gateway listens, and whom it asks."""

from .section import Section


class ServeSettings(Section):
    pass
