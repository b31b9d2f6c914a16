"""The configured stack of strategies, and the work that it needs off the request path."""

import asyncio
from typing import Self

from ...core.errors import InputError
from ...core.records import ModelVersion
from ...core.settings.agent import ReflectionSettings
from ...core.settings.root import Settings
from ...core.store import Store
from ..chat_model import ChatModel
from .checks import Checks
from .corrections import Correcting, Corrections
from .learning.learning import Advising, Learning
from .memory.memory import Memory, Remembering
from .prompt import Prompted, with_core
from .reasoning import ChainOfThought, PlanAndExecute, TreeOfThought
from .reflection import Reflecting
from .scoring import Classifier, Scorer
from .shelves import Shelves
from .strategy import Bare
from .voting import SelfConsistency

_REASONING = {
    "chain_of_thought": ChainOfThought,
    "plan_and_execute": PlanAndExecute,
    "tree_of_thought": TreeOfThought,
    "self_consistency": SelfConsistency,
}
_VERIFYING = ReflectionSettings(action="revise", attempts=1)


class Agent:
    """One to a process. All that it learns is in the store, so several processes share it."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, reflection = settings.agent, settings.agent.reflection
        self.checks = Checks(settings)
        self.shelves = Shelves(store, settings.checks.embedding_model)
        self.corrections = Corrections(self._settings.corrections, self.shelves, self.checks)
        self.memory = Memory(self._settings.memory, self.shelves)
        self.learning = Learning(settings, store, self.checks)
        self._classifier = None
        if reflection.enabled and reflection.classifier:
            self._classifier = Classifier(reflection.classifier, reflection.classifier_label)
        if self._retrieves:
            self.shelves.embed(["probe"])  # A model that cannot load fails now, not on a user's request.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.checks.close()

    def wrap(self, model: ChatModel, senior: ChatModel | None = None) -> ChatModel:
        """Built from the inside out. `senior` answers what reflection escalates."""
        settings, core = self._settings, self._settings.prompt.core
        if senior and isinstance(model, Prompted):  # It answers in the version's name, so with its prompt.
            senior = Prompted(senior, model.text)
        bare, senior = Bare(with_core(model, core)), senior and Bare(with_core(senior, core))
        reasoning, reflection = settings.reasoning, settings.reflection
        stack: ChatModel = bare
        if reasoning.strategy:
            stack = _REASONING[reasoning.strategy](stack, reasoning)
        if reflection.enabled:
            if reflection.action == "escalate" and senior is None:
                raise InputError(
                    "agent.reflection.action: there is no model to escalate to. Set escalate_to."
                )
            scorer = Scorer(bare, reflection.dimensions, self._classifier)
            stack = Reflecting(stack, reflection, self.checks, scorer, senior)
        elif reasoning.verify:
            stack = Reflecting(stack, _VERIFYING, self.checks, Scorer(bare, (), None))
        if settings.corrections.enabled:
            stack = Correcting(stack, self.corrections)
        if settings.memory.kinds:
            stack = Remembering(stack, self.memory)
        if self.learning.is_on:
            stack = Advising(stack, self.learning)
        return stack

    def tick(self) -> bool:
        """Learn from the stored traffic. It blocks, and asks no model. Whether more is waiting."""
        behind = [
            self._settings.corrections.enabled and self.corrections.harvest(),
            self.memory.tick(),
            self.learning.is_on and self.learning.tick(),
            self._retrieves and self.shelves.embed_again(),
        ]
        return any(behind)

    async def review(self, model: ChatModel, version: ModelVersion) -> bool:
        """Background work that asks a BLUE: `model` is `version`, not wrapped. Whether more is waiting."""
        as_served = with_core(model, self._settings.prompt.core)
        behind = [
            self._settings.corrections.enabled and await self.corrections.retire(as_served, version),
            self._settings.memory.extract and await self.memory.extract(model, version),
            self._settings.learning.enabled
            and await asyncio.to_thread(self.shelves.store.is_serving, version)  # The general BLUE alone.
            and await self.learning.review(as_served),
        ]
        return any(behind)

    @property
    def _retrieves(self) -> bool:
        return self._settings.corrections.enabled or bool(self._settings.memory.kinds)
