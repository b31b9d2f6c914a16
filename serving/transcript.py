"""What a model has said so far in its first choice, from a whole completion or from chunks."""

import math
from typing import Any

from .chat_model import ChatError, Json

_BROKEN_OFF = ("abort", "error")
_CUT_SHORT = ("length", "content_filter", "repetition")


class Transcript:
    def __init__(self) -> None:
        self.has_begun = False
        """Whether more than a role has come."""
        self.finish_reason: str | None = None
        self._text: list[str] = []
        self._calls: dict[int, tuple[list[str], list[str], list[str]]] = {}
        self._logprobs: list[float] = []

    def add_completion(self, completion: Json) -> None:
        self._add(completion, "message")
        if not completion.get("choices"):
            raise ChatError(502, "the model's reply has no choices.")

    def add_chunk(self, chunk: Json) -> None:
        self._add(chunk, "delta")

    def _add(self, reply: Json, key: str) -> None:
        try:
            for choice in reply.get("choices") or ():
                self._add_choice(choice, choice[key] if key == "message" else choice.get(key) or {})
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise ChatError(502, "the model's reply is not a chat completion.") from error

    def _add_choice(self, choice: Json, said: Json) -> None:
        reason = choice.get("finish_reason")
        if reason in _BROKEN_OFF:
            raise ChatError(502, "the model's server broke off its answer.")
        if not self.has_begun:
            self.has_begun = bool(reason) or any(value for key, value in said.items() if key != "role")
        if choice.get("index"):
            return
        self.finish_reason = reason or self.finish_reason
        self._text.append(_text(said.get("content") or said.get("refusal")))
        for place, call in enumerate(said.get("tool_calls") or ()):
            self._add_call(place if call.get("index") is None else int(call["index"]), call)
        if function := said.get("function_call"):  # The older form, in answer to `functions`.
            self._add_call(0, {"function": function})
        if logprobs := choice.get("logprobs"):
            tokens: list[Json] = logprobs.get("content") or []
            self._logprobs += [float(each["logprob"]) for each in tokens if each.get("logprob") is not None]

    def _add_call(self, index: int, call: Json) -> None:
        called: Json = call.get("function") or call.get("custom") or {}
        pieces = (call.get("id"), called.get("name"), called.get("arguments") or called.get("input"))
        for kept, piece in zip(self._calls.setdefault(index, ([], [], [])), pieces, strict=True):
            if piece:
                kept.append(_text(piece))

    @property
    def text(self) -> str:
        return "".join(self._text)

    @property
    def mean_logprob(self) -> float | None:
        mean = sum(self._logprobs) / len(self._logprobs) if self._logprobs else math.nan
        return mean if math.isfinite(mean) else None

    def answer_fields(self, *, whole: bool) -> Json:
        """The answer's part of an `Interaction`."""
        calls = [
            {
                "id": ids[0] if ids else None,
                "type": "function",
                "function": {"name": names[0] if names else "", "arguments": "".join(arguments)},
            }
            for _, (ids, names, arguments) in sorted(self._calls.items())
        ]
        reason = "error" if not whole else "length" if self.finish_reason in _CUT_SHORT else "stop"
        return {"response": self.text, "tool_calls": calls or None, "finish_reason": reason}


def _text(value: Any) -> str:
    if not isinstance(value, str | None):
        raise TypeError(value)
    return value or ""
