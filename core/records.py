"""The frozen records that pass between phases."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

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

    @property
    def is_checkable(self) -> bool:
        return self.reference is not None or bool(self.tests) or self.json_schema is not None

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

    @field_validator("evidence", mode="before")
    @classmethod
    def _as_utf8(cls, evidence: Any) -> Any:
        """It may quote half a surrogate pair, from an answer's JSON or its code's error."""
        return evidence.encode(errors="backslashreplace").decode() if isinstance(evidence, str) else evidence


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


class Prediction(Record):
    """Stands for an outcome that no check decides. `promotion/calibrator/predictions.py` makes these."""

    chance: Probability
    """That the answer is right, from a calibrator that has not seen its label."""
    label_probability: Annotated[float, Field(ge=1e-6, le=1)]
    """The chance with which its truth was to be asked for."""
    label: bool | None = None
    asked: bool = Field(default=False, validate_default=True)

    @field_validator("asked")
    @classmethod
    def _label_follows_the_coin(cls, asked: bool, given: ValidationInfo) -> bool:
        if not asked and (given.data.get("label") is not None or given.data.get("label_probability") == 1):
            raise ValueError('it must be true beside a "label", or a "label_probability" of 1')
        return asked

    @property
    def awaited(self) -> bool:
        return self.asked and self.label is None

    def answered(self, label: bool | None) -> Self:
        """A label that was not asked for is left out: what people volunteer is no random sample."""
        return self.model_copy(update={"label": label}) if self.asked and label is not None else self

    def corrected(self, if_missing: bool) -> float:
        """Its mean over the coin is the truth, 0 or 1, however wrong `chance` is. It may be outside them."""
        truth = if_missing if self.label is None else self.label
        return self.chance + self.asked * (truth - self.chance) / self.label_probability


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
    prediction: Prediction | None = None
    """If no check decides. The gate then reads this in place of `correct` and `contradiction`."""
