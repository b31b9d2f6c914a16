"""Reading a model's reply for its confidence, and shaping the one that the client gets."""

import math
from collections.abc import Iterator, Sequence

from ...core.records import Record
from ..chat_model import Json
from .arbiter import Finding
from .router import Path

KEY = "verdigris_routing"
_USAGE = ("prompt_tokens", "completion_tokens", "total_tokens")


class Account(Record):
    """What the client is told, under `KEY`. A check's evidence is not: it may quote another user."""

    path: Path
    probabilities: dict[str, float]
    field: str
    confidence: float | None = None
    verdict: Finding | None = None
    action: str | None = None
    """`abstained` or `escalated`."""


def token_logprobs(reply: Json) -> list[float]:
    """Of the first choice, in a completion or a chunk that `Transcript` has accepted."""
    scored: list[Json] = [
        token
        for choice in reply.get("choices") or ()
        if not choice.get("index") and choice.get("logprobs")
        for token in choice["logprobs"].get("content") or ()
    ]
    found = (float(token["logprob"]) for token in scored if token.get("logprob") is not None)
    return list(filter(math.isfinite, found))


def as_asked(reply: Json, body: Json) -> Json:
    """Without the log-probabilities that only the gateway wanted."""
    if body.get("logprobs") or not reply.get("choices"):
        return reply
    return reply | {"choices": [choice | {"logprobs": None} for choice in reply["choices"]]}


def total_usage(completions: Sequence[Json]) -> Json:
    counts: list[Json] = [each["usage"] for each in completions if isinstance(each.get("usage"), dict)]
    return {name: sum(each.get(name) or 0 for each in counts) for name in _USAGE}


def completion_of(text: str, model: str, time: float) -> Json:
    message = {"role": "assistant", "content": text}
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
    return {"object": "chat.completion", "created": int(time), "model": model, "choices": [choice]}


def as_chunks(completion: Json, body: Json) -> Iterator[Json]:
    """An answer that had to be whole before it could be chosen, for a client that asked for a stream."""
    head = {name: value for name, value in completion.items() if name not in ("usage", KEY)}
    head["object"] = "chat.completion.chunk"
    for place, choice in enumerate(completion["choices"]):
        delta: Json = dict(choice["message"])
        if delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": n} for n, call in enumerate(delta["tool_calls"])]
        part = {"index": place, "delta": delta, "logprobs": choice.get("logprobs"), "finish_reason": None}
        yield head | {"choices": [part]}
        end = {"delta": {}, "logprobs": None, "finish_reason": choice.get("finish_reason") or "stop"}
        yield head | {"choices": [part | end], KEY: completion[KEY]}
    if isinstance(options := body.get("stream_options"), dict) and options.get("include_usage"):
        yield head | {"choices": [], "usage": completion["usage"]}
