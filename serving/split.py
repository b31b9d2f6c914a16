"""Which side of a rollout a request counts for."""

import hmac
from random import Random

from ..core.live import Draw, LiveRollout


def draw_side(rollout: LiveRollout, cluster: str | None, random: Random) -> Draw:
    """A user or session keeps one place from 0 to 1, so a growing share never sends it back to BLUE."""
    share = rollout.state.share
    place = random.random() if cluster is None else _place(rollout.salt, cluster)
    side = "green" if place < share else "blue"
    return Draw(rollout=rollout.number, side=side, green_probability=share, cluster=cluster)


def draw_in_shadow(rollout: LiveRollout, random: Random) -> Draw:
    """Both sides answer. Counting only one, by a fair coin, keeps the outcomes independent."""
    side = "green" if random.random() < 0.5 else "blue"
    return Draw(rollout=rollout.number, side=side, green_probability=0.5, shadow=True)


def _place(salt: str, cluster: str) -> float:
    return int.from_bytes(hmac.digest(salt.encode(), cluster.encode(), "sha256")[:6]) / 2**48
