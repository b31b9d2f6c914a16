"""What the gateway asks: a chat model that takes and gives OpenAI's own JSON objects."""

from collections.abc import AsyncGenerator, Mapping
from pathlib import Path
from typing import Any, Protocol

from ..core.errors import VerdigrisError

Json = dict[str, Any]
REQUEST_ID_HEADER = "x-request-id"
_REASONING_KEYS = ("reasoning", "reasoning_content")
"""vLLM's name for a model's thinking, and llama.cpp's. A client or a chat template may know only one."""


def reasoning_in(message: Json) -> str:
    return next((text for key in _REASONING_KEYS if isinstance(text := message.get(key), str) and text), "")


def as_reasoning(text: str) -> Json:
    """To add to a message or a delta."""
    return dict.fromkeys(_REASONING_KEYS, text) if text else {}


class ChatError(VerdigrisError):
    """A call that gave no answer, with the HTTP status that says why. `param` and `code` are OpenAI's."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        param: str | None = None,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.param, self.code, self.headers = status, param, code, dict(headers or {})


class ChatModel(Protocol):
    """It reads neither `model` nor `stream`. Cancelling a call, or closing a stream, stops its work."""

    async def complete(self, request: Json) -> Json:
        """A `chat.completion` object."""
        ...

    def stream(self, request: Json) -> AsyncGenerator[Json]:
        """`chat.completion.chunk` objects. One that ends with no error was whole."""
        ...


class Upstream(Protocol):
    """Holds a base model, and adapters on it under names that carry their hash."""

    async def load(self, name: str, adapter: Path | None) -> ChatModel:
        """With no adapter, the bare base. Loading a name again is harmless."""
        ...

    async def unload(self, name: str) -> None: ...

    async def close(self) -> None: ...
