"""A version's live utilities, as far as `find_drift` can use them."""

from collections.abc import Iterator
from typing import NamedTuple

from ...core.records import ModelVersion
from ...core.traffic import Traffic
from ..workspace import Workspace
from .drift import longest_stretch


class Series(NamedTuple):
    field: str
    delta: float
    utilities: list[float]
    """Oldest first. Of a long history, the middle is left out."""
    times: list[float]


def live_series(workspace: Workspace, version: ModelVersion) -> Iterator[Series]:
    """One for each field in which a check or feedback has decided an answer of this version."""
    traffic, policies = Traffic(workspace.store), workspace.settings.fields
    for field in traffic.fields_judged(version.name):
        delta = policies.get(field, policies["general"]).delta
        judged = traffic.utilities(version.name, field, longest_stretch(delta))
        yield Series(field, delta, [utility for _, utility in judged], [time for time, _ in judged])
