"""The field classifier, and where its probabilities send a question."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...core.records import Record, Text
from ...core.settings.root import Settings
from ...core.settings.routing import RoutingSettings
from ...data.checks.markdown import question_text
from ...inference.embedding import load_embedder

Path = Literal["named", "clear", "ambiguous", "fits_none", "no_router"]
_END_CHARACTERS = 160
"""Of each end of a long question. The embedder's time grows with its length."""


class RouterModel(Record):
    """Plain numbers, so that loading one runs no code."""

    embedder: str
    fields: tuple[str, ...]
    weights: list[list[float]]
    """[fields, width], with the calibration's temperature in them."""
    intercepts: list[float]
    prototypes: list[list[float]]
    """Unit vectors, each the mean of several questions that it has seen."""
    least_similarity: float
    """A question that is less like every prototype fits no field."""
    calls: tuple[str, ...] | None = None
    """The stored calls that it learnt from. None if that was not recorded."""


def routed_text(prompt: Text) -> str:
    """The last question alone: system prompts and worked examples are shared by questions of any field."""
    text = question_text(prompt).strip()
    if len(text) <= 2 * _END_CHARACTERS:
        return text
    return f"{text[:_END_CHARACTERS]} {text[-_END_CHARACTERS:]}"


class Router:
    def __init__(self, model: RouterModel) -> None:
        self._model, self._embedder = model, load_embedder(model.embedder)
        self._weights, self._prototypes = np.array(model.weights), np.array(model.prototypes)

    def probabilities(self, prompt: Text) -> dict[str, float]:
        """Empty for a question that fits no field. It blocks."""
        model, [vector] = self._model, self._embedder.embed([routed_text(prompt)])
        if (self._prototypes @ vector).max() < model.least_similarity:
            return {}
        logits = self._weights @ vector + model.intercepts
        return dict(zip(model.fields, np.exp(logits - np.logaddexp.reduce(logits)).tolist(), strict=True))

    def destination(self, prompt: Text, settings: Settings) -> "Destination":
        """A field may have left the settings since the router was fitted. It blocks."""
        known = {field: p for field, p in self.probabilities(prompt).items() if field in settings.fields}
        return destination(known, settings.routing)


@dataclass(frozen=True, slots=True)
class Destination:
    path: Path
    probabilities: Mapping[str, float]
    fields: tuple[str, ...]
    """Those to ask, the most probable first."""

    @classmethod
    def only(cls, path: Path, field: str) -> "Destination":
        return cls(path, {field: 1.0}, (field,))


def fields_needed(probabilities: Mapping[str, float], settings: RoutingSettings) -> int:
    """The fewest that are together as probable as a clear question's one."""
    return 1 + int((np.cumsum(sorted(probabilities.values(), reverse=True)) < settings.clear).sum())


def destination(probabilities: Mapping[str, float], settings: RoutingSettings) -> Destination:
    if not probabilities:
        return Destination.only("fits_none", "general")
    ranked = sorted(probabilities, key=lambda field: -probabilities[field])
    needed = fields_needed(probabilities, settings)
    fields = ranked[: 1 if settings.fan_out == "never" else needed]
    if settings.fan_out == "always" and set(fields) & set(settings.fields):
        fields += [field for field in ranked[needed:] if field in settings.fields]
    path = "clear" if needed == 1 else "ambiguous"
    return Destination(path, probabilities, tuple(fields[: settings.most_specialists]))
