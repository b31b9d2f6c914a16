"""OpenAI's chat request: what the local model honours, and a refusal that names anything else."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ...inference.sampling import Sampling
from ..chat_model import ChatError, Json

# Below this, dividing logits by the temperature is no longer sound in fp32.
_COLDEST = 1e-5

_MOST_MESSAGES = 10_000
_NOT_READ = {"model", "stream"}
_LABELS = {"metadata", "safety_identifier", "user"}
"""These say who asks, and never change an answer."""

_ONLY_AS: dict[str, tuple[Any, ...]] = {
    "frequency_penalty": (0,),
    "logit_bias": ({},),
    "modalities": (["text"],),
    "presence_penalty": (0,),
    "response_format": ({"type": "text"},),
}
"""Parameters that clients often send at the value that asks for nothing."""


class _Shape(BaseModel):
    # Clients send an answer back with all its keys, and the chat template decides which it reads.
    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False, extra="ignore")


class _TextPart(_Shape):
    type: Literal["text"]
    text: str


class _Called(_Shape):
    name: str
    arguments: str


class _ToolCall(_Shape):
    function: _Called


class _Message(_Shape):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: list[_TextPart] | None = None
    tool_calls: list[_ToolCall] | None = None
    audio: None = None
    function_call: None = None

    @field_validator("content", mode="before")
    @classmethod
    def _as_parts(cls, content: Any) -> Any:
        return [{"type": "text", "text": content}] if isinstance(content, str) else content


class _Function(_Shape):
    name: str = Field(min_length=1)
    description: str | None = None
    parameters: Json | None = None
    strict: Literal[False] | None = None


class _Tool(_Shape):
    type: Literal["function"]
    function: _Function


class _StreamOptions(_Shape):
    model_config = ConfigDict(extra="forbid")

    include_usage: bool | None = None
    include_obfuscation: Literal[False] | None = None


class Parameters(_Shape):
    messages: list[_Message] = Field(min_length=1)
    max_tokens: int | None = Field(default=None, ge=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    temperature: float = Field(default=1, ge=0, le=2)
    top_p: float = Field(default=1, ge=0, le=1)
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**64)
    stop: list[Annotated[str, Field(min_length=1, max_length=1000)]] = Field(default=[], max_length=16)
    n: int = Field(default=1, ge=1, le=128)
    logprobs: bool = False
    top_logprobs: int = Field(default=0, ge=0, le=20)
    tools: list[_Tool] = []
    tool_choice: Literal["auto", "none"] = "auto"
    parallel_tool_calls: bool = True
    stream_options: _StreamOptions = _StreamOptions()

    @field_validator("stop", mode="before")
    @classmethod
    def _as_list(cls, stop: Any) -> Any:
        return [stop] if isinstance(stop, str) else stop

    @property
    def sampling(self) -> Sampling:
        return Sampling(
            self.temperature if self.temperature >= _COLDEST else 0, self.top_p, self.top_logprobs
        )

    @property
    def offers_tools(self) -> bool:
        return bool(self.tools) and self.tool_choice == "auto"

    def limit(self, ceiling: int) -> int:
        return min(ceiling, self.max_tokens or ceiling, self.max_completion_tokens or ceiling)


def refusal(param: str, cause: str, code: str | None = None) -> ChatError:
    return ChatError(400, f"{param}: {cause}", param=param, code=code)


def read_parameters(body: Json) -> Parameters:
    given = {name: value for name, value in body.items() if value is not None}
    for name in sorted(given.keys() - Parameters.model_fields.keys() - _NOT_READ - _LABELS):
        if given[name] not in _ONLY_AS.get(name, ()):
            raise refusal(
                name[:100], "the embedded model cannot honour this. Leave it out.", "unsupported_parameter"
            )
    # pydantic would read them all before it counted them, and hold up every other thread meanwhile.
    if isinstance(messages := given.get("messages"), list) and len(messages) > _MOST_MESSAGES:
        raise refusal("messages", f"more than {_MOST_MESSAGES:,} of them. Send fewer.")
    try:
        request = Parameters.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        cause = "Input should be an object" if first["type"] == "model_type" else first["msg"]
        raise refusal(".".join(map(str, first["loc"])), f"{cause} for the embedded model.") from error
    if request.top_logprobs and not request.logprobs:
        raise refusal("top_logprobs", "this needs logprobs. Set logprobs to true.")
    for place, message in enumerate(request.messages):
        if message.content is None and message.role != "assistant":
            raise refusal(f"messages.{place}.content", f"a {message.role} message needs content.")
    return request
