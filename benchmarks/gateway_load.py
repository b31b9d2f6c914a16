"""Users who each ask a new sum as soon as the last is answered."""

import asyncio
import itertools
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import aiohttp
import orjson

from .gateway_stub import PACED, answer_to

USERS = 32
_numbers = itertools.count(1000)


class Outcome(NamedTuple):
    seconds: float
    whole: bool
    id: str | None = None
    model: str | None = None
    told: bool = False
    """A stream that had begun ended in an error event."""


@dataclass(frozen=True)
class Target:
    url: str
    model: str = "base"
    key: str = "none"

    async def ask(self, session: aiohttp.ClientSession, stream: bool, paced: bool = False) -> Outcome:
        first = next(_numbers)
        second = first % 89
        body = {
            "model": self.model,
            "messages": [{"role": "user", "content": f"What is {first} + {second}?"}],
            "metadata": {"reference": str(first + second)},
            "stream": stream,
        } | ({"seed": PACED} if paced else {})
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.key}"}
        began = time.perf_counter()
        try:
            async with session.post(
                f"{self.url}/chat/completions", data=orjson.dumps(body), headers=headers
            ) as reply:
                reply.raise_for_status()
                data = await reply.read()
        except (aiohttp.ClientError, TimeoutError):
            return Outcome(time.perf_counter() - began, whole=False)
        seconds = time.perf_counter() - began
        events = [line[6:] for line in data.splitlines() if line.startswith(b"data: {")] if stream else [data]
        parts: list[Any] = [orjson.loads(event) for event in events] or [{}]
        said = (
            choice["delta" if stream else "message"] for part in parts for choice in part.get("choices", ())
        )
        told = "error" in parts[-1]
        whole = "".join(each.get("content") or "" for each in said) == answer_to(first, second) and not told
        return Outcome(seconds, whole, parts[0].get("id"), parts[0].get("model"), told)


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=60))


async def crowd(
    target: Target, users: int, goes_on: Callable[[int], bool], stream: bool, paced: bool = False
) -> list[Outcome]:
    """`goes_on` is given the number of answers so far."""
    outcomes: list[Outcome] = []

    async def user() -> None:
        while goes_on(len(outcomes)):
            outcomes.append(await target.ask(session, stream, paced))

    async with new_session() as session:
        await asyncio.gather(*(user() for _ in range(users)))
    return outcomes


async def throughput(target: Target, seconds: float, stream: bool) -> tuple[int, float]:
    """Answers, and the seconds that they took."""
    began = time.perf_counter()
    outcomes = await crowd(target, USERS, lambda _: time.perf_counter() < began + seconds, stream)
    return len(_all_whole(target, outcomes)), time.perf_counter() - began


async def milliseconds(target: Target, requests: int, stream: bool) -> tuple[float, float]:
    """The p50 and p99 of one user's whole answers."""
    outcomes = await crowd(target, 1, lambda done: done < requests, stream)
    cuts = statistics.quantiles((1000 * each.seconds for each in _all_whole(target, outcomes)), n=100)
    return cuts[49], cuts[98]


def _all_whole(target: Target, outcomes: list[Outcome]) -> list[Outcome]:
    if wrong := sum(not each.whole for each in outcomes):
        sys.exit(
            f"{target.url}: {wrong} of {len(outcomes)} answers were not whole, so the time means nothing."
        )
    return outcomes
