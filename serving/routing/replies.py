"""Reading a model's reply for its confidence, and shaping the one that the client gets."""

import math
from collections.abc import Sequence
from functools import reduce

from ...core.records import Record
from ..agent.completions import summed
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
    return reduce(summed, counts, dict.fromkeys(_USAGE, 0))


def completion_of(text: str, model: str, time: float) -> Json:
    message = {"role": "assistant", "content": text, "refusal": None}
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
    return {"object": "chat.completion", "created": int(time), "model": model, "choices": [choice]}
