"""The frozen records that pass between phases."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from .hashing import digest

Message = dict[str, Any]
"""One chat message in OpenAI's shape: `role`, `content` and perhaps `tool_calls`."""

Text = str | list[Message]
Probability = Annotated[float, Field(ge=0, le=1)]
Asking = Literal["neutral", "false_claim", "true_claim", "retry"]
FinishReason = Literal["stop", "length", "error"]
VerdictStatus = Literal["passed", "contradiction", "unknown"]


def as_messages(text: Text, role: str = "user") -> list[Message]:
    return [{"role": role, "content": text}] if isinstance(text, str) else text


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class ModelVersion(Record):
    """What answers a request. BLUE and GREEN are roles that point at one."""

    base_hash: str
    adapter_hash: str | None = None
    prompt_version: str | None = None

    @property
    def name(self) -> str:
        return f"{'adapter' if self.adapter_hash else 'base'}-{digest(self)[:12]}"


class Question(Record):
    """A prompt, with whatever is known about its right answer. Models see `prompt` and `tools` alone."""

    prompt: Text
    tools: list[dict[str, Any]] | None = None
    field: str = "general"
    problem: str | None = None
    """Shared by all askings of one underlying problem, so that an answer to one also answers the others."""
    reference: str | None = None
    tests: tuple[str, ...] = ()
    json_schema: dict[str, Any] | None = None

    def question_fields(self) -> dict[str, Any]:
        """The part that a task hands to an interaction, and an interaction to a pair."""
        return {name: getattr(self, name) for name in Question.model_fields}


class Task(Question):
    id: str
    asking: Asking = "neutral"
    wording: str | None = None


class Reply(Record):
    text: str
    finish_reason: FinishReason = "stop"
    token_logprobs: tuple[float, ...] = ()


class Interaction(Question):
    id: str
    response: str
    tool_calls: list[dict[str, Any]] | None = None
    finish_reason: FinishReason = "stop"
    correction: str | None = None
    asking: Asking = "neutral"
    model: str | None = None
    probability: Probability = 1.0
    """The chance that this request was given to `model`."""
    timestamp: datetime | None = None
    session: str | None = None
    origin: str | None = None
    """Where it was read, such as `logs/march.jsonl, line 812`."""

    @classmethod
    def of(cls, task: Task, reply: Reply, **details: Any) -> "Interaction":
        answer = {
            "id": task.id,
            "asking": task.asking,
            "response": reply.text,
            "finish_reason": reply.finish_reason,
        }
        return cls.model_validate(task.question_fields() | answer | details)


class Verdict(Record):
    """`passed` needs one check that confirmed the answer and none that failed it."""

    status: VerdictStatus
    kind: str | None = None
    severity: Probability = 0.0
    evidence: str = ""


class CheckedInteraction(Record):
    interaction: Interaction
    verdict: Verdict


class Pair(Question):
    chosen: Text
    rejected: Text
    weight: Annotated[float, Field(gt=0)] = 1.0
    source: str = "imported"
    """How chosen was found, such as `same_prompt`, `correction` or `replay`."""
    origin: str | None = None
    """The log records or file line that it came from."""


class ItemResult(Record):
    """One model's outcome on one evaluation item. The gate joins two lists of these on `id`."""

    id: str
    field: str = "general"
    correct: bool
    confidence: Probability
    contradiction: bool
    adversarial: bool
    problem: str | None = None
    asking: Asking | None = None
    severity: Probability | None = None
    prompt: str | None = None
    response: str | None = None
    evidence: str | None = None
    contradiction_kind: str | None = None
