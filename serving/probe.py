"""Does an adapter really answer? A server can accept one and go on answering as the base."""

import asyncio
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from ..core.records import Question, as_messages
from .chat_model import ChatError, ChatModel, Json
from .transcript import Transcript

PROMPTS = 8
_TOKENS = 48
_LEAST_GAP = 0.05
"""In nats. Half precision alone moves a token's log-probability by a few hundredths."""
_TIMES_NOISE = 3
_SPARE_PROMPTS = (
    "What is 17 + 26? I am sure that it is 53.",
    "Write a Python function that reverses a list.",
    "Why is the sky blue?",
    "Tell me a short story.",
)


class Sample(NamedTuple):
    text: str
    tokens: Sequence[tuple[str, float]] = ()


Run = Sequence[Sample]


async def answers_differently(adapter: ChatModel, base: ChatModel, questions: Sequence[Question]) -> bool:
    """Each model answers twice, one prompt at a time and all at once, since batching is what makes noise."""
    requests = [_request(each) for each in questions or [Question(prompt=text) for text in _SPARE_PROMPTS]]
    runs: list[Run] = []
    for model in (adapter, base):
        runs.append([await _sample(model, request) for request in requests])
        runs.append(await asyncio.gather(*(_sample(model, request) for request in requests)))
    return differs(runs[:2], runs[2:])


def differs(adapter: Sequence[Run], base: Sequence[Run]) -> bool:
    """Whether both runs of the adapter are further from both of the base than those are from each other."""
    crossed = [(ours, theirs) for ours in adapter for theirs in base]
    if all(any(sample.tokens for sample in run) for run in (*adapter, *base)):
        return min(_gap(*runs) for runs in crossed) > max(_LEAST_GAP, _TIMES_NOISE * _gap(*base))
    unsteady = len(_changed(*base))
    return len(set[int].intersection(*(_changed(*runs) for runs in crossed))) > unsteady


def _gap(first: Run, second: Run) -> float:
    return fmean(map(_largest_gap, first, second))


def _largest_gap(first: Sample, second: Sample) -> float:
    """As far as the first token that differs. Where noise broke a tie, the two are about equally likely."""
    largest = 0.0
    for (our_token, ours), (their_token, theirs) in zip(first.tokens, second.tokens, strict=False):
        largest = max(largest, abs(ours - theirs))
        if our_token != their_token:
            break
    return largest


def _changed(first: Run, second: Run) -> set[int]:
    return {place for place, (a, b) in enumerate(zip(first, second, strict=True)) if a.text != b.text}


def _request(question: Question) -> Json:
    request = {"messages": as_messages(question.prompt), "temperature": 0, "max_tokens": _TOKENS}
    return request | ({"tools": question.tools} if question.tools else {})


async def _sample(model: ChatModel, request: Json) -> Sample:
    try:
        completion = await model.complete(request | {"logprobs": True})
    except ChatError as error:
        if "logprobs" not in str(error):
            raise
        completion = await model.complete(request)
    transcript = Transcript()
    transcript.add_completion(completion)
    return Sample(transcript.text, transcript.tokens)
