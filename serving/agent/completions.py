"""Whole completions that several calls went into: their summed usage, and their form as a stream."""

from collections.abc import Iterator

from ..chat_model import Json


def summed(first: Json, second: Json) -> Json:
    """Of two `usage` objects, with their details."""
    total = dict(first)
    for name, value in second.items():
        if isinstance(value, dict):
            total[name] = summed(total.get(name) or {}, value)
        elif isinstance(value, int | float):
            total[name] = (total.get(name) or 0) + value
    return total


def as_chunks(completion: Json, request: Json, key: str) -> Iterator[Json]:
    """What it has under `key` comes with each `finish_reason`."""
    head = {name: value for name, value in completion.items() if name not in ("usage", key)}
    head["object"] = "chat.completion.chunk"
    for place, choice in enumerate(completion["choices"]):
        delta: Json = dict(choice["message"])
        if delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": n} for n, call in enumerate(delta["tool_calls"])]
        part = {"index": place, "delta": delta, "logprobs": choice.get("logprobs"), "finish_reason": None}
        yield head | {"choices": [part]}
        end = {"delta": {}, "logprobs": None, "finish_reason": choice.get("finish_reason") or "stop"}
        yield head | {"choices": [part | end], key: completion[key]}
    if isinstance(options := request.get("stream_options"), dict) and options.get("include_usage"):
        yield head | {"choices": [], "usage": completion["usage"]}
