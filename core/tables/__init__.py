"""The store's tables. A change here needs a migration in `migrations/versions`."""

from . import agent, calibration, cycles, live, routing, schedule
from .schema import metadata

__all__ = ["REVISION", "agent", "calibration", "cycles", "live", "metadata", "routing", "schedule"]

REVISION = "3"
