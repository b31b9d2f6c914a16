"""Which answers are being written, within the limits of rows and memory, and which wait."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from random import Random

import torch
from torch import Tensor

from ...core.errors import VerdigrisError
from ...core.settings.models import DecodingSettings
from ...inference.batch import OVERFLOW, Batch, Row, cache_tokens, write_next_tokens
from ...inference.model import LocalModel
from ...inference.prefix_tree import shared_length
from .openings import Openings

# Running answers stand still while prompts are read, so a round reads only about this many tokens.
_PROMPT_TOKENS_A_ROUND = {"cpu": 512, "cuda": 8192}
# An answer gives up its place to one that may be at most this share of what it has still to write.
_MUCH_SHORTER = 1 / 4
_CACHE_TO_OPENINGS = 8


@dataclass(eq=False, kw_only=True)
class Job(Row):
    adapter: str | None
    seed: str
    report: Callable[["Job", Exception | None], None]
    """Called on the worker's thread after each token, or once with what ended the job."""
    due: tuple[int, int] = (0, 0)
    """The round in which it would end had it not waited, then its place in the order of arrival."""
    suspect: bool = False
    """It was in a pass that failed. It starts again and takes one step alone, where a failure is its own."""


@dataclass(eq=False)
class _Running:
    batch: Batch[Job]
    first_rows: int
    cache_tokens: int
    """Held until the last row ends."""

    @property
    def jobs(self) -> list[Job]:
        return [job for job in self.batch.rows if job.open]


class Scheduler:
    """A round gives every running answer one token, so an adapter's speed does not depend on its share."""

    def __init__(self, model: LocalModel, settings: DecodingSettings) -> None:
        self._model, self._most_rows = model, settings.batch_size
        self.cache_tokens = cache_tokens(model, settings)
        self._openings = Openings(self.cache_tokens // _CACHE_TO_OPENINGS)
        self._waiting: list[tuple[tuple[int, int], Job]] = []
        self._running: list[_Running] = []
        self._round, self._arrivals = 0, count()

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def add(self, jobs: Iterable[Job]) -> None:
        # Abandoned jobs would otherwise pile up behind a full batch. A sorted list is a heap.
        self._waiting = sorted(entry for entry in self._waiting if entry[1].open)
        for job in jobs:
            # Short answers go first, yet none waits for ever: later arrivals are due ever later.
            job.due = (self._round + job.limit, next(self._arrivals))
            self._enqueue(job)

    def run_round(self) -> None:
        self._round += 1
        self._drop_ended()
        admitted = self._admit()
        turns: dict[str | None, list[list[_Running]]] = defaultdict(list)
        together: dict[str | None, list[_Running]] = defaultdict(list)
        for running in self._running:
            first = running.batch.rows[0]
            if first.suspect:
                turns[first.adapter].append([running])
            else:
                together[first.adapter].append(running)
        for adapter, runnings in together.items():
            turns[adapter].append(runnings)
        for jobs in admitted:
            self._running.append(_Running(self._batch(jobs), len(jobs), _cache_need(jobs)))
            turns[jobs[0].adapter].append(self._running[-1:])
        # The adapter in use goes first. That saves a switch, and makes BLUE and GREEN lead by turns.
        for adapter in sorted(turns, key=lambda adapter: adapter != self._model.adapters.active):
            for runnings in turns[adapter]:
                self._write(adapter, runnings)
        self._drop_ended()

    def fail_all(self, error: Exception) -> None:
        jobs = [job for _, job in self._waiting] + [job for each in self._running for job in each.jobs]
        self._waiting, self._running = [], []
        for job in jobs:
            job.report(job, error)

    def _batch(self, jobs: list[Job]) -> Batch[Job]:
        if jobs[0].suspect or not self._model.packable:
            return Batch(self._model, jobs)
        opening = self._openings.for_batch(jobs[0].adapter, [job.prompt for job in jobs])
        return Batch(self._model, jobs, opening)

    def _write(self, adapter: str | None, runnings: list[_Running]) -> None:
        stepping = runnings[0].batch.started
        try:
            if self._model.adapters.active != adapter:
                self._model.adapters.activate(adapter)
            written = write_next_tokens(self._model, [each.batch for each in runnings], self._draw)
        except Exception as error:
            self._retry_alone(runnings, error)
            return
        for job in written:
            if job.finish_reason != "error":
                job.suspect &= not stepping
                job.report(job, None)
        # A NaN spreads to the prompts that are read beside it, so this too may be another's fault.
        if overflowed := [job for job in written if job.finish_reason == "error"]:
            for job in overflowed:
                job.finish_reason = None
            spoiled = [each for each in runnings if any(job in overflowed for job in each.batch.rows)]
            self._retry_alone(spoiled, VerdigrisError(OVERFLOW))

    def _retry_alone(self, runnings: list[_Running], error: Exception) -> None:
        self._openings.clear()  # One may hold the NaN, or the memory that was lacking.
        for running in runnings:
            self._running.remove(running)
            for job in running.jobs:
                if job.suspect:
                    job.report(job, error)
                else:
                    job.suspect = True
                    self._enqueue(job)

    def _draw(self, jobs: Sequence[Job]) -> Tensor:
        # From the seed and the token's place alone. With more bits than fp32 has, a draw could round to 1.
        draws = [[Random(f"{job.seed} {len(job.choices)}").getrandbits(24) / 2**24] for job in jobs]
        return torch.tensor(draws, device=self._model.device)

    def _enqueue(self, job: Job) -> None:
        heapq.heappush(self._waiting, (job.due, job))

    def _drop_ended(self) -> None:
        self._running = [running for running in self._running if running.jobs]

    def _admit(self) -> list[list[Job]]:
        """New batches, each of jobs of like size, since all rows of a cache are as long as its longest."""
        groups: dict[object, list[Job]] = {}
        prompt_tokens = 0
        while self._waiting and prompt_tokens < _PROMPT_TOKENS_A_ROUND[self._model.device.type]:
            job = self._waiting[0][1]
            if not job.open:
                heapq.heappop(self._waiting)
                continue
            kind = (job.adapter, (job.length // 64).bit_length(), (job.tokens_left // 64).bit_length())
            beside = [*groups.get(kind, ()), job]
            fits_beside = not job.suspect and _columns(beside) <= self._model.context_length
            widened = groups | ({kind: beside} if fits_beside else {job: [job]})
            if self._has_room(widened.values()):
                heapq.heappop(self._waiting)
                groups = widened
                # What it shares with its neighbour, such as a system prompt, is read once.
                shares = fits_beside and len(beside) > 1 and self._model.packable
                prompt_tokens += job.length - (shared_length(beside[-2].prompt, job.prompt) if shares else 0)
            elif not self._make_room(job):
                break
        return list(groups.values())

    def _has_room(self, groups: Iterable[list[Job]]) -> bool:
        needs = [(len(jobs), _cache_need(jobs)) for jobs in groups]
        needs += [(len(running.jobs), running.cache_tokens) for running in self._running]
        rows, tokens = map(sum, zip(*needs, strict=True))
        return rows <= self._most_rows and tokens <= self.cache_tokens

    def _make_room(self, job: Job) -> bool:
        """Gives up one batch's cache. Its jobs wait again, and will read what they wrote as a prompt."""
        rows_are_free = sum(len(running.jobs) for running in self._running) < self._most_rows

        def can_yield(running: _Running) -> bool:
            jobs = running.jobs
            mostly_empty = rows_are_free and 2 * len(jobs) <= running.first_rows
            return mostly_empty or any(
                other.due > job.due and job.limit <= _MUCH_SHORTER * other.tokens_left for other in jobs
            )

        yielding = min(
            filter(can_yield, self._running),
            key=lambda running: sum(other.length for other in running.jobs),
            default=None,
        )
        if yielding:
            self._running.remove(yielding)
            for other in yielding.jobs:
                self._enqueue(other)
        return yielding is not None


def _columns(jobs: Sequence[Job]) -> int:
    return max(job.length for job in jobs) + max(job.tokens_left for job in jobs)


def _cache_need(jobs: Sequence[Job]) -> int:
    return len(jobs) * _columns(jobs)
