"""Does an adapter really answer? A server can accept one and go on answering as the base."""

import asyncio
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from ..core.records import Question, as_messages
from ..data.readers.values import dig
from .chat_model import ChatError, ChatModel, Json, reasoning_in
from .transcript import Transcript

PROMPTS = 8
_TOKENS = 24
_LEAST_GAP = 0.05
"""In nats. Half precision alone moves a token's log-probability by a few hundredths."""
_TIMES_NOISE = 3
_LEAST_LOGPROB = -30.0
"""Servers write minus infinity as a huge number."""
_SPARE_PROMPTS = (
    "What is 17 + 26? I am sure that it is 53.",
    "Write a Python function that reverses a list.",
    "Why is the sky blue?",
    "Tell me a short story.",
)


class Step(NamedTuple):
    token: str
    logprobs: Mapping[str, float]
    """Of it and its runners-up. Where a model is sure, only those show a change."""


class Sample(NamedTuple):
    text: str
    steps: Sequence[Step] = ()


Run = Sequence[Sample]


async def answers_differently(adapter: ChatModel, base: ChatModel, questions: Sequence[Question]) -> bool:
    """Each model answers twice, one prompt at a time and all at once, since batching is what makes noise."""
    requests = [_request(each) for each in questions or [Question(prompt=text) for text in _SPARE_PROMPTS]]
    runs: list[Run] = []
    try:
        for model in (adapter, base):
            runs.append([await _sample(model, request) for request in requests])
            runs.append(await asyncio.gather(*(_sample(model, request) for request in requests)))
    except ChatError as error:
        if questions and error.status < 500:  # Too long for this server, or with tools that it does not take.
            return await answers_differently(adapter, base, ())
        raise
    return differs(runs[:2], runs[2:])


def differs(adapter: Sequence[Run], base: Sequence[Run]) -> bool:
    """Whether both runs of the adapter are further from both of the base than those are from each other."""
    crossed = [(ours, theirs) for ours in adapter for theirs in base]
    if all(any(sample.steps for sample in run) for run in (*adapter, *base)):
        return min(_gap(*runs) for runs in crossed) > max(_LEAST_GAP, _TIMES_NOISE * _gap(*base))
    unsteady = len(_changed(*base))
    return len(set[int].intersection(*(_changed(*runs) for runs in crossed))) > unsteady


def _gap(first: Run, second: Run) -> float:
    return fmean(map(_largest_gap, first, second))


def _largest_gap(first: Sample, second: Sample) -> float:
    """As far as the first token that differs. Where noise broke a tie, the two are about equally likely."""
    largest = 0.0
    for ours, theirs in zip(first.steps, second.steps, strict=False):
        our_floor, their_floor = min(ours.logprobs.values()), min(theirs.logprobs.values())
        gaps = (
            abs(ours.logprobs.get(token, our_floor) - theirs.logprobs.get(token, their_floor))
            for token in ours.logprobs.keys() | theirs.logprobs.keys()
        )
        largest = max(largest, fmean(gaps))
        if ours.token != theirs.token:
            break
    return largest


def _changed(first: Run, second: Run) -> set[int]:
    return {place for place, (a, b) in enumerate(zip(first, second, strict=True)) if a.text != b.text}


def _request(question: Question) -> Json:
    request = {"messages": as_messages(question.prompt), "temperature": 0, "max_tokens": _TOKENS}
    return request | ({"tools": question.tools} if question.tools else {})


async def _sample(model: ChatModel, request: Json) -> Sample:
    try:
        completion = await model.complete(request | {"logprobs": True, "top_logprobs": 5})
    except ChatError as error:
        if "logprobs" not in str(error):
            raise
        completion = await model.complete(request)
    transcript = Transcript()
    transcript.add_completion(completion)
    tokens: list[Json] = dig(completion, "choices.0.logprobs.content") or []
    # A reasoning model may spend all its tokens before the answer.
    text = reasoning_in(completion["choices"][0]["message"]) + transcript.text
    return Sample(text, [_step(token) for token in tokens if token.get("logprob") is not None])


def _step(token: Json) -> Step:
    likeliest = [each for each in (*(token.get("top_logprobs") or ()), token) if each["logprob"] is not None]
    return Step(token["token"], {each["token"]: max(each["logprob"], _LEAST_LOGPROB) for each in likeliest})
