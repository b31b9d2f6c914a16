"""The store's tables. A change here needs a migration in `migrations/versions`."""

from . import calibration, cycles, live, schedule
from .schema import metadata

__all__ = ["REVISION", "calibration", "cycles", "live", "metadata", "schedule"]

REVISION = "2"
