"""Thinking before answering. The thoughts go into the prompt, so the answer itself keeps its contract."""

import re
from abc import abstractmethod

from ...core.settings.agent import ReasoningSettings
from ..chat_model import ChatModel, Json
from .asked import with_messages
from .notes import with_text
from .scoring import rate
from .strategy import Preparing, offers_tools, sampled
from .tally import Tally, together

_LISTED = re.compile(r"^[ \t]*(?:(?:step )?\d+[.):]|[-*])[ \t]+(\S.*)", re.IGNORECASE | re.MULTILINE)
_FINAL = re.compile(r"\bfinal answer\b", re.IGNORECASE)


class _Thinking(Preparing):
    def __init__(self, inner: ChatModel, settings: ReasoningSettings) -> None:
        super().__init__(inner)
        self._settings = settings

    @abstractmethod
    async def _steps(self, request: Json, tally: Tally) -> list[str]: ...

    async def prepare(self, request: Json, tally: Tally) -> Json:
        # Thinking without the tools would invent their results.
        if offers_tools(request) or not (steps := list(filter(None, await self._steps(request, tally)))):
            return request
        if self._settings.show:
            tally.reasoning = "\n".join(steps)
        text = f"{_so_far(steps)}Now give the answer, complete in itself."
        return with_messages(request, with_text(request["messages"], text))

    async def _ask(self, request: Json, tally: Tally, instruction: str, steps: int = 1) -> str:
        messages = with_text(request["messages"], instruction)
        return await tally.ask(self.inner, request, messages, max_tokens=steps * self._settings.step_tokens)


class ChainOfThought(_Thinking):
    async def _steps(self, request: Json, tally: Tally) -> list[str]:
        most = self._settings.max_steps
        return [await self._ask(request, tally, f"Think step by step, in at most {most} steps.", most)]


class PlanAndExecute(_Thinking):
    async def _steps(self, request: Json, tally: Tally) -> list[str]:
        most = self._settings.max_steps
        plan = await self._ask(
            request, tally, f"Do not answer yet. List at most {most} numbered steps to take."
        )
        done: list[str] = []
        for step in (_LISTED.findall(plan) or list(filter(str.strip, plan.splitlines())))[:most]:
            result = await self._ask(request, tally, f"{_so_far(done)}Do only this step: {step}")
            done.append(f"{step}\n{result}")
        return done


class TreeOfThought(_Thinking):
    """A beam search: at each depth the two best paths branch, and the model scores every new path."""

    _BEAM = 2

    async def _steps(self, request: Json, tally: Tally) -> list[str]:
        beam: list[tuple[str, ...]] = [()]
        settings = self._settings

        async def branch(path: tuple[str, ...], number: int) -> tuple[str, ...]:
            instruction = (
                f'{_so_far(list(path))}Write only the next step. If it is the last, say "final answer".'
            )
            return (
                *path,
                await self._ask(sampled(request, number, settings.temperature), tally, instruction),
            )

        for depth in range(settings.max_steps):
            numbers = range(depth * settings.samples, (depth + 1) * settings.samples)
            grown = await together(branch(beam[i % len(beam)], number) for i, number in enumerate(numbers))
            beam = (await self._best_first(request, tally, list(dict.fromkeys(grown))))[: self._BEAM]
            if _FINAL.search(beam[0][-1]):
                break
        return list(beam[0])

    async def _best_first(
        self, request: Json, tally: Tally, paths: list[tuple[str, ...]]
    ) -> list[tuple[str, ...]]:
        if len(paths) == 1:
            return paths
        what = "how surely your last steps lead to the right answer"
        scores = await together(rate(self.inner, request, tally, "\n".join(path), what) for path in paths)
        return sorted(paths, key=lambda path: -(scores[paths.index(path)] or 0))


def _so_far(steps: list[str]) -> str:
    return "\n".join(["Your working so far:", *steps, ""]) if steps else ""
