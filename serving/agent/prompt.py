"""The core and a version's own prompt, put on whatever it is asked, and how the model drafts a rule."""

import re
from collections.abc import AsyncGenerator
from typing import TypeVar

from ...core.prompts import full_prompt
from ...core.records import Message, ModelVersion, Question, as_messages
from ...data.checks.markdown import without_reasoning
from ..chat_model import ChatModel, Json
from .notes import with_text

_Q = TypeVar("_Q", bound=Question)
_LONGEST_RULE = 240
_SENTENCE = re.compile(r"[^\W\d].{8,}?[.!](?=\s|$)")
_RULE = "Read what went wrong. Write one short, general instruction that would prevent such mistakes."
_ASKING = "What should it always or never do?"
_EXAMPLES = {
    "The assistant wrote an essay for a short question.": "Always keep to the length that is asked for.",
    "The assistant quoted a book that does not exist.": "Never make up a source.",
}
_NO_RULE = re.compile(r"\d|^(?:The assistant|You are (?:right|correct))", re.IGNORECASE)
"""A small model often retells the failure, or answers its question."""


def prompted(question: _Q, version: ModelVersion, core: str) -> _Q:
    """After the caller's own system message, which stays as it is."""
    if not (text := full_prompt(version, core)):
        return question
    return question.model_copy(update={"prompt": with_text(as_messages(question.prompt), text, "system")})


class Prompted:
    """Unlike a note, it is never left out: without it another version would be answering."""

    def __init__(self, model: ChatModel, text: str) -> None:
        self._model, self.text = model, text

    async def complete(self, request: Json) -> Json:
        return await self._model.complete(self._prompted(request))

    def stream(self, request: Json) -> AsyncGenerator[Json]:
        return self._model.stream(self._prompted(request))

    def _prompted(self, request: Json) -> Json:
        return request | {"messages": with_text(request["messages"], self.text, "system")}


def with_core(model: ChatModel, core: str) -> ChatModel:
    """Once, and before the version's own prompt, as in `full_prompt`."""
    return model if core in (model.text if isinstance(model, Prompted) else "") else Prompted(model, core)


def asking_for_a_rule(evidence: str) -> list[Message]:
    """Whatever is in `evidence` may reach a shared prompt, so no user's text belongs there."""
    messages = as_messages(_RULE, "system")
    for failure, rule in _EXAMPLES.items():
        messages += [*as_messages(f"{failure}\n{_ASKING}"), *as_messages(rule, "assistant")]
    return [*messages, *as_messages(f"{evidence}\n{_ASKING}")]


def rule_in(reply: str) -> str | None:
    """Its first whole sentence, if that is general."""
    found = _SENTENCE.search((without_reasoning(reply) or "")[: 4 * _LONGEST_RULE])
    rule = found[0] if found else ""
    is_sound = 0 < len(rule) <= _LONGEST_RULE and rule.isprintable() and not _NO_RULE.search(rule)
    return rule if is_sound and rule not in _EXAMPLES.values() else None
