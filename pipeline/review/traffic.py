"""GREEN's share of the traffic, and the evidence for it, over a rollout."""

from collections.abc import Iterator
from itertools import groupby
from typing import TypeVar

from ...core.decisions import RolloutState
from .blocks import Block, Chart, Figure, Series, Table, count

T = TypeVar("T")

_MOST_POINTS = 400
_MOST_CHANGES = 20


def thinned(states: list[T]) -> list[T]:
    """Evenly spaced, and ending in the last. Strides double, so a growing curve keeps its points."""
    stride = 1 << (len(states) // _MOST_POINTS).bit_length()
    return states[:-1:stride] + states[-1:]


def traffic(states: list[RolloutState], alpha: float) -> Iterator[Block]:
    points = thinned(states)
    requests = tuple(state.requests for state in points)
    share = Series("", "green", requests, tuple(state.share for state in points), style="steps")
    yield Chart("share", "GREEN's share of traffic", "requests", "share", (share,), scale="share")
    # An e-value is unbounded either way, and only its distance from the line matters.
    proof = Series(
        "evidence", "green", requests, tuple(min(max(state.proof, 1e-6), 1e12) for state in points)
    )
    needed = Series(f"needed: {1 / alpha:g}", "neutral", (0, requests[-1]), (1 / alpha,) * 2, style="guide")
    yield Chart(
        "evidence", "Evidence that GREEN is better", "requests", "e-value", (proof, needed), scale="log"
    )
    changes = [next(same) for _, same in groupby(states, key=lambda state: state.phase)]
    rows = tuple(
        (
            state.phase_in_words,
            Figure(f"{(state.phase_started_at - states[0].phase_started_at) / 60:,.1f}"),
            count(state.requests),
            count(state.green_requests),
            Figure(f"{state.share:.0%}"),
            Figure(f"{state.gain:+.3f}"),
            Figure(f"{state.proof:.3g}"),
        )
        for state in changes[-_MOST_CHANGES:]
    )
    headings = ("Phase", "Minutes in", "Requests", "To GREEN", "Share", "Gain", "Evidence")
    yield Table("At the start of each phase", headings, rows)
