"""How signals are turned into a probability of being right."""

from .section import Section


class CalibratorSettings(Section):
    pass
