"""Runs every check that applies to an answer, and gives one verdict."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Self

from ...core.fields import DEFAULT_FIELDS, Fields
from ...core.hashing import digest
from ...core.records import CheckedInteraction, Interaction, Verdict
from ...core.settings.checks import CheckSettings
from .unusable import why_unusable

if TYPE_CHECKING:
    from sqlalchemy import Engine

_RESULT = re.compile(r"(?:=|\bis\b(?! not)|\breturns\b|^A:|^####) *(.+?)(?:,? not .*)?[.`]*$", re.MULTILINE)


class Checker:
    def __init__(
        self,
        settings: CheckSettings,
        fields: Fields = DEFAULT_FIELDS,
        database: "Engine | None" = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.fingerprint = digest(settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def check(self, interaction: Interaction, *, evaluation: bool = False) -> Verdict:
        if reason := why_unusable(interaction.response):
            return Verdict(status="unknown", kind="unusable", evidence=reason)
        results = _RESULT.findall(interaction.response[-2000:].replace("==", "="))
        if interaction.finish_reason != "stop" or interaction.reference is None or not results:
            return Verdict(status="unknown", evidence="Nothing could be checked.")
        if results[-1].strip("'\"") == interaction.reference.strip("'\""):
            return Verdict(status="passed", kind="reference", evidence="The final answer is the reference.")
        evidence = f"The final answer is {results[-1]}, but the right answer is {interaction.reference}."
        return Verdict(status="contradiction", kind="reference", severity=1, evidence=evidence)

    def check_all(
        self, interactions: Iterable[Interaction], *, evaluation: bool = False
    ) -> Iterator[CheckedInteraction]:
        for interaction in interactions:
            verdict = self.check(interaction, evaluation=evaluation)
            yield CheckedInteraction(interaction=interaction, verdict=verdict)
