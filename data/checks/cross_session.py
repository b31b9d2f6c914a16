"""Compares an answer with what was verified earlier on the same subject."""

import hashlib
import math
from array import array
from collections import deque
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from ...core.errors import InputError
from ...core.fields import FieldPolicy, Fields, policy_for
from ...core.progress import notice
from ...core.records import Interaction, Verdict
from ...core.settings.checks import CheckSettings
from ..readers.secrets import redact_text
from .assertions import MOST_IN_MEMORY, Assertion, AssertionStore, DatabaseStore, MemoryStore
from .phrases import words_of
from .reference import Comparison
from .subjects import Subject, asked_in, differ_in_a_detail, has_one_answer, subject_of
from .verdicts import contradiction, excerpt, passed

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from ...inference.embedding import Embedder

_YEAR = 365.25 * 24 * 3600
_LONGEST_CLAIM = 200


def trust(age_seconds: float, policy: FieldPolicy) -> float:
    """A claim from after the answer is as doubtful as one from as long before it."""
    return math.exp(-abs(age_seconds) / (policy.memory_years * _YEAR)) if policy.memory_years else 1.0


class CrossSession:
    def __init__(
        self, settings: CheckSettings, fields: Fields, database: "Engine | None", clock: Callable[[], float]
    ) -> None:
        self._settings, self._fields, self._clock = settings, fields, clock
        self._store: AssertionStore = MemoryStore() if database is None else DatabaseStore(database)
        self._lasting = database is not None
        # Indexed only when they are asked for or must last. In a log full of references, that is never.
        self._pending = deque[tuple[tuple[str, str], str, str, str, float, bool]](maxlen=MOST_IN_MEMORY)
        # Vectors of different models cannot be compared, so each is stored behind its model's mark.
        self._mark = hashlib.sha256(settings.embedding_model.encode()).digest()[:8]

    @cached_property
    def _embedder(self) -> "Embedder | None":
        from ...inference.embedding import load_embedder

        try:
            return load_embedder(self._settings.embedding_model)
        except InputError as error:
            notice(f"{error} Until then, reworded questions are not matched to earlier ones.")
            return None

    def remember(self, interaction: Interaction, claim: str, verified: bool) -> None:
        """A reference that no answer agreed with is not kept, but still unseats one that differs."""
        if len(claim) <= _LONGEST_CLAIM and not interaction.tools and (asked := asked_in(interaction.prompt)):
            origin = interaction.origin or interaction.id
            self._pending.append((asked, interaction.field, claim, origin, self._time(interaction), verified))
            if self._lasting:
                self._index()

    def flush(self) -> None:
        self._store.flush()

    def _index(self) -> None:
        while self._pending:
            asked, field, claim, origin, time, verified = self._pending.popleft()
            if not has_one_answer(asked[0]) or redact_text(f"{asked[0]}\n{claim}")[1]:
                continue
            subject = subject_of(*asked, field)
            (self._store.save if verified else self._store.dispute)(
                Assertion(subject.key, field, subject.signature, subject.text, None, claim, origin, time)
            )

    def check(self, interaction: Interaction, compare: Callable[[str], Comparison]) -> Verdict | None:
        if interaction.tools or (asked := asked_in(interaction.prompt)) is None:
            return None
        self._index()
        subject = subject_of(*asked, interaction.field)
        now = self._time(interaction)
        candidates = {
            earlier: confidence
            for earlier in self._store.find(subject.key, subject.signature)
            if not differ_in_a_detail(earlier.subject, subject.text)
            and (confidence := trust(now - earlier.time, policy_for(earlier.field, self._fields)))
            >= self._settings.least_trust
        }
        comparisons = {claim: compare(claim) for claim in {earlier.claim for earlier in candidates}}
        # The model is loaded only if a match would decide something.
        if all(comparison.agrees is None for comparison in comparisons.values()):
            return None
        matches = self._same_subject(subject, list(candidates))
        # Earlier claims that disagree among themselves settle nothing.
        if {comparisons[earlier.claim].agrees for earlier in matches} not in ({True}, {False}):
            return None
        earlier = max(matches, key=lambda each: each.time)
        comparison = comparisons[earlier.claim]
        basis = f'{excerpt(earlier.claim)} was verified for "{excerpt(earlier.subject)}" ({earlier.origin})'
        if comparison.agrees:
            return passed("cross_session", f"The answer agrees with an earlier one: {basis}.")
        # 29,032 feet may well be the 8849 that was verified.
        if comparison.unit and comparison.unit not in words_of(f"{subject.text} {earlier.claim}"):
            return None
        evidence = f"The final answer is {excerpt(comparison.given)}, but {basis}."
        return contradiction("cross_session", 0.8 * candidates[earlier], evidence)

    def _same_subject(self, subject: Subject, candidates: list[Assertion]) -> list[Assertion]:
        if candidates[0].key == subject.key:
            return candidates
        ready = [each for each in candidates if each.embedding and each.embedding.startswith(self._mark)]
        missing = [each for each in candidates if each not in ready]
        if self._embedder is None:
            return []
        vectors = self._embedder.embed([subject.text, *(each.subject for each in missing)])
        embedded = [
            each._replace(embedding=self._mark + vector.tobytes())
            for each, vector in zip(missing, vectors[1:], strict=True)
        ]
        for each in embedded:
            self._store.save(each)
        near = {
            each.key
            for each in (*ready, *embedded)
            if each.embedding
            and vectors[0] @ array("f", each.embedding.removeprefix(self._mark)) >= self._settings.similarity
        }
        return [each for each in candidates if each.key in near]

    def _time(self, interaction: Interaction) -> float:
        return interaction.timestamp.timestamp() if interaction.timestamp else self._clock()
