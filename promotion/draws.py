"""From requests to independent draws of the coin, which are what the sequential tests may bet on.

A sticky user's requests share one draw, so a thousand of them prove no more than one does. Each cluster
counts once toward a promotion. The alarms hear from it again in each window of requests: otherwise a
fault that began after every user had been seen would go unnoticed.
"""

import base64
import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.decisions import Evidence, Observation
from .arrays import Floats

WINDOW = 250
_SLOT_BYTES = 2
"""Clusters are remembered by a hash this long. One that collides is left out, which biases nothing."""


class Draws(NamedTuple):
    green: Floats
    probability: Floats
    utility: Floats
    """As predicted, where no check decided."""
    contradiction: Floats
    error: Floats
    log_latency: Floats
    """NaN where it was not measured."""
    fresh: Floats
    """1 for a draw that no earlier bet has seen."""
    if_wrong: Floats
    if_right: Floats
    """The two values that the true utility may have. They are equal where a check decided."""
    label_probability: Floats
    asked: Floats
    label: Floats
    """NaN where there is none."""

    @property
    def surprise(self) -> Floats:
        return self.green - self.probability

    @property
    def span(self) -> Floats:
        return self.if_right - self.if_wrong

    def labels(self, *, for_green: bool) -> Floats:
        """With each that is missing taken to speak for GREEN, or for BLUE."""
        return np.where(np.isnan(self.label), self.green if for_green else 1 - self.green, self.label)


def independent_draws(
    evidence: Evidence, observations: Sequence[Observation], requests_before: int
) -> tuple[Draws, Evidence]:
    """The draws, and the evidence with their clusters remembered."""
    seen = bytearray(base64.b64decode(evidence.seen_clusters) or 256**_SLOT_BYTES // 8)
    recent = set(evidence.recent_clusters)
    rows: list[tuple[float, ...]] = []
    for number, observation in enumerate(observations, start=requests_before):
        if number % WINDOW == 0:
            recent.clear()
        fresh = True
        if observation.cluster is not None:
            slot = _slot(observation.cluster)
            if slot in recent:
                continue
            recent.add(slot)
            byte, bit = divmod(slot, 8)
            fresh = not seen[byte] >> bit & 1
            seen[byte] |= 1 << bit
        rows.append(_row(observation, fresh))
    if recent or evidence.recent_clusters:
        memory = {"seen_clusters": base64.b64encode(seen).decode(), "recent_clusters": tuple(sorted(recent))}
        evidence = evidence.model_copy(update=memory)
    return Draws(*np.array(rows, dtype=float).reshape(-1, len(Draws._fields)).T), evidence


def _row(observation: Observation, fresh: bool) -> tuple[float, ...]:
    latency = None if observation.error else observation.latency  # Failing fast is not speed.
    utility = 0.0 if observation.error else observation.utility
    truth = (utility, utility, 1.0, False, math.nan)
    if (prediction := observation.prediction) and not observation.error:
        label = math.nan if prediction.label is None else prediction.label
        truth = (0.0, utility, prediction.label_probability, prediction.asked, label)
        utility *= prediction.chance
    return (
        observation.side == "green",
        observation.green_probability,
        utility,
        observation.contradiction,
        observation.error,
        math.nan if latency is None else math.log(latency + 1e-3),
        fresh,
        *truth,
    )


def _slot(cluster: str) -> int:
    # Personalised, so that it is unrelated to whatever hash gave the cluster its side.
    name = cluster.encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(name, digest_size=_SLOT_BYTES, person=b"verdigris draws").digest())
