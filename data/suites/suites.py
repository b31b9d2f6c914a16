"""The configured suites, as tasks for each split."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import cache, cached_property, partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from random import Random
from typing import NamedTuple

from ...core.errors import InputError
from ...core.fields import field_name, policy_for
from ...core.records import Interaction, Question, Task, as_messages
from ...core.settings.root import Settings
from ...core.settings.section import suggestion
from ...core.settings.suites import SuiteSettings
from ..readers.logs import read_interactions
from ..readers.set_aside import SetAside
from ..readers.task_files import read_tasks, task_files
from .asking import Problem, askings
from .drawing import distinct, least_used, lowest_ranked, problem_name
from .generated import GENERATORS, operation
from .splits import Split, split_of

LOGS = "logs"
# So many draws in a row without a new problem mean that a generator has run dry.
_DRY_DRAWS = 5000
# Curiosity can give a subject up to this many times its usual number of problems.
_MOST_GROWTH = 8


class Offer(NamedTuple):
    """A training problem that a cycle may choose."""

    subject: str
    place: float
    """In its suite's queue, where 1 is the suite's `collect`."""
    tasks: list[Task]
    novel: bool


class Exam(NamedTuple):
    """What a model answers before a comparison."""

    development: list[Task]
    """Its confidence is fitted on these."""
    judged: list[Task]


class Suites:
    def __init__(self, settings: Settings, *, with_rollout: bool = True, field: str = "general") -> None:
        """With no rollout to keep them for, its problems are evaluated on too. `general` has every field."""
        self._settings, self._with_rollout, self._field = settings, with_rollout, field
        self._read = cache(partial(read_tasks, fields=settings.fields))
        self._drawn: dict[tuple[Split, str], list[Task]] = {}
        self._with_final = any(suite.final for suite in settings.suites)
        for suite in settings.suites:
            _require_source(suite, settings)

    def tasks(self, split: Split, cycle: int = 0) -> list[Task]:
        """Every asking of each problem, with no regard to history. Training ones change with the cycle."""
        draw = f"{self._settings.seed}/{cycle if split == 'training' else 0}"
        if (split, draw) not in self._drawn:
            self._drawn[split, draw] = self._draw(split, draw, {})
        return self._drawn[split, draw]

    def exam(self, uses: Mapping[str, int] | None = None, logged: Container[str] | None = None) -> Exam:
        """On the evaluation problems with the fewest `uses`: fresh ones, while any are left.

        With `logged`, logs give no problems but those, however they have grown.
        """
        if not uses and logged is None:
            return Exam(self.tasks("development"), self.tasks("evaluation"))
        draw = f"{self._settings.seed}/0"
        return Exam(
            self._draw("development", draw, {}, logged), self._draw("evaluation", draw, uses or {}, logged)
        )

    def _draw(
        self, split: Split, draw: str, uses: Mapping[str, int], logged: Container[str] | None = None
    ) -> list[Task]:
        size = "collect" if split == "training" else split
        groups = (self._asked(s, split, draw, getattr(s, size), uses, logged) for s in self._settings.suites)
        return [task for group in distinct(chain.from_iterable(groups)) for task in group]

    def offers(self, cycle: int, asked: Container[str | None]) -> list[Offer]:
        """Far more training problems than a cycle takes. Those that were `asked` before wait at the back."""
        found: dict[str, Offer] = {}
        for suite in self._settings.suites:
            draw, most = f"{self._settings.seed}/{cycle}", _MOST_GROWTH * suite.collect
            queue = sorted(
                self._asked(suite, "training", draw, most, {}), key=lambda g: g[0].problem in asked
            )
            for index, group in enumerate(queue):
                first = group[0]
                offer = Offer(
                    _subject(suite, first), index / suite.collect, group, first.problem not in asked
                )
                if first.id not in found or offer.place < found[first.id].place:
                    found[first.id] = offer
        return list(found.values())

    def require_evaluation(self) -> None:
        if not self.tasks("evaluation"):
            where = "" if self._field == "general" else f" in {self._field}"
            raise InputError(
                f"suites: no problems to judge on{where}. Add a suite with evaluation problems. The source "
                '"logs" takes records that have a reference, tests or a JSON Schema; if a check of your own '
                "judges the others, give the suite `all_prompts: true`."
            )

    def traffic(self, cycle: int) -> Iterator[Task]:
        """Rollout requests, from each judged suite in turn. No problem comes twice."""
        draw, most = f"{self._settings.seed}/{cycle}", self._settings.rollout.deadline_requests
        streams = [
            self._asked(suite, "rollout", draw, most, {})
            for suite in self._settings.suites
            if suite.evaluation
        ]
        random = Random(draw)
        return map(random.choice, distinct(filter(None, chain.from_iterable(zip_longest(*streams)))))

    @cached_property
    def held_out(self) -> list[Question]:
        """What no pair may resemble: the first judged tasks, and all that files and logs keep for judging."""
        held: list[Question] = [*self.tasks("development"), *self.tasks("evaluation"), *self.tasks("final")]
        for suite in self._settings.suites:
            if suite.source not in GENERATORS:
                kept = (t for t in self._given(suite) if self._split(suite, problem_name(t)) != "training")
                held += {task.id: task for task in kept}.values()
        return held

    def files(self) -> list[Path]:
        sources = {suite.source for suite in self._settings.suites} - {LOGS, *GENERATORS}
        return [path for source in sources for path in task_files(source)]

    def _asked(
        self,
        suite: SuiteSettings,
        split: Split,
        draw: str,
        count: int,
        uses: Mapping[str, int],
        logged: Container[str] | None = None,
    ) -> Iterator[list[Task]]:
        if not count:
            return
        if suite.source in GENERATORS:
            if not self._is_own(suite, GENERATORS[suite.source].field):
                return
            random = Random(f"{suite.source}/{split}/{draw}")
            made = _generated(suite, lambda problem: self._split(suite, problem) == split, random)
            problems = least_used(made, count, uses) if uses else islice(made, count)
        else:
            wanted = {split} if self._with_rollout or split != "evaluation" else {split, "rollout"}
            own = (task for task in self._given(suite) if self._is_own(suite, task.field))
            tasks = (task for task in own if self._split(suite, problem_name(task)) in wanted)
            if suite.source == LOGS and logged is not None:
                tasks = (task for task in tasks if problem_name(task) in logged)
            drawn = lowest_ranked(tasks, draw, count, uses)
            problems = (Problem(_instructed(task, suite)) for task in drawn)
        for problem in problems:
            asked = askings(problem, split, Random(f"{draw}/{problem.task.id}"), claims=suite.claims)
            yield [task.model_copy(update={"field": field_name(suite.field or task.field)}) for task in asked]

    def _is_own(self, suite: SuiteSettings, field: str) -> bool:
        return self._field in ("general", field_name(suite.field or field))

    def _split(self, suite: SuiteSettings, problem: str) -> Split:
        return split_of(problem, trainable=not suite.held_out, with_final=self._with_final)

    def _given(self, suite: SuiteSettings) -> Iterable[Task]:
        if suite.source != LOGS:
            return self._read(suite.source)
        logs = self._settings.logs
        records = read_interactions(logs.paths, logs, SetAside(), self._settings.fields)
        return (_task_of(record) for record in records if suite.all_prompts or record.is_checkable)


def _require_source(suite: SuiteSettings, settings: Settings) -> None:
    if suite.field:
        policy_for(field_name(suite.field), settings.fields)
    if suite.source == LOGS and not settings.logs.paths:
        raise InputError('suites: the source "logs" needs your log files under logs.paths.')
    if suite.source not in (LOGS, *GENERATORS):
        try:
            task_files(suite.source)
        except InputError as error:
            built_in = (
                ""
                if "/" in suite.source or "." in suite.source
                else suggestion(suite.source, [LOGS, *GENERATORS])
            )
            raise InputError(f"suites: {error} {built_in}".strip()) from error


def _task_of(interaction: Interaction) -> Task:
    problem = problem_name(interaction)
    return Task.model_validate(interaction.question_fields() | {"id": problem, "problem": problem})


def _instructed(task: Task, suite: SuiteSettings) -> Task:
    prompt = task.prompt
    if suite.instruction:
        turns = [message for message in as_messages(prompt) if message["role"] != "system"]
        prompt = [{"role": "system", "content": suite.instruction}, *turns]
    # Two files may both number their tasks from 1.
    name = task.id if suite.source == LOGS else f"{task.id}@{problem_name(task)[-8:]}"
    return task.model_copy(update={"id": name, "prompt": prompt})


def _subject(suite: SuiteSettings, task: Task) -> str:
    return f"{suite.source}: {operation(problem_name(task)) if suite.source in GENERATORS else task.field}"


def _generated(suite: SuiteSettings, wanted: Callable[[str], bool], random: Random) -> Iterator[Problem]:
    generator = GENERATORS[suite.source]
    opening = [{"role": "system", "content": suite.instruction or generator.instruction}, *generator.example]
    seen: set[str] = set()
    misses = 0
    while misses < _DRY_DRAWS:
        text, value, identity = generator.draw(random, suite.largest_number)
        if identity in seen or not wanted(identity):
            misses += 1
            continue
        seen.add(identity)
        misses = 0
        yield Problem(
            Task(id=identity, problem=identity, prompt=opening, field=generator.field, reference=str(value)),
            text,
        )
