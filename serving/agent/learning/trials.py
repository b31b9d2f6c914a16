"""Whether one prompt beats another, when both answer the same tasks. It may be read after every task."""

import math
from typing import Literal

from ....core.records import Record
from ....core.settings.agent import LearningSettings

_STAKES = (0.2, 0.4, 0.6, 0.8, 0.95)


class Trial(Record):
    after: int
    """The number of the last outcome that it has passed. It takes only later ones."""
    problems: tuple[str, ...] = ()
    """Each counts once."""
    wins: int = 0
    """Tasks that only the contender got right."""
    losses: int = 0

    def on(self, problem: str, contender: bool, incumbent: bool) -> "Trial":
        return Trial(
            after=self.after,
            problems=(*self.problems, problem),
            wins=self.wins + (contender > incumbent),
            losses=self.losses + (contender < incumbent),
        )

    def result(self, settings: LearningSettings) -> Literal["won", "harmful", "unproven"] | None:
        """None while it goes on."""
        if _is_proven(self.wins, self.losses, settings.alpha):
            return "won"
        if _is_proven(self.losses, self.wins, settings.alpha):
            return "harmful"
        return "unproven" if len(self.problems) >= settings.trial_tasks else None

    @property
    def score(self) -> str:
        return f"{self.wins:,} wins and {self.losses:,} losses on {len(self.problems):,} new problems"


def _is_proven(wins: int, losses: int, alpha: float) -> bool:
    """Bet a fixed share of one's wealth on each task where the two differ, averaged over several shares.

    If a win is never likelier than a loss, Ville's inequality gives the wealth at most a chance of alpha of
    ever reaching 1 / alpha.
    """
    logs = (wins * math.log1p(stake) + losses * math.log1p(-stake) for stake in _STAKES)
    return sum(math.exp(min(each, 700)) for each in logs) / len(_STAKES) >= 1 / alpha
